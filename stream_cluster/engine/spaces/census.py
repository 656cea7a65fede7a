"""What is known of each space without asking its engine, which may be on another machine."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_cluster.engine.core import Core
from stream_cluster.window import IdKind

# Evicting to just under the limit would make every batch touch every large space.
_EVICTED_SHARE = 0.01
_BYTES_BESIDE_VECTOR = 300


class Facts(NamedTuple):
    items: int = 0
    clusters: int = 0
    sequence: int = 0
    items_seen: int = 0
    next_id: int = 0
    dimension: int | None = None
    id_kind: IdKind | None = None
    clock: float | None = None
    needs_times: bool = False

    @property
    def size(self) -> int:
        """About how many bytes the space takes when it is packed."""
        return self.items * (4 * (self.dimension or 0) + _BYTES_BESIDE_VECTOR)

    @classmethod
    def of(cls, core: Core) -> "Facts":
        window, partition = core.window, core.partition
        counts = len(window.items), len(partition.sizes), core.sequence, window.items_seen
        shape = window.dimension, window.id_kind
        return cls(*counts, partition.next_id, *shape, window.clock, window.max_age is not None)


NO_FACTS = Facts()


class Census:
    def __init__(self) -> None:
        self.facts: dict[str, Facts] = {}
        self.items = self.clusters = 0
        self.sequence = self.items_seen = 0  # A drop takes nothing off these.

    def note(self, name: str, facts: Facts) -> None:
        before, self.facts[name] = self.facts.get(name, NO_FACTS), facts
        self.items += facts.items - before.items
        self.clusters += facts.clusters - before.clusters
        self.sequence += max(facts.sequence - before.sequence, 0)
        self.items_seen += max(facts.items_seen - before.items_seen, 0)

    def forget(self, name: str) -> None:
        self.note(name, NO_FACTS)
        del self.facts[name]

    def lots(self, size: int) -> Iterator[list[str]]:
        """The names in order, cut into lots of about `size` bytes."""
        lot, filled = [], 0
        for name, facts in self.facts.items():
            lot.append(name)
            filled += facts.size
            if filled >= size:
                yield lot
                lot, filled = [], 0
        if lot:
            yield lot

    def excess(self, limit: int) -> dict[str, int]:
        """How many items each space gives up: the largest are cut down to one common size."""
        if self.items <= limit:
            return {}
        sizes = np.sort([facts.items for facts in self.facts.values()])
        room = limit - int(_EVICTED_SHARE * limit) - (sizes.cumsum() - sizes)
        level = max(1, int((room // np.arange(len(sizes), 0, -1)).max()))
        return {name: f.items - level for name, f in self.facts.items() if f.items > level}
