"""Near-copies count as one point: rounding must not turn one text into a cluster of many."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import NOISE, Array, Floats, Slots
from stream_cluster.clusters.auto.nearest import nearest_rows
from stream_cluster.clusters.auto.scale import Scale
from stream_cluster.clusters.method import Surveyable
from stream_cluster.compute.arrays import block_rows, spans, spread, where
from stream_cluster.hierarchy.finch import linked
from stream_cluster.neighbors.found import LIST_LENGTH

_ROWS_AT_ONCE = 1 << 15
_SEARCHED_POINTS = 1 << 14  # Crowded lists grow with the window, so each cannot scan it all.
_DESCENTS = 2


class Lists(NamedTuple):
    """The neighbour graph with one point for each set of near-copies, numbered from 0."""

    slots: Slots  # Of the vector that stands for each.
    copies: Array
    neighbors: Slots
    distances: Floats


def without_near_copies(
    graph: Surveyable, live: Slots, neighbors: Slots, distances: Floats, scale: Scale
) -> tuple[Lists, Slots]:
    """The lists, and the point that each of `live` counts as. It takes their lists over."""
    number = np.full(len(graph.weights) + 1, NOISE, np.int32)  # Ends in -1 for padding.
    number[live] = np.arange(len(live))
    for span in spans(len(live), _ROWS_AT_ONCE):
        neighbors[span] = number[neighbors[span]]
    limit = scale.copy if scale.cosine else (2 * scale.copy) ** 0.5
    near = where(distances[:, 0] <= limit)
    if not len(near):
        return Lists(live, graph.weights[live], neighbors, distances), number[live]

    rows, places = np.nonzero(distances[near] <= limit)
    rows = near[rows].astype(np.int64)
    point_of = linked(rows, neighbors[rows, places], len(live))
    leaders = np.unique(point_of, return_index=True)[1]
    shared = np.append(np.bincount(point_of) > 1, False)
    points, count = np.append(point_of, np.int32(NOISE)), len(leaders)
    crowded = np.zeros(count, bool)
    for span in spans(count, _ROWS_AT_ONCE):  # In place: no leader lies before its new row.
        neighbors[span], distances[span] = (
            points[neighbors[leaders[span]]],
            distances[leaders[span]],
        )
        crowded[span] = shared[neighbors[span]].any(axis=1)
    copies = np.bincount(point_of, graph.weights[live])
    lists = Lists(live[leaders], copies, neighbors[:count], distances[:count])
    _mend(graph, lists, where(crowded), scale)
    return lists, point_of


def _mend(graph: Surveyable, lists: Lists, rows: Slots, scale: Scale) -> None:
    """Drop repeated entries, and search again for the lists that they had crowded."""
    neighbors, distances = lists.neighbors[rows], lists.distances[rows]
    repeated = neighbors == rows[:, None]
    for place in range(1, LIST_LENGTH):
        repeated[:, place] |= (neighbors[:, :place] == neighbors[:, place, None]).any(axis=1)
    repeated &= neighbors >= 0
    crowded = where(repeated.sum(axis=1) > LIST_LENGTH // 2)
    repeated[crowded] = True
    neighbors[repeated], distances[repeated] = NOISE, np.inf
    if len(crowded) and len(lists.slots) > 1:
        found, squares = _searched(graph, lists, rows[crowded], scale)
        neighbors[crowded, : found.shape[1]] = found
        distances[crowded, : found.shape[1]] = squares / 2 if scale.cosine else squares**0.5
    order = np.argsort(distances, axis=1, kind="stable")
    lists.neighbors[rows] = np.take_along_axis(neighbors, order, 1)
    lists.distances[rows] = np.take_along_axis(distances, order, 1)


def _searched(graph: Surveyable, lists: Lists, rows: Slots, scale: Scale) -> tuple[Slots, Floats]:
    """The nearest other points to each of `rows`, and their squared distances.

    In a large window, they start as the nearest in a sample and descend the lists from there.
    """

    def take(points: Slots) -> Floats:
        return graph.vectors(lists.slots[points]) - scale.centre

    size = len(lists.slots)
    pool = np.union1d(rows, spread(np.arange(size, dtype=np.int32), _SEARCHED_POINTS))
    places = np.searchsorted(pool, rows).astype(np.int32)
    found = pool[nearest_rows(lambda part: take(pool[part]), len(pool), places)]
    squares = np.empty(found.shape, np.float32)
    descents = _DESCENTS if len(pool) < size else 0
    candidates = LIST_LENGTH**2 if descents else LIST_LENGTH
    for span in spans(len(rows), max(1, block_rows(len(scale.centre)) // candidates)):
        best, gaps = _closest(take, rows[span], found[span], found.shape[1])
        for _ in range(descents):
            listed = lists.neighbors[best].reshape(len(best), -1)
            best, gaps = _closest(take, rows[span], np.hstack([best, listed]), LIST_LENGTH)
        found[span], squares[span] = best, gaps
    return found, squares


def _closest(
    take: Callable[[Slots], Floats], rows: Slots, candidates: Slots, count: int
) -> tuple[Slots, Floats]:
    """Each row's candidates hold at least `count` other points, beside repeats and padding."""
    candidates = np.sort(candidates, axis=1)
    is_new = (np.diff(candidates, axis=1, prepend=NOISE) > 0) & (candidates != rows[:, None])
    gaps = take(candidates[is_new]) - take(rows)[is_new.nonzero()[0]]
    squares = np.full(candidates.shape, np.inf, np.float32)
    squares[is_new] = np.einsum("ij,ij->i", gaps, gaps)
    order = np.argsort(squares, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(candidates, order, 1), np.take_along_axis(squares, order, 1)
