"""Which items are live: by id, with replacement, duplicates and expiry.

Everything here follows from the operations alone, so a replay reaches the same window.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import NO_SLOTS, distinct
from stream_cluster.window.items import Items
from stream_cluster.window.keys import id_keys, vector_keys
from stream_cluster.window.points import Points

IdKind: TypeAlias = Literal["auto", "int", "str"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rows:
    """A checked batch of at least one row."""

    ids: Array
    id_kind: IdKind
    vectors: Floats
    times: Array | None = None
    metadata: Array | None = None  # Packed.

    def part(self, span: slice) -> "Rows":
        return Rows(
            ids=self.ids[span],
            id_kind=self.id_kind,
            vectors=self.vectors[span],
            times=None if self.times is None else self.times[span],
            metadata=None if self.metadata is None else self.metadata[span],
        )


class Tick(NamedTuple):
    """What one change does to the clock."""

    time: float | None = None
    back: bool = False  # The clock was wrong. Otherwise it only moves forward.
    advanced: bool = False  # The caller gave this time, so the clock never goes back behind it.
    drops_strays: bool = False


class WindowChange(NamedTuple):
    row_slots: Slots  # Per row: the point that its id has now, or -1 if it is not stored.
    winners: Slots  # Per row: the last row with its id.
    stored: int  # The newest this many items are the batch's.
    added: Slots
    added_rows: Slots  # A row that holds each added point's vector.
    dropped: Slots
    reweighted: Slots  # Earlier, still live points that gained or lost copies.
    left: Slots  # The point of each item that left or was replaced.
    entered: Slots  # The point of each item stored.
    removed: Array
    expired: Array


class Window:
    def __init__(self, size: int | None, max_age: float | None) -> None:
        self.size, self.max_age = size, max_age
        self.points = Points()
        self.items = Items(self.points)
        self.clock: float | None = None
        self.advanced = -math.inf
        self.id_kind: IdKind | None = None
        self.dimension: int | None = None
        self.items_seen = 0

    def no_ids(self) -> Array:
        return np.empty(0, object if self.id_kind == "str" else np.int64)

    def find(self, ids: Array) -> Slots:
        """Each id's row in the item log, or -1."""
        return self.items.table.find(id_keys(ids))

    def apply(self, rows: Rows | None, removals: Array | None, tick: Tick) -> WindowChange:
        """Remove, move the clock, expire, then store what fits of the rows."""
        if rows is not None:
            self.id_kind, self.dimension = rows.id_kind, rows.vectors.shape[1]
            self.items_seen += len(rows.ids)
        if tick.time is not None:
            least = self.advanced if tick.back or self.clock is None else self.clock
            self.clock = max(least, tick.time)
            if tick.advanced:
                self.advanced = max(self.advanced, tick.time)
        left, expired, removed = [NO_SLOTS], [self.no_ids()], self.no_ids()
        if removals is not None:
            found = self.find(removals)
            removed = self._remove(distinct(found[found >= 0]), left)

        winners = kept = NO_SLOTS
        if rows is not None:
            keys, winners = id_keys(rows.ids), _last_rows(rows)
            final = distinct(winners)
            if rows.id_kind != "auto":
                known = self.items.table.find(keys[final])
                self._remove(known[known >= 0], left)
            kept = self._fitting(rows, final)
        if (cutoff := self._cutoff()) is not None:
            due = self.items.take_due(cutoff)
            expired.append(self._remove(due, left))
            if len(due) and tick.drops_strays:
                expired.append(self._remove(self._oldest_strays(), left))
        if self.size is not None:
            excess = len(self.items) + len(kept) - self.size
            expired.append(self._remove(self.items.oldest(excess), left))

        row_slots = np.full(len(winners), -1, np.int32)
        entered = added = added_rows = NO_SLOTS
        if rows is not None and len(kept) < len(final):
            expired.append(rows.ids[np.setdiff1d(final, kept)])
        if rows is not None and len(kept):
            entered, added = self._store(rows, kept, keys[kept])
            row_slots[kept] = entered
            added_rows = kept[self._first_uses(entered, added)]

        gone = np.concatenate(left)
        changed = distinct(gone)
        if len(added) < len(entered):
            changed = np.setdiff1d(np.concatenate([changed, entered]), added)
        dropped = reweighted = changed
        if len(changed):
            emptied = self.points.weights[changed] == 0
            dropped, reweighted = changed[emptied], changed[~emptied]
            self.points.release(dropped)
        return WindowChange(
            row_slots=row_slots[winners],
            winners=winners,
            stored=len(kept),
            added=added,
            added_rows=added_rows,
            dropped=dropped,
            reweighted=reweighted,
            left=gone,
            entered=entered,
            removed=removed,
            expired=np.concatenate(expired),
        )

    def _cutoff(self) -> float | None:
        return None if self.max_age is None or self.clock is None else self.clock - self.max_age

    def _oldest_strays(self) -> Slots:
        """Items far ahead of the clock, or with no time, expire once all before them have."""
        assert self.clock is not None and self.max_age is not None
        items, count = self.items, 1
        while True:
            rows = items.oldest(min(count, len(items)))
            dated = items.times[rows] <= self.clock + self.max_age
            if dated.any() or len(rows) == len(items):
                return rows[: np.append(dated, True).argmax()]
            count *= 2

    def _fitting(self, rows: Rows, candidates: Slots) -> Slots:
        if (cutoff := self._cutoff()) is not None and rows.times is not None:
            candidates = candidates[rows.times[candidates] >= cutoff]
        return candidates if self.size is None else candidates[-self.size :]

    def _remove(self, log_rows: Slots, left: list[Slots]) -> Array:
        if len(log_rows) == 0:
            return self.no_ids()
        ids: Array = self.items.ids[log_rows]
        left.append(self.items.slots[log_rows])
        self.items.remove(log_rows)
        return ids

    def _store(self, rows: Rows, kept: Slots, keys: Array) -> tuple[Slots, Slots]:
        vectors = rows.vectors if len(kept) == len(rows.ids) else rows.vectors[kept]
        slots, added = self.points.claim(vector_keys(vectors), self.size)
        self.items.append(
            rows.ids[kept],
            keys,
            slots,
            None if rows.times is None else rows.times[kept],
            None if rows.metadata is None else rows.metadata[kept],
        )
        return slots, added

    def _first_uses(self, entered: Slots, added: Slots) -> Slots:
        """Where each added point first occurs among the items just stored."""
        if len(added) == len(entered):
            return np.arange(len(added), dtype=np.int32)
        first_row = self.items.end - len(entered)
        return np.asarray(self.points.oldest_copy[added] - np.int32(first_row))

    def restore(
        self, ids: Array, points: Slots, keys: Array, times: Array, metadata: Array
    ) -> None:
        """Refill an empty window; `points` numbers each item's row of `keys`, and so its slot."""
        self.points.claim(keys, self.size)
        self.items.append(ids, id_keys(ids), points, times, metadata)


def _last_rows(rows: Rows) -> Slots:
    if rows.id_kind == "auto":
        return np.arange(len(rows.ids), dtype=np.int32)
    ids = rows.ids.tolist()
    last = {item: row for row, item in enumerate(ids)}
    return np.array([last[item] for item in ids], np.int32)
