"""Which points hnswlib holds, and when a new index replaces the old.

A search needs only to start near its goal; the neighbour graph does the rest. So a point is
indexed unless one of its nearest neighbours already is. To forget, or to follow the data with
a new projection, a new index takes the arrivals while a sweep over the window fills it in, a little
with each batch. Both are searched until the sweep ends.
"""

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import NO_SLOTS, block_rows, spans
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.neighbors.distance import scaled
from stream_cluster.neighbors.index import LandmarkIndex
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.projection import fit_projection
from stream_cluster.neighbors.vectors import VectorStore

_COVERING_NEIGHBORS = 10  # Leaves about a fifth of the points to index.
_MOST_DEAD = 0.3  # Share of an index that may have left. They cost memory and seeds.
_SWEPT_PER_CHANGE = 4
_MOST_UNWRITTEN = 8  # A write costs about as much as two landmarks do.
_SAMPLE = 3072
_DRIFT_CHECK_EVERY = 1024  # Arrivals.


class Landmarks:
    def __init__(self, store: VectorStore, links: Links, seed: int, threads: int) -> None:
        self._store, self._links = store, links
        self._rng = np.random.default_rng(seed)
        self._indexes: list[LandmarkIndex] = []  # The current one last.
        self._unswept = self._recent = NO_SLOTS
        self._live: Array = np.zeros(0, bool)
        self._fitted_on = 0
        slots = store.slots()
        self.reserve(len(store.located.address))
        self._live[slots] = True
        self._start_index(NO_SLOTS)
        for span in spans(len(slots), block_rows(store.located.dimension)):
            self._cover(slots[span])
            self.write(threads)
        self._unswept = NO_SLOTS

    def reserve(self, capacity: int) -> None:
        self._live = np.append(self._live, np.zeros(capacity - len(self._live), bool))
        for index in self._indexes:
            index.reserve(capacity)

    def seeds(self, queries: Floats, thorough: bool = False) -> Slots:
        if len(self._indexes) == 1:
            return self._indexes[0].seeds(queries, thorough)
        return np.concatenate([each.seeds(queries, thorough) for each in self._indexes], axis=1)

    def add(self, slots: Slots) -> None:
        """Take in arrivals, once they have their neighbour lists."""
        self._live[slots] = True
        self._cover(slots)
        self._recent = np.concatenate([self._recent[-_DRIFT_CHECK_EVERY:], slots])

    def drop(self, slots: Slots) -> None:
        self._live[slots] = False
        for index in self._indexes:
            index.drop(slots)

    def maintain(self, touched: Slots, changes: int) -> None:
        """Cover points that lost their landmark, and move the changeover on."""
        if len(self._indexes) == 1:
            self._cover(touched)
            self._consider_changeover()
            return
        count = _SWEPT_PER_CHANGE * changes
        swept, self._unswept = self._unswept[:count], self._unswept[count:]
        self._cover(swept[self._live[swept]])
        if len(self._unswept) == 0:
            del self._indexes[0]

    @property
    def unwritten(self) -> int:
        return sum(map(LandmarkIndex.unwritten, self._indexes))

    @property
    def can_wait(self) -> bool:
        """A few more seeds cost a search less than writing them one by one does."""
        return self.unwritten < _MOST_UNWRITTEN

    def write(self, threads: int) -> None:
        for index in self._indexes.copy():  # `maintain` may run meanwhile.
            index.write(threads)

    def _consider_changeover(self) -> None:
        current, recent, stale = self._indexes[-1], NO_SLOTS, False
        if len(self._recent) >= _DRIFT_CHECK_EVERY:
            recent, self._recent = self._recent[self._live[self._recent]], NO_SLOTS
            stale = current.projection.is_stale_for(self._vectors(recent[::4]))
        depleted = current.live < (1 - _MOST_DEAD) * current.size
        outgrown = self._fitted_on < _SAMPLE <= self._store.size
        if self._store.size and (stale or depleted or outgrown):
            self._start_index(recent)

    def _start_index(self, recent: Slots) -> None:
        """Fit to the window and to what is arriving now, which may be a small part of it."""
        self._unswept = self._store.slots()[::-1]  # Newest first: the oldest may leave meanwhile.
        drawn = self._rng.choice(self._unswept, min(_SAMPLE, len(self._unswept)), replace=False)
        sample = self._rng.permutation(np.union1d(drawn, recent[-_DRIFT_CHECK_EVERY:]))
        projection = fit_projection(self._vectors(sample), self._store.located.cosine, self._rng)
        index = LandmarkIndex(projection, self._store.size // 2, int(self._rng.integers(2**31)))
        index.reserve(len(self._live))
        self._indexes.append(index)
        self._fitted_on = len(sample)

    def _cover(self, slots: Slots) -> None:
        current, chosen = self._indexes[-1], np.empty(len(slots), np.int32)
        count = _choose(slots, self._links.arrays.neighbors, current.labels, chosen)
        if count:
            current.add(chosen[:count], self._vectors(chosen[:count]))

    def _vectors(self, slots: Slots) -> Floats:
        return scaled(self._store.take(slots), self._store.located.cosine)


@bare_kernel
def _choose(slots: Slots, neighbors: Slots, labels: Slots, chosen: Slots) -> int:
    count = 0
    for slot in slots:
        covered = labels[slot] >= 0
        for place in range(_COVERING_NEIGHBORS):
            covered |= labels[neighbors[slot, place]] >= 0
        if not covered:
            labels[slot] = 0  # Covers the points after it; its real label comes with the add.
            chosen[count] = slot
            count += 1
    return count
