"""Recent points that lie far outside everything else, such as the first few of a new topic.

No path in the index or the neighbour graph slopes towards them. So a query that also ends far
outside is compared with all of them, and walked again if that finds any it had missed.
"""

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import NO_SLOTS, where
from stream_cluster.neighbors.distance import locate
from stream_cluster.neighbors.exact import Side, compare
from stream_cluster.neighbors.found import Lists
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.vectors import VectorStore

_KEPT = 512
_JUDGES = 3  # One alone may be a lonely point itself.
_FAR_OUTSIDE = 2.0  # As a ratio of squared distances.


class Outliers:
    def __init__(self, store: VectorStore, links: Links) -> None:
        self._store, self._links = store, links
        self._ratio = _FAR_OUTSIDE if store.located.cosine else _FAR_OUTSIDE**0.5
        self._slots = NO_SLOTS

    def missed(
        self, queries: Floats, own: Slots, ranks: Slots, found: Lists
    ) -> tuple[Slots, Slots]:
        """The rows whose list lacks an outlier that belongs in it, and their nearest outliers."""
        rows = self._far_outside(*found) if len(self._slots) else NO_SLOTS
        nearest, points = Lists.empty(len(rows)), self._store.located
        if len(rows) == 0:
            return rows, nearest.neighbors
        asked, vectors = queries[rows], self._store.take(self._slots)
        asking = Side.of(asked, locate(asked, points.cosine), own[rows])
        outliers = Side.of(vectors, points.part(self._slots), self._slots)
        compare(asked @ vectors.T, asking, outliers, ranks, nearest)
        listed = (nearest.neighbors[:, :, None] == found.neighbors[rows, None, :]).any(axis=2)
        lacking = ((nearest.distances < found.distances[rows, -1:]) & ~listed).any(axis=1)
        return rows[lacking], nearest.neighbors[lacking]

    def _far_outside(self, neighbors: Slots, distances: Floats) -> Slots:
        """The rows whose list ends at points that have all their own neighbours much nearer."""
        reach = self._links.arrays.reach[neighbors[:, -_JUDGES:]].min(axis=1)
        return where((distances[:, -1] > self._ratio * reach) & (neighbors[:, -1] >= 0))

    def add(self, slots: Slots) -> None:
        """Take in arrivals, once they have their neighbour lists."""
        lists = self._links.arrays
        rows = self._far_outside(lists.neighbors[slots], lists.distances[slots])
        self._slots = np.concatenate([self._slots, slots[rows]])[-_KEPT:]

    def drop(self, slots: Slots) -> None:
        self._slots = self._slots[~np.isin(self._slots, slots)]
