"""`stream-cluster run`: the exactly-once Kafka service."""

import atexit
import gc
import json
import logging
import math
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stream_cluster.base.errors import InputError, StreamClusterError
from stream_cluster.cli import kafka_options, options
from stream_cluster.cli.config_file import KAFKA_TABLE, apply_config
from stream_cluster.cli.kafka_options import kafka

if TYPE_CHECKING:
    from stream_cluster.connectors.service.settings import ServiceSettings

_EXPORT_SECONDS = 300.0
_DURATIONS = ("checkpoint_seconds", "export_seconds", "max_time_ahead")

_log = logging.getLogger(__name__)


def _topic(flag: str, help: str, suffix: str) -> Any:
    return kafka(flag, help, metavar="TOPIC", show_default=f"OUTPUT{suffix}")


def _recovery(flag: str, help: str, **details: Any) -> Any:
    return options.option(flag, help, "Recovery", **details)


def _scaling(flag: str, help: str, **details: Any) -> Any:
    return options.option(flag, help, "Scaling out", **details)


def _export(flag: str, help: str, **details: Any) -> Any:
    return options.option(flag, help, "Scheduled exports", **details)


def _operation(flag: str, help: str, **details: Any) -> Any:
    return options.option(flag, help, "Operation", **details)


def run(
    context: typer.Context,
    bootstrap_servers: kafka_options.BootstrapServers,
    input: Annotated[str, kafka("--input", "Where the embeddings are.", metavar="TOPIC")],
    output: Annotated[str, kafka("--output", "Where each id's cluster goes.", metavar="TOPIC")],
    events_topic: Annotated[
        str | None, _topic("--events-topic", "Births, merges, splits and drift.", "-events")
    ] = None,
    dead_letter_topic: Annotated[
        str | None, _topic("--dead-letter-topic", "Where bad messages go.", "-dead-letters")
    ] = None,
    corrections_topic: Annotated[
        str | None, _topic("--corrections-topic", "People's corrections.", "-corrections")
    ] = None,
    name: Annotated[
        str | None,
        kafka(
            "--name",
            "The consumer group, the transactional id and the start of the journal topic's name.",
            metavar="NAME",
            show_default="stream-cluster.INPUT.OUTPUT",
        ),
    ] = None,
    start_from: Annotated[
        Literal["beginning", "end"], kafka("--start-from", "Where the first run ever begins.")
    ] = "beginning",
    publish_expired: Annotated[
        bool, kafka("--publish-expired", "Also publish when an item leaves the window.")
    ] = False,
    batch_size: Annotated[
        int, kafka("--batch-size", "Most messages a transaction.", min=1, metavar="N")
    ] = 1000,
    replication_factor: kafka_options.ReplicationFactor = None,
    kafka_option: kafka_options.KafkaOption = None,
    state_dir: Annotated[
        Path | None,
        _recovery(
            "--state-dir", "Keep clusters and ids across restarts and crashes.", metavar="DIR"
        ),
    ] = None,
    checkpoint_seconds: Annotated[
        float, _recovery("--checkpoint-seconds", "Checkpoint this often.", metavar="SECONDS")
    ] = 300.0,
    checkpoint_items: Annotated[
        int | None,
        _recovery(
            "--checkpoint-items",
            "And after this many items.",
            min=1,
            metavar="N",
            show_default="a window's worth, at least 100000",
        ),
    ] = None,
    skip_lost_input: Annotated[
        bool, _recovery("--skip-lost-input", "Go on if input was deleted before it was read.")
    ] = False,
    new_generation: Annotated[  # No variable: left set, it would drop the state at every start.
        bool,
        typer.Option(
            "--new-generation",
            help="Drop all clusters and ids, and go on from the committed offsets. Pass it once.",
            rich_help_panel="Recovery",
        ),
    ] = False,
    format: options.MessageFormat = "json",
    key_format: options.KeyFormat = "text",
    schema_registry: options.SchemaRegistry = None,
    vector_field: options.VectorField = None,
    id_field: options.IdField = None,
    time_field: options.TimeField = None,
    time_format: options.TimeFormat = None,
    keep: options.Keep = None,
    vector_dtype: options.VectorDtype = "float32",
    dimension: options.Dimension = None,
    model: options.Model = None,
    model_field: options.ModelField = None,
    metric: options.Metric = "cosine",
    window: options.Window = 100_000,
    max_age: options.MaxAge = None,
    method: options.Method = "auto",
    refresh_every: options.RefreshEvery = None,
    n_clusters: options.NClusters = None,
    granularity: options.Granularity = 1.0,
    min_cluster_size: options.MinClusterSize = 5,
    index: options.Index = "auto",
    n_jobs: options.NJobs = -1,
    random_state: options.RandomState = 0,
    shards: Annotated[
        int | None,
        _scaling("--shards", "Spread the vectors over N Ray actors.", min=1, metavar="N"),
    ] = None,
    ray_address: Annotated[
        str | None,
        _scaling(
            "--ray-address",
            "The Ray cluster for --shards.",
            metavar="ADDRESS",
            show_default="RAY_ADDRESS, else a Ray of its own",
        ),
    ] = None,
    export_dir: Annotated[
        Path | None, _export("--export-dir", "Export snapshots here.", metavar="DIR")
    ] = None,
    export_seconds: Annotated[
        float | None,
        _export(
            "--export-seconds",
            "Export this often.",
            metavar="SECONDS",
            show_default="300, unless --export-items is given",
        ),
    ] = None,
    export_items: Annotated[
        int | None, _export("--export-items", "Export after this many items.", min=1, metavar="N")
    ] = None,
    export_keep: Annotated[
        int, _export("--export-keep", "Keep the last K exports.", min=1, metavar="K")
    ] = 3,
    export_format: Annotated[
        Literal["parquet", "jsonl", "csv"], _export("--export-format", "Of the tables.")
    ] = "parquet",
    export_vectors: Annotated[bool, _export("--export-vectors", "Include the vectors.")] = False,
    config: Annotated[
        Path | None,
        _operation(
            "--config",
            "A TOML file of these settings. Flags and STREAM_CLUSTER_* variables override it.",
            metavar="FILE",
            is_eager=True,
            callback=apply_config,
        ),
    ] = None,
    print_settings: Annotated[
        bool, _operation("--print-settings", "Check and print the settings, then exit.")
    ] = False,
    stop_at_end: Annotated[
        bool, _operation("--stop-at-end", "Exit after what the input held at the start.")
    ] = False,
    max_time_ahead: Annotated[
        float,
        _operation(
            "--max-time-ahead",
            "Dead-letter an item whose time is further ahead of its message's.",
            metavar="SECONDS",
        ),
    ] = 86_400.0,
    metrics_port: Annotated[
        int | None,
        _operation(
            "--metrics-port", "Serve /metrics and /healthz.", min=0, max=65_535, metavar="PORT"
        ),
    ] = None,
    metrics_host: Annotated[
        str, _operation("--metrics-host", "The address to serve them on.", metavar="HOST")
    ] = "127.0.0.1",
    log_format: Annotated[
        Literal["text", "json"], _operation("--log-format", "Of the log on standard error.")
    ] = "text",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        _operation("--log-level", "debug adds the Kafka client's warnings."),
    ] = "info",
) -> None:
    """Cluster a Kafka topic, and publish each item's cluster exactly once."""
    flags = dict(locals())
    stop = _stop_on_signal()

    from stream_cluster.connectors.service.logs import configure_logging

    configure_logging(log_format, log_level)
    code = 1
    try:
        _run(flags, context, stop)
        code = 0
    except StreamClusterError as error:
        code = getattr(error, "exit_code", 2 if isinstance(error, InputError) else 1)
        if log_format == "text":
            raise
        _log.error("%s", error, extra={"facts": {"exit_code": code}})
        raise typer.Exit(code) from None
    finally:
        _abandon_refreshes_at_exit(code)


def _run(flags: dict[str, Any], context: typer.Context, stop: threading.Event) -> None:
    from stream_cluster.connectors.decoding import MessageDecoder
    from stream_cluster.connectors.kafka.clients import Clients
    from stream_cluster.connectors.kafka.options import client_options, without_secrets

    settings = _service_settings(flags, context)
    passed = client_options(flags["kafka_option"] or (), context.meta.get(KAFKA_TABLE, {}))
    clients = Clients(flags["bootstrap_servers"], passed)
    layout = options.message_layout(flags)
    decoder = MessageDecoder(layout, flags["format"], flags["key_format"], flags["schema_registry"])
    if flags["print_settings"]:
        unlisted = ("context", "config", "print_settings", "kafka_option")
        shown = {name: value for name, value in flags.items() if name not in unlisted}
        shown |= {
            "name": settings.name,
            "events_topic": settings.topics.events,
            "dead_letter_topic": settings.topics.dead_letters,
            "corrections_topic": settings.topics.corrections,
            "keep": layout.keep,
            "schema_registry": (flags["schema_registry"] or "").rpartition("@")[2] or None,
            "kafka": without_secrets(passed),
        }
        typer.echo(json.dumps(shown, default=str, indent=2, sort_keys=True))
        return

    from stream_cluster.connectors.kafka.service import serve

    if flags["shards"] is not None:  # A wrong address must not first fence a healthy instance.
        from stream_cluster.sharding.connection import connect

        connect(flags["ray_address"])
    # The engine takes the GIL back after every kernel, and must not wait 5 ms for the client.
    sys.setswitchinterval(0.0005)
    # A batch's messages die with it. The usual threshold would have them scanned again and again.
    gc.set_threshold(30_000)
    serve(settings, clients, decoder, stop)


def _service_settings(flags: dict[str, Any], context: typer.Context) -> "ServiceSettings":
    from stream_cluster.base.settings import EMBEDDED, checked
    from stream_cluster.connectors.service.settings import ServiceSettings, Topics, default_name

    def given(name: str) -> bool:
        source = context.get_parameter_source(name)
        return source is not None and source.name != "DEFAULT"

    for name in _DURATIONS:
        if flags[name] is not None and not 0 < flags[name] < math.inf:
            raise InputError(f"{_flag(name)} is {flags[name]}; give a number of seconds above 0.")
    for prefix, needed in (("checkpoint_", "state_dir"), ("export_", "export_dir")):
        for name in flags:
            if name.startswith(prefix) and given(name) and flags[needed] is None:
                raise InputError(f"{_flag(name)} needs {_flag(needed)}, the folder to write to.")

    if flags["ray_address"] is not None and flags["shards"] is None:
        raise InputError("--ray-address needs --shards, the number of actors to start there.")

    output = flags["output"]
    name = flags["name"] or default_name(flags["input"], output)
    engine = options.engine_settings(flags) | {key: flags[key] for key in EMBEDDED}
    same_names = (
        *("replication_factor", "model", "dimension", "batch_size", "start_from", "stop_at_end"),
        *("publish_expired", "max_time_ahead", "checkpoint_seconds", "checkpoint_items"),
        *("new_generation", "skip_lost_input", "metrics_host", "metrics_port"),
    )
    return ServiceSettings(
        name=name,
        topics=Topics(
            input=flags["input"],
            output=output,
            events=flags["events_topic"] or f"{output}-events",
            dead_letters=flags["dead_letter_topic"] or f"{output}-dead-letters",
            corrections=flags["corrections_topic"] or f"{output}-corrections",
            journal=f"{name}-journal",
        ),
        engine={key: checked(key, value) for key, value in engine.items()},
        state_dir=flags["state_dir"] and flags["state_dir"].expanduser(),
        export_dir=flags["export_dir"] and flags["export_dir"].expanduser(),
        export={
            "every_seconds": flags["export_seconds"]
            or (None if flags["export_items"] else _EXPORT_SECONDS),
            "every_items": flags["export_items"],
            "keep": flags["export_keep"],
            "format": flags["export_format"],
            "vectors": flags["export_vectors"],
        },
        **{key: flags[key] for key in same_names},
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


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


def _abandon_refreshes_at_exit(code: int) -> None:
    """Python would wait for a refresh, which can take minutes and no batch will now commit."""
    refreshes = [one for one in threading.enumerate() if one.name == "stream-cluster-refresh"]

    def leave() -> None:
        threading.main_thread().join()
        if any(refresh.is_alive() for refresh in refreshes):
            atexit._run_exitfuncs()  # They flush the log and stop a Ray of our own.
            os._exit(code)

    if refreshes:
        threading.Thread(target=leave, daemon=True).start()
