"""ADP's density-peak tree, read off the neighbour lists, and its cut into pieces.

A point hangs from its nearest denser neighbour in the same group. Cutting the tree at every peak
and at every point that a correction names leaves *pieces*, the units in which answers move items.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Labels, Slots
from stream_cluster.clusters.corrections.ledger import NO_SIDE, Ledger
from stream_cluster.clusters.method import Graph
from stream_cluster.compute.arrays import NO_SLOTS, where

_NEIGHBORS = 10  # They give a point's density, and a peak has no denser one among them.


class Contacts(NamedTuple):
    """Each pair of touching units once, with the summed weight of the links between them."""

    a: Labels
    b: Labels
    weights: Array

    @classmethod
    def summed(cls, a: Array, b: Array, weights: Array) -> "Contacts":
        differ, count = a != b, int(max(a.max(initial=0), b.max(initial=0))) + 1
        codes = np.minimum(a, b)[differ].astype(np.int64) * count + np.maximum(a, b)[differ]
        pairs, pair = np.unique(codes, return_inverse=True)
        return cls(pairs // count, pairs % count, np.bincount(pair, weights[differ]))


class Forest:
    """Over `slots`, which hold whole groups. Points are numbered by their place in `slots`."""

    def __init__(self, graph: Graph, slots: Slots, groups: Array) -> None:
        self.slots, self.groups, self.weights = slots, groups, graph.weights[slots]
        place = np.full(len(graph.weights) + 1, -1, np.int32)
        place[slots] = own = np.arange(len(slots), dtype=np.int32)
        listed = graph.neighbors[slots]
        self.neighbors = neighbors = place[listed]  # -1 also for neighbours outside `slots`.
        self.links = (listed >= 0) / np.sqrt(np.arange(1, listed.shape[1] + 1, dtype=np.float32))
        self.inside = (neighbors >= 0) & (groups[neighbors] == groups[:, None])

        near = graph.distances[slots, :_NEIGHBORS]
        known = np.isfinite(near)
        spread = np.where(known, near, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        self.order = np.argsort(spread, kind="stable")  # Densest first.
        self.rank = np.empty(len(slots), np.int32)
        self.rank[self.order] = own
        denser = (self.inside & (self.rank[neighbors] < self.rank[:, None]))[:, :_NEIGHBORS]
        self.climb = denser.argmax(axis=1)  # The parent's place in the list.
        self.parent = np.where(denser.any(axis=1), neighbors[own, self.climb], own)

    def roots(self, stops: Array) -> Slots:
        """Each point's nearest ancestor, itself included, that is a stop or a peak."""
        roots = np.where(stops, np.arange(len(stops), dtype=np.int32), self.parent)
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        return roots

    def reach(self, stops: Array) -> Array:
        """The items that hang from each point, its own included, down to the next stops."""
        reach, parent = self.weights.astype(np.float64), self.parent
        hanging = ~stops & (parent != np.arange(len(parent)))
        points, loads = np.flatnonzero(hanging), reach[hanging]
        while len(points):
            points, place = np.unique(parent[points], return_inverse=True)
            loads = np.bincount(place, loads)
            reach[points] += loads
            points, loads = points[hanging[points]], loads[hanging[points]]
        return reach

    def contacts(self, units: Array, within: Array) -> Contacts:
        """Between the `units` that points belong to, over the links that `within` marks."""
        theirs = units[self.neighbors]
        rows, columns = np.nonzero(within & (theirs != units[:, None]))
        return Contacts.summed(units[rows], theirs[rows, columns], self.links[rows, columns])


def cut(forest: Forest, ledger: Ledger, also_at: Array = NO_SLOTS) -> tuple[Labels, Slots]:
    """Each point's piece, and each piece's side. No piece spans two groups or two sides."""
    pinned, own_side = ledger.pins[forest.slots] > 0, ledger.side_of[forest.slots]
    pinned[also_at] = True
    holder = forest.roots(pinned | (own_side != NO_SIDE))
    root, side = forest.roots(pinned).astype(np.int64), own_side[holder]
    bound = where(np.isin(side, [number for number, s in ledger.sides.items() if s.bound]))
    _, first, group = np.unique(forest.groups[bound], return_index=True, return_inverse=True)
    root[bound] = bound[first][group]  # A bound side is one piece in each group.
    codes = (side.astype(np.int64) + 1) * len(root) + root
    _, first, pieces = np.unique(codes, return_index=True, return_inverse=True)
    return pieces, side[first]
