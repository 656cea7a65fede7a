"""Nearest rows among vectors that the window's index does not hold, such as groups' means."""

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import spans
from stream_cluster.compute.workers import products
from stream_cluster.neighbors.found import LIST_LENGTH
from stream_cluster.neighbors.space import EXACT_UP_TO


def nearest_rows(vectors: Floats, rows: Slots) -> Slots:
    """For each of `rows`, up to a list's length of other rows, in no order."""
    count = min(LIST_LENGTH, len(vectors) - 1)
    if len(rows) > 2 * EXACT_UP_TO:
        return _searched(vectors, rows, count)
    found, halves = np.empty((len(rows), count), np.int32), np.square(vectors).sum(axis=1) / 2
    for span in spans(len(rows) if count else 0, max(1, (1 << 22) // len(vectors))):
        scores = halves - products(vectors[rows[span]], vectors)
        scores[np.arange(len(scores)), rows[span]] = np.inf
        found[span] = np.argpartition(scores, count - 1, axis=1)[:, :count]
    return found


def _searched(vectors: Floats, rows: Slots, count: int) -> Slots:
    import hnswlib

    index = hnswlib.Index("l2", vectors.shape[1])
    index.init_index(len(vectors), ef_construction=2 * count)
    index.add_items(vectors, num_threads=1)
    found = index.knn_query(vectors[rows], count + 1, num_threads=1)[0].astype(np.int32)
    itself_last = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.asarray(np.take_along_axis(found, itself_last, axis=1)[:, :count])
