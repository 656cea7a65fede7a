"""`stream-cluster run`: the exactly-once Kafka service."""

import gc
import json
import logging
import signal
import sys
import threading

import typer

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.cli.config_file import KAFKA_TABLE
from stream_cluster.cli.exits import exit_code
from stream_cluster.cli.flags import Group, with_groups
from stream_cluster.cli.kafka_options import Broker, Messages, Pipeline
from stream_cluster.cli.service_options import Service, check_seconds

_NOT_PRINTED = ("config", "print_settings", "kafka_option")

_log = logging.getLogger(__name__)


class KafkaService(Group):
    broker: Broker
    pipeline: Pipeline
    messages: Messages
    service: Service


@with_groups(
    first=("bootstrap_servers", "input", "output", "state_dir", "window", "keep", "config"),
    window=100_000,
)
def run(context: typer.Context, flags: KafkaService) -> None:
    """Cluster a Kafka topic, and publish each item's cluster exactly once.

    A message is JSON such as {"id": "t-1", "embedding": [0.1, ...]}.
    """
    stop = _stop_on_signal()

    from stream_cluster.connectors.service.logs import configure_logging

    operation = flags.service.operation
    configure_logging(operation.log_format, operation.log_level)
    try:
        _run(flags, context, stop)
    except StreamClusterError as error:
        if operation.log_format == "text":
            raise
        code = exit_code(error)
        _log.error("%s", error, extra={"facts": {"exit_code": code}})
        raise typer.Exit(code) from None


def _run(flags: KafkaService, context: typer.Context, stop: threading.Event) -> None:
    from stream_cluster.connectors.decoding import MessageDecoder
    from stream_cluster.connectors.kafka.clients import Clients
    from stream_cluster.connectors.kafka.options import without_secrets
    from stream_cluster.connectors.kafka.settings import KafkaSettings

    pipeline, messages, service = flags.pipeline, flags.messages, flags.service
    check_seconds("max_time_ahead", messages.max_time_ahead)
    name, topics = pipeline.service_name(), pipeline.topics()
    settings = flags.into(KafkaSettings, name=name, topics=topics, **service.settings(context))
    passed = flags.broker.client_options(context.meta.get(KAFKA_TABLE, {}))
    clients = Clients(flags.broker.bootstrap_servers, passed)
    layout = service.records.layout(space_header=messages.space_header)
    decoder = MessageDecoder(layout, messages.format, messages.key_format, messages.schema_registry)
    if service.operation.print_settings:
        shown = {key: value for key, value in flags.values().items() if key not in _NOT_PRINTED}
        shown |= {
            "name": name,
            "events_topic": topics.events,
            "dead_letter_topic": topics.dead_letters,
            "corrections_topic": topics.corrections,
            "keep": layout.keep,
            "schema_registry": (messages.schema_registry or "").rpartition("@")[2] or None,
            "kafka": without_secrets(passed),
        }
        typer.echo(json.dumps(shown, default=str, indent=2, sort_keys=True))
        return

    from stream_cluster.connectors.kafka.service import serve

    if service.scaling.shards:  # A wrong address must not first fence a healthy instance.
        from stream_cluster.sharding.connection import connect

        connect(service.scaling.ray_address)
    # The engine takes the GIL back after every kernel, and must not wait 5 ms for the client.
    sys.setswitchinterval(0.0005)
    # A batch's messages die with it. The usual threshold would have them scanned again and again.
    gc.set_threshold(30_000)
    serve(settings, clients, decoder, stop)


def _stop_on_signal() -> threading.Event:
    """A signal asks for a clean stop. A second Ctrl-C kills, which is safe too."""
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From a thread, because the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, request_stop)
    signal.signal(signal.SIGTERM, request_stop)
    return stop
