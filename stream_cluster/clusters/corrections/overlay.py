"""Keep the shown groups current: the method's groups, reassembled to satisfy the corrections.

Only groups with a corrected point are cut into pieces. Arrivals join their neighbours' piece, and
a group is cut afresh when its corrections change or a good part of its members has. Everything
here is a cache.
"""

import numpy as np

from stream_cluster.base.types import NOISE, Array, Labels, Slots
from stream_cluster.clusters.corrections.assembly import Assembly, Division, divide
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.peaks import Forest
from stream_cluster.clusters.joining import vote
from stream_cluster.clusters.method import Graph, GraphChange, Regrouping
from stream_cluster.compute.arrays import NO_SLOTS, distinct, grown, where

_TURNOVER = 0.5  # The share of a group that may come or go before it is cut afresh.
_NO_PIECE = -1


class Overlay:
    """Per-slot and per-group arrays end in an entry for -1."""

    def __init__(self, ledger: Ledger, groups: Slots) -> None:
        """Starts out showing `groups` as they are."""
        self._ledger = ledger
        self._groups, self._shown = groups.copy(), groups.copy()
        self._pieces = np.full(len(groups), _NO_PIECE, np.int32)  # Within the point's group.
        self._divisions: dict[int, Division] = {}
        self._first_piece = np.full(1, _NO_PIECE, np.int64)  # Of each divided group, in `_table`.
        self._patience = np.full(1, np.inf)  # Turnover left before a group is cut afresh.
        self._table = NO_SLOTS  # The shown group of every piece.
        self._extra: dict[int, int] = {}  # Shown groups without a body, by a corrected point.
        self._ungrouped = NO_SLOTS  # Corrected points that the method leaves out of every group.
        self._is_new = True
        self.exempt = NO_SLOTS

    def update(self, graph: Graph, moves: Regrouping, change: GraphChange | None) -> Regrouping:
        """The points that moved or are now shown elsewhere."""
        renumber = self._make_room(len(graph.weights), int(moves.groups.max(initial=NOISE)))
        stale = [NO_SLOTS]
        if (revised := self._ledger.take_revised()) is not None:
            stale.append(self._groups[revised])
        if change is not None and len(change.dropped):
            self._leave(change.dropped)
        differs = self._groups[moves.slots] != moves.groups
        stale += self._move(graph, moves.slots[differs], moves.groups[differs])
        stale.append(where(self._patience < 0))
        groups = distinct(np.concatenate(stale))
        if not (len(groups) or renumber or revised is not None or self._is_new):
            self._shown[moves.slots] = shown = self._show(moves.slots)
            return Regrouping(moves.slots, shown)

        live = where(graph.weights > 0)
        self._redraw(graph, live, groups)
        before, self._is_new = self._shown[live], False
        self._shown[live] = self._show(live)
        slots = distinct(np.concatenate([moves.slots, live[before != self._shown[live]]]))
        return Regrouping(slots, self._shown[slots])

    def shown(self, slots: Slots) -> Slots:
        return self._shown[slots]

    def _make_room(self, capacity: int, group: int) -> bool:
        """Whether the method may now use numbers that were given to extra groups."""
        self._groups = grown(self._groups, capacity + 1, NOISE)
        self._shown = grown(self._shown, capacity + 1, NOISE)
        self._pieces = grown(self._pieces, capacity + 1, _NO_PIECE)
        if self._is_new:
            group = max(group, int(self._groups.max()))
        if group < len(self._patience) - 1:
            return False
        self._patience = grown(self._patience, group + group // 2 + 16, np.inf)
        self._first_piece = grown(self._first_piece, len(self._patience), _NO_PIECE)
        self._extra = {}
        return True

    def _leave(self, slots: Slots) -> None:
        np.subtract.at(self._patience, self._groups[slots], 1)
        self._groups[slots], self._shown[slots], self._pieces[slots] = NOISE, NOISE, _NO_PIECE

    def _move(self, graph: Graph, slots: Slots, groups: Slots) -> list[Slots]:
        """Give points a piece of their new group. Returns groups that must be cut afresh."""
        ledger, before = self._ledger, self._groups[slots]
        self._leave(slots)
        np.subtract.at(self._patience, groups, 1)
        self._groups[slots] = groups
        divided = self._first_piece[groups] != _NO_PIECE
        if divided.any():
            neighbors = graph.neighbors[slots[divided]]
            fellow = self._groups[neighbors] == groups[divided, None]
            chosen = vote(self._pieces, np.where(fellow, neighbors, -1))
            self._pieces[slots[divided]] = np.maximum(chosen, 0)
        held = ledger.held(slots)
        if not held.any():
            return []
        homeless = [row for row in where(held) if not self._rejoin_side(int(slots[row]))]
        return [before[held & (ledger.pins[slots] > 0)], groups[homeless]]

    def _rejoin_side(self, slot: int) -> bool:
        division = self._divisions.get(int(self._groups[slot]))
        if division is None or self._ledger.pins[slot]:
            return False
        suitable = division.sides == self._ledger.side_of[slot]
        if not suitable[self._pieces[slot]]:
            self._pieces[slot] = suitable.argmax()
        return bool(suitable.any())

    def _show(self, slots: Slots) -> Slots:
        shown: Slots = self._groups[slots]
        first = self._first_piece[shown]
        divided = first != _NO_PIECE
        shown[divided] = self._table[first[divided] + self._pieces[slots[divided]]]
        if len(self._ungrouped):
            ungrouped = np.isin(slots, self._ungrouped)
            places = np.searchsorted(self._ungrouped, slots[ungrouped])
            shown[ungrouped] = self._table[len(self._table) - len(self._ungrouped) + places]
        return shown

    def _redraw(self, graph: Graph, live: Slots, stale: Slots) -> None:
        held = live[self._ledger.held(live)]
        wanted = set(distinct(self._groups[held]).tolist()) - {NOISE}
        for group in self._divisions.keys() - (wanted - set(stale.tolist())):
            del self._divisions[group]
            self._first_piece[group], self._patience[group] = _NO_PIECE, np.inf
        if missing := sorted(wanted - self._divisions.keys()):
            slots = live[np.isin(self._groups[live], missing)]
            forest = Forest(graph, slots, self._groups[slots])
            self._pieces[slots], divisions = divide(forest, self._ledger)
            self._divisions |= divisions
            self._patience[missing] = _TURNOVER * np.bincount(forest.groups)[missing]
        self._ungrouped = held[
            self._groups[held] == NOISE
        ]  # Each is a piece, after all the others.
        self._assemble(held)

    def _assemble(self, held: Slots) -> None:
        groups = np.array(sorted(self._divisions), np.int64)
        divisions = [self._divisions[group] for group in groups.tolist()]
        starts = np.cumsum([0, *(len(division.sides) for division in divisions)])
        self._first_piece[groups] = bodies = starts[:-1]
        sides = np.concatenate(
            [*(d.sides for d in divisions), self._ledger.side_of[self._ungrouped]]
        )
        piece_of = np.empty(len(self._groups), np.int64)
        piece_of[held] = self._first_piece[self._groups[held]] + self._pieces[held]
        piece_of[self._ungrouped] = starts[-1] + np.arange(len(self._ungrouped))

        assembly = Assembly(self._ledger, piece_of, sides)
        if divisions:
            assembly.rejoin(divisions, starts)
        sets = assembly.sets()
        self._table = self._numbers(sets, sets[bodies], groups, held, sets[piece_of[held]])[sets]
        bound = [number for number, side in self._ledger.sides.items() if side.bound]
        vouched = (self._ledger.pins[held] > 0) | np.isin(self._ledger.side_of[held], bound)
        self.exempt = distinct(self._table[piece_of[held[vouched]]])

    def _numbers(
        self, sets: Labels, bodies: Labels, groups: Labels, held: Slots, held_sets: Labels
    ) -> Array:
        """A shown group per set, the same as last time where possible: fewer points to record."""
        numbers = np.full(len(sets), NOISE, np.int32)
        numbers[bodies[::-1]] = groups[::-1]
        found, first = np.unique(held_sets, return_index=True)
        keys = dict(zip(found.tolist(), held[first].tolist(), strict=True))
        bodiless = {keys.get(s, ~s): s for s in distinct(sets[numbers[sets] == NOISE]).tolist()}
        kept = {key: number for key, number in self._extra.items() if key in bodiless}
        base = len(self._patience)
        free = iter(sorted(set(range(base, base + len(bodiless))) - set(kept.values())))
        self._extra = {key: kept[key] if key in kept else next(free) for key in bodiless}
        numbers[list(bodiless.values())] = list(self._extra.values())
        return numbers
