"""Flags for the commands that talk to Kafka."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from stream_cluster.cli.flags import REQUIRED, Group, flag

if TYPE_CHECKING:
    from stream_cluster.connectors.kafka.clients import Clients
    from stream_cluster.connectors.kafka.settings import Topics


class Broker(Group, section="Kafka"):
    bootstrap_servers: str = flag(REQUIRED, "A broker, or several with commas.", "HOST:PORT")
    kafka_option: list[str] | None = flag(
        None,
        "A kafka-python option, such as security_protocol=SASL_SSL. Repeat it. Passwords are "
        "safer in variables, such as STREAM_CLUSTER_KAFKA_SASL_PLAIN_PASSWORD.",
        "NAME=VALUE",
        short="-X",
        envvar=None,  # Each option has its own variable, so that a password may hold spaces.
    )

    def client_options(self, from_file: Mapping[str, Any] = {}) -> dict[str, Any]:
        from stream_cluster.connectors.kafka.options import client_options

        return client_options(self.kafka_option or (), from_file)

    def clients(self) -> "Clients":
        from stream_cluster.connectors.kafka.clients import Clients

        return Clients(self.bootstrap_servers, self.client_options())


class NewTopics(Group, section="Kafka"):
    replication_factor: int | None = flag(
        None,
        "Of the topics that have to be created.",
        "N",
        min=1,
        max=32_767,
        show_default="up to 3: the input's, or for produce the number of brokers",
    )


class CorrectionsTopic(Group, section="Kafka"):
    corrections_topic: str | None = flag(
        None, "Where the service takes corrections.", "TOPIC", show_default="OUTPUT-corrections"
    )


class Pipeline(Group, section="Kafka"):
    """What the service reads and writes."""

    input: str = flag(REQUIRED, "Where the embeddings are.", "TOPIC")
    output: str = flag(REQUIRED, "Where each id's cluster goes.", "TOPIC")
    events_topic: str | None = flag(
        None, "Births, merges, splits and drift.", "TOPIC", show_default="OUTPUT-events"
    )
    dead_letter_topic: str | None = flag(
        None, "Where bad messages go.", "TOPIC", show_default="OUTPUT-dead-letters"
    )
    corrections: CorrectionsTopic
    name: str | None = flag(
        None,
        "What replicas share: the consumer group, transactional id and NAME-journal.",
        "NAME",
        show_default="stream-cluster.INPUT.OUTPUT",
    )
    start_from: Literal["beginning", "end"] = flag("beginning", "Where the first run ever begins.")
    stop_at_end: bool = flag(False, "Exit after what the input held at the start.")
    skip_lost_input: bool = flag(False, "Go on if input was deleted before it was read.")
    keep_shape: bool = flag(
        False,
        "Dead-letter every message whose vector length, kind of id or model is not the window's, "
        "however many.",
    )
    publish_expired: bool = flag(False, "Also publish when an item leaves the window.")
    batch_size: int | None = flag(
        None, "Most messages a transaction.", "N", min=1, show_default="1000; with spaces, 10000"
    )
    erase_seconds: float | None = flag(
        None,
        "The longest that a removed item stays in Kafka's copy of the state.",
        "SECONDS",
        show_default="12 times --checkpoint-seconds",
        rich_help_panel="Recovery",
    )
    new_topics: NewTopics

    def service_name(self) -> str:
        from stream_cluster.connectors.kafka.settings import default_name

        return self.name or default_name(self.input, self.output)

    def topics(self) -> "Topics":
        from stream_cluster.connectors.kafka.settings import Topics

        return Topics(
            input=self.input,
            output=self.output,
            events=self.events_topic or f"{self.output}-events",
            dead_letters=self.dead_letter_topic or f"{self.output}-dead-letters",
            corrections=self.corrections.corrections_topic or f"{self.output}-corrections",
            journal=f"{self.service_name()}-journal",
        )


class Messages(Group, section="Reading a message"):
    format: Literal["json", "msgpack", "float32", "confluent-json", "avro"] = flag(
        "json", "How messages are encoded. It is never guessed."
    )
    key_format: Literal["text", "json", "int", "confluent-json", "avro"] = flag(
        "text", "How message keys are encoded; int is big-endian, as Java writes it."
    )
    schema_registry: str | None = flag(None, "Where Avro schemas are looked up.", "URL")
    space_header: str | None = flag(
        None,
        "The header with the space, for messages where --space-field finds none.",
        "NAME",
        rich_help_panel="Spaces",
    )
    max_time_ahead: float = flag(
        86_400.0, "Dead-letter an item whose time is further ahead of its message's.", "SECONDS"
    )
