"""The lessons' examples as arrays, measured against the window as it is now.

Distances are half the squared Euclidean one, as a share of the mean between two points of the
window. So 1 means unrelated, whatever the embedding model.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from stream_cluster.base import limits
from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters.auto.scale import Scale, half_squared
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.lessons import Lessons, vectors_of
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import where
from stream_cluster.neighbors.distance import scaled

_FARTHEST = 1e6  # Keeps the squares of a wild vector within float32.


class Examples:
    """Lessons are numbered by their *row* here, and examples are in the order of their rows."""

    def __init__(self, live: LiveGraph, ledger: Ledger, lessons: Lessons, members: Slots) -> None:
        """`members` gives each slot's row. They stand in for a lesson that has no example left."""
        self._live, points = live, where(live.weights > 0)
        self._scale = Scale.of(live, points, live.distances[points, 0])
        entries = list(lessons.entries.values())
        counts = np.array([len(entry.examples) for entry in entries])
        packed = (vector for entry in entries for vector in entry.examples.values())
        given = vectors_of(packed, len(self._scale.centre))
        slots = ledger.slots_of([id for entry in entries for id in entry.examples])
        rows = np.repeat(np.arange(len(entries), dtype=np.int32), counts)
        lacking = points[(members[points] >= 0) & (counts == 0)[members[points]]]
        if len(lacking):
            lacking = sampled(lacking, members[lacking])
            given = np.concatenate([given, live.graph.space.take(lacking)])
            slots, rows = np.append(slots, lacking), np.append(rows, members[lacking])
        order = np.argsort(rows, kind="stable")
        given, self.rows, self.homes = given[order], rows[order], slots[order]
        self.vectors = self.outside(given)
        self.counts = np.bincount(self.rows, minlength=len(entries))

        # An example that has expired is *at home* with the point that is nearest to it.
        self.live = self.homes >= 0
        self.surrounded = self.live.copy()
        if len(gone := where(~self.live)):
            self.homes[gone], self.surrounded[gone] = homes_of(live, given[gone])
        self.gaps = halved_squares(self.vectors - self.of(self.homes))

        self.sums = sums_by(self.rows, self.vectors, len(entries))
        known = np.maximum(self.counts, 1)
        self.centres = (self.sums / known[:, None]).astype(np.float32)
        offsets = halved_squares(self.vectors - self.centres[self.rows])
        self.scatters = np.bincount(self.rows, offsets, len(entries)) / known

    def of(self, slots: Slots) -> Floats:
        return self._relative(self._live.vectors(slots))

    def outside(self, vectors: Floats) -> Floats:
        return self._relative(scaled(vectors.astype(np.float32), self._scale.cosine))

    def nearest_by_path(self, points: Slots, used: Array) -> Slots:
        """By slot, the row of the `used` example that the neighbour lists lead to soonest, or -1.

        Steps count by their square, so a path of short ones wins: it follows a curved topic.
        """
        live, count = self._live, len(self._live.weights)
        neighbors = live.neighbors[points]
        one, place = np.nonzero(neighbors >= 0)
        lengths = half_squared(live.distances[points[one], place], self._scale.cosine) + 1e-300
        steps = sparse.csr_array((lengths, (points[one], neighbors[one, place])), (count, count))
        row_at = np.full(count + 1, -1, np.int32)
        row_at[self.homes[used]] = self.rows[used]
        if not used.any():
            return row_at
        *_, sources = dijkstra(
            steps, False, np.unique(self.homes[used]), return_predecessors=True, min_only=True
        )
        return np.asarray(row_at[np.append(np.maximum(sources, -1), -1)])

    def span(self, row: int) -> slice:
        return slice(*np.searchsorted(self.rows, [row, row + 1]))

    def _relative(self, vectors: Floats) -> Floats:
        vectors -= self._scale.centre
        with np.errstate(over="ignore"):
            vectors *= np.float32(self._scale.typical**-0.5)
        return np.asarray(vectors.clip(-_FARTHEST, _FARTHEST, out=vectors))


def homes_of(live: LiveGraph, vectors: Floats) -> tuple[Slots, Array]:
    """The point nearest to each vector, and whether that point would list it as a neighbour."""
    lists = live.graph.nearest(vectors, live.window.points.oldest_copy)
    homes = lists.neighbors[:, 0]
    listed = np.where(live.neighbors[homes] >= 0, live.distances[homes], 0)
    return homes, lists.distances[:, 0] <= listed.max(axis=1)


def sampled(slots: Slots, sets: Slots) -> Slots:
    """An even share of each set, no larger than a lesson's, in the order of the sets."""
    order = np.argsort(sets, kind="stable")
    ordered, most = sets[order], limits.MAX_EXAMPLES
    start = np.searchsorted(ordered, ordered)
    place, size = np.arange(len(sets)) - start, np.searchsorted(ordered, ordered, "right") - start
    return np.asarray(slots[order[(place + 1) * most // size > place * most // size]])


def sums_by(sets: Array, vectors: Floats, count: int) -> Floats:
    ones, starts = np.ones(len(sets), np.float32), np.arange(len(sets) + 1)
    return np.asarray(sparse.csc_array((ones, sets, starts), (count, len(sets))) @ vectors)


def halved_squares(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors) / 2)


def between(one: Floats, other: Floats) -> Floats:
    distances = halved_squares(one)[:, None] + halved_squares(other) - one @ other.T
    return np.asarray(np.maximum(distances, 0, out=distances))
