"""What a search returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Floats, Slots

LIST_LENGTH = 16  # One cache line of slots, one of distances.


class Offers(NamedTuple):
    """Each query (a row of the search) is near enough to enter its target's list."""

    queries: Slots
    targets: Slots
    distances: Floats

    @classmethod
    def room_for(cls, count: int) -> "Offers":
        slots = np.empty((2, count), np.int32)
        return cls(slots[0], slots[1], np.empty(count, np.float32))

    def first(self, count: int, row_offset: int = 0) -> "Offers":
        queries = self.queries[:count] + row_offset
        return Offers(queries, self.targets[:count].copy(), self.distances[:count].copy())

    @classmethod
    def joined(cls, parts: Sequence["Offers"]) -> "Offers":
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(cls.room_for(0), *parts, strict=True)))


class Lists(NamedTuple):
    """Per row, the nearest points, nearest first; padded with -1 and infinity."""

    neighbors: Slots
    distances: Floats

    @classmethod
    def empty(cls, rows: int, length: int = LIST_LENGTH) -> "Lists":
        lists = cls(np.empty((rows, length), np.int32), np.empty((rows, length), np.float32))
        lists.neighbors.fill(-1)
        lists.distances.fill(np.inf)
        return lists

    def part(self, rows: slice) -> "Lists":
        return Lists(self.neighbors[rows], self.distances[rows])


class Found(NamedTuple):
    lists: Lists
    offers: Offers
