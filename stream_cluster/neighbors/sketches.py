"""Four bits for each number of a vector: enough to steer a search, at an eighth of the memory.

A distance costs the time that it takes to load the vector. So a walk compares sketches, and reads
in full only the few points that could matter. Each estimate comes with its margin of error.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import grown
from stream_cluster.compute.kernels import bare_kernel, step, summing_step
from stream_cluster.neighbors.distance import Located, read

_NARROWEST = 64  # Dimensions. A shorter vector loads as quickly as its sketch would.
_TOP_LEVEL = 15
_LANES = 32  # Bytes of a sketch that are compared at once.

# A row starts with three float32: number i is about `low + step * level[i]`, and `square` is the
# squared length of that less the squared error, which makes estimates unbiased.
_LOW, _STEP, _SQUARE = range(3)
_HEADER = 12

# Rounding errors are uniform within a step. This is 1.5 standard deviations of their effect on a
# distance, in steps.
_MARGIN = 1.5 / math.sqrt(12)


class Sketches(NamedTuple):
    """Byte i of a row's levels holds number i in its low half, and number `half + i` above."""

    rows: Array  # uint8, by slot. No columns if the vectors are too short to sketch.
    centre: Floats  # Taken off first, since a direction shared by all would use up the levels.

    @classmethod
    def around(cls, centre: Floats) -> "Sketches":
        half = -(-len(centre) // (2 * _LANES)) * _LANES
        return cls(
            np.empty((0, _HEADER + half if len(centre) >= _NARROWEST else 0), np.uint8), centre
        )

    def with_room(self, capacity: int) -> "Sketches":
        return Sketches(grown(self.rows, capacity, 0), self.centre)

    def draw(self, slots: Slots, points: Located) -> None:
        if self._length:
            work = np.zeros(self._length, np.float32)
            _draw(self, slots, points, self.rows.view(np.float32), work)

    def new_probe(self) -> "Probe":
        length = self._length
        return Probe(np.zeros(length, np.float32), np.zeros(length, np.int16), np.empty(3))

    @property
    def _length(self) -> int:
        return 2 * max(self.rows.shape[1] - _HEADER, 0)


class Probe(NamedTuple):
    """Room for one query in the form that is compared with sketches."""

    centred: Floats
    whole: Array  # In whole units.
    sums: Array  # The unit, the sum of the numbers, and the sum of their squares.


@summing_step
def _centre(
    points: Located, row: int | np.int64, centre: Floats, centred: Floats
) -> tuple[Any, Any]:
    """Returns the sum of the result, and of its squares."""
    address, scale = points.address[row], np.float32(points.scale[row])
    total = squares = np.float32(0)
    for position in range(len(centre)):
        centred[position] = value = read(address, position) * scale - centre[position]
        total += value
        squares += value * value
    return total, squares


@step
def _bounds(values: Floats) -> tuple[Any, Any]:
    # Four at a time, since each comparison waits for the one before.
    low = high = values[0]
    for position in range(0, len(values), 4):
        a, b, c, d = (
            values[position],
            values[position + 1],
            values[position + 2],
            values[position + 3],
        )
        low, high = min(low, min(min(a, b), min(c, d))), max(high, max(max(a, b), max(c, d)))
    return low, high


@summing_step
def _round(centred: Floats, dimension: int, low: Any, size: Any) -> Any:
    """Replace the numbers with their levels. Returns `square`."""
    square, per_step = np.float32(0), np.float32(1) / size
    for position in range(dimension):
        level = np.floor((centred[position] - low) * per_step + np.float32(0.5))
        drawn = low + size * level
        square += drawn * drawn - (drawn - centred[position]) * (drawn - centred[position])
        centred[position] = level
    return square


@bare_kernel
def _draw(sketches: Sketches, slots: Slots, points: Located, headers: Floats, work: Floats) -> None:
    half = len(work) // 2
    for slot in slots:
        _centre(points, np.int64(slot), sketches.centre, work)
        low, high = _bounds(work)
        size = np.float32(max((high - low) / _TOP_LEVEL, 1e-30))
        headers[slot, _SQUARE] = _round(work, points.dimension, low, size)
        headers[slot, _LOW], headers[slot, _STEP] = low, size
        levels, upper = sketches.rows[slot, _HEADER:], work[half:]
        for position in range(half):
            levels[position] = np.int32(work[position] + np.float32(16) * upper[position])


@step
def aim(probe: Probe, queries: Located, row: int, sketches: Sketches) -> None:
    total, squares = _centre(queries, row, sketches.centre, probe.centred)
    # No number exceeds the length, so the units fit int16 and their products' sum fits int32.
    unit = np.float32(max(math.sqrt(squares), 1e-25) / 32_000)
    per_unit = np.float32(1) / unit
    for position in range(len(probe.whole)):
        probe.whole[position] = np.int32(np.rint(probe.centred[position] * per_unit))
    probe.sums[0], probe.sums[1], probe.sums[2] = unit, total, squares


@intrinsic  # type: ignore[untyped-decorator]
def _product(_: Any, levels: Any, whole: Any, half: Any) -> Any:
    """The dot product of `half` bytes of levels and `2 * half` int16, both given by address.

    numba would widen each to 64 bits; written out, it becomes the CPU's paired multiply-add.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        levels, whole, half = arguments
        int32, number = ir.IntType(32), half.type

        def load(address: Any, bits: int) -> Any:
            kind = ir.VectorType(ir.IntType(bits), _LANES)
            return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)

        def pair_sums(values: Any) -> Any:
            count = values.type.count
            picks = (list(range(start, count, 2)) for start in (0, 1))
            masks = (ir.Constant(ir.VectorType(int32, count // 2), pick) for pick in picks)
            return builder.add(*(builder.shuffle_vector(values, values, mask) for mask in masks))

        short, long = (ir.VectorType(ir.IntType(bits), _LANES) for bits in (16, 32))
        total = cgutils.alloca_once_value(builder, ir.VectorType(int32, _LANES // 2)(None))
        with cgutils.for_range_slice(builder, number(0), half, number(_LANES)) as (at, _):
            packed = builder.zext(load(builder.add(levels, at), 8), short)
            low = builder.and_(packed, short([15] * _LANES)), at
            high = builder.lshr(packed, short([4] * _LANES)), builder.add(at, half)
            for part, place in (low, high):
                query = load(builder.add(whole, builder.add(place, place)), 16)
                products = builder.mul(builder.sext(part, long), builder.sext(query, long))
                builder.store(builder.add(builder.load(total), pair_sums(products)), total)
        shape = ir.FunctionType(int32, [total.type.pointee])
        name = f"llvm.vector.reduce.add.v{_LANES // 2}i32"
        add_up = cgutils.get_or_insert_function(builder.module, shape, name)
        return builder.call(add_up, [builder.load(total)])

    return types.int32(types.int64, types.int64, types.int64), emit


@step
def address_of(sketches: Sketches, slot: int) -> int:
    return int(np.int64(sketches.rows.ctypes.data) + sketches.rows.shape[1] * slot)


@step
def estimate(probe: Probe, sketches: Sketches, slot: int) -> tuple[float, float]:
    """The Euclidean distance between the scaled vectors, and how far off that may be."""
    row, whole = address_of(sketches, slot), np.int64(probe.whole.ctypes.data)
    levels = probe.sums[0] * _product(row + _HEADER, whole, len(probe.whole) // 2)
    product = read(row, _LOW) * probe.sums[1] + read(row, _STEP) * levels
    square = probe.sums[2] + read(row, _SQUARE) - 2 * product
    return math.sqrt(max(square, 0.0)), _MARGIN * read(row, _STEP)
