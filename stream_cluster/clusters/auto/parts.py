"""Parts: the small communities that clusters are made of.

A part never holds much more than `LARGEST` points, so going over one costs the same in any window.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import NOISE, Floats, Slots
from stream_cluster.clusters.auto.edges import View
from stream_cluster.clusters.auto.integers import wide
from stream_cluster.compute.arrays import grown, where
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.neighbors.found import LIST_LENGTH

LARGEST = 2048

# In place of a part's number:
APART = -1  # Fits nowhere, or a free slot.
LOOSE = -2  # Waits for this batch's review.

NONE = -1


class Members(NamedTuple):
    """Each part's points, as a doubly linked list."""

    part: Slots  # Per point.
    after: Slots
    before: Slots
    mark: Slots  # Scratch, NONE between uses.
    first: Slots  # Per part.
    size: Slots
    wear: Floats  # Change since its last review, in points.
    sealed: Slots  # 1 for a much-copied vector that is a cluster by itself.


class Parts:
    def __init__(self) -> None:
        none = np.empty(0, np.int32)
        self.members = Members(none, none, none, none, none, none, np.empty(0, np.float32), none)
        self.group: Slots = np.full(2, NOISE, np.int32)  # Ends in entries for LOOSE and APART.

    def __len__(self) -> int:
        return len(self.members.size)

    def reserve(self, slots: int) -> None:
        if slots > len(self.members.part):
            per_point = (grown(array, slots, NONE) for array in self.members[:4])
            self.members = Members(*per_point, *self.members[4:])  # type: ignore[call-arg]

    def open(self, groups: Slots) -> Slots:
        """Numbers for new parts, which start in these groups."""
        free = where((self.group[:-2] < 0) & (self.members.size == 0))
        if len(free) < len(groups):
            length, old = (len(self) + len(groups)) * 5 // 4 + 16, self.members
            self.members = old._replace(
                first=grown(old.first, length, NONE),
                size=grown(old.size, length, 0),
                wear=grown(old.wear, length, 0),
                sealed=grown(old.sealed, length, 0),
            )
            self.group = grown(self.group, length + 2, NOISE)
            return self.open(groups)
        parts = free[: len(groups)]
        self.group[parts] = groups
        self.members.wear[parts] = self.members.sealed[parts] = 0
        return parts

    def assign(self, points: Slots, parts: Slots) -> None:
        _assign(self.members, points, parts)

    def points_of(self, parts: Slots) -> Slots:
        points = np.empty(self.members.size[parts].sum(), np.int32)
        _collect(self.members, parts, points)
        return points

    def groups_of(self, points: Slots) -> Slots:
        return self.group[self.members.part[points]]

    def chop(self, view: View, part: int) -> Slots:
        """Cut an overgrown part into compact ones of the same group. Returns the new ones."""
        points = self.points_of(np.array([part], np.int32))
        pieces = len(points) // (LARGEST // 2)
        length, order = -(-len(points) // pieces), np.empty_like(points)
        _order_by_patches(view, self.members, points, length, order)
        new = self.open(np.full(pieces - 1, self.group[part], np.int32))
        self.assign(order[length:], np.repeat(new, length)[: len(points) - length])
        return new


@step
def move(members: Members, point: int, part: int) -> None:
    old = members.part[point]
    if old >= 0:
        after, before = members.after[point], members.before[point]
        if after != NONE:
            members.before[after] = before
        if before != NONE:
            members.after[before] = after
        else:
            members.first[old] = after
        members.size[old] -= 1
    members.part[point] = part
    if part >= 0:
        first = members.first[part]
        members.after[point], members.before[point] = first, NONE
        if first != NONE:
            members.before[first] = point
        members.first[part] = point
        members.size[part] += 1


@bare_kernel
def _assign(members: Members, points: Slots, parts: Slots) -> None:
    for row in range(len(points)):
        move(members, wide(points[row]), wide(parts[row]))


@bare_kernel
def _collect(members: Members, parts: Slots, points: Slots) -> None:
    count = 0
    for part in parts:
        point = members.first[part]
        while point != NONE:
            points[count] = point
            count += 1
            point = members.after[point]


@bare_kernel
def _order_by_patches(
    view: View, members: Members, points: Slots, length: int, order: Slots
) -> None:
    """Breadth first, starting afresh after every `length` points."""
    mark, part, count = members.mark, members.part[points[0]], 0
    for seed in points:
        if mark[seed] != NONE:
            continue
        head, end = count, (count // length + 1) * length
        order[count], mark[seed] = seed, 0
        count += 1
        while head < count < end:
            point = order[head]
            head += 1
            for entry in range(-LIST_LENGTH, view.followers[point]):
                other = view.pool[view.start[point] + entry] if entry >= 0 else NONE
                if entry < 0:
                    other = view.neighbors[point, entry + LIST_LENGTH]
                if other >= 0 and count < end and mark[other] < 0 and members.part[other] == part:
                    order[count], mark[other] = other, 0
                    count += 1
    for point in points:
        mark[point] = NONE
