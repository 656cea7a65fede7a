"""Disjoint sets of pieces, some of which may never meet. Each answer runs these over the window."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Labels, Slots
from stream_cluster.compute.kernels import kernel, step
from stream_cluster.compute.union_find import singletons, union


class Sets(NamedTuple):
    """Piece i is banned from the pieces `banned[start[i] : start[i + 1]]`, and they from it."""

    root: Slots
    ring: Slots
    size: Slots
    has_body: Array  # Valid at roots, as is the next.
    bans: Labels
    start: Labels
    banned: Labels

    @classmethod
    def of(cls, count: int, together: Labels, apart: Labels) -> "Sets":
        """Both hold pairs of pieces."""
        ends = np.concatenate([apart, apart[:, ::-1]])
        bans = np.bincount(ends[:, 0], minlength=count)
        start, banned = np.append(0, bans.cumsum()), ends[np.argsort(ends[:, 0]), 1]
        sets = cls(*singletons(count), np.zeros(count, bool), bans, start, banned)
        _join_all(sets, together)
        return sets


@kernel
def are_apart(sets: Sets, one: int, other: int) -> bool:
    root, ring, size, _, bans, start, banned = sets
    a, b = root[one], root[other]
    if bans[a] == 0 or bans[b] == 0:
        return False
    if size[a] + bans[a] > size[b] + bans[b]:
        a, b = b, a
    piece = a
    for _ in range(size[a]):
        for place in range(start[piece], start[piece + 1]):
            if root[banned[place]] == b:
                return True
        piece = ring[piece]
    return False


@step
def _join(sets: Sets, one: int, other: int) -> None:
    root, ring, size, has_body, bans, _, _ = sets
    a, b = root[one], root[other]
    if a != b:
        union(root, ring, size, a, b)
        has_body[root[a]], bans[root[a]] = has_body[a] or has_body[b], bans[a] + bans[b]


@kernel
def _join_all(sets: Sets, pairs: Labels) -> None:
    for row in range(len(pairs)):
        _join(sets, pairs[row, 0], pairs[row, 1])


@step
def _join_if_allowed(sets: Sets, one: int, other: int, interior: bool) -> bool:
    a, b = sets.root[one], sets.root[other]
    if a == b:
        return True
    if (sets.has_body[a] and sets.has_body[b] and not interior) or are_apart(sets, one, other):
        return False
    _join(sets, one, other)
    return True


@kernel
def rejoin(sets: Sets, contacts: Labels, interior: Array, starts: Labels) -> None:
    """Join the `contacts` in their order, and then each group's pieces that do not touch."""
    for row in range(len(contacts)):
        _join_if_allowed(sets, contacts[row, 0], contacts[row, 1], interior[contacts[row, 1]])
    separate = np.empty(len(interior), np.int64)
    met_in = np.full(len(sets.root), -1, np.int64)  # By root: the last group that it was met in.
    for group in range(len(starts) - 1):
        count = 0
        for piece in range(starts[group], starts[group + 1]):
            if met_in[sets.root[piece]] != group:
                place = 0
                while place < count and not _join_if_allowed(
                    sets, separate[place], piece, interior[piece]
                ):
                    place += 1
                if place == count:
                    separate[count] = piece
                    count += 1
                met_in[sets.root[piece]] = group
