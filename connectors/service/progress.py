"""The service's own state beside the engine's. Every journal entry and checkpoint holds it."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy:
    """A checkpoint that the journal itself holds. Batch 0 needs none, and stands for one."""

    batch: int
    journal_offset: int  # Of that batch's entry. Nothing before it is needed.
    made_at: float  # Unix seconds.
    journal_bytes: int = 0  # Of `Progress`, at that batch.
    id: str | None = None  # In the keys of its records.
    end: int = 0  # The offset after its last record.
    size: int = 0


@dataclass(slots=True, kw_only=True)
class Progress:
    name: str
    generation: int
    batch: int = 0
    items: int = 0  # Arrivals published.
    dropped_items: int = 0  # Those of them that came before the stream's present shape.
    model: str | None = None
    # Shapes that were dead-lettered with no good item after them, and `items` at that time.
    refused_shapes: list[list[Any]] = field(default_factory=list)
    refused_at: int = 0
    key_mismatches: int = 0  # Recent rows whose key was not their id, less those whose key was.
    copy: Copy | None = None  # The newest.
    journal_bytes: int = 0  # About how much was ever written.
    removed_at: int = 0  # The last batch that removed an item, and that dropped a space.
    dropped_at: int = 0
    bookmark: dict[str, Any] = field(default_factory=dict)  # Where reading goes on; the source's.

    def to_dict(self) -> dict[str, Any]:
        stored = asdict(self)
        return {**stored.pop("bookmark"), **stored}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Progress":
        rest = dict(stored)
        own = {entry.name: rest.pop(entry.name) for entry in fields(cls) if entry.name in rest}
        if own.get("copy"):
            own["copy"] = Copy(**own["copy"])
        return cls(**own, bookmark=rest)
