"""Points: the window's distinct vectors, each in a slot that is reused once it is free."""

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.compute.arrays import grown
from stream_cluster.window.keys import KeyTable


class Points:
    def __init__(self) -> None:
        self.table = KeyTable()
        self.weights: Slots = np.empty(0, np.int32)  # Live copies.
        # Rows in the item log. The oldest copy ranks a point where distances tie.
        self.oldest_copy: Slots = np.empty(0, np.int32)
        self.newest_copy: Slots = np.empty(0, np.int32)
        self._free: Slots = np.empty(0, np.int32)  # A stack.
        self._free_count = 0

    def __len__(self) -> int:
        return self.capacity - self._free_count

    @property
    def capacity(self) -> int:
        return len(self.weights)

    def claim(self, keys: Array, window: int | None) -> tuple[Slots, Slots]:
        """The slot of each vector key, and those that are new, in order of first use."""
        if self._free_count < len(keys):
            self._grow(len(keys), window)
        spare = self._free[self._free_count - len(keys) : self._free_count][::-1].copy()
        slots, taken = self.table.claim(keys, spare)
        self._free_count -= taken
        return slots, spare[:taken]

    def release(self, slots: Slots) -> None:
        self.table.release(slots)
        self._free[self._free_count : self._free_count + len(slots)] = slots[::-1]
        self._free_count += len(slots)

    def _grow(self, arriving: int, window: int | None) -> None:
        before = self.capacity
        capacity = max(2 * before, 64)
        if window is not None:  # A full window needs room for one batch more, not for double.
            capacity = min(capacity, window + window // 64 + 2 * arriving)
        capacity = max(capacity, len(self) + arriving)
        self.table.reserve(capacity)
        self.weights = grown(self.weights, capacity, 0)
        self.oldest_copy = grown(self.oldest_copy, capacity, -1)
        self.newest_copy = grown(self.newest_copy, capacity, -1)
        fresh = np.arange(capacity - 1, before - 1, -1, dtype=np.int32)
        self._free = grown(np.concatenate([fresh, self._free[: self._free_count]]), capacity, -1)
        self._free_count += len(fresh)
