"""What an operator tells a service."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream_cluster.base.errors import InputError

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
class ServiceSettings:
    name: str  # The transactional id and the consumer group.
    topics: Topics
    replication_factor: int | None = None
    engine: dict[str, Any]  # Engine's keywords.
    model: str | None = None
    dimension: int | None = None
    keep_shape: bool = False

    batch_size: int = 1000
    start_from: str = "beginning"
    stop_at_end: bool = False
    publish_expired: bool = False
    max_time_ahead: float = 86_400.0

    state_dir: Path | None = None
    checkpoint_seconds: float = 300.0
    checkpoint_items: int | None = None
    new_generation: bool = False
    skip_lost_input: bool = False

    export_dir: Path | None = None
    export: dict[str, Any] = field(default_factory=dict)  # ExportSchedule's keywords.

    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = None
