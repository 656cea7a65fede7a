"""Sets of points as the nodes of a weighted graph, and the search for its best partition.

A partition scores the votes that stay inside its groups, less `price * (distance - pull)` for each
pair of points in one group, with distances as shares of the typical one. So a low price gives
large groups, tight groups are cheap, and points nearer than `pull` attract each other.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters.auto import loops
from stream_cluster.clusters.auto.loops import COLUMNS, POINTS, SETTLED, SQUARES
from stream_cluster.compute.cancelling import stop_if_cancelled

# In a large network, once fewer of the nodes than this join, the next round joins next to none.
_WORTH_A_ROUND, _LARGE = 0.01, 1024


class Network(NamedTuple):
    """Node i's edges are those from `start[i]` to `start[i + 1]`."""

    start: Array
    targets: Slots
    votes: Floats
    totals: Array
    sums: Floats  # Of its points' vectors, from the window's centre.

    @classmethod
    def of(cls, neighbors: Slots, votes: Floats, totals: Array, sums: Floats) -> "Network":
        """Only the voter lists each edge. It takes the lists over, and makes no copy of them."""
        np.copyto(neighbors, alone(len(votes))[:, None], where=votes <= 0)
        start = np.arange(len(votes) + 1) * votes.shape[1]
        return cls(start, neighbors.ravel(), votes.ravel(), totals, sums)

    def both_ways(self) -> "Network":
        """With half of each vote listed at either end."""
        start, edges = np.zeros(self.nodes + 1, np.int64), 2 * np.count_nonzero(self.votes > 0)
        targets, halves = np.empty(edges, np.int32), np.empty(edges, np.float32)
        loops.list_both_ways(self.start, self.targets, self.votes, start, targets, halves)
        return Network(start, targets, halves, self.totals, self.sums)

    @property
    def nodes(self) -> int:
        return len(self.totals)

    @property
    def sources(self) -> Slots:
        return np.repeat(np.arange(self.nodes, dtype=np.int32), np.diff(self.start))

    @property
    def spread(self) -> Array:
        """The mean distance between two points of each node; 0 for a single point."""
        points, squares = self.totals[:, POINTS], self.totals[:, SQUARES]
        central = np.einsum("ij,ij->i", self.sums, self.sums) / points
        return np.asarray(np.maximum(squares - central, 0) / np.maximum(points - 1, 1))

    def distances(self, one: Slots, other: Slots) -> Array:
        """The mean distance between the points of each of `one` and those of each of `other`."""
        points, squares = self.totals[:, POINTS], self.totals[:, SQUARES] / self.totals[:, POINTS]
        products = np.empty(len(one))
        loops.multiply(self.sums, one, other, products)
        products /= points[one] * points[other]
        return np.asarray((squares[one] + squares[other]) / 2 - products)

    def joined(self, groups: Slots) -> "Network":
        """One node for each group. Groups are numbered from 0, without gaps."""
        count = int(groups.max(initial=-1)) + 1
        start, room = np.zeros(count + 1, np.int64), min(len(self.targets), count * count)
        targets, votes = np.empty(room, np.int32), np.empty(room, np.float32)
        totals, sums = np.zeros((count, COLUMNS)), np.zeros((count, self.sums.shape[1]), np.float32)
        work = np.zeros(count), np.zeros((3, len(groups) + 1), np.int32)
        loops.join(*self, groups, start, targets, votes, totals, sums, *work)
        return Network(start, targets[: start[-1]].copy(), votes[: start[-1]].copy(), totals, sums)

    def only(self, nodes: Slots) -> "Network":
        """These nodes, in this order, and the edges between them."""
        number, degrees = np.full(self.nodes, -1, np.int32), np.diff(self.start)[nodes]
        number[nodes], start = alone(len(nodes)), np.append(0, degrees.cumsum())
        edges = np.repeat(self.start[nodes] - start[:-1], degrees) + np.arange(start[-1])
        kept = number[self.targets[edges]] >= 0
        start, edges = np.append(0, kept.cumsum())[start], edges[kept]
        targets, votes = number[self.targets[edges]], self.votes[edges]
        return Network(start, targets, votes, self.totals[nodes], self.sums[nodes])

    def moved(
        self,
        groups: Slots,
        price: Array | float,
        pull: float = 0.0,
        loyalty: float = 0.0,
        within: Slots | None = None,
    ) -> Slots:
        """Move each node to its best group, but never across a border of `within`.

        Chance alone shifts the votes of n points by about the root of n, so to leave its group a
        node must gain `loyalty` times that.
        """
        stop_if_cancelled()
        nodes, homes = self.nodes, renumbered(groups)
        prices, moved = np.full(nodes, price, np.float64), homes.copy()
        bonus = loyalty * np.sqrt(self.totals[:, SETTLED])
        borders = np.zeros(nodes, np.int32) if within is None else within
        work = np.empty_like(self.sums), np.zeros((5, nodes)), np.zeros((4, nodes + 1), np.int32)
        loops.move(*self, homes, borders, prices, pull, bonus, moved, *work)
        return renumbered(moved)

    def gathered(
        self,
        groups: Slots,
        price: Array | float,
        pull: float = 0.0,
        loyalty: float = 0.0,
        within: Slots | None = None,
    ) -> Slots:
        """Join whole groups for as long as that gains, as Louvain's method does."""
        groups = renumbered(groups)
        network = self.joined(groups) if groups.max() + 1 < self.nodes else self
        while True:
            member = samples(groups)
            prices = price[member] if isinstance(price, np.ndarray) else price
            borders = None if within is None else within[member]
            last = network.moved(alone(network.nodes), prices, pull, loyalty, borders)
            if len(last) - 1 - last.max() <= _WORTH_A_ROUND * len(last) * (len(last) > _LARGE):
                return last[groups]
            network, groups = network.joined(last), last[groups]


def alone(count: int) -> Slots:
    return np.arange(count, dtype=np.int32)


def samples(groups: Slots) -> Slots:
    """A member of each group."""
    member = np.empty(int(groups.max(initial=-1)) + 1, np.int32)
    member[groups] = alone(len(groups))
    return member


def commonest(groups: Slots, values: Array, weights: Array | None = None) -> Array:
    """For each group, the value from 0 up that has most of its members, or of their weight."""
    base = int(values.max()) + 1
    codes = groups.astype(np.int64) * base + values
    if weights is None:  # A plain sort is many times quicker than one that keeps track.
        pairs, totals = np.unique(codes, return_counts=True)
    else:
        pairs, pair = np.unique(codes, return_inverse=True)
        totals = np.bincount(pair, weights)
    order = np.argsort(totals, kind="stable")
    winners = np.zeros(int(groups.max()) + 1, values.dtype)
    winners[pairs[order] // base] = pairs[order] % base
    return winners


def renumbered(groups: Slots) -> Slots:
    """From 0, in order of appearance."""
    result = np.empty(len(groups), np.int32)
    loops.renumber(groups, np.zeros(groups.max(initial=0) + 1, np.int32), result)
    return result
