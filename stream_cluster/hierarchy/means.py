"""The means of a level's groups."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Metric, Slots
from stream_cluster.compute.arrays import block_rows, spans
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.space import FrozenVectors

# Past this, a level's means are rounded to bytes. At full precision they would take a quarter as
# much memory as the window's vectors do.
_MOST_FLOAT_BYTES = 96 << 20


class Means(NamedTuple):
    """Each mean is `codes * scales`, moved so that Euclidean distance orders them by the metric."""

    codes: Array
    scales: Floats

    def rows(self, rows: Array | slice) -> Floats:
        return np.asarray(self.codes[rows] * self.scales[rows, None])


def group_sums(
    vectors: FrozenVectors, labels: Array, count: int, rows: Array | None = None
) -> Floats:
    """In float32 and in row order, as the authors' package adds them. Labels of -1 are skipped.

    With `rows`, the labels are those rows'.
    """
    sums = np.zeros((count, vectors.dimension), np.float32)
    for span in spans(len(labels), block_rows(vectors.dimension) // 8):
        taken = vectors.take(span if rows is None else rows[span])
        _add_rows(taken, labels[span].astype(np.int32), sums)
    return sums


def compact_means(
    vectors: FrozenVectors, groups: Slots, sizes: Array, metric: Metric, workers: Workers
) -> Means:
    count, dimension = len(sizes), vectors.dimension
    order = np.argsort(groups, kind="stable").astype(np.int32)
    starts = np.searchsorted(groups[order], np.arange(count + 1))
    rounded = 4 * count * dimension > _MOST_FLOAT_BYTES
    codes = np.empty((count, dimension), np.int8 if rounded else np.float32)
    scales = np.ones(count, np.float32)

    def block(span: slice) -> Floats:
        rows = order[starts[span.start] : starts[span.stop]]
        sums = group_sums(vectors, groups[rows] - span.start, span.stop - span.start, rows)
        lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums)) if metric == "cosine" else sizes[span]
        sums /= np.where(lengths > 0, lengths, 1).astype(np.float32)[:, None]
        return sums

    blocks = list(spans(count, block_rows(dimension) // 8))
    centre = block(blocks[0]).mean(axis=0)  # What all means share is no use, and costs precision.

    def encode(span: slice) -> None:
        means = block(span) - centre
        if rounded:
            scales[span] = np.maximum(np.abs(means).max(axis=1) / 127, np.finfo(np.float32).tiny)
            means = np.rint(means / scales[span, None])
        codes[span] = means

    workers.map(encode, blocks)
    return Means(codes, scales)


@bare_kernel
def _add_rows(vectors: Floats, labels: Slots, sums: Floats) -> None:
    for row in range(len(vectors)):
        if labels[row] >= 0:
            total, vector = sums[labels[row]], vectors[row]
            for position in range(len(vector)):
                total[position] += vector[position]
