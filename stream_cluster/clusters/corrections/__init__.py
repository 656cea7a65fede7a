"""A person's corrections, laid over the method's groups.

`requests` checks a correction. The `ledger` holds what it says about particular items, and the
`lessons` and `verdicts` what outlasts them; only these are saved. `shaping` turns them into shown
groups, and `questions` picks what to ask next.
"""

from typing import Any

from stream_cluster.base.results import Event, EventKind, Lesson
from stream_cluster.base.types import NOISE, Array, ItemId
from stream_cluster.clusters.corrections.guide import Guide
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.lessons import NO_LESSON, Lessons
from stream_cluster.clusters.corrections.questions import choose
from stream_cluster.clusters.corrections.requests import Requests
from stream_cluster.clusters.corrections.shaping import Shaping
from stream_cluster.clusters.corrections.teaching import Teaching
from stream_cluster.clusters.corrections.verdicts import Verdicts
from stream_cluster.clusters.method import Graph
from stream_cluster.clusters.partition import Decisions, Partition
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.window import Rows, Window, WindowChange


class Corrections:
    def __init__(self, window: Window, partition: Partition) -> None:
        self._window, self._partition, self._ledger = window, partition, Ledger(window)
        self._lessons = Lessons(window, self._ledger)
        self._verdicts = Verdicts(self._lessons)
        self._requests = Requests(window, partition, self._ledger, self._lessons, self._verdicts)
        self._revision = 0

    def __bool__(self) -> bool:
        return bool(self._ledger or self._lessons)

    def shaping(self, live: LiveGraph) -> Shaping:
        """The deciding side. A new one is needed after a load or a replay."""
        guide = Guide(live, self._ledger, self._lessons, self._verdicts)
        return Shaping(live, self._partition, self._ledger, self._lessons, guide)

    def check(self, request: dict[str, Any]) -> dict[str, Any]:
        """Refuse a request, or turn it into a msgpack-able record. Changes nothing."""
        return self._requests.check(request)

    def events(self, record: dict[str, Any]) -> tuple[Event, ...]:
        """What a checked request brings about that no regrouping will show."""
        events, time = [], self._window.clock
        for number in [record["lesson"]] if record["op"] == "forget" else record.get("ended", ()):
            entry = self._lessons.entries.get(number)
            if entry and entry.name is not None and entry.cluster in self._partition.lasting:
                size = self._partition.sizes[entry.cluster]
                kind: EventKind = "renamed" if size else "expired"
                events.append(Event(kind=kind, cluster=entry.cluster, size=size, time=time))
        return tuple(events)

    def renaming(self, cluster: int, name: str | None) -> dict[str, Any] | None:
        """Refuse a name, or give the request that it amounts to. Changes nothing."""
        return self._requests.renaming(cluster, name)

    def apply(self, record: dict[str, Any], live: LiveGraph) -> None:
        """Deterministic, as are `lapse` and `follow`: all three also run on replay."""
        self._requests.apply(record, Teaching(live, self._partition, self._ledger, self._lessons))

    def lapse(self, rows: Rows | None, removals: Array | None, change: WindowChange) -> None:
        """After every change of the window."""
        if self:
            self._ledger.lapse(change)
            self._lessons.lapse(rows, removals, change)
        self._verdicts.lapse(rows, removals)
        self._verdicts.trim(self._ledger.answers.keys())

    def follow(self, decisions: Decisions) -> None:
        """After the partition has applied them."""
        lessons = self._lessons
        lessons.settle(decisions.lessons)
        for event in decisions.events if lessons else ():
            if event.kind == "renamed" and event.name is not None:
                lessons.rename(event.cluster, event.name)
        if decisions.lessons or self._revision != lessons.revision:
            self._note_lasting()

    def lessons(self) -> tuple[Lesson, ...]:
        lessons, verdicts = self._lessons.listed(self._partition.sizes), self._verdicts
        if verdicts.number == NO_LESSON:
            return lessons
        kept = 2 * len(verdicts.pairs)
        scale = Lesson(
            id=verdicts.number, kind="scale", name=None, cluster=NOISE, size=0, examples=kept
        )
        return tuple(sorted([*lessons, scale], key=lambda lesson: lesson.id))

    def answers(self) -> list[tuple[ItemId, ItemId, bool]]:
        return [(*pair, answer.same) for pair, answer in self._ledger.answers.items()]

    def questions(self, graph: Graph, count: int) -> list[tuple[ItemId, ItemId]]:
        if count == 0 or graph.size < 2:
            return []
        self._ledger.reserve()
        pairs = choose(graph, self._partition.labels, self._ledger, count)
        ids = self._ledger.ids_of(pairs.ravel())
        asked = zip(ids[::2], ids[1::2], pairs.tolist(), strict=True)
        return [(a, b) for a, b, slots in asked if not self._requests.is_taught(*slots)]

    def record(self) -> dict[str, Any]:
        return self._ledger.record() | self._lessons.record() | self._verdicts.record()

    def restore(self, record: dict[str, Any]) -> None:
        self._ledger.restore(record)
        self._lessons.restore(record)
        self._verdicts.restore(record)
        self._note_lasting()

    def _note_lasting(self) -> None:
        lessons, self._revision = self._lessons, self._lessons.revision
        clusters = {lessons.entries[root].cluster for root in lessons.titles()}
        self._partition.lasting = clusters - {NOISE}
