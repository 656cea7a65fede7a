"""Items: a log in arrival order, with holes where items have left.

The copies of one vector are chained from oldest to newest. When the log is full it is rewritten
without its holes, which renumbers the rows but keeps their order.
"""

from collections.abc import Iterator

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.compute.arrays import NO_SLOTS, grown, where
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.window.keys import KeyTable
from stream_cluster.window.points import Points

_BLOCK = 256  # Rows that share a lower bound on their times, so expiry need not scan the log.


class Items:
    def __init__(self, points: Points) -> None:
        self.table = KeyTable()
        self.ids: Array = np.empty(0, np.int64)
        self.slots: Slots = np.empty(0, np.int32)  # -1 in a hole.
        self.times: Array = np.empty(0, np.float64)  # NaN where none was given.
        self.metadata: Array = np.empty(0, object)
        self._points = points
        self._chain: Slots = np.empty((0, 2), np.int32)  # The previous and the next copy.
        self._earliest: Array = np.empty(0, np.float64)
        self._start = self.end = self._count = 0

    def __len__(self) -> int:
        return self._count

    def rows(self) -> Slots:
        return where(self.slots[: self.end] >= 0)

    def oldest(self, count: int) -> Slots:
        if count <= 0:
            return NO_SLOTS
        length = count
        while len(rows := where(self.slots[self._start : self._start + length] >= 0)) < count:
            length *= 2
        rows = rows[:count] + np.int32(self._start)
        self._start = int(rows[0])
        return rows

    def take_due(self, cutoff: float) -> Slots:
        """The rows with a time before `cutoff`, which the caller must then remove."""
        blocks = where(self._earliest < cutoff)
        rows = blocks[:, None] * np.int32(_BLOCK) + np.arange(_BLOCK, dtype=np.int32)
        times = np.where(self.slots[rows] >= 0, self.times[rows], np.inf)
        due = times < cutoff
        self._earliest[blocks] = np.fmin.reduce(np.where(due, np.inf, times), axis=1)
        return np.asarray(rows[due])

    def copies(self, slots: Slots) -> Slots:
        """The rows of every item at these points."""
        rows = np.empty(self._points.weights[slots].sum(), np.int32)
        _list_copies(self._chain, self._points.oldest_copy, slots, rows)
        return rows

    def each_copy(self, slot: int) -> Iterator[int]:
        """The rows of the items at one point, oldest first."""
        row = int(self._points.oldest_copy[slot])
        while row >= 0:
            yield row
            row = int(self._chain[row, 1])

    def append(
        self, ids: Array, keys: Array, slots: Slots, times: Array | None, metadata: Array | None
    ) -> None:
        """Add items whose ids are not in the log."""
        if self.end + len(ids) > len(self.slots) or ids.dtype != self.ids.dtype:
            self._rewrite(len(ids), ids.dtype)
        span = slice(self.end, self.end + len(ids))
        rows = np.arange(span.start, span.stop, dtype=np.int32)
        self.ids[span], self.slots[span] = ids, slots
        if times is not None:
            self.times[span] = times
            np.fmin.at(self._earliest, rows // _BLOCK, times)
        if metadata is not None:
            self.metadata[span] = metadata
        self.table.claim(keys, rows)
        points = self._points
        _chain_in(
            self._chain, points.oldest_copy, points.newest_copy, points.weights, rows, self.slots
        )
        self.end = span.stop
        self._count += len(ids)

    def remove(self, rows: Slots) -> None:
        points = self._points
        _chain_out(
            self._chain, points.oldest_copy, points.newest_copy, points.weights, rows, self.slots
        )
        self.table.release(rows)
        self.metadata[rows] = None
        if self.ids.dtype == object:
            self.ids[rows] = None
        self._count -= len(rows)

    def _rewrite(self, arriving: int, id_type: np.dtype) -> None:
        live = self.rows()
        capacity = (int(1.25 * (len(live) + arriving)) // _BLOCK + 1) * _BLOCK
        renumbered = np.full(len(self.slots) + 1, -1, np.int32)  # The extra entry maps -1 to -1.
        renumbered[live] = np.arange(len(live))
        keys, self.table = self.table.keys[live], KeyTable()
        self.table.reserve(capacity)
        self.table.claim(keys, renumbered[live])
        self.ids = grown(self.ids[live].astype(id_type, copy=False), capacity, 0)
        self.slots = grown(self.slots[live], capacity, -1)
        self.times = grown(self.times[live], capacity, np.nan)
        self.metadata = grown(self.metadata[live], capacity, None)
        self._chain = grown(renumbered[self._chain[live]], capacity, -1)
        self._earliest = np.fmin.reduce(self.times.reshape(-1, _BLOCK), axis=1, initial=np.inf)
        for ends in (self._points.oldest_copy, self._points.newest_copy):
            ends[:] = renumbered[ends]
        self._start, self.end = 0, len(live)


@bare_kernel
def _chain_in(
    chain: Slots, oldest: Slots, newest: Slots, weights: Slots, rows: Slots, slots: Slots
) -> None:
    for row in rows:
        slot = slots[row]
        chain[row, 0], chain[row, 1] = newest[slot], -1
        if newest[slot] >= 0:
            chain[newest[slot], 1] = row
        else:
            oldest[slot] = row
        newest[slot] = row
        weights[slot] += 1


@bare_kernel
def _chain_out(
    chain: Slots, oldest: Slots, newest: Slots, weights: Slots, rows: Slots, slots: Slots
) -> None:
    for row in rows:
        slot, before, after = slots[row], chain[row, 0], chain[row, 1]
        if before >= 0:
            chain[before, 1] = after
        else:
            oldest[slot] = after
        if after >= 0:
            chain[after, 0] = before
        else:
            newest[slot] = before
        weights[slot] -= 1
        slots[row] = -1


@bare_kernel
def _list_copies(chain: Slots, oldest: Slots, slots: Slots, rows: Slots) -> None:
    count = 0
    for slot in slots:
        row = oldest[slot]
        while row >= 0:
            rows[count] = row
            count += 1
            row = chain[row, 1]
