"""Small array helpers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.compute.cancelling import stop_if_cancelled

NO_SLOTS: Slots = np.empty(0, np.int32)
_CACHE_LINE = 64


def grown(array: Array, length: int, fill: Any) -> Array:
    """The array itself if it is long enough, else a copy padded with `fill`."""
    if len(array) >= length:
        return array
    longer = _on_cache_lines((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    longer[len(array) :] = fill
    return longer


def _on_cache_lines(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """numpy starts an array within a line, where a row of one line would take two loads."""
    row = math.prod(shape[1:]) * dtype.itemsize
    if row == 0 or row % _CACHE_LINE or dtype.hasobject:
        return np.empty(shape, dtype)
    memory = np.empty(shape[0] * row + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def where(mask: Array) -> Slots:
    return mask.nonzero()[0].astype(np.int32)


def distinct(values: Array) -> Array:
    """Sorted distinct values, at a fraction of `np.unique`'s fixed cost."""
    if len(values) < 2:
        return values
    ordered = np.sort(values)
    first = np.empty(len(ordered), bool)
    first[0] = True
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return ordered[first]


def spans(length: int, size: int) -> Iterator[slice]:
    """Cut `range(length)` into equal slices of at most `size`."""
    count = -(-length // size)
    for part in range(count):
        stop_if_cancelled()
        yield slice(part * length // count, (part + 1) * length // count)


def block_rows(dimension: int) -> int:
    """How many vectors make a few megabytes: the unit for passes over a whole window."""
    return max(16, (2 << 20) // max(dimension, 1))


def spread(values: Array, most: int) -> Array:
    """Up to `most` of them, evenly apart, with the last among them."""
    if len(values) <= most:
        return values
    return np.asarray(values[np.arange(1, most + 1) * len(values) // most - 1])


def weighted_median(values: Array, weights: Array, default: float) -> float:
    order = np.argsort(values)
    below = weights[order].cumsum()
    return float(values[order[np.searchsorted(below, below[-1] / 2)]]) if below[-1] else default
