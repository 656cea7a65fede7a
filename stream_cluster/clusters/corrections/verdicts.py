"""The latest answers with their vectors, so that the scale that they taught outlasts their items.

As in the lessons, a vector is kept with its item's id and goes when that id is removed.
"""

from collections.abc import Set
from typing import Any, NamedTuple

from stream_cluster.base import limits
from stream_cluster.base.types import Array, Floats, ItemId
from stream_cluster.clusters.corrections.ledger import Pair
from stream_cluster.clusters.corrections.lessons import NO_LESSON, Lessons, packed
from stream_cluster.window import Rows

FEWEST_ANSWERS = 16  # Fewer are about their own items, and no sample of the window.


class Verdict(NamedTuple):
    a: bytes
    b: bytes
    same: bool


class Verdicts:
    def __init__(self, lessons: Lessons) -> None:
        self._lessons = lessons
        self.pairs: dict[Pair, Verdict] = {}  # Oldest first.
        self.number = NO_LESSON  # It is listed as one lesson, while it is enough to count.

    def add(self, pair: Pair, vectors: Floats, same: bool) -> None:
        self.pairs[pair] = Verdict(packed(vectors[0]), packed(vectors[1]), same)
        if len(self.pairs) > limits.MAX_KEPT_ANSWERS:
            del self.pairs[next(iter(self.pairs))]
        self._count()

    def drop(self, pairs: Set[Pair]) -> None:
        for pair in self.pairs.keys() & pairs:
            del self.pairs[pair]
        self._count()

    def lapse(self, rows: Rows | None, removals: Array | None) -> None:
        if not self.pairs or (rows is None and removals is None):
            return
        removed = set() if removals is None else set(removals.tolist())
        sent = {} if rows is None else {id: row for row, id in enumerate(rows.ids.tolist())}

        def is_gone(id: ItemId, vector: bytes) -> bool:
            if rows is not None and id in sent:
                return packed(rows.vectors[sent[id]]) != vector
            return id in removed

        named = removed | sent.keys()
        touched = [pair for pair in self.pairs if pair[0] in named or pair[1] in named]
        self.drop({pair for pair in touched if any(map(is_gone, pair, self.pairs[pair][:2]))})

    def trim(self, standing: Set[Pair]) -> None:
        """Answers too few to count are not listed, so they may not outlast their items."""
        if self.number == NO_LESSON and self.pairs:
            self.drop({pair for pair in self.pairs if pair not in standing})

    def record(self) -> dict[str, Any]:
        kept = [[*pair, *verdict] for pair, verdict in self.pairs.items()]
        return {"kept_answers": kept, "scale_lesson": self.number} if kept else {}

    def restore(self, record: dict[str, Any]) -> None:
        self.pairs = {(a, b): Verdict(*rest) for a, b, *rest in record.get("kept_answers", ())}
        self.number = record.get("scale_lesson", NO_LESSON)

    def _count(self) -> None:
        if len(self.pairs) < FEWEST_ANSWERS:
            self.number = NO_LESSON
        elif self.number == NO_LESSON:
            self.number = self._lessons.new_number()
