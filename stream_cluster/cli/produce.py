"""`stream-cluster produce`: feed a file's embeddings to a Kafka topic."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli import kafka_options, options
from stream_cluster.cli.kafka_options import kafka


def produce(
    file: Annotated[
        str, typer.Argument(help="Any file that `cluster` reads; - is standard input.")
    ],
    topic: Annotated[str, kafka("--topic", "Created if it is missing.", metavar="TOPIC")],
    bootstrap_servers: kafka_options.BootstrapServers = "localhost:9092",
    message_format: Annotated[
        Literal["json", "msgpack", "float32"],
        kafka("--message-format", "As `run --format` names it. float32 drops times and fields."),
    ] = "json",
    partitions: Annotated[
        int | None,
        kafka(
            "--partitions",
            "If the topic has to be created.",
            min=1,
            max=100_000,
            metavar="N",
            show_default="the broker's",
        ),
    ] = None,
    replication_factor: kafka_options.ReplicationFactor = None,
    rate: Annotated[
        int | None, kafka("--rate", "Send at most N items a second.", min=1, metavar="N")
    ] = None,
    kafka_option: kafka_options.KafkaOption = None,
    format: options.FileFormat = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_line: options.HeaderLine = None,
    skip_bad: options.SkipBad = False,
    vector_field: options.VectorField = None,
    id_field: options.IdField = None,
    time_field: options.TimeField = None,
    time_format: options.TimeFormat = None,
    keep: options.Keep = None,
    vector_dtype: options.VectorDtype = "float32",
    dimension: options.Dimension = None,
    model: options.Model = None,
    model_field: options.ModelField = None,
) -> None:
    """Send a file's embeddings to a Kafka topic, one message each, keyed by id."""
    flags = dict(locals())
    from stream_cluster.connectors.files import open_rows
    from stream_cluster.connectors.kafka import feed
    from stream_cluster.connectors.kafka.clients import Clients
    from stream_cluster.connectors.kafka.options import client_options

    layout, file_options = options.message_layout(flags), options.file_options(flags)
    clients = Clients(bootstrap_servers, client_options(kafka_option or ()))
    if file != "-" and not Path(file).exists():
        raise InputError(f"{file} does not exist.")
    feed.ensure_topic(clients, topic, partitions, replication_factor)

    # A message cannot be taken back, so what can be read twice is checked before any is sent.
    if not skip_bad and file != "-" and (Path(file).is_file() or Path(file).is_dir()):
        with open_rows(file, layout, file_options) as rows:
            for _ in rows.good_items():
                pass

    with open_rows(file, layout, file_options) as rows:
        items = rows.good_items(skip_bad)
        items = items if rate is None else feed.paced(items, rate)
        count = feed.send_all(clients, topic, (feed.encode(item, message_format) for item in items))
    for note in rows.notes:
        typer.echo(note, err=True)
    skipped = f" Skipped {rows.skipped:,} bad ones." if rows.skipped else ""
    typer.echo(f"Sent {count:,} items to {topic}.{skipped}")
