"""Put the pieces of the method's groups together again, as the corrections allow.

Pieces that are held together start as one. The rest join where they touch, strongest first,
unless that would unite two that are held apart. So a group breaks only where it must, at its
weakest contacts.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Labels, Slots
from stream_cluster.clusters.corrections.ledger import NO_SIDE, Ledger
from stream_cluster.clusters.corrections.peaks import Forest, cut
from stream_cluster.compute.arrays import where
from stream_cluster.compute.union_find import singletons, union

# A piece with less of its border inside its own group may leave without taking the group along.
_INTERIOR_SHARE = 0.95


class Division(NamedTuple):
    """One group in pieces, numbered from 0, largest first. Piece 0 is the group's *body*."""

    sides: Slots
    interior: Array  # Whether nearly all of the piece's border is inside the group.
    contacts: Labels  # (contacts, 2) pieces, the larger first.
    strengths: Array


def divide(forest: Forest, ledger: Ledger) -> tuple[Labels, dict[int, Division]]:
    """Each point's piece within its group, and each group's division."""
    pieces, sides = cut(forest, ledger)
    sizes, groups = np.bincount(pieces, forest.weights), np.empty(len(sides), np.int64)
    groups[pieces] = forest.groups
    order = np.lexsort((-sizes, groups))
    pieces, sides, groups = np.argsort(order)[pieces], sides[order], groups[order]
    count, body = len(sides), np.searchsorted(groups, groups)

    a, b, weights = forest.contacts(pieces, forest.inside)
    volume = np.bincount(pieces, forest.links.sum(axis=1)) + 1e-9
    strengths = weights / np.minimum(volume[a], volume[b])
    inward = np.bincount(a, weights, count) + np.bincount(b, weights, count)
    outward = 2 * np.bincount(pieces, (forest.links * ~forest.inside).sum(axis=1))
    interior = inward >= _INTERIOR_SHARE * (inward + outward)

    by_group = np.argsort(a, kind="stable")
    starts = np.append(np.unique(body), count)
    contact_starts = np.searchsorted(a[by_group], starts)
    divisions = {}
    for index, start in enumerate(starts[:-1].tolist()):
        contacts = by_group[contact_starts[index] : contact_starts[index + 1]]
        divisions[int(groups[start])] = Division(
            sides[start : starts[index + 1]],
            interior[start : starts[index + 1]],
            np.column_stack([a[contacts], b[contacts]]) - start,
            strengths[contacts],
        )
    return pieces - body[pieces], divisions


class Assembly:
    """Disjoint sets of pieces. Bit masks say which sets may never meet."""

    def __init__(self, ledger: Ledger, piece_of: Labels, sides: Slots) -> None:
        """`piece_of` is by slot, and read only where there are answers. `sides` is by piece."""
        count = len(sides)
        self._root, self._ring, self._size = singletons(count)
        self._marks, self._bans, self._next_mark = [0] * count, [0] * count, 1
        self._has_body = [False] * count
        self._impose(ledger, piece_of, sides)

    def apart(self, a: int, b: int) -> bool:
        a, b = self._root[a], self._root[b]
        return bool(self._marks[a] & self._bans[b] or self._marks[b] & self._bans[a])

    def rejoin(self, divisions: list[Division], starts: list[int]) -> None:
        """Division i holds the pieces from `starts[i]` on."""
        contacts = np.concatenate(
            [d.contacts + at for d, at in zip(divisions, starts, strict=False)]
        )
        strengths = np.concatenate([division.strengths for division in divisions])
        interior = np.concatenate([division.interior for division in divisions])
        sets = self.sets()
        for body in starts[:-1]:
            self._has_body[sets[body]] = True
        # A loose piece that is tied to another lets that one find its body first.
        waits = (np.bincount(sets)[sets[: len(interior)]] > 1) & ~interior
        is_interior = interior.tolist()
        for a, b in contacts[np.lexsort((-strengths, waits[contacts[:, 1]]))].tolist():
            self._join_if_allowed(a, b, is_interior[b])

        # Pieces of a group that do not touch still belong together.
        for start, end in itertools.pairwise(starts):
            largest = {self._root[piece]: piece for piece in reversed(range(start, end))}
            separate: list[int] = []
            for piece in sorted(largest.values()):
                if not any(self._join_if_allowed(a, piece, is_interior[piece]) for a in separate):
                    separate.append(piece)

    def sets(self) -> Labels:
        return self._root.astype(np.int64)

    def _impose(self, ledger: Ledger, piece_of: Labels, sides: Slots) -> None:
        answers = np.array([*ledger.answers.values()], np.int64).reshape(-1, 3)
        ends, same = piece_of[answers[:, :2]], answers[:, 2] == 1
        for a, b in ends[same].tolist():
            self._join(a, b)
        for a, b in ends[~same].tolist():
            self._keep_apart([a], [b])
        on_side = defaultdict(list)
        for piece in where(sides != NO_SIDE).tolist():
            on_side[int(sides[piece])].append(piece)
        for number, side in ledger.sides.items():
            pieces = on_side[number]
            if side.bound:
                for piece in pieces[1:]:
                    self._join(pieces[0], piece)
                self._keep_apart(pieces, (p for other in side.apart for p in on_side[other]))

    def _keep_apart(self, pieces: Iterable[int], others: Iterable[int]) -> None:
        mark, self._next_mark = self._next_mark, self._next_mark << 1
        for piece in pieces:
            self._marks[self._root[piece]] |= mark
        for piece in others:
            self._bans[self._root[piece]] |= mark

    def _join_if_allowed(self, a: int, b: int, interior: bool) -> bool:
        a, b = self._root[a], self._root[b]
        if a == b:
            return True
        if self.apart(a, b) or (self._has_body[a] and self._has_body[b] and not interior):
            return False
        self._join(a, b)
        return True

    def _join(self, a: int, b: int) -> None:
        a, b = self._root[a], self._root[b]
        union(self._root, self._ring, self._size, a, b)
        if self._root[a] != a:
            a, b = b, a
        self._marks[a] |= self._marks[b]
        self._bans[a] |= self._bans[b]
        self._has_body[a] |= self._has_body[b]
