"""The window's vectors, in append-only chunks that snapshots share.

A written row never changes. When holes take too much room, the live rows of the emptiest chunks
are appended again; a snapshot keeps the old chunks for as long as it needs them.
"""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import block_rows, grown
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.neighbors.distance import Located, locate, read

_MAX_CHUNK_ROWS = 8192
_MIN_CHUNK_ROWS = 256
_FIRST_CHUNK_ROWS = 64  # A small window takes chunks of its own size, as spaces are many.
_HUGE_PAGE_BYTES = 2 << 20
_SPARE_SHARE = 0.1  # Holes tolerated, as a share of the live rows.


@dataclass(slots=True)
class Chunk:
    rows: Floats
    slots: Slots  # Whose each row is; -1 once it is dropped.
    filled: int = 0
    live: int = 0


class VectorStore:
    def __init__(self, dimension: int, cosine: bool) -> None:
        self.located = Located(np.empty(0, np.int64), np.empty(0), dimension, cosine)  # By slot.
        self.chunks: dict[int, Chunk] = {}
        self.size = 0
        self._places: Slots = np.empty((0, 2), np.int32)  # Chunk and row, by slot.
        self._newest = -1
        self._has_dropped = False

    def reserve(self, capacity: int) -> None:
        address, scale = grown(self.located.address, capacity, 0), self.located.scale
        self.located = self.located._replace(address=address, scale=grown(scale, capacity, 0))
        self._places = grown(self._places, capacity, -1)

    def slots(self) -> Slots:
        held = np.concatenate([np.empty(0, np.int32), *(c.slots for c in self.chunks.values())])
        return held[held >= 0]

    def stretches(self) -> Iterator[tuple[list[Floats], Slots]]:
        """The written rows and their slots, with small chunks taken together."""
        together: list[Chunk] = []
        for chunk in self.chunks.values():
            together.append(chunk)
            if sum(each.filled for each in together) >= _MAX_CHUNK_ROWS // 2:
                yield _written(together)
                together = []
        if together:
            yield _written(together)

    def add(self, slots: Slots, vectors: Floats) -> None:
        done = 0
        while done < len(slots):
            chunk = self._chunk_with_room()
            count = min(len(slots) - done, len(chunk.rows) - chunk.filled)
            span, part = slice(chunk.filled, chunk.filled + count), slots[done : done + count]
            chunk.rows[span], chunk.slots[span] = vectors[done : done + count], part
            written = locate(chunk.rows[span], self.located.cosine)
            _enter(written, chunk.slots, self._newest, span.start, self.located, self._places)
            chunk.filled += count
            chunk.live += count
            self.size += count
            done += count

    def drop(self, slots: Slots) -> None:
        """Searches no longer see these, but `take` does until `reclaim`."""
        numbers, rows = self._places[slots].T
        for number in set(numbers.tolist()):
            own = rows[numbers == number]
            self.chunks[number].slots[own] = -1
            self.chunks[number].live -= len(own)
        self._places[slots, 0] = -1
        self.size -= len(slots)
        self._has_dropped = True

    def holds(self, slots: Slots) -> Array:
        return np.asarray(self._places[slots, 0] >= 0)

    def reclaim(self) -> None:
        if not self._has_dropped:
            return
        self._has_dropped = False
        full = [(c.live / c.filled, n) for n, c in self.chunks.items() if n != self._newest]
        holes = sum(chunk.filled for chunk in self.chunks.values()) - self.size
        tolerated = max(_SPARE_SHARE * self.size, 2 * self._chunk_rows())
        for share, number in sorted(full):
            if share > 0 and holes <= tolerated:
                break
            chunk = self.chunks.pop(number)
            holes -= chunk.filled - chunk.live
            self.size -= chunk.live
            live = chunk.slots >= 0
            self.add(chunk.slots[live], chunk.rows[live])

    def take(self, slots: Slots) -> Floats:
        return _gathered(self.located.address[slots], self.located.dimension)

    def freeze(self, slots: Slots) -> "SharedVectors":
        memory = [chunk.rows for chunk in self.chunks.values()]
        return SharedVectors(self.located.address[slots], self.located.dimension, memory)

    def _chunk_rows(self) -> int:
        most = min(block_rows(self.located.dimension), _MAX_CHUNK_ROWS)
        least = min(max(self.size, _FIRST_CHUNK_ROWS), _MIN_CHUNK_ROWS)
        return min(max(self.size // 4, least), most)

    def _chunk_with_room(self) -> Chunk:
        chunk = self.chunks.get(self._newest)
        if chunk is None or chunk.filled == len(chunk.rows):
            rows = self._chunk_rows()
            chunk = Chunk(_mapped(rows, self.located.dimension), np.full(rows, -1, np.int32))
            self._newest += 1
            self.chunks[self._newest] = chunk
        return chunk


class SharedVectors:
    """Some vectors as they were, without a copy."""

    def __init__(self, address: Array, dimension: int, memory: list[Floats]) -> None:
        self.dimension = dimension
        self._address, self._memory = address, memory

    @classmethod
    def of(cls, vectors: Floats) -> "SharedVectors":
        vectors = np.ascontiguousarray(vectors)
        return cls(locate(vectors, cosine=False).address, vectors.shape[1], [vectors])

    def take(self, rows: Array | slice) -> Floats:
        return _gathered(np.ascontiguousarray(self._address[rows]), self.dimension)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedVectors.of, (self.take(slice(None)),)  # Addresses mean nothing in a copy.


def _written(chunks: list[Chunk]) -> tuple[list[Floats], Slots]:
    slots = np.concatenate([chunk.slots[: chunk.filled] for chunk in chunks])
    return [chunk.rows[: chunk.filled] for chunk in chunks], slots


def _mapped(rows: int, dimension: int) -> Floats:
    """Pages of its own. Chunks that come and go in malloc's heap leave holes that stay resident."""
    memory = mmap.mmap(-1, 4 * rows * dimension, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Only some kernels have huge pages.
        # Small chunks lie side by side, and a huge page would make their empty rows resident.
        is_large = len(memory) >= _HUGE_PAGE_BYTES
        memory.madvise(mmap.MADV_HUGEPAGE if is_large else mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, np.float32).reshape(rows, dimension)


def _gathered(address: Array, dimension: int) -> Floats:
    vectors = np.empty((len(address), dimension), np.float32)
    _gather(address, vectors)
    return vectors


@bare_kernel
def _enter(
    written: Located, slots: Slots, chunk: int, first: int, located: Located, places: Slots
) -> None:
    """Note where the rows are that were `written` to a chunk, from row `first` on."""
    for row in range(len(written.address)):
        slot = slots[first + row]
        located.address[slot], located.scale[slot] = written.address[row], written.scale[row]
        places[slot, 0], places[slot, 1] = chunk, first + row


@bare_kernel
def _gather(address: Array, vectors: Floats) -> None:
    for row in range(len(address)):
        start = address[row]
        for position in range(vectors.shape[1]):
            vectors[row, position] = read(start, position)
