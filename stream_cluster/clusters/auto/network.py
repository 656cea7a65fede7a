"""Sets of points as the nodes of a weighted graph, and the search for its best partition.

A partition scores the votes that stay inside its groups, less `price * (distance - pull)` for each
pair of points in one group, with distances as shares of the typical one. So a low price gives
large groups, tight groups are cheap, and points nearer than `pull` attract each other.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.kernels import kernel, summing_step

# Columns of a node's totals, each a sum over its points.
POINTS = 0
SQUARES = 1  # Of the distances from the window's centre.
INSIDE = 2  # Votes between its own points.
SPAN = 3  # Votes, each times the length of its edge.
SETTLED = 4  # Points in a published cluster, each by the square of the vote that it casts.
COLUMNS = 5

# numba compiles a step once for each type of integer, so rows are always passed as 64 bits.
wide = cast(Callable[[Any], int], np.int64)

_SWEEPS = 3  # Later ones move next to nothing.


class Network(NamedTuple):
    """Node i's edges are those from `start[i]` to `start[i + 1]`. Both ends list each edge."""

    start: Array
    targets: Slots
    votes: Floats
    totals: Array
    sums: Floats  # Of its points' vectors, from the window's centre.

    @classmethod
    def of(cls, neighbors: Slots, votes: Floats, totals: Array, sums: Floats) -> "Network":
        return cls(*_both_ways(neighbors, votes), totals, sums)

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
        products = _products(self.sums, one, other) / (points[one] * points[other])
        return np.asarray((squares[one] + squares[other]) / 2 - products)

    def joined(self, groups: Slots) -> "Network":
        """One node for each group. Groups are numbered from 0, without gaps."""
        return Network(*_joined(*self, groups, int(groups.max(initial=-1)) + 1))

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
        prices = np.full(self.nodes, price, np.float64)
        bonus = loyalty * np.sqrt(self.totals[:, SETTLED])
        borders = np.zeros(self.nodes, np.int32) if within is None else within
        return _moved(*self, renumbered(groups), borders, prices, pull, bonus)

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
            if last.max() + 1 == len(last):
                return groups
            network, groups = network.joined(last), last[groups]


def alone(count: int) -> Slots:
    return np.arange(count, dtype=np.int32)


def samples(groups: Slots) -> Slots:
    """A member of each group."""
    member = np.empty(int(groups.max(initial=-1)) + 1, np.int32)
    member[groups] = alone(len(groups))
    return member


def commonest(groups: Slots, values: Array, weights: Array) -> Array:
    """For each group, the value from 0 up that has most of its members' weight."""
    base = int(values.max()) + 1
    pairs, pair = np.unique(groups.astype(np.int64) * base + values, return_inverse=True)
    order = np.argsort(np.bincount(pair, weights), kind="stable")
    winners = np.zeros(int(groups.max()) + 1, values.dtype)
    winners[pairs[order] // base] = pairs[order] % base
    return winners


@kernel
def renumbered(groups: Slots) -> Slots:
    """From 0, in order of appearance."""
    numbers, count = np.full(groups.max() + 1, -1, np.int32), 0
    result = np.empty_like(groups)
    for row in range(len(groups)):
        if numbers[groups[row]] < 0:
            numbers[groups[row]] = count
            count += 1
        result[row] = numbers[groups[row]]
    return result


@summing_step
def _dot(left: Floats, i: int, right: Floats, j: int) -> float:
    total = np.float32(0)
    for position in range(left.shape[1]):
        total += left[i, position] * right[j, position]
    return float(total)


@summing_step
def _add(sums: Floats, row: int, vectors: Floats, other: int, sign: np.float32) -> None:
    for position in range(sums.shape[1]):
        sums[row, position] += sign * vectors[other, position]


@kernel
def add_rows(sums: Floats, groups: Slots, vectors: Floats) -> None:
    for row in range(len(groups)):
        _add(sums, wide(groups[row]), vectors, row, np.float32(1))


@kernel
def _products(sums: Floats, one: Slots, other: Slots) -> Array:
    products = np.empty(len(one))
    for row in range(len(one)):
        products[row] = _dot(sums, wide(one[row]), sums, wide(other[row]))
    return products


@kernel
def _both_ways(neighbors: Slots, votes: Floats) -> tuple[Array, Slots, Floats]:
    start = np.zeros(len(neighbors) + 1, np.int64)
    for row in range(len(neighbors)):
        for place in range(neighbors.shape[1]):
            if votes[row, place] > 0:
                start[row] += 1
                start[neighbors[row, place]] += 1
    for row in range(len(neighbors)):
        start[row + 1] += start[row]
    targets, halves = np.empty(start[-1], np.int32), np.empty(start[-1], np.float32)
    for row in range(len(neighbors)):
        for place in range(neighbors.shape[1]):
            if votes[row, place] > 0:
                other = neighbors[row, place]
                start[row] -= 1
                start[other] -= 1
                targets[start[row]], targets[start[other]] = other, row
                halves[start[row]] = halves[start[other]] = votes[row, place] / 2
    return start, targets, halves


@kernel
def _joined(
    start: Array,
    targets: Slots,
    votes: Floats,
    totals: Array,
    sums: Floats,
    groups: Slots,
    count: int,
) -> tuple[Array, Slots, Floats, Array, Floats]:
    first, after = np.full(count, -1, np.int32), np.empty(len(groups), np.int32)
    new_totals, new_sums = np.zeros((count, COLUMNS)), np.zeros((count, sums.shape[1]), np.float32)
    for node in range(len(groups)):
        group = wide(groups[node])
        after[node], first[group] = first[group], node
        for column in range(COLUMNS):
            new_totals[group, column] += totals[node, column]
        _add(new_sums, group, sums, node, np.float32(1))
    new_start, edge_to, edges = np.zeros(count + 1, np.int64), np.full(count, -1, np.int64), 0
    new_targets, new_votes = np.empty(len(targets), np.int32), np.empty(len(targets), np.float32)
    for group in range(count):
        node = first[group]
        while node >= 0:
            for edge in range(start[node], start[node + 1]):
                other = groups[targets[edge]]
                if other == group:
                    new_totals[group, INSIDE] += votes[edge]
                elif edge_to[other] >= new_start[group]:
                    new_votes[edge_to[other]] += votes[edge]
                else:
                    edge_to[other], new_targets[edges], new_votes[edges] = edges, other, votes[edge]
                    edges += 1
            node = after[node]
        new_start[group + 1] = edges
    return new_start, new_targets[:edges].copy(), new_votes[:edges].copy(), new_totals, new_sums


@kernel
def _moved(
    start: Array,
    targets: Slots,
    votes: Floats,
    totals: Array,
    sums: Floats,
    homes: Slots,
    within: Slots,
    prices: Array,
    pull: float,
    bonus: Array,
) -> Slots:
    nodes, groups = len(homes), homes.copy()
    points, squares, support = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    centres, met, vacant = np.zeros(sums.shape, np.float32), np.empty(nodes, np.int32), 0
    for node in range(nodes):
        points[groups[node]] += totals[node, POINTS]
        squares[groups[node]] += totals[node, SQUARES]
        _add(centres, wide(groups[node]), sums, node, np.float32(1))
    restless = np.ones(nodes, np.bool_)
    for _ in range(_SWEEPS):
        for node in range(nodes):
            if not restless[node]:
                continue
            restless[node] = False
            own, size, square = groups[node], totals[node, POINTS], totals[node, SQUARES]
            met[0], support[own], count = own, 1e-300, 1
            for edge in range(start[node], start[node + 1]):
                if within[targets[edge]] == within[node]:
                    group = groups[targets[edge]]
                    if support[group] == 0:
                        met[count] = group
                        count += 1
                    support[group] += votes[edge] + 1e-300
            points[own] -= size
            squares[own] -= square
            best, most = -1, 0.0 if points[own] else -np.inf  # -1 is a group of its own.
            for entry in range(count):
                group = wide(met[entry])
                gain = support[group] + prices[node] * pull * size * points[group]
                gain += bonus[node] if group == homes[node] else 0.0
                support[group] = 0
                if gain > most and points[group]:
                    product = _dot(sums, node, centres, group)
                    product -= _dot(sums, node, sums, node) if group == own else 0.0
                    distances = (square * points[group] + squares[group] * size) / 2 - product
                    gain -= prices[node] * max(distances, 0.0)
                if gain > most:
                    best, most = group, gain
            while best < 0:
                best = vacant if points[vacant] == 0 else -1
                vacant = (vacant + 1) % nodes
            points[best] += size
            squares[best] += square
            if best != own:
                groups[node] = best
                _add(centres, wide(own), sums, node, np.float32(-1))
                _add(centres, wide(best), sums, node, np.float32(1))
                for edge in range(start[node], start[node + 1]):
                    restless[targets[edge]] = True
    return renumbered(groups)
