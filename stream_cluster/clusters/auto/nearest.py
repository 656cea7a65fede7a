"""Nearest rows among vectors that the window's index does not hold, such as groups' means."""

from collections.abc import Callable

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import block_rows, spans
from stream_cluster.compute.workers import products
from stream_cluster.neighbors.found import LIST_LENGTH
from stream_cluster.neighbors.space import EXACT_UP_TO

Take = Callable[[Slots | slice], Floats]


def nearest_rows(take: Take, size: int, rows: Slots) -> Slots:
    """For each of `rows`, up to a list's length of other rows, in no order.

    The `size` vectors may be a whole window's, so they are taken a block at a time.
    """
    count, queries = min(LIST_LENGTH, size - 1), take(rows)
    blocks = list(spans(size, max(block_rows(queries.shape[1]), 4 * LIST_LENGTH)))
    if len(rows) > 2 * EXACT_UP_TO:
        return _searched(take, blocks, queries, rows)
    found = np.empty((len(rows), count), np.int32)
    least = np.empty((len(rows), count), np.float32)
    for block in blocks if count else ():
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


def _searched(take: Take, blocks: list[slice], queries: Floats, rows: Slots) -> Slots:
    import hnswlib

    index = hnswlib.Index("l2", queries.shape[1])
    index.init_index(blocks[-1].stop, ef_construction=2 * LIST_LENGTH)
    for block in blocks:
        index.add_items(take(block), num_threads=1)
    found = index.knn_query(queries, LIST_LENGTH + 1, num_threads=1)[0].astype(np.int32)
    itself_last = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.asarray(np.take_along_axis(found, itself_last, axis=1)[:, :LIST_LENGTH])
