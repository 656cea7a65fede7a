"""What is known of each space without asking its engine, which may be on another machine."""

from collections.abc import Iterator
from typing import NamedTuple

from stream_cluster.engine.core import Core
from stream_cluster.engine.spaces.weights import Weight
from stream_cluster.window import IdKind

_BYTES_BESIDE_VECTOR = 300
_UNWEIGHED = Weight()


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
    is_drawing: bool = False  # A redraw or refresh is running, or has yet to land.
    weight: Weight = _UNWEIGHED

    @property
    def size(self) -> int:
        """About how many bytes the space takes when it is packed."""
        return self.items * (4 * (self.dimension or 0) + _BYTES_BESIDE_VECTOR) + self.weight.texts

    @classmethod
    def of(cls, core: Core, weight: Weight = _UNWEIGHED) -> "Facts":
        window, partition = core.window, core.partition
        return cls(
            len(window.items),
            len(partition.sizes),
            core.sequence,
            window.items_seen,
            partition.next_id,
            window.dimension,
            window.id_kind,
            window.clock,
            window.max_age is not None,
            bool(core.background),
            weight,
        )


NO_FACTS = Facts()


class Census:
    def __init__(self) -> None:
        self.facts: dict[str, Facts] = {}
        self.drawing: dict[str, None] = {}
        self.items = self.clusters = self.sequence = self.needed = self.slack = 0
        self.items_seen = 0  # A drop takes nothing off it.

    def note(self, name: str, facts: Facts) -> None:
        before, self.facts[name] = self.facts.get(name, NO_FACTS), facts
        if facts.is_drawing:
            self.drawing[name] = None
        elif before.is_drawing:
            del self.drawing[name]
        self.items += facts.items - before.items
        self.clusters += facts.clusters - before.clusters
        self.sequence += facts.sequence - before.sequence
        self.needed += facts.weight.needed - before.weight.needed
        self.slack += facts.weight.slack - before.weight.slack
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
