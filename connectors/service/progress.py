"""The service's own state beside the engine's. Every journal entry and checkpoint holds it."""

import copy
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from stream_cluster.base.types import ItemId

Offsets: TypeAlias = dict[str, dict[int, int]]  # By topic and partition, the next to read.


@dataclass(slots=True, kw_only=True)
class Progress:
    name: str
    generation: int
    batch: int = 0
    items: int = 0  # Arrivals published.
    offsets: Offsets = field(default_factory=dict)
    topic_ids: dict[str, str] = field(default_factory=dict)  # Reveal a topic made anew.
    model: str | None = None
    # Items accepted while their shape may still be outvoted; None once it stands.
    on_trial: int | None = 0
    # By partition, a change feed's last delete, whose tombstone is still to come.
    awaiting_tombstone: dict[int, ItemId] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {entry.name: copy.deepcopy(getattr(self, entry.name)) for entry in fields(self)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Progress":
        known = (entry.name for entry in fields(cls))
        return cls(**{name: stored[name] for name in known if name in stored})
