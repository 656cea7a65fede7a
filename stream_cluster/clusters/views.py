"""The neighbour graph as methods see it: live, or frozen for work beside the stream."""

import numpy as np

from stream_cluster.base.types import Floats, Labels, Metric, Slots
from stream_cluster.compute.arrays import spans, where
from stream_cluster.compute.once import once
from stream_cluster.compute.workers import Workers, serial_blas
from stream_cluster.hierarchy.finch import numbered, upper_levels
from stream_cluster.hierarchy.first_level import FirstLevel
from stream_cluster.neighbors.distance import scaled
from stream_cluster.neighbors.graph import NeighborGraph
from stream_cluster.window import Window


class LiveGraph:
    def __init__(self, window: Window, graph: NeighborGraph, metric: Metric) -> None:
        self.window, self.graph, self.metric = window, graph, metric
        self.first_level = FirstLevel()
        self._left_before = 0

    @property
    def size(self) -> int:
        return self.graph.size

    @property
    def weights(self) -> Slots:
        return self.window.points.weights

    @property
    def neighbors(self) -> Slots:
        return self.graph.links.arrays.neighbors

    @property
    def distances(self) -> Floats:
        return self.graph.links.arrays.distances

    @property
    def ranks(self) -> Slots:
        return self.window.points.oldest_copy

    @property
    def turnovers(self) -> float:
        items = len(self.window.items)
        return (self.window.items_seen - items - self._left_before) / max(items, 1)

    def unsettle(self) -> None:
        """Count turnovers from now, so that clusters follow a new granularity freely."""
        self._left_before = self.window.items_seen - len(self.window.items)

    def take_lists(self, live: Slots) -> tuple[Slots, Floats]:
        return self.neighbors.take(live, axis=0), self.distances.take(live, axis=0)

    def vectors(self, slots: Slots) -> Floats:
        return scaled(self.graph.space.take(slots), self.metric == "cosine")


class StillGraph:
    """A copy for one survey, which gets its lists. The slots keep their numbers."""

    def __init__(self, live: LiveGraph) -> None:
        self.metric, self.size, self.turnovers = live.metric, live.size, live.turnovers
        self.weights, self.ranks = live.weights.copy(), live.ranks.copy()
        slots = where(self.weights > 0)
        self._lists, self._stored = [live.take_lists(slots)], live.graph.space.freeze(slots)
        self._rows = np.cumsum(self.weights > 0, dtype=np.int32) - 1

    def take_lists(self, live: Slots) -> tuple[Slots, Floats]:
        return self._lists.pop()

    def vectors(self, slots: Slots) -> Floats:
        return scaled(self._stored.take(self._rows[slots]), self.metric == "cosine")


class FrozenGraph:
    """A copy with the points renumbered from 0 in the order of their oldest copy.

    Only the copying happens under the engine's lock; the rest waits until it is asked for.
    """

    def __init__(self, live: LiveGraph, rows: Slots, threads: int, whole: bool) -> None:
        """`rows` are the item log's. Unless `whole`, it can give FINCH's levels but no more."""
        points, links, forest = live.window.points, live.graph.links.arrays, live.first_level.forest
        item_slots = live.window.items.slots[rows]
        self.slots = slots = item_slots[points.oldest_copy[item_slots] == rows]
        self._renumbered = np.full(points.capacity + 1, -1, np.int32)  # Ends in -1 for padding.
        self._renumbered[slots] = np.arange(len(slots))
        self.metric, self.size, self.weights = live.metric, len(slots), points.weights[slots]
        self.item_points: Slots = self._renumbered[item_slots]
        self.first: Slots = self._renumbered[forest.first[slots]]
        self.first_groups: Slots = self._renumbered[forest.root[slots]]
        self.stored = live.graph.space.freeze(slots)
        self._exact, self._threads = live.graph.space.exact, threads
        self._neighbors: Slots = links.neighbors.take(slots, axis=0)
        self._whole = whole
        if whole:
            self.keys = points.table.keys.take(slots, axis=0)
            self.distances = links.distances.take(slots, axis=0)
            self.reach, self.horizon = links.reach[slots], links.horizon[slots]

    @property
    def ranks(self) -> Slots:
        return np.arange(self.size, dtype=np.int32)

    @property
    def turnovers(self) -> float:
        return 0.0  # A refresh is asked for, so it moves whatever gains clearly.

    @once
    def neighbors(self) -> Slots:
        neighbors = np.empty_like(self._neighbors)
        for span in spans(self.size, 1 << 15):
            neighbors[span] = self._renumbered[self._neighbors[span]]
        self._neighbors = neighbors  # Lets the old numbers go.
        return neighbors

    def take_lists(self, live: Slots) -> tuple[Slots, Floats]:
        return self.neighbors.take(live, axis=0), self.distances.take(live, axis=0)

    def vectors(self, slots: Slots) -> Floats:
        vectors = self.stored.take(slots)
        for span in spans(len(slots), 4096):
            vectors[span] = scaled(vectors[span], self.metric == "cosine")
        return vectors

    def levels(self) -> Labels:
        return self._levels

    @once
    def _levels(self) -> Labels:
        candidates, workers = None if self._exact else self.neighbors, Workers(self._threads)
        try:
            with serial_blas():
                first_level = numbered(self.first_groups)
                levels = upper_levels(first_level, self.stored, self.metric, candidates, workers)
        finally:
            workers.close()
        if not self._whole:  # The lists are most of its size, and have no other use.
            self.neighbors = self._neighbors = self._neighbors[:0].copy()
        return levels
