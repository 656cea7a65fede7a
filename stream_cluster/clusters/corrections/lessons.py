"""What outlasts its items: categories, merges and splits, each kept as a few example vectors.

A merge has no examples itself. It is the parent of what it joined: earlier lessons, or a *part*
that stands for a plain cluster. A split has a *rest*, whose examples show what stayed behind. A
lesson with no parent is a *root*, and is shown as one cluster.

Invariant: every vector here is one item's, is kept with that item's id, and goes when the id is
removed. There are no sums. All of it follows from the operations and the recorded decisions.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from stream_cluster.base import limits
from stream_cluster.base.results import Lesson
from stream_cluster.base.types import NOISE, Array, Floats, ItemId, Slots
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.compute.arrays import grown, spread, where
from stream_cluster.window import Rows, Window, WindowChange

Kind: TypeAlias = Literal["category", "merge", "split", "part", "rest"]
NO_LESSON = -1


@dataclass(slots=True)
class Entry:
    kind: Kind
    name: str | None = None
    parent: int = NO_LESSON
    cluster: int = NOISE  # Kept current for roots only.
    examples: dict[ItemId, bytes] = field(default_factory=dict)  # Little-endian float32.


class Lessons:
    def __init__(self, window: Window, ledger: Ledger) -> None:
        self._window, self._ledger = window, ledger
        self._next = 0
        self._owners: dict[ItemId, int] = {}  # An item is an example of one lesson at most.
        self.entries: dict[int, Entry] = {}  # Oldest first.
        self.pins: Slots = np.empty(0, np.int32)  # By slot: the lesson that a person put it in.
        self.revision = 0
        self.last_taught = -1  # The revision at which categories last changed, or a lesson ended.

    def __bool__(self) -> bool:
        return bool(self.entries)

    def reserve(self) -> None:
        self.pins = grown(self.pins, self._window.points.capacity, NO_LESSON)

    def categories(self) -> dict[str, int]:
        return {e.name: number for number, e in self.entries.items() if e.name is not None}

    def root(self, number: int) -> int:
        while (parent := self.entries[number].parent) != NO_LESSON:
            number = parent
        return number

    def roots_by_cluster(self) -> dict[int, int]:
        roots = {e.cluster: number for number, e in self.entries.items() if e.parent == NO_LESSON}
        roots.pop(NOISE, None)
        return roots

    def titles(self) -> dict[int, int]:
        """By root, the category whose name and id it bears. Only such roots have a lasting id."""
        titles: dict[int, int] = {}
        for number in self.categories().values():
            root = self.root(number)
            if root not in titles or self.entries[number].cluster == self.entries[root].cluster:
                titles[root] = number
        return titles

    def new_number(self) -> int:
        self._next += 1
        return self._next - 1

    def add(self, entry: Entry) -> int:
        number = self.new_number()
        self.entries[number] = entry
        self.revision += 1
        return number

    def pin(self, number: int, slots: Slots) -> None:
        """Keep these points in a lesson. In a rest, it keeps them out of its split."""
        self.pins[slots] = number
        self.revision += 1

    def show(self, number: int, ids: list[ItemId], vectors: Floats) -> None:
        """Add examples. Past the limit, an even share of the distinct ones stays."""
        entry = self.entries[number]
        self.drop_examples(ids)
        self._owners |= dict.fromkeys(ids, number)
        entry.examples |= zip(ids, map(packed, vectors), strict=True)
        if len(entry.examples) > limits.MAX_EXAMPLES:
            unlike = list({vector: id for id, vector in entry.examples.items()}.values())
            kept = spread(np.arange(len(unlike)), limits.MAX_EXAMPLES).tolist()
            self.drop_examples(entry.examples.keys() - {unlike[place] for place in kept})

    def drop_examples(self, ids: Iterable[ItemId]) -> None:
        for id in self._owners.keys() & ids:
            del self.entries[self._owners.pop(id)].examples[id]
            self.revision += 1

    def examples_at(self, slots: Slots) -> list[ItemId]:
        """The examples that are copies of these points."""
        items = self._window.items
        return list(self._owners.keys() & items.ids[items.copies(slots)].tolist())

    def taken_over(self, slots: Slots) -> list[int]:
        """The categories that rest on these points alone."""
        taken, others = set(self.examples_at(slots)), set(np.delete(self.pins, slots).tolist())
        others |= {entry.parent for entry in self.entries.values()}
        return [
            number
            for number in sorted({self._owners[id] for id in taken} - others)
            if self.entries[number].name is not None
            and self.entries[number].examples.keys() <= taken
        ]

    def end(self, number: int) -> None:
        """What a merge had joined stands by itself again, unless a later merge holds it too."""
        entry = self.entries[number]
        held = entry.parent != NO_LESSON and self.entries[entry.parent].kind == "merge"
        for child in [n for n, e in self.entries.items() if e.parent == number]:
            below = self.entries[child]
            if below.kind == "rest" or (below.kind == "part" and not held):
                self.end(child)
                continue
            below.parent = entry.parent if held else NO_LESSON
            if below.cluster != entry.cluster:  # The merge ended that id.
                below.cluster = NOISE
        self.drop_examples(list(entry.examples))
        self.pins[self.pins == number] = NO_LESSON
        del self.entries[number]
        self.last_taught = self.revision = self.revision + 1

    def trim(self) -> None:
        """Past the limit, the oldest merges and splits hold only for the items that they named."""
        fixes = [n for n, entry in self.entries.items() if entry.kind in ("merge", "split")]
        for number in fixes[: -limits.MAX_LESSONS]:
            self.end(number)

    def lapse(self, rows: Rows | None, removals: Array | None, change: WindowChange) -> None:
        """An example goes when its id is removed or sent with another vector, even once expired."""
        self.reserve()
        self.pins[change.dropped] = NO_LESSON
        if removals is not None:
            self.drop_examples(removals.tolist())
        if rows is not None and not self._owners.keys().isdisjoint(ids := rows.ids.tolist()):
            sent = {id: row for row, id in enumerate(ids) if id in self._owners}
            self.drop_examples(
                [
                    id
                    for id, row in sent.items()
                    if self.entries[self._owners[id]].examples[id] != packed(rows.vectors[row])
                ]
            )

    def settle(self, clusters: Mapping[int, int]) -> None:
        for number, cluster in clusters.items():
            self.entries[number].cluster = cluster

    def rename(self, cluster: int, name: str) -> None:
        for entry in self.entries.values():
            if entry.name is not None and entry.cluster == cluster:
                entry.name = name

    def listed(self, sizes: Counter[int]) -> tuple[Lesson, ...]:
        examples: Counter[int] = Counter()
        for number, entry in self.entries.items():
            examples[entry.parent if entry.kind in ("part", "rest") else number] += len(
                entry.examples
            )
        return tuple(
            Lesson(
                id=number,
                kind=entry.kind,
                name=entry.name,
                cluster=(cluster := self.entries[self.root(number)].cluster),
                size=sizes[cluster],
                examples=examples[number],
            )
            for number, entry in self.entries.items()
            if entry.kind != "part" and entry.kind != "rest"
        )

    def record(self) -> dict[str, Any]:
        if not self._next:
            return {}
        self.reserve()
        pinned = where(self.pins != NO_LESSON)
        pinned = pinned[np.argsort(self._window.points.oldest_copy[pinned])]
        return {
            "next_lesson": self._next,
            "lessons": [
                [number, e.kind, e.name, e.parent, e.cluster, [*map(list, e.examples.items())]]
                for number, e in self.entries.items()
            ],
            "pinned_ids": self._ledger.ids_of(pinned),
            "pinned_to": self.pins[pinned].tolist(),
        }

    def restore(self, record: dict[str, Any]) -> None:
        if "lessons" not in record:
            return
        self.reserve()
        self._next = record["next_lesson"]
        for number, kind, name, parent, cluster, examples in record["lessons"]:
            self.entries[number] = entry = Entry(kind, name, parent, cluster, dict(examples))
            self._owners |= dict.fromkeys(entry.examples, number)
        slots = self._ledger.slots_of(record["pinned_ids"])
        if (slots < 0).any() or not self.entries.keys() >= set(record["pinned_to"]):
            raise ValueError("lessons name items that are not in the window")
        self.pins[slots] = record["pinned_to"]


def vectors_of(examples: Iterable[bytes], dimension: int) -> Floats:
    return np.frombuffer(b"".join(examples), "<f4").reshape(-1, dimension).astype(np.float32)


def packed(vector: Floats) -> bytes:
    return (vector + np.float32(0)).astype("<f4").tobytes()  # Adding 0 makes -0.0 equal 0.0.
