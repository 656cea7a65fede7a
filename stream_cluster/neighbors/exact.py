"""Exact search.

A float32 matrix product rules out nearly every pair, with a margin for its rounding; the rest get
`exact_distance`. The result is that of comparing every pair, with ties going to the lower rank.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_cluster.base.conversions import kernel_ready
from stream_cluster.base.types import Array, Floats, Metric, Slots
from stream_cluster.compute.arrays import block_rows, spans
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.distance import Located, exact_distance, locate, squared_lengths
from stream_cluster.neighbors.found import Lists, Offers

_QUERY_ROWS = 256
_TARGET_ROWS = 4096
_BLOCK_ROWS = 128
_STRETCH = 32  # Targets that are ruled out together, with vector instructions.
_UNDERFLOW = 1e-35
_EPSILON = float(np.finfo(np.float32).eps)


class Side(NamedTuple):
    """The queries or the targets of a comparison."""

    located: Located
    names: Slots  # A target named -1 is skipped, and so is one with the query's own name.
    floor: Array  # Scaled squared length, less its share of the margin.

    @classmethod
    def of(cls, vectors: Floats, located: Located, names: Slots) -> "Side":
        return cls.across([vectors], located, names)

    @classmethod
    def across(cls, blocks: list[Floats], located: Located, names: Slots) -> "Side":
        share = 1 - (located.dimension + 8) * _EPSILON
        if located.cosine:
            return cls(located, names, np.where(located.scale > 0, share, -_UNDERFLOW))
        squares = np.concatenate([squared_lengths(block) for block in blocks])
        return cls(located, names, squares * share - _UNDERFLOW)

    def part(self, rows: slice) -> "Side":
        return Side(self.located.part(rows), self.names[rows], self.floor[rows])


def compare(
    products: Floats,
    queries: Side,
    targets: Side,
    ranks: Slots,
    lists: Lists,
    reach: Floats | None = None,
) -> Offers:
    """Improve the queries' lists; given each target's `reach`, also collect offers to them."""
    offers = Offers.room_for(0 if reach is None else products.size)
    if reach is None:
        reach = np.zeros(len(targets.names), np.float32)
    return offers.first(_sift(products, queries, targets, ranks, reach, lists, offers, -1))


def lower_products(vectors: Floats) -> list[Floats]:
    """Blocks of rows, each multiplied with the rows up to its last: half of all the products."""
    return [vectors[span] @ vectors[: span.stop].T for span in spans(len(vectors), _BLOCK_ROWS)]


def introduce(products: list[Floats], side: Side, ranks: Slots, lists: Lists) -> None:
    """Improve the lists of some vectors with each other, given their `lower_products`."""
    reach, offers = lists.distances[:, -1].copy(), Offers.room_for(0)
    for block in products:
        _sift(block, side, side, ranks, reach, lists, offers, block.shape[1] - len(block))


def nearest_rows(
    X: Floats,
    metric: Metric,
    length: int,
    rows: Slots | None = None,
    workers: Workers | None = None,
) -> Lists:
    """For these rows of X, or all, the `length` nearest other rows."""
    X = kernel_ready(X)
    names = np.arange(len(X), dtype=np.int32)
    everyone = Side.of(X, locate(X, metric == "cosine"), names)
    asked = names if rows is None else rows
    lists = Lists.empty(len(asked), length)

    def search(span: slice) -> None:
        own = asked[span]
        queries, vectors = Side(everyone.located.part(own), own, everyone.floor[own]), X[own]
        for block in spans(len(X), _TARGET_ROWS):
            compare(vectors @ X[block].T, queries, everyone.part(block), names, lists.part(span))

    (workers or Workers()).map(search, spans(len(asked), _QUERY_ROWS))
    return lists


def nearest_distances(
    take: Callable[[Array | slice], Floats], count: int, rows: Slots, metric: Metric
) -> Floats:
    """From each of these rows to its nearest other, among `count` that are read block by block."""
    names, queries, cosine = np.arange(count, dtype=np.int32), take(rows), metric == "cosine"
    asking, lists = Side.of(queries, locate(queries, cosine), rows), Lists.empty(len(rows), 1)
    for span in spans(count, block_rows(queries.shape[1])):
        block = take(span)
        targets = Side.of(block, locate(block, cosine), names[span])
        compare(queries @ block.T, asking, targets, names, lists)
    return lists.distances[:, 0]


def first_neighbors(X: Floats, metric: Metric) -> Slots:
    """Each row's nearest other row, or -1 for an only row."""
    return nearest_rows(X, metric, 1).neighbors[:, 0]


@step
def _insert(lists: Lists, row: int, name: np.int32, distance: np.float32, ranks: Slots) -> None:
    neighbors, distances = lists
    last = neighbors.shape[1] - 1
    place = last + 1
    while place > 0 and (
        distance < distances[row, place - 1]
        or (
            distance == distances[row, place - 1] and ranks[name] < ranks[neighbors[row, place - 1]]
        )
    ):
        place -= 1
        if place < last:
            neighbors[row, place + 1] = neighbors[row, place]
            distances[row, place + 1] = distances[row, place]
    if place <= last:
        neighbors[row, place], distances[row, place] = name, distance


@step
def _is_beyond(floors: float, product: float, bound: np.float32, cosine: bool) -> bool:
    wide = np.float64(bound)
    return bool(floors - product > wide * (2.0 if cosine else wide))


@bare_kernel
def _sift(
    products: Floats,
    queries: Side,
    targets: Side,
    ranks: Slots,
    reach: Floats,
    lists: Lists,
    offers: Offers,
    first_row: int,
) -> int:
    """Given a `first_row`, the targets are the queries: each pair fills both lists, not offers."""
    cosine, last, count = queries.located.cosine, lists.neighbors.shape[1] - 1, 0
    floors, scales, mutual = targets.floor, targets.located.scale, first_row >= 0
    for line in range(products.shape[0]):
        row = line + max(first_row, 0)
        floor, twice_scale = queries.floor[row], 2.0 * queries.located.scale[row]
        worst, end = lists.distances[row, last], row if mutual else products.shape[1]
        for start in range(0, end, _STRETCH):
            stop, beyond = min(start + _STRETCH, end), 0
            for at in range(np.uint64(start), np.uint64(stop)):
                product = products[line, at] * twice_scale * scales[at]
                beyond += _is_beyond(floor + floors[at], product, max(worst, reach[at]), cosine)
            for column in range(start, stop if beyond < stop - start else start):
                product = products[line, column] * twice_scale * scales[column]
                if _is_beyond(floor + floors[column], product, max(worst, reach[column]), cosine):
                    continue
                name = targets.names[column]
                if name < 0 or name == queries.names[row]:
                    continue
                distance = exact_distance(queries.located, row, targets.located, column)
                _insert(lists, row, name, distance, ranks)
                worst = lists.distances[row, last]
                if mutual:
                    _insert(lists, column, queries.names[row], distance, ranks)
                    reach[row], reach[column] = worst, lists.distances[column, last]
                elif distance < reach[column]:
                    offers.queries[count], offers.targets[count] = row, name
                    offers.distances[count] = distance
                    count += 1
    return count
