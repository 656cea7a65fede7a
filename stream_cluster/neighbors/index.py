"""An hnswlib index of landmarks.

Nothing is ever deleted from it or replaced in it, since hnswlib does both slowly and unsafely. A
point that leaves only loses its label's meaning, and in time the whole index is dropped.
"""

import hnswlib
import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import grown
from stream_cluster.neighbors.projection import Projection

_LINKS_PER_NODE = 10
_BUILD_BEAM = 40
_SEEDS = 14  # The search's whole beam. The walk corrects a poor start for less than this costs.
# A thorough search's beam, against the root of the index's size: the more landmarks a topic has,
# the harder it is to leave.
_THOROUGH = 0.3
_PER_THREAD = 128  # Points to add. hnswlib starts its threads anew for each call.


class LandmarkIndex:
    def __init__(self, projection: Projection, expected: int, seed: int) -> None:
        self.projection = projection
        self.size = self.live = self._written = 0
        self.labels: Slots = np.empty(0, np.int32)  # By slot; -1 if it is not in here.
        self._slots: Slots = np.full(max(expected, 64), -1, np.int32)  # By label; -1 if it left.
        self._unwritten: list[Floats] = []
        self._index = hnswlib.Index("l2", projection.width)
        self._index.init_index(len(self._slots), _LINKS_PER_NODE, _BUILD_BEAM, seed)
        self._index.set_ef(_SEEDS)

    def reserve(self, capacity: int) -> None:
        # One entry more, always -1, so that a list's padding reads as "not in here".
        self.labels = grown(self.labels, capacity + 1, -1)

    def add(self, slots: Slots, vectors: Floats) -> None:
        """Until `write`, these points are among the seeds of every search."""
        end = self.size + len(slots)
        if end > len(self._slots):
            self._slots = grown(self._slots, end + end // 2, -1)
        self.labels[slots] = np.arange(self.size, end)
        self._slots[self.size : end] = slots
        self.size = end
        self.live += len(slots)
        self._unwritten.append(vectors)

    def unwritten(self) -> int:
        return self.size - self._written

    def write(self, threads: int) -> None:
        """May overlap an `add`, but not a search or another `write`."""
        while self._unwritten:
            waiting = [self._unwritten.pop(0) for _ in range(len(self._unwritten))]
            projected, start = self.projection(np.concatenate(waiting)), self._written
            if self._index.max_elements < start + len(projected):
                self._index.resize_index(len(self._slots))
            labels = np.arange(start, start + len(projected))
            self._index.add_items(projected, labels, min(threads, len(labels) // _PER_THREAD + 1))
            self._written += len(labels)

    def drop(self, slots: Slots) -> None:
        labels = self.labels[slots]
        labels = labels[labels >= 0]
        self._slots[labels] = self.labels[slots] = -1
        self.live -= len(labels)

    def seeds(self, queries: Floats, thorough: bool) -> Slots:
        """Points near each query, and those yet to be written; -1 where one has left."""
        written = self._written
        wanted = min(max(_SEEDS, int(thorough * _THOROUGH * written**0.5)), written)
        found, late = (
            self._search(self.projection(queries), wanted),
            self._slots[written : self.size],
        )
        if not len(late):
            return found
        return np.concatenate([found, late[None].repeat(len(found), axis=0)], axis=1)

    def _search(self, projected: Floats, wanted: int) -> Slots:
        while wanted and self.live:
            try:
                labels = self._index.knn_query(projected, wanted, 1)[0]
                return np.asarray(self._slots[labels[:, :_SEEDS]])
            except RuntimeError:  # Some query reached fewer points than that.
                wanted //= 2
        return np.empty((len(projected), 0), np.int32)
