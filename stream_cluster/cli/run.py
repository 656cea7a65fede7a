"""`stream-cluster run`: the exactly-once Kafka service."""

import json
import threading

import typer

from stream_cluster.cli.config_file import KAFKA_TABLE
from stream_cluster.cli.flags import Group, with_groups
from stream_cluster.cli.http_options import HttpBeside
from stream_cluster.cli.kafka_options import Broker, Messages, Pipeline
from stream_cluster.cli.running import logged_errors, stop_on_signal, tune_interpreter
from stream_cluster.cli.service_options import Service, check_seconds

_NOT_PRINTED = ("config", "print_settings", "kafka_option", "token")
_BATCH = 1000
_SPACED_BATCH = 10_000  # Each space in a batch costs a call of its engine.


class KafkaService(Group):
    broker: Broker
    pipeline: Pipeline
    messages: Messages
    service: Service
    http: HttpBeside


@with_groups(
    first=("bootstrap_servers", "input", "output", "state_dir", "window", "keep", "config"),
    window=100_000,
)
def run(context: typer.Context, flags: KafkaService) -> None:
    """Cluster a Kafka topic, and publish each item's cluster exactly once.

    A message is JSON such as {"id": "t-1", "embedding": [0.1, ...]}.
    """
    stop = stop_on_signal()
    with logged_errors(flags.service.operation):
        _run(flags, context, stop)


def _run(flags: KafkaService, context: typer.Context, stop: threading.Event) -> None:
    from stream_cluster.connectors.decoding import MessageDecoder
    from stream_cluster.connectors.kafka.clients import Clients
    from stream_cluster.connectors.kafka.options import without_secrets
    from stream_cluster.connectors.kafka.settings import KafkaSettings

    pipeline, messages, service = flags.pipeline, flags.messages, flags.service
    check_seconds("max_time_ahead", messages.max_time_ahead)
    check_seconds("erase_seconds", pipeline.erase_seconds)
    name, topics = pipeline.service_name(), pipeline.topics()
    layout = service.records.layout(space_header=messages.space_header)
    settings = flags.into(
        KafkaSettings,
        name=name,
        topics=topics,
        batch_size=pipeline.batch_size or (_SPACED_BATCH if layout.spaced else _BATCH),
        **service.settings(context, spaced=layout.spaced),
    )
    passed = flags.broker.client_options(context.meta.get(KAFKA_TABLE, {}))
    clients = Clients(flags.broker.bootstrap_servers, passed)
    decoder = MessageDecoder(layout, messages.format, messages.key_format, messages.schema_registry)
    if service.operation.print_settings:
        shown = {key: value for key, value in flags.values().items() if key not in _NOT_PRINTED}
        shown |= {
            "name": name,
            "events_topic": topics.events,
            "dead_letter_topic": topics.dead_letters,
            "corrections_topic": topics.corrections,
            "batch_size": settings.batch_size,
            "keep": layout.keep,
            "schema_registry": (messages.schema_registry or "").rpartition("@")[2] or None,
            "kafka": without_secrets(passed),
        }
        typer.echo(json.dumps(shown, default=str, indent=2, sort_keys=True))
        return

    from stream_cluster.connectors.decoding.embedding import embedder_for
    from stream_cluster.connectors.kafka.service import serve

    embedder = embedder_for(layout)
    frontend = flags.http.frontend(layout, embedder)
    if service.scaling.shards:  # A wrong address must not first fence a healthy replica.
        from stream_cluster.sharding.connection import connect

        connect(service.scaling.ray_address)
    tune_interpreter()
    serve(settings, clients, decoder, stop, embedder, frontend)
