"""Nearest rows among vectors that the window's index does not hold, such as groups' means."""

from collections.abc import Callable

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import block_rows, spans
from stream_cluster.compute.workers import products
from stream_cluster.neighbors.found import LIST_LENGTH
from stream_cluster.neighbors.space import EXACT_UP_TO

_ROWS_PER_CALL = 512  # Of hnswlib's. A redraw can be called off only between them.

Take = Callable[[Slots | slice], Floats]


def nearest_rows(take: Take, size: int, rows: Slots) -> Slots:
    """For each of `rows`, up to a list's length of other rows, in no order.

    The `size` vectors may be many, so they are taken a block at a time.
    """
    count, queries = min(LIST_LENGTH, size - 1), take(rows)
    if len(rows) > 2 * EXACT_UP_TO:
        return _searched(take, size, queries, rows)
    found = np.empty((len(rows), count), np.int32)
    least = np.empty((len(rows), count), np.float32)
    for block in spans(size if count else 0, max(block_rows(queries.shape[1]), 4 * LIST_LENGTH)):
        vectors = take(block)
        halves = np.square(vectors).sum(axis=1) / 2
        for span in spans(len(rows), max(1, (1 << 22) // len(vectors))):
            scores, own = halves - products(queries[span], vectors), rows[span] - block.start
            inside = ((own >= 0) & (own < len(vectors))).nonzero()[0]
            scores[inside, own[inside]] = np.inf
            best = np.argpartition(scores, count - 1, axis=1)[:, :count]
            scores, best = np.take_along_axis(scores, best, 1), best + block.start
            if block.start:
                scores, best = np.hstack([least[span], scores]), np.hstack([found[span], best])
                kept = np.argpartition(scores, count - 1, axis=1)[:, :count]
                scores, best = (np.take_along_axis(each, kept, 1) for each in (scores, best))
            least[span], found[span] = scores, best
    return found


def _searched(take: Take, size: int, queries: Floats, rows: Slots) -> Slots:
    import hnswlib

    index = hnswlib.Index("l2", queries.shape[1])
    index.init_index(size, ef_construction=2 * LIST_LENGTH)
    for block in spans(size, _ROWS_PER_CALL):
        index.add_items(take(block), num_threads=1)
    found = np.empty((len(rows), LIST_LENGTH + 1), np.int32)
    for span in spans(len(rows), _ROWS_PER_CALL):
        found[span] = index.knn_query(queries[span], LIST_LENGTH + 1, num_threads=1)[0]
    itself_last = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.asarray(np.take_along_axis(found, itself_last, axis=1)[:, :LIST_LENGTH])
