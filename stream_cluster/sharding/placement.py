"""Which shard holds each point, and the moves that keep that right as the stream drifts."""

from collections import deque

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import NO_SLOTS, block_rows, distinct, grown, spans, where
from stream_cluster.neighbors.links import Links
from stream_cluster.sharding import balance, routing
from stream_cluster.sharding.regions import Closest, Regions, Take

_REVIEW_AFTER = 1 / 8  # Of one shard's points: the changes between reviews of the balance.
_FEWEST_CHANGES = 16
_CHECKED_PER_CHANGE = 2
_CLEAR_MAJORITY = 0.3  # By which its list must prefer another shard before a point moves.
_MOVES_PER_CHANGE = 2
_SAMPLED_PER_REGION = 64
_SETTLING_ROUNDS = 3
_CHECKED_AT_ONCE = 1 << 14


class Placement:
    def __init__(self, regions: Regions, links: Links, seed: int) -> None:
        self.regions, self._links = regions, links
        self.owners: Array = np.empty(0, np.int16)  # By slot. A dropped point keeps its own.
        self._rng = np.random.default_rng(seed)
        self._strays: deque[Slots] = deque()  # Their region may be on another shard than they.
        self._changes = self._unreviewed = self._next_checked = 0

    def reserve(self, capacity: int) -> None:
        self.regions.reserve(capacity)
        self.owners = grown(self.owners, capacity, 0)

    def place(self, slots: Slots, vectors: Floats, closest: Closest, asked: Array) -> Array:
        """Put arrivals with their neighbours, on one of the shards that were `asked`."""
        regions, home = self.regions, closest.gaps.argmin(axis=1)
        rows = np.arange(len(slots))
        regions.of[slots] = closest.regions[rows, home]  # For arrivals that list each other.
        votes = np.where(asked & np.isfinite(closest.gaps), self._votes(slots), -1)
        votes[rows, home] += 0.01
        self.owners[slots] = owners = votes.argmax(axis=1)
        regions.enter(slots, closest.regions[rows, owners], vectors)
        self._changes += len(slots)
        return np.asarray(owners)

    def drop(self, slots: Slots) -> None:
        self.regions.leave(slots)
        self._changes += len(slots)

    def due_moves(self, take: Take) -> tuple[Slots, Array]:
        """Points to move now, in proportion to the changes since the last call, and where to."""
        regions, changes = self.regions, self._changes
        if regions.shard_count == 1 or changes < _FEWEST_CHANGES:
            return NO_SLOTS, NO_SLOTS
        self._changes, self._unreviewed = 0, self._unreviewed + changes
        checked = self._next_to_check(_CHECKED_PER_CHANGE * changes)
        self._follow_neighbors(checked)
        self._strays.append(checked[self._is_stray(checked)])
        regions.halve_large(take)
        if self._unreviewed >= _REVIEW_AFTER * regions.loads().mean() > 0:
            self._unreviewed = 0
            moved = balance.rebalance(regions, self._links.arrays.neighbors, self._rng)
            self._strays.extend(map(regions.members, moved))
        slots = self._next_strays(_MOVES_PER_CHANGE * changes)
        return slots, regions.shards[regions.of[slots]]

    def restore(self, vectors: Floats) -> None:
        """Place a whole window, row by slot. Its links must be in place."""
        regions, everyone = self.regions, np.arange(len(vectors), dtype=np.int32)
        order = self._rng.permutation(everyone)
        # Regions are drawn on a sample, and then mostly fill up: read the rest in its disk order.
        order[_SAMPLED_PER_REGION * len(regions.sizes) :].sort()
        start = 0
        while start < len(order):
            count = min(max(start // 2, 64), block_rows(regions.centres.shape[1]))
            slots = np.sort(order[start : start + count])
            block = vectors[slots]
            regions.enter(slots, regions.closest(block).regions[:, 0], block)
            start += count
            if regions.shard_count > 1:
                regions.halve_large(vectors.__getitem__)
        for _ in range(_SETTLING_ROUNDS):
            for span in spans(len(everyone), _CHECKED_AT_ONCE):
                self._follow_neighbors(everyone[span])
            balance.rebalance(regions, self._links.arrays.neighbors, self._rng)
        self.owners[everyone] = regions.shards[regions.of[everyone]]

    def _votes(self, slots: Slots) -> Array:
        regions, lists = self.regions, self._links.arrays.neighbors[slots]
        return routing.votes(lists, regions.shards[regions.of[lists]], regions.shard_count)

    def _next_to_check(self, count: int) -> Slots:
        start, capacity = self._next_checked, len(self.owners)
        self._next_checked = (start + count) % capacity
        slots = (np.arange(start, start + min(count, capacity)) % capacity).astype(np.int32)
        return slots[self.regions.of[slots] >= 0]

    def _follow_neighbors(self, slots: Slots) -> None:
        """Points whose neighbours are mostly on another shard join a region there."""
        regions = self.regions
        votes, own = self._votes(slots), regions.shards[regions.of[slots]]
        leaving = where(votes.max(axis=1) - votes[np.arange(len(slots)), own] >= _CLEAR_MAJORITY)
        theirs = regions.of[self._links.arrays.neighbors[slots[leaving]]]
        nearest = (regions.shards[theirs] == votes[leaving].argmax(axis=1)[:, None]).argmax(axis=1)
        regions.transfer(slots[leaving], theirs[np.arange(len(leaving)), nearest])

    def _is_stray(self, slots: Slots) -> Array:
        region = self.regions.of[slots]
        return np.asarray((region >= 0) & (self.regions.shards[region] != self.owners[slots]))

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
