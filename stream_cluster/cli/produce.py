"""`stream-cluster produce`: feed a file's embeddings to a Kafka topic."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli.flags import REQUIRED, Group, flag, with_groups
from stream_cluster.cli.kafka_options import Broker, NewTopics
from stream_cluster.cli.options import Reading, Records


class Sending(Group, section="Kafka"):
    topic: str = flag(REQUIRED, "Created if it is missing.", "TOPIC")
    message_format: Literal["json", "msgpack", "float32"] = flag(
        "json", "As `run --format` names it. float32 drops times and fields."
    )
    partitions: int | None = flag(
        None, "If the topic is created.", "N", min=1, max=100_000, show_default="the broker's"
    )
    new_topics: NewTopics
    rate: int | None = flag(None, "Send at most N items a second.", "N", min=1)


@with_groups(bootstrap_servers="localhost:9092")
def produce(
    file: Annotated[
        str, typer.Argument(help="Any file that `cluster` reads; - is standard input.")
    ],
    broker: Broker,
    sending: Sending,
    reading: Reading,
    records: Records,
) -> None:
    """Send a file's embeddings to a Kafka topic, one message each, keyed by id."""
    from stream_cluster.connectors.files import open_rows
    from stream_cluster.connectors.kafka import feed

    layout, file_options = records.layout(records.space_field), reading.file_options()
    clients, topic, skip_bad = broker.clients(), sending.topic, reading.skip_bad
    if file != "-" and not Path(file).exists():
        raise InputError(f"{file} does not exist.")
    feed.ensure_topic(clients, topic, sending.partitions, sending.new_topics.replication_factor)

    # A message cannot be taken back, so what can be read twice is checked before any is sent.
    if not skip_bad and file != "-" and (Path(file).is_file() or Path(file).is_dir()):
        with open_rows(file, layout, file_options) as rows:
            rows.check()

    with open_rows(file, layout, file_options) as rows:
        items = rows.good_items(skip_bad)
        items = items if sending.rate is None else feed.paced(items, sending.rate)
        messages = (feed.encode(item, sending.message_format) for item in items)
        count = feed.send_all(clients, topic, messages)
    for note in rows.notes:
        typer.echo(note, err=True)
    skipped = f" Skipped {rows.skipped:,} bad ones." if rows.skipped else ""
    typer.echo(f"Sent {count:,} items to {topic}.{skipped}")
