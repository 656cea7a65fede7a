"""The window's items in order of arrival, chained by group.

An item's *place* is the number of items before it. Arrivals are appended. Items that leave or
change group are not followed: a new tally is made when enough have.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.compute.arrays import grown
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.window import Window


class Columns(NamedTuple):
    """By place."""

    rows: Slots  # In the item log.
    groups: Slots
    times: Array  # They never fall. Minus infinity until a time has been given.
    previous: Slots  # The place of the group's item before this one, or -1.
    earlier: Slots  # How many of the group's items came before this one.


class Tally:
    def __init__(self, window: Window, groups: Slots, arriving: int) -> None:
        """Of all but the newest `arriving` items. `groups` is by slot."""
        self._window, self._log = window, window.items.slots
        room = len(self._log)
        rows, own, previous, earlier = np.empty((4, room), np.int32)
        self.columns = Columns(rows, own, np.empty(room), previous, earlier)
        self.place_of: Slots = np.empty(room, np.int32)  # By row.
        self.last: Slots = np.empty(0, np.int32)  # By group: the place of its newest item.
        self.count = self._end = 0
        self.extend(groups, arriving)

    @property
    def is_void(self) -> bool:
        """The item log has renumbered its rows."""
        return self._log is not self._window.items.slots

    def extend(self, groups: Slots, arriving: int = 0) -> None:
        items, clock = self._window.items, self._window.clock
        stop, clock = items.end - arriving, -np.inf if clock is None else clock
        while self._end < stop:
            self._end, self.count, group = _append(
                *self.columns,
                self.place_of,
                self.last,
                items.slots,
                items.times,
                groups,
                clock,
                self._end,
                stop,
                self.count,
            )
            self.last = grown(self.last, 2 * group + 2, -1)

    def live(self, start: int, stop: int) -> Slots:
        """The rows of the items in these places that are still in the window."""
        rows = self.columns.rows[max(start, 0) : stop]
        return np.asarray(rows[self._log[rows] >= 0])


@bare_kernel
def _append(
    rows: Slots,
    own: Slots,
    times: Array,
    previous: Slots,
    earlier: Slots,
    place_of: Slots,
    last: Slots,
    slots: Slots,
    given: Array,
    groups: Slots,
    clock: float,
    start: int,
    stop: int,
    place: int,
) -> tuple[int, int, int]:
    """Returns the next row and place, and the group that `last` was too short for, or -1."""
    for row in range(start, stop):
        if slots[row] < 0:
            continue
        group = int(np.int64(groups[slots[row]]))
        if group >= len(last):
            return row, place, group
        before = last[group] if group >= 0 else -1
        rows[place], own[place], previous[place], place_of[row] = row, group, before, place
        earlier[place] = earlier[before] + 1 if before >= 0 else 0
        times[place] = times[place - 1] if place else -np.inf
        if times[place] < given[row] <= clock:
            times[place] = given[row]
        if group >= 0:
            last[group] = place
        place += 1
    return stop, place, -1
