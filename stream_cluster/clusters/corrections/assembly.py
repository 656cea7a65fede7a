"""Put the pieces of the method's groups together again, as the corrections allow.

Pieces that are held together start as one. The rest join where they touch, strongest first,
unless that would unite two that are held apart. So a group breaks only where it must, at its
weakest contacts.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Labels, Slots
from stream_cluster.clusters.corrections import disjoint
from stream_cluster.clusters.corrections.ledger import NO_SIDE, Ledger
from stream_cluster.clusters.corrections.peaks import Forest, cut
from stream_cluster.compute.arrays import where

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
    """Disjoint sets of pieces, which start as the ledger demands."""

    def __init__(self, ledger: Ledger, piece_of: Labels, sides: Slots) -> None:
        """`piece_of` is by slot, and read only where there are answers. `sides` is by piece."""
        answers = ledger.answer_table()
        ends, same = piece_of[answers[:, :2]], answers[:, 2] == 1
        together, apart = [ends[same]], [ends[~same]]
        on_side = defaultdict(list)
        for piece in where(sides != NO_SIDE).tolist():
            on_side[int(sides[piece])].append(piece)
        for number, side in ledger.sides.items():
            if side.bound and (pieces := on_side[number]):
                others = [piece for other in side.apart for piece in on_side[other]]
                together.append(_pairs(pieces[0], pieces[1:]))
                apart.append(_pairs(pieces[0], others))
        self._sets = disjoint.Sets.of(len(sides), np.concatenate(together), np.concatenate(apart))

    def apart(self, a: int, b: int) -> bool:
        return disjoint.are_apart(self._sets, a, b)

    def rejoin(self, divisions: list[Division], starts: Labels) -> None:
        """Division i holds the pieces from `starts[i]` on."""
        counts = [len(division.contacts) for division in divisions]
        contacts = np.concatenate([division.contacts for division in divisions])
        contacts += starts[:-1].repeat(counts)[:, None]
        strengths = np.concatenate([division.strengths for division in divisions])
        interior = np.concatenate([division.interior for division in divisions])
        sets = self.sets()
        self._sets.has_body[sets[starts[:-1]]] = True
        # A loose piece that is tied to another lets that one find its body first.
        waits = (np.bincount(sets)[sets[: len(interior)]] > 1) & ~interior
        order = np.argsort(waits[contacts[:, 1]] * (1 + strengths.max(initial=0)) - strengths)
        disjoint.rejoin(self._sets, contacts.take(order, axis=0), interior, starts)

    def sets(self) -> Labels:
        return self._sets.root.astype(np.int64)


def _pairs(piece: int, others: list[int]) -> Labels:
    return np.array([(piece, other) for other in others], np.int64).reshape(-1, 2)
