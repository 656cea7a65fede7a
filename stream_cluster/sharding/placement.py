"""Which shard holds each point, and the moves that keep that right as the stream drifts."""

from collections import deque

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import NO_SLOTS, block_rows, distinct, grown, spans, where
from stream_cluster.neighbors.links import Links
from stream_cluster.sharding import balance, routing
from stream_cluster.sharding.cells import Cells, Closest, Take

_REVIEW_AFTER = 1 / 8  # Of one shard's points: the changes between reviews of the balance.
_FEWEST_CHANGES = 16
_CHECKED_PER_CHANGE = 2
_CLEAR_MAJORITY = 0.3  # By which its list must prefer another shard before a point moves.
_MOVES_PER_CHANGE = 2
_SAMPLED_PER_CELL = 64
_SETTLING_ROUNDS = 3
_CHECKED_AT_ONCE = 1 << 14


class Placement:
    def __init__(self, cells: Cells, links: Links, seed: int) -> None:
        self.cells, self._links = cells, links
        self.owners: Array = np.empty(0, np.int16)  # By slot. A dropped point keeps its own.
        self._rng = np.random.default_rng(seed)
        self._strays: deque[Slots] = deque()  # Their cell may be on another shard than they.
        self._changes = self._unreviewed = self._next_checked = 0

    def reserve(self, capacity: int) -> None:
        self.cells.reserve(capacity)
        self.owners = grown(self.owners, capacity, 0)

    def place(self, slots: Slots, vectors: Floats, closest: Closest, asked: Array) -> Array:
        """Put arrivals with their neighbours, on one of the shards that were `asked`."""
        cells, home = self.cells, closest.gaps.argmin(axis=1)
        rows = np.arange(len(slots))
        cells.of[slots] = closest.cells[rows, home]  # For arrivals that list each other.
        votes = np.where(asked & np.isfinite(closest.gaps), self._votes(slots), -1)
        votes[rows, home] += 0.01
        self.owners[slots] = owners = votes.argmax(axis=1)
        cells.enter(slots, closest.cells[rows, owners], vectors)
        self._changes += len(slots)
        return np.asarray(owners)

    def drop(self, slots: Slots) -> None:
        self.cells.leave(slots)
        self._changes += len(slots)

    def due_moves(self, take: Take) -> tuple[Slots, Array]:
        """Points to move now, in proportion to the changes since the last call, and where to."""
        cells, changes = self.cells, self._changes
        if cells.shard_count == 1 or changes < _FEWEST_CHANGES:
            return NO_SLOTS, NO_SLOTS
        self._changes, self._unreviewed = 0, self._unreviewed + changes
        checked = self._next_to_check(_CHECKED_PER_CHANGE * changes)
        self._follow_neighbors(checked)
        self._strays.append(checked[self._is_stray(checked)])
        cells.halve_large(take)
        if self._unreviewed >= _REVIEW_AFTER * cells.loads().mean() > 0:
            self._unreviewed = 0
            moved = balance.rebalance(cells, self._links.arrays.neighbors, self._rng)
            self._strays.extend(map(cells.members, moved))
        slots = self._next_strays(_MOVES_PER_CHANGE * changes)
        return slots, cells.shards[cells.of[slots]]

    def restore(self, vectors: Floats) -> None:
        """Place a whole window, row by slot. Its links must be in place."""
        cells, everyone = self.cells, np.arange(len(vectors), dtype=np.int32)
        order = self._rng.permutation(everyone)
        # Cells are drawn on a sample, and then mostly fill up: read the rest in its disk order.
        order[_SAMPLED_PER_CELL * len(cells.sizes) :].sort()
        start = 0
        while start < len(order):
            count = min(max(start // 2, 64), block_rows(cells.centres.shape[1]))
            slots = np.sort(order[start : start + count])
            block = vectors[slots]
            cells.enter(slots, cells.closest(block).cells[:, 0], block)
            start += count
            if cells.shard_count > 1:
                cells.halve_large(vectors.__getitem__)
        for _ in range(_SETTLING_ROUNDS):
            for span in spans(len(everyone), _CHECKED_AT_ONCE):
                self._follow_neighbors(everyone[span])
            balance.rebalance(cells, self._links.arrays.neighbors, self._rng)
        self.owners[everyone] = cells.shards[cells.of[everyone]]

    def _votes(self, slots: Slots) -> Array:
        cells, lists = self.cells, self._links.arrays.neighbors[slots]
        return routing.votes(lists, cells.shards[cells.of[lists]], cells.shard_count)

    def _next_to_check(self, count: int) -> Slots:
        start, capacity = self._next_checked, len(self.owners)
        self._next_checked = (start + count) % capacity
        slots = (np.arange(start, start + min(count, capacity)) % capacity).astype(np.int32)
        return slots[self.cells.of[slots] >= 0]

    def _follow_neighbors(self, slots: Slots) -> None:
        """Points whose neighbours are mostly on another shard join a cell there."""
        cells = self.cells
        votes, own = self._votes(slots), cells.shards[cells.of[slots]]
        leaving = where(votes.max(axis=1) - votes[np.arange(len(slots)), own] >= _CLEAR_MAJORITY)
        theirs = cells.of[self._links.arrays.neighbors[slots[leaving]]]
        nearest = (cells.shards[theirs] == votes[leaving].argmax(axis=1)[:, None]).argmax(axis=1)
        cells.transfer(slots[leaving], theirs[np.arange(len(leaving)), nearest])

    def _is_stray(self, slots: Slots) -> Array:
        cell = self.cells.of[slots]
        return np.asarray((cell >= 0) & (self.cells.shards[cell] != self.owners[slots]))

    def _next_strays(self, most: int) -> Slots:
        chosen = [NO_SLOTS]
        while self._strays and most:
            slots = self._strays.popleft()
            slots = slots[self._is_stray(slots)]
            if len(slots) > most:
                self._strays.appendleft(slots[most:])
            chosen.append(slots[:most])
            most -= len(chosen[-1])
        return distinct(np.concatenate(chosen))
