"""Enter a checked `teach`, `merge` or `split` in the lessons. Deterministic: it runs on replay."""

from collections import Counter, defaultdict

import numpy as np

from stream_cluster.base import limits
from stream_cluster.base.types import NOISE, Array, Floats, ItemId, Slots
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.lessons import NO_LESSON, Entry, Kind, Lessons
from stream_cluster.clusters.partition import Partition
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import distinct, spread, where


class Teaching:
    def __init__(
        self, live: LiveGraph, partition: Partition, ledger: Ledger, lessons: Lessons
    ) -> None:
        self._live, self._partition = live, partition
        self._ledger, self._lessons = ledger, lessons

    def teach(self, ids: list[ItemId], names: list[str]) -> None:
        lessons, slots = self._lessons, self._ledger.slots_of(ids)
        rows_of = defaultdict(list)
        for row, name in enumerate(names):
            rows_of[name].append(row)
        known = lessons.categories()
        numbers = {
            n: known[n] if n in known else lessons.add(Entry("category", n)) for n in rows_of
        }
        named_whole = self._name_corrected_clusters(slots, [numbers[name] for name in names])
        self._ledger.free(distinct(slots[~named_whole]))

        taught = np.full(len(lessons.pins), NO_LESSON, np.int32)
        taught[slots] = [numbers[name] for name in names]
        lessons.drop_examples(lessons.examples_at(where((taught >= 0) & (taught != lessons.pins))))
        for name, rows in rows_of.items():
            lessons.pin(numbers[name], slots[rows])
            shown = np.array(rows)
            if len(shown) > limits.MAX_EXAMPLES:
                shown = np.sort(shown[np.unique(slots[shown], return_index=True)[1]])
            shown = spread(shown, limits.MAX_EXAMPLES)
            self._show(numbers[name], [ids[row] for row in shown.tolist()], slots[shown])
        lessons.last_taught = lessons.revision

    def merge(self, clusters: tuple[int, int]) -> int:
        lessons, partition = self._lessons, self._partition
        roots, titles = lessons.roots_by_cluster(), lessons.titles()
        keeper = max(clusters, key=lambda c: (roots.get(c) in titles, partition.sizes[c], -c))
        merge = lessons.add(Entry("merge", cluster=keeper))
        for cluster in clusters:
            if cluster in roots:
                lessons.entries[roots[cluster]].parent = merge
            else:
                self._sampled("part", merge, where(partition.labels == cluster))
        lessons.trim()
        return merge

    def split(self, leaving: Slots, cluster: int) -> int:
        lessons = self._lessons
        split = self._sampled("split", NO_LESSON, leaving)
        if cluster != NOISE:
            staying = np.setdiff1d(where(self._partition.labels == cluster), leaving)
            self._sampled("rest", split, staying[lessons.pins[staying] == NO_LESSON])
        lessons.trim()
        return split

    def vectors(self, ids: list[ItemId]) -> Floats:
        return self._live.graph.space.take(self._ledger.slots_of(ids))

    def _name_corrected_clusters(self, slots: Slots, categories: list[int]) -> Array:
        """A merged or split-off cluster whose examples agree goes to their category whole."""
        lessons, labels = self._lessons, self._partition.labels[slots]
        roots, titles = lessons.roots_by_cluster(), lessons.titles()
        pairs = dict.fromkeys(zip(labels.tolist(), categories, strict=True))
        rivals, whole = Counter(cluster for cluster, _ in pairs), []
        for cluster, category in pairs:
            if rivals[cluster] > 1 or (root := roots.get(cluster)) is None:
                continue
            if root not in titles:
                lessons.entries[root].parent = category
            if lessons.root(root) == lessons.root(category):
                whole.append(cluster)
        return np.isin(labels, whole)

    def _sampled(self, kind: Kind, parent: int, slots: Slots) -> int:
        lessons = self._lessons
        number = lessons.add(Entry(kind, parent=parent))
        lessons.drop_examples(lessons.examples_at(slots))
        lessons.pin(number, slots)
        by_age = slots[np.argsort(self._live.window.points.oldest_copy[slots])]  # As on replay.
        shown = spread(by_age, limits.MAX_EXAMPLES)
        self._show(number, self._ledger.ids_of(shown), shown)
        return number

    def _show(self, number: int, ids: list[ItemId], slots: Slots) -> None:
        if ids:
            self._lessons.show(number, ids, self._live.graph.space.take(slots))
