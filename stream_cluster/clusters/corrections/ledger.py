"""What people have said, for as long as its items are in the window.

An *answer* ties two items together or apart. `merge` and `split` instead put whole clusters on
*sides*, one per point: a bound side stays together, and sides can be apart from each other.

Invariant: the published labels satisfy everything here. All of it follows from the operations and
the published labels, so a replay reaches the same ledger.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stream_cluster.base.conversions import objects
from stream_cluster.base.types import Array, ItemId, Labels, Slots
from stream_cluster.compute.arrays import distinct, grown, where
from stream_cluster.window import Window, WindowChange

Pair: TypeAlias = tuple[ItemId, ItemId]
NO_SIDE = -1


class Answer(NamedTuple):
    a: int  # The points of the two items.
    b: int
    same: bool


@dataclass(slots=True)
class Side:
    bound: bool
    origin: str  # The correction that made it, as errors name it.
    points: int = 0
    apart: set[int] = field(default_factory=set)
    lesson: int | None = None  # The lesson that carries it on to later arrivals.


def pair_of(a: ItemId, b: ItemId) -> Pair:
    first, second = sorted((a, b))
    return first, second


class Ledger:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._next_side = 0
        self.answers: dict[Pair, Answer] = {}
        self._table: Labels | None = None
        self.sides: dict[int, Side] = {}
        # By slot, and empty until the first correction.
        self.pins: Slots = np.empty(0, np.int32)  # Answers about the point.
        self.side_of: Slots = np.empty(0, np.int32)
        self._revised: Array = np.empty(0, bool)
        self._any_revised = False

    def __bool__(self) -> bool:
        return bool(self.answers or self.sides)

    def reserve(self) -> None:
        capacity = self._window.points.capacity
        if len(self.pins) < capacity:
            self.pins = grown(self.pins, capacity, 0)
            self.side_of = grown(self.side_of, capacity, NO_SIDE)
            self._revised = grown(self._revised, capacity, False)

    def answer_table(self) -> Labels:
        """(answers, 3): the two points, and 1 for "same"."""
        if self._table is None:
            self._table = np.array([*self.answers.values()], np.int64).reshape(-1, 3)
        return self._table

    def held(self, slots: Slots) -> Array:
        """Whether a correction names each of these points."""
        return np.asarray((self.pins[slots] > 0) | (self.side_of[slots] != NO_SIDE))

    def slots_of(self, ids: list[ItemId]) -> Slots:
        """Each item's point, or -1."""
        window = self._window
        rows = window.find(objects(ids) if window.id_kind == "str" else np.array(ids, np.int64))
        slots = np.full(len(rows), -1, np.int32)
        slots[rows >= 0] = window.items.slots[rows[rows >= 0]]
        return slots

    def ids_of(self, slots: Slots) -> list[ItemId]:
        """The oldest copy stands for each point."""
        return list(self._window.items.ids[self._window.points.oldest_copy[slots]].tolist())

    def take_revised(self) -> Slots | None:
        """The points whose corrections changed since the last call; None if nothing did."""
        if not self._any_revised:
            return None
        slots, self._any_revised = where(self._revised), False
        self._revised[slots] = False
        return slots

    def answer(self, pair: Pair, same: bool) -> None:
        if pair not in self.answers:
            a, b = self.slots_of(list(pair)).tolist()
            self.answers[pair] = Answer(a, b, same)
            self._pin(self.answers[pair], 1)
            if self._table is not None:
                self._table = np.append(self._table, [[a, b, same]], axis=0)

    def withdraw(self, pair: Pair) -> None:
        self._pin(self.answers.pop(pair), -1)
        self._table = None

    def bind(self, slots: Slots, origin: str, lesson: int) -> None:
        """Hold these points together, whatever sides they were on."""
        self._new_side(slots, Side(True, origin, lesson=lesson))
        self._sweep()

    def separate(self, slots: Slots, rest: Slots, origin: str, lesson: int) -> None:
        """Hold `slots` together and away from `rest`, which need not itself stay together."""
        inside = self._new_side(slots, Side(True, origin, lesson=lesson))
        before = self.side_of[rest]
        for number in distinct(before).tolist():
            side = self.sides.get(number)
            if side is None or not side.bound:  # It may reach beyond `rest`: take just this part.
                number = self._new_side(rest[before == number], Side(False, origin))
            self.sides[inside].apart.add(number)
            self.sides[number].apart.add(inside)
        self._sweep()

    def release(self, number: int) -> None:
        self._end(number)
        self._sweep()

    def free(self, slots: Slots) -> None:
        """Take these points off their sides."""
        if self._leave_sides(slots):
            self._revised[slots] = self._any_revised = True
            self._sweep()

    def lapse(self, change: WindowChange) -> None:
        """An item that is sent again keeps its corrections only if its vector is the same."""
        self.reserve()
        if self.sides and (self.side_of[change.dropped] != NO_SIDE).any():
            self._leave_sides(change.dropped)
            self._sweep()
        left = change.left[self.pins[change.left] > 0]
        if len(left):
            at_risk = set(left.tolist())
            pairs = [pair for pair, (a, b, _) in self.answers.items() if {a, b} & at_risk]
            now = self.slots_of([item for pair in pairs for item in pair]).reshape(-1, 2)
            for pair, (a, b) in zip(pairs, now.tolist(), strict=True):
                if (a, b) != self.answers[pair][:2]:
                    self.withdraw(pair)

    def record(self) -> dict[str, Any]:
        if not self:
            return {}
        place = {number: index for index, number in enumerate(self.sides)}
        sided = where(self.side_of != NO_SIDE)
        sided = sided[np.lexsort((self._window.points.oldest_copy[sided], self.side_of[sided]))]
        members = np.split(sided, np.cumsum([side.points for side in self.sides.values()]))
        return {
            "answers": [[*pair, answer.same] for pair, answer in self.answers.items()],
            "sides": [
                {
                    "bound": side.bound,
                    "origin": side.origin,
                    "apart": sorted(place[other] for other in side.apart),
                    "lesson": side.lesson,
                    "ids": self.ids_of(slots),
                }
                for side, slots in zip(self.sides.values(), members, strict=False)
            ],
        }

    def restore(self, record: dict[str, Any]) -> None:
        if "answers" not in record:
            return
        self.reserve()
        named = [item for answer in record["answers"] for item in answer[:2]]
        named += [item for side in record["sides"] for item in side["ids"]]
        if (self.slots_of(named) < 0).any():
            raise ValueError("corrections name items that are not in the window")
        for a, b, same in record["answers"]:
            self.answer((a, b), same)
        for side in record["sides"]:
            slots = self.slots_of(side["ids"])
            self.side_of[slots] = self._next_side
            restored = Side(side["bound"], side["origin"], len(slots), set(side["apart"]))
            restored.lesson = side.get("lesson")  # Format 1 has no lessons.
            self.sides[self._next_side] = restored
            self._next_side += 1

    def _pin(self, answer: Answer, change: int) -> None:
        for slot in answer[:2]:
            self.pins[slot] += change
            self._revised[slot] = self._any_revised = True

    def _new_side(self, slots: Slots, side: Side) -> int:
        """The new side stays apart from whatever its points were apart from."""
        number, self._next_side = self._next_side, self._next_side + 1
        for earlier in self._leave_sides(slots):
            side.apart |= self.sides[earlier].apart
        for other in side.apart:
            self.sides[other].apart.add(number)
        self.sides[number], self.side_of[slots], side.points = side, number, len(slots)
        self._revised[slots] = self._any_revised = True
        return number

    def _leave_sides(self, slots: Slots) -> list[int]:
        sides = self.side_of[slots]
        numbers, counts = np.unique(sides[sides != NO_SIDE], return_counts=True)
        for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
            self.sides[number].points -= count
        self.side_of[slots] = NO_SIDE
        return list(numbers.tolist())

    def _end(self, number: int) -> None:
        for other in self.sides.pop(number).apart:
            self.sides[other].apart.discard(number)
        members = self.side_of == number
        self.side_of[members] = NO_SIDE
        self._revised[members] = self._any_revised = True

    def _sweep(self) -> None:
        """End the sides that no longer say anything."""
        while idle := [
            number
            for number, side in self.sides.items()
            if side.points == 0 or not (side.bound or side.apart)
        ]:
            for number in idle:
                self._end(number)
