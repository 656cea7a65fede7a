"""Find ids and vectors by a 128-bit key.

A dict would cost over 100 bytes an entry, twice per item; this table costs under 32. Journals
name vectors by their key, so the hash function is part of the stored format.
"""

import numpy as np
from xxhash import xxh3_128_digest

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import grown
from stream_cluster.compute.kernels import bare_kernel, step

_EMPTY = -1


def _digests(values: Array | list[bytes]) -> Array:
    return np.frombuffer(bytearray().join(map(xxh3_128_digest, values)), "<i8").reshape(-1, 2)


def vector_keys(vectors: Floats) -> Array:
    return _digests((vectors + np.float32(0)).astype("<f4", copy=False))  # -0.0 becomes 0.0.


def id_keys(ids: Array) -> Array:
    if ids.dtype == object:
        return _digests([text.encode() for text in ids])
    keys = np.zeros((len(ids), 2), np.int64)
    keys[:, 0] = ids
    return keys


class KeyTable:
    """Maps keys to numbers below a capacity, by open addressing."""

    def __init__(self) -> None:
        self.keys = np.empty((0, 2), np.int64)  # By number.
        self._cells = np.full(2, _EMPTY, np.int32)

    def reserve(self, capacity: int) -> None:
        self.keys = grown(self.keys, capacity, 0)
        if len(self._cells) < 1.5 * capacity:
            held = self._cells[self._cells != _EMPTY]
            self._cells = np.full(1 << int(1.5 * capacity).bit_length(), _EMPTY, np.int32)
            self.claim(self.keys[held], held)

    def find(self, keys: Array) -> Slots:
        """Each key's number, or -1."""
        return self.claim(keys, np.empty(0, np.int32))[0]

    def claim(self, keys: Array, spare: Slots) -> tuple[Slots, int]:
        """Each key's number, new keys taking the next of `spare`; and how many were taken."""
        numbers = np.empty(len(keys), np.int32)
        return numbers, _claim(self._cells, self.keys, keys, spare, numbers)

    def release(self, numbers: Slots) -> None:
        _release(self._cells, self.keys, numbers)


@step
def _home(key: int, mask: int) -> int:
    mixed = (key ^ (key >> 32)) * -7046029254386353131  # Spreads consecutive integer ids.
    return (mixed >> 32) & mask


@bare_kernel
def _claim(cells: Slots, held: Array, keys: Array, spare: Slots, numbers: Slots) -> int:
    mask, taken = len(cells) - 1, 0
    for row in range(len(keys)):
        low, high = keys[row, 0], keys[row, 1]
        cell = _home(low, mask)
        while cells[cell] != _EMPTY and (
            held[cells[cell], 0] != low or held[cells[cell], 1] != high
        ):
            cell = (cell + 1) & mask
        if cells[cell] == _EMPTY and taken < len(spare):
            cells[cell] = spare[taken]
            held[spare[taken], 0], held[spare[taken], 1] = low, high
            taken += 1
        numbers[row] = cells[cell]
    return taken


@bare_kernel
def _release(cells: Slots, held: Array, numbers: Slots) -> None:
    mask = len(cells) - 1
    for number in numbers:
        hole = _home(held[number, 0], mask)
        while cells[hole] != number:
            hole = (hole + 1) & mask
        # Shift later entries back instead of leaving a marker, so lookups never slow down.
        cell = (hole + 1) & mask
        while cells[cell] != _EMPTY:
            if (cell - _home(held[cells[cell], 0], mask)) & mask >= (cell - hole) & mask:
                cells[hole] = cells[cell]
                hole = cell
            cell = (cell + 1) & mask
        cells[hole] = _EMPTY
