"""Recent points that lie far outside everything else, such as the first few of a new topic.

No path in the index or the neighbour graph slopes towards them, so they are kept in a list.
"""

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import NO_SLOTS
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.neighbors.found import LIST_LENGTH, Lists
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.vectors import VectorStore

_KEPT = 512
_JUDGES = 3  # One alone may be a lonely point itself.
_FAR_OUTSIDE = 2.0  # As a ratio of squared distances.


class Outliers:
    def __init__(self, store: VectorStore, links: Links) -> None:
        self._store, self._links = store, links
        self._ratio = _FAR_OUTSIDE if store.located.cosine else _FAR_OUTSIDE**0.5
        self.slots = NO_SLOTS

    def far_rows(self, found: Lists) -> Slots:
        return self._far_outside(found, np.arange(len(found.neighbors), dtype=np.int32))

    def _far_outside(self, lists: Lists, rows: Slots) -> Slots:
        found = np.empty(len(rows), np.int32)
        return found[: _pick_far(*lists, rows, self._links.arrays.reach, self._ratio, found)]

    def add(self, slots: Slots) -> None:
        """Take in arrivals, once they have their neighbour lists."""
        if len(far := self._far_outside(Lists(*self._links.arrays[:2]), slots)):
            self.slots = np.concatenate([self.slots, far])[-_KEPT:]

    def forget_dropped(self) -> None:
        if len(self.slots):
            self.slots = self.slots[self._store.holds(self.slots)]


@bare_kernel
def _pick_far(
    neighbors: Slots, distances: Floats, rows: Slots, reach: Floats, ratio: float, found: Slots
) -> int:
    """The rows whose list ends at points that have all their own neighbours much nearer."""
    count = 0
    for row in rows:
        far = False
        for place in range(LIST_LENGTH - _JUDGES, LIST_LENGTH):
            far |= distances[row, -1] > ratio * reach[neighbors[row, place]]
        found[count] = row
        count += far and neighbors[row, -1] >= 0
    return count
