"""Where outside vectors would go, and the stored items nearest them. Nothing changes."""

from collections.abc import Callable
from itertools import chain, islice

import numpy as np

from stream_cluster.base.results import Matches, read_only
from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters import novelty
from stream_cluster.clusters.views import FrozenGraph
from stream_cluster.compute.arrays import spans, where
from stream_cluster.compute.workers import serial_blas
from stream_cluster.engine.core import Core
from stream_cluster.neighbors.found import Lists
from stream_cluster.window.keys import vector_keys

_QUERIES_AT_ONCE = 256
_NUMBERS_AT_ONCE = 1 << 20  # Of the stored vectors.
_MOST_ITEMS_AT_ONCE = 4_096
_ROUNDING = 1e-14  # Of a squared distance, as a share of the squared lengths.


def query(core: Core, vectors: Floats, k: int) -> Callable[[], Matches]:
    """Call it under the lock, and its result outside: that may compare with every item."""
    window, items = core.window, core.window.items
    k, lists = min(k, len(items)), Lists.empty(len(vectors))
    if k and len(vectors):
        with serial_blas():
            lists = core.live.graph.nearest(vectors, window.points.oldest_copy)
    labels, scores = core.predict(vectors), _novelty(core, vectors, lists)
    ids = np.empty((len(vectors), k), window.no_ids().dtype)
    distances, short = np.empty((len(vectors), k), np.float32), []
    for row, (slots, gaps) in enumerate(zip(*lists, strict=True)):
        slots = slots[slots >= 0]
        copies = np.minimum(window.points.weights[slots], k)
        if copies.sum() < k:
            short.append(row)
            continue
        rows = chain.from_iterable(map(items.each_copy, slots.tolist()))
        ids[row] = items.ids[list(islice(rows, k))]
        distances[row] = np.repeat(gaps[: len(slots)], copies)[:k]
    if short:
        stored = items.rows()
        frozen, stored_ids = FrozenGraph(core.live, stored, 1, whole=False), items.ids[stored]

    def finish() -> Matches:
        for span in spans(len(short), _QUERIES_AT_ONCE):
            nearest, distances[short[span]] = _scan(frozen, vectors[short[span]], k)
            ids[short[span]] = stored_ids[nearest]
        return Matches(
            labels=read_only(labels),
            novelty=read_only(scores),
            ids=read_only(ids),
            distances=read_only(distances),
        )

    return finish


def _novelty(core: Core, vectors: Floats, lists: Lists) -> Floats:
    """As on arrival, where each stored copy of a vector is a neighbour at distance 0."""
    distances, copies = lists.distances.copy(), np.zeros(len(vectors), np.int32)
    if core.live.size and len(vectors):
        slots: Slots = core.window.points.table.find(vector_keys(vectors))
        known = where(slots >= 0)
        distances[known] = core.live.distances[slots[known]]
        copies[known] = core.live.weights[slots[known]]
    means = novelty.mean_distances(distances, copies)
    return novelty.score(means, core.typical_distance, core.window.items_seen)[0]


def _scan(graph: FrozenGraph, vectors: Floats, k: int) -> tuple[Array, Array]:
    """The nearest items' rows and distances, exactly. The older of two equals comes first."""
    cosine, points = graph.metric == "cosine", graph.item_points
    asked, asked_squares = _in_float64(vectors, cosine)
    rows, best = np.empty((len(asked), 0), np.int64), np.empty((len(asked), 0), np.float32)
    step = min(_MOST_ITEMS_AT_ONCE, _NUMBERS_AT_ONCE // asked.shape[1])
    for span in spans(len(points), step):
        block, squares = _in_float64(graph.stored.take(points[span]), cosine)
        lengths = asked_squares[:, None] + squares
        gaps = lengths - 2 * asked @ block.T
        gaps[gaps < _ROUNDING * lengths] = 0
        gaps = (gaps / 2 if cosine else np.sqrt(gaps)).astype(np.float32)
        numbers = np.broadcast_to(np.arange(span.start, span.stop), gaps.shape)
        rows, best = np.hstack([rows, numbers]), np.hstack([best, gaps])
        order = np.argsort(best, axis=1, kind="stable")[:, :k]
        rows, best = np.take_along_axis(rows, order, 1), np.take_along_axis(best, order, 1)
    return rows, best


def _in_float64(vectors: Floats, cosine: bool) -> tuple[Array, Array]:
    """At unit length under cosine, and their squared lengths."""
    wide = vectors.astype(np.float64)
    if cosine:
        wide /= np.linalg.norm(wide, axis=1, keepdims=True)
    return wide, np.einsum("ij,ij->i", wide, wide)
