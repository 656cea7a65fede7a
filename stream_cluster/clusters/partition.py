"""The published clusters. This side only applies decisions; it never makes one."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_cluster.base.results import Event, Reassignment
from stream_cluster.base.types import NOISE, Floats, Labels, Slots
from stream_cluster.compute.arrays import grown
from stream_cluster.window import Window, WindowChange

MOST_ALIASES = 100_000


@dataclass(slots=True, kw_only=True)  # Freezing would slow every batch.
class Decisions:
    """Everything about one change that does not follow from its inputs."""

    slots: Slots  # Points whose group or label is set.
    groups: Slots
    labels: Labels
    events: tuple[Event, ...]
    next_id: int
    smallest: int  # The least size of a cluster: 1 while a number of clusters is imposed.
    unstored_labels: Labels  # For the rows that did not enter the window.
    novelty: Floats
    typical_distance: float | None
    # Of the clusters whose themes change, finest first.
    themes: dict[int, tuple[int, ...]] = field(default_factory=dict)
    lessons: dict[int, int] = field(default_factory=dict)  # Each one's cluster, if that changes.
    undrawn: int = 0  # Changes since the method last redrew its groups.
    # By an alert's cluster: the burst's rows in the item log, best first. Not recorded.
    evidence: dict[int, Slots] = field(default_factory=dict)
    # From the narrator: clusters' and themes' new keywords, and the source of each.
    keywords: dict[int, tuple[str, ...]] = field(default_factory=dict)
    sources: dict[str, int] = field(default_factory=dict)


class Partition:
    def __init__(self, window: Window, smallest: int) -> None:
        self._window = window
        # By slot, with one entry more, always -1, so that a list's padding reads as "none".
        self.labels: Labels = np.full(1, NOISE, np.int64)
        self.groups: Slots = np.full(1, NOISE, np.int32)  # The method's, before corrections.
        self.sizes: Counter[int] = Counter()
        self.sizes_before: dict[int, int] = {}  # Of the clusters that have just lost items.
        self.first_seen: dict[int, float] = {}
        self.aliases: dict[int, int] = {}  # Oldest merge first.
        self.themes: dict[int, tuple[int, ...]] = {}  # By cluster, finest first; none is empty.
        self.lasting: set[int] = set()  # Ids that do not end when they have no items.
        self.next_id = self.undrawn = 0
        self.smallest = smallest

    def absorb(self, change: WindowChange) -> None:
        """Count the items that came and went; new points have no cluster yet."""
        self._reserve()
        self.sizes_before = {}
        if len(change.left):
            losses = Counter(self.labels[change.left].tolist())
            self.sizes_before = {cluster: self.sizes[cluster] for cluster in losses}
            self.sizes.subtract(losses)
            self.labels[change.dropped] = self.groups[change.dropped] = NOISE
        if len(change.reweighted):
            self.sizes.update(self.labels[change.entered].tolist())
        self.sizes.pop(NOISE, None)

    def apply(self, decisions: Decisions, stored: int) -> tuple[Reassignment, ...]:
        """Returns the reassignments of all but the newest `stored` items."""
        self.groups[decisions.slots] = decisions.groups
        differs = self.labels[decisions.slots] != decisions.labels
        slots, new = decisions.slots[differs], decisions.labels[differs]
        old, weights = self.labels[slots], self._window.points.weights[slots]
        self.labels[slots] = new
        for before, after, weight in zip(old.tolist(), new.tolist(), weights.tolist(), strict=True):
            self.sizes[before] -= weight
            self.sizes[after] += weight
        self.sizes.pop(NOISE, None)
        if decisions.next_id > self.next_id:
            self._date_new_clusters(slots[new >= self.next_id])
        for cluster, themes in decisions.themes.items():
            if themes:
                self.themes[cluster] = themes
            else:
                self.themes.pop(cluster, None)
        for event in decisions.events:
            self._follow(event)
        for cluster in self.lasting:
            if not self.sizes[cluster]:
                self.sizes.pop(cluster, None)
                self.themes.pop(cluster, None)
        self.next_id, self.smallest = decisions.next_id, decisions.smallest
        self.undrawn = decisions.undrawn

        items = self._window.items
        if not np.count_nonzero(self._window.points.oldest_copy[slots] < items.end - stored):
            return ()
        rows = items.copies(slots)
        earlier = rows < items.end - stored
        order = np.argsort(rows[earlier])
        columns = items.ids[rows], np.repeat(old, weights), np.repeat(new, weights)
        return tuple(map(Reassignment, *(column[earlier][order].tolist() for column in columns)))

    def resolve(self, cluster: int) -> int:
        while cluster in self.aliases:
            cluster = self.aliases[cluster]
        return cluster if cluster in self.sizes or cluster in self.lasting else NOISE

    def is_theme(self, id: int) -> bool:
        return any(id in themes for themes in self.themes.values())

    def record(self) -> dict[str, Any]:
        return {
            "first_seen": list(self.first_seen.items()),
            "aliases": list(self.aliases.items()),
            "themes": list(self.themes.items()),
            "next_id": self.next_id,
            "smallest": self.smallest,
            "undrawn": self.undrawn,
        }

    def restore(self, record: dict[str, Any], labels: Labels, groups: Slots) -> None:
        self._reserve()
        self.labels[: len(labels)], self.groups[: len(groups)] = labels, groups
        items = self._window.items
        self.sizes = Counter(self.labels[items.slots[items.rows()]].tolist())
        self.sizes.pop(NOISE, None)
        self.first_seen, self.aliases = dict(record["first_seen"]), dict(record["aliases"])
        self.themes = {cluster: tuple(themes) for cluster, themes in record.get("themes", ())}
        self.next_id, self.smallest = record["next_id"], record["smallest"]
        # Format 1's clusters were drawn at another scale. They stand until half the window is new.
        self.undrawn = record.get("undrawn", -(len(items) // 2))

    def _reserve(self) -> None:
        self.labels = grown(self.labels, self._window.points.capacity + 1, NOISE)
        self.groups = grown(self.groups, self._window.points.capacity + 1, NOISE)

    def _date_new_clusters(self, members: Slots) -> None:
        times = self._window.items.times[self._window.points.oldest_copy[members]]
        for cluster, time in zip(self.labels[members].tolist(), times.tolist(), strict=True):
            if time < self.first_seen.get(cluster, math.inf):
                self.first_seen[cluster] = time

    def _follow(self, event: Event) -> None:
        if event.kind == "expired":
            self.sizes.pop(event.cluster, None)
            self.first_seen.pop(event.cluster, None)
            self.themes.pop(event.cluster, None)
        if event.kind == "merged":
            for other in event.others:
                self.sizes.pop(other, None)
                self.themes.pop(other, None)
                self.aliases[other] = event.cluster
                since = self.first_seen.pop(other, math.inf)
                if since < self.first_seen.get(event.cluster, math.inf):
                    self.first_seen[event.cluster] = since
            while len(self.aliases) > MOST_ALIASES:
                del self.aliases[next(iter(self.aliases))]
