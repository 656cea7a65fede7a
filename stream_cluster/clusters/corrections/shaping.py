"""From the method's groups to those that are shown: first the lessons, then the ledger.

The ledger comes last, so whatever it says about particular items holds. Everything here is a cache.
"""

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import NOISE, Floats, Labels, Slots
from stream_cluster.clusters.corrections.guide import Guide
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.lessons import NO_LESSON, Lessons
from stream_cluster.clusters.corrections.overlay import Overlay
from stream_cluster.clusters.corrections.sorter import Sorter
from stream_cluster.clusters.identity import Identity, Naming
from stream_cluster.clusters.method import GraphChange, Regrouping
from stream_cluster.clusters.partition import Partition
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import NO_SLOTS, distinct, where


class Shaping:
    def __init__(
        self, live: LiveGraph, partition: Partition, ledger: Ledger, lessons: Lessons, guide: Guide
    ) -> None:
        self._live, self._partition = live, partition
        self._ledger, self._lessons = ledger, lessons
        self._overlay: Overlay | None = None
        self._sorter = Sorter(live, partition, ledger, lessons, resumed=True) if lessons else None
        self._guide = guide
        self._roots = NO_SLOTS  # Shown groups, as are the keys of the next.
        self._titles: dict[int, int] = {}
        self.settled: dict[int, int] = {}  # The lessons whose cluster the last change set.

    @property
    def exempt(self) -> Slots:
        """Shown groups that min_cluster_size does not apply to, and whose id no drift ends."""
        if self._overlay is None:
            return self._roots
        return np.concatenate([self._roots, self._overlay.exempt])

    @property
    def sets_scale(self) -> bool:
        return self._guide.known() > 0

    def guided(self, change: GraphChange) -> GraphChange:
        """With what people have said about the scale."""
        return change._replace(hints=self._guide.hints, urgent=self._guide.has_news())

    def name(
        self,
        identity: Identity,
        moves: Regrouping,
        change: GraphChange | None,
        smallest: int,
        redrawn: bool,
    ) -> Naming:
        """`partition.groups` already holds `moves`. Without a `change`, they list every point."""
        live, entries = self._live, self._lessons.entries
        if self._lessons or self._sorter is not None:
            moves, change = self._sorted(moves, change, redrawn)
        shown = self._overlaid(moves, change)
        lasting = {row: entries[self._number(row)].cluster for row in self._titles}
        lasting = {row: cluster for row, cluster in lasting.items() if cluster != NOISE}
        naming = identity.name(
            shown, live.weights, smallest, self.exempt, live.window.clock, lasting
        )
        return Naming(naming.slots, naming.events + self._settle(identity), naming.next_id)

    def place(
        self, vectors: Floats, neighbors: Slots, groups: Slots, members: Slots, labels: Labels
    ) -> Labels:
        """Correct the `labels` that outside vectors would take from these `members` of `groups`."""
        if self._sorter is None:
            return labels
        rows, entries = self._sorter.place(vectors, neighbors, groups), self._lessons.entries
        differs = (rows != self._sorter.groups(members)) | (labels == NOISE)
        for place in where((rows >= 0) & differs).tolist():
            number = self._number(rows[place])
            if (cluster := self.settled.get(number, entries[number].cluster)) != NOISE:
                labels[place] = cluster
        return labels

    def _number(self, row: int) -> int:
        assert self._sorter is not None
        return int(self._sorter.numbers[row])

    def _sorted(
        self, moves: Regrouping, change: GraphChange | None, redrawn: bool
    ) -> tuple[Regrouping, GraphChange | None]:
        lessons, sorter = self._lessons, self._sorter
        if not lessons:
            self._sorter, self._roots, self._titles = None, NO_SLOTS, {}
            everyone = where(self._live.weights > 0)
            return Regrouping(everyone, self._partition.groups[everyone]), None
        renumbered = change is None or sorter is None or sorter.is_outdated
        if sorter is None:
            sorter = self._sorter = Sorter(
                self._live, self._partition, self._ledger, lessons, resumed=False
            )
        slots = distinct(np.concatenate([moves.slots, sorter.update(moves, change, redrawn)]))
        if renumbered or not len(self._roots):
            slots, change, titles = where(self._live.weights > 0), None, lessons.titles()
            self._roots = where(np.array([e.parent == NO_LESSON for e in lessons.entries.values()]))
            rows = {self._number(row): row for row in self._roots.tolist()}
            self._titles = {rows[root]: title for root, title in titles.items()}
        return Regrouping(slots, sorter.groups(slots)), change

    def _overlaid(self, moves: Regrouping, change: GraphChange | None) -> Regrouping:
        if change is None:
            self._overlay = None
        if self._overlay is None and not self._ledger:
            return moves
        if self._overlay is None:
            groups = self._partition.groups
            if self._sorter is not None:
                groups = self._sorter.groups(np.arange(len(groups), dtype=np.int32))
            self._overlay = Overlay(self._ledger, groups)
        shown = self._overlay.update(self._live, moves, change)
        if self._sorter is not None and self._titles:  # An example is not carried off in a piece.
            examples = where(self._lessons.pins != NO_LESSON)
            slots = np.union1d(shown.slots, examples[self._sorter.is_taught(examples)])
            stays = self._sorter.is_taught(slots) & ~self._ledger.held(slots)
            groups = np.where(stays, self._sorter.groups(slots), self._overlay.shown(slots))
            shown = Regrouping(slots, groups)
        if not self._ledger:  # The last correction has just gone, and `shown` undoes it.
            self._overlay = None
        return shown

    def _settle(self, identity: Identity) -> list[Event]:
        """Note the roots' clusters, and name those that a category has just got."""
        entries, events, self.settled = self._lessons.entries, [], {}
        if not len(self._roots):
            return []
        clusters, sizes = identity.of_groups(self._roots)
        for row, cluster, size in zip(self._roots.tolist(), clusters, sizes, strict=True):
            number, title = self._number(row), self._titles.get(row)
            if title is not None and cluster == NOISE:
                continue
            if entries[number].cluster != cluster:
                self.settled[number] = cluster
            if title is not None and entries[title].cluster != cluster:
                self.settled[title], name = cluster, entries[title].name
                time = self._live.window.clock
                events.append(
                    Event(kind="renamed", cluster=cluster, size=size, time=time, name=name)
                )
        return events
