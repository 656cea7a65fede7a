"""Exact search.

A float32 matrix product rules out nearly every pair, with a margin for its rounding; the rest get
`exact_distance`. The result is that of comparing every pair, with ties going to the lower rank.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.conversions import kernel_ready
from stream_cluster.base.types import Array, Floats, Metric, Slots
from stream_cluster.compute.arrays import spans
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.distance import Located, exact_distance, locate, squared_lengths
from stream_cluster.neighbors.found import Lists, Offers

_QUERY_ROWS = 256
_TARGET_ROWS = 4096
_UNDERFLOW = 1e-35


class Side(NamedTuple):
    """The queries or the targets of a comparison."""

    located: Located
    names: Slots  # A target named -1 is skipped, and so is one with the query's own name.
    floor: Array  # Scaled squared length, less its share of the margin.

    @classmethod
    def of(cls, vectors: Floats, located: Located, names: Slots) -> "Side":
        squares = (located.scale > 0) * 1.0 if located.cosine else squared_lengths(vectors)
        margin = (located.dimension + 8) * float(np.finfo(np.float32).eps)
        return cls(located, names, squares * (1 - margin) - _UNDERFLOW)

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
    return offers.first(_sift(products, queries, targets, ranks, reach, lists, offers))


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


def first_neighbors(X: Floats, metric: Metric) -> Slots:
    """Each row's nearest other row, or -1 for an only row."""
    return nearest_rows(X, metric, 1).neighbors[:, 0]


@bare_kernel
def _sift(
    products: Floats,
    queries: Side,
    targets: Side,
    ranks: Slots,
    reach: Floats,
    lists: Lists,
    offers: Offers,
) -> int:
    neighbors, distances = lists
    cosine, last, count = queries.located.cosine, neighbors.shape[1] - 1, 0
    for row in range(products.shape[0]):
        floor, twice_scale = queries.floor[row], 2.0 * queries.located.scale[row]
        worst = distances[row, last]
        for column in range(products.shape[1]):
            product = products[row, column] * twice_scale * targets.located.scale[column]
            bound = np.float64(max(worst, reach[column]))
            if floor + targets.floor[column] - product > bound * (2.0 if cosine else bound):
                continue
            name = targets.names[column]
            if name < 0 or name == queries.names[row]:
                continue
            distance = exact_distance(queries.located, row, targets.located, column)
            if distance < reach[column]:
                offers.queries[count], offers.targets[count] = row, name
                offers.distances[count] = distance
                count += 1
            place = last + 1
            while place > 0 and (
                distance < distances[row, place - 1]
                or (
                    distance == distances[row, place - 1]
                    and ranks[name] < ranks[neighbors[row, place - 1]]
                )
            ):
                place -= 1
                if place < last:
                    neighbors[row, place + 1] = neighbors[row, place]
                    distances[row, place + 1] = distances[row, place]
            if place <= last:
                neighbors[row, place], distances[row, place] = name, distance
                worst = distances[row, last]
    return count
