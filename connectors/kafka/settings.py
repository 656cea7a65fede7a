"""What an operator tells a service on Kafka."""

import hashlib
import re
from dataclasses import dataclass

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.service.settings import ServiceSettings

_LEGAL_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_LONGEST_NAME = 240


@dataclass(frozen=True, slots=True)
class Topics:
    input: str
    output: str
    events: str
    dead_letters: str
    corrections: str
    journal: str

    def __post_init__(self) -> None:
        roles: dict[str, str] = {}
        for role in ("input", "output", "events", "dead_letters", "corrections", "journal"):
            topic, spelled = getattr(self, role), role.replace("_", " ")
            check_topic(topic, f"{spelled} topic")
            if topic in roles:
                raise InputError(
                    f"{topic!r} is both the {roles[topic]} topic and the {spelled} topic. "
                    "Give each its own."
                )
            roles[topic] = spelled


def check_topic(topic: str, role: str = "topic") -> None:
    if not _LEGAL_TOPIC.fullmatch(topic) or topic in (".", ".."):
        raise InputError(
            f"The {role} {topic!r} is not a legal Kafka name. Use up to 249 letters, digits, "
            "dots, dashes and underscores."
        )


def default_name(input: str, output: str) -> str:
    name = f"stream-cluster.{input}.{output}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 17]}.{hashlib.sha256(name.encode()).hexdigest()[:16]}"


@dataclass(frozen=True, slots=True, kw_only=True)
class KafkaSettings(ServiceSettings):
    """`name` is also the transactional id and the consumer group."""

    topics: Topics
    replication_factor: int | None = None
    start_from: str = "beginning"
    stop_at_end: bool = False
    publish_expired: bool = False
    skip_lost_input: bool = False
    erase_seconds: float | None = None
