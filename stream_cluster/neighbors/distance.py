"""Distances between vectors that compiled code reaches by address.

Both metrics use one sum, of (a * scale_a - b * scale_b) squared. The scale is 1 / length under
cosine, where the distance is half the sum, and 1 under Euclidean, where it is the root. Unlike
1 - a.b, this keeps its precision between near-duplicates.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_cluster.base.types import Array, Floats
from stream_cluster.compute.kernels import bare_kernel, step, summing_step

_FLOATS_PER_CACHE_LINE = 16
_COLLINEAR = 1e-15  # Below this, a cosine distance is rounding noise and would break ties.


class Located(NamedTuple):
    """Where vectors are. Whoever holds this must keep their memory alive."""

    address: Array  # int64
    scale: Array  # float64; 0 for a zero vector under cosine
    dimension: int
    cosine: bool

    def part(self, rows: Array | slice) -> "Located":
        return Located(self.address[rows], self.scale[rows], self.dimension, self.cosine)


def _located(vectors: Floats, inverse: bool) -> tuple[Array, Array]:
    assert vectors.dtype == np.float32 and vectors.flags.c_contiguous
    address, sizes = np.empty(len(vectors), np.int64), np.empty(len(vectors))
    _locate(vectors, inverse, address, sizes)
    return address, sizes


def squared_lengths(vectors: Floats) -> Array:
    return _located(vectors, False)[1]


def locate(vectors: Floats, cosine: bool) -> Located:
    address, scale = _located(vectors, True)
    if not cosine:
        scale.fill(1.0)
    return Located(address, scale, vectors.shape[1], cosine)


def scaled(vectors: Floats, cosine: bool) -> Floats:
    """At unit length under cosine, as given otherwise."""
    if not cosine:
        return vectors
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors))[:, None])


@intrinsic  # type: ignore[untyped-decorator]
def read(_: Any, address: Any, position: Any) -> Any:
    """The float32 at `address[position]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.FloatType().as_pointer())
        return builder.load(builder.gep(pointer, [arguments[1]]))

    return types.float32(types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, flag = cgutils.voidptr_t, cgutils.int32_t
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        # Into the second-level cache, which can wait for more lines at once than the first.
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])
        return context.get_dummy_value()

    return types.void(types.int64), emit


@step
def prefetch(address: int, floats: int) -> None:
    """Start loading a vector. Waiting for memory, not arithmetic, is what a distance costs."""
    for position in range(0, floats, _FLOATS_PER_CACHE_LINE):
        _prefetch_line(address + 4 * position)


@step
def prefetch_row(array: Array, row: int) -> None:
    """In a large window, even the small arrays beside the vectors miss the cache."""
    _prefetch_line(np.int64(array.ctypes.data) + array.strides[0] * row)


@summing_step
def _squared_length(address: int, dimension: int) -> float:
    total = 0.0
    for position in range(dimension):
        total += float(np.float64(read(address, position))) ** 2
    return total


@bare_kernel
def _locate(vectors: Floats, inverse: bool, address: Array, sizes: Array) -> None:
    """`sizes` become the squared lengths, or the `inverse` of the lengths."""
    start, dimension = np.int64(vectors.ctypes.data), vectors.shape[1]
    for row in range(len(sizes)):
        address[row] = start + 4 * dimension * row
        sizes[row] = square = _squared_length(address[row], dimension)
        if inverse and square > 0:
            sizes[row] = 1.0 / math.sqrt(square)


@summing_step
def exact_distance(left: Located, i: int, right: Located, j: int) -> np.float32:
    """Summed in float64 and then rounded; the same in both directions, so that ties are ties."""
    a, b, scale_a, scale_b = left.address[i], right.address[j], left.scale[i], right.scale[j]
    total = 0.0
    for position in range(left.dimension):
        gap = read(a, position) * scale_a - read(b, position) * scale_b
        total += gap * gap
    if not left.cosine:
        return np.float32(math.sqrt(total))
    if scale_a == 0.0 or scale_b == 0.0:
        return np.float32(1.0)
    return np.float32(0.5 * total if total > _COLLINEAR else 0.0)


@summing_step
def quick_distance(left: Located, i: int, right: Located, j: int) -> np.float32:
    """Summed in float32: for searches that are approximate anyway."""
    a, b = left.address[i], right.address[j]
    scale_a, scale_b = np.float32(left.scale[i]), np.float32(right.scale[j])
    total = np.float32(0.0)
    for position in range(left.dimension):
        gap = read(a, position) * scale_a - read(b, position) * scale_b
        total += gap * gap
    return np.float32(0.5) * total if left.cosine else np.float32(math.sqrt(total))
