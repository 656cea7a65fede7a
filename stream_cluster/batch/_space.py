"""Distinct rows in well-conditioned coordinates, and brute-force searches among them.

Distances come from the expansion |x|² - 2x·y + |y|², which loses everything when the data lies far
from the origin. So rows are first centred and scaled; no method here depends on either.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from stream_cluster.base.types import Array, Labels
from stream_cluster.batch._checks import refuse_rows
from stream_cluster.compute.arrays import spans

BLOCK_CELLS = 1 << 21
DOUBLE_PRECISION_CELLS = 1 << 22  # Up to here, float64 costs too little to forgo.


def blocks(rows: int, width: int) -> Iterator[slice]:
    return spans(rows, max(1, BLOCK_CELLS // max(width, 1)))


def squared_norms(rows: Array) -> Array:
    norms: Array = np.einsum("ij,ij->i", rows, rows)
    return norms


def unit_rows(rows: Array) -> Array:
    """Zero rows stay zero."""
    unit: Array = rows / np.maximum(np.sqrt(squared_norms(rows)), 1e-30)[:, None]
    return unit


@dataclass(frozen=True, slots=True)
class Frame:
    """Maps rows as given to the coordinates that a model was fitted in."""

    cosine: bool
    scale: float
    origin: Array

    @classmethod
    def around(cls, rows: Array, *, cosine: bool = False) -> "Frame":
        sample = rows[:: max(1, len(rows) // 1000)].astype(np.float64)
        largest = 1.0 if cosine else max(float(rows.max()), -float(rows.min()))
        scale = 2.0 ** (int(np.frexp(largest)[1]) - 1)  # A power of two keeps ties exact.
        origin = np.quantile(_directions(sample) if cosine else sample, 0.5, axis=0, method="lower")
        precise = rows.size <= DOUBLE_PRECISION_CELLS
        return cls(cosine, scale, (origin / scale).astype(np.float64 if precise else np.float32))

    def place(self, rows: Array, *, overwrite: bool = False) -> Array:
        if self.cosine:
            refuse_rows(~rows.any(axis=1), "is all zeros, which has no direction under cosine")
        reusable = overwrite and rows.dtype == self.origin.dtype and rows.flags.writeable
        placed = rows if reusable else np.empty(rows.shape, self.origin.dtype)
        for block in blocks(*rows.shape):
            part = rows[block].astype(np.float64)
            placed[block] = (_directions(part) if self.cosine else part) / self.scale - self.origin
        return placed


def _directions(rows: Array) -> Array:
    largest = np.abs(rows).max(axis=1, keepdims=True)
    unit = unit_rows(rows / np.where(largest > 0, largest, 1))
    return unit.astype(np.float32).astype(np.float64)  # So that multiples of a row are copies.


def distinct_rows(rows: Array) -> tuple[Array, Labels]:
    """The distinct rows in order of first appearance, and every row's place among them."""
    first: dict[bytes, int] = {}
    # Adding zero turns -0.0 into 0.0. A digest is a hundredth the size of an embedding.
    digests = (xxhash.xxh3_128_digest((row + 0).tobytes()) for row in rows)
    leaders = [first.setdefault(digest, number) for number, digest in enumerate(digests)]
    kept, places = np.unique(np.array(leaders, np.int64), return_inverse=True)
    return (rows if len(kept) == len(rows) else rows[kept]), places


def squared_distances(rows: Array, others: Array) -> Array:
    squared: Array = rows @ (-2 * others.T)
    squared += squared_norms(rows)[:, None]
    squared += squared_norms(others)
    np.maximum(squared, 0, out=squared)
    return squared


def nearest(rows: Array, targets: Array, count: int = 1) -> tuple[Labels, Array]:
    """For each row its `count` nearest targets, nearest first, and their squared distances."""
    found = np.empty((len(rows), count), np.int64)
    squared = np.empty((len(rows), count))
    doubled, target_norms = -2 * targets.T, squared_norms(targets)
    for block in blocks(len(rows), len(targets)):
        scores = rows[block] @ doubled
        scores += target_norms
        found[block], squared[block] = take_smallest(scores, count)
        squared[block] += squared_norms(rows[block])[:, None]
    return found, np.maximum(squared, 0)


def take_smallest(scores: Array, count: int) -> tuple[Labels, Array]:
    """Columns and values of each row's smallest scores, ties to the lowest column. Overwrites."""
    rows = np.arange(len(scores))
    columns = np.empty((len(scores), count), np.int64)
    values = np.empty((len(scores), count), scores.dtype)
    for rank in range(count):  # For a few neighbours, repeated argmin beats argpartition.
        columns[:, rank] = best = scores.argmin(axis=1)
        values[:, rank] = scores[rows, best]
        scores[rows, best] = np.inf
    return columns, values
