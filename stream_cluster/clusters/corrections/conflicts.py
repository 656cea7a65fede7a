"""Find the earlier corrections that a new one would contradict."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping

import numpy as np

from stream_cluster.base.types import Slots
from stream_cluster.clusters.corrections.ledger import NO_SIDE, Answer, Ledger, Pair

_Trail = dict[int, tuple[int, str] | None]  # Node -> the node before it, and what ties the two.


def against_answer(ledger: Ledger, a: int, b: int, same: bool) -> list[str]:
    """A chain of corrections from point `a` to point `b` that implies the opposite, if any."""
    if not ledger.held(np.array([a, b], np.int32)).all():  # No chain ends at a free point.
        return []
    ties = _ties(ledger, a, b)
    from_a = _spread(ties, a)
    if b in from_a or not same:
        return _chain(from_a, b) if b in from_a and not same else []
    from_b = _spread(ties, b)
    for pair, answer in ledger.answers.items():
        for x, y in (answer[:2], answer[1::-1]):
            if not answer.same and x in from_a and y in from_b:
                return [*_chain(from_a, x), named(pair, False), *_chain(from_b, y)[::-1]]
    sides_of_b = _sides_reached(ledger, from_b)
    for side, x in _sides_reached(ledger, from_a).items():
        for other in sorted(ledger.sides[side].apart & sides_of_b.keys()):
            origin = ledger.sides[parting_side(ledger, side, other)].origin
            chain = [*_chain(from_a, x), origin, *_chain(from_b, sides_of_b[other])[::-1]]
            return list(dict.fromkeys(chain))
    return []


def against_categories(
    answers: Mapping[Pair, Answer], category_of: Callable[[int], tuple[int, str] | None]
) -> list[str]:
    """Answers and examples that cannot all hold. `category_of` a point is a root, and its words."""
    ties: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for pair, (a, b, same) in answers.items():
        for x, y in ((a, b), (b, a)):
            ties[x] += [(y, named(pair, True))] * same
    examples = {slot: found for slot in ties if (found := category_of(slot))}
    reached: dict[int, tuple[int, _Trail]] = {}  # By point: the example that it is tied to.
    for slot, (root, words) in examples.items():
        if slot not in reached:
            trail = _spread(ties, slot)
            reached |= dict.fromkeys(trail, (slot, trail))
        first, trail = reached[slot]
        if examples[first][0] != root:
            return [examples[first][1], *_chain(trail, slot), words]
    for pair, (a, b, same) in answers.items():
        if not same and a in reached and b in reached:
            (x, to_a), (y, to_b) = reached[a], reached[b]
            if examples[x][0] == examples[y][0]:
                chain = [*_chain(to_a, a), named(pair, False), *_chain(to_b, b)[::-1]]
                return [examples[x][1], *chain, examples[y][1]]
    return []


def against_merge(ledger: Ledger, members: Slots) -> list[str]:
    return _answers(ledger, members, lambda a, b, same: a and b and not same)


def against_split(ledger: Ledger, leaving: Slots) -> list[str]:
    return _answers(ledger, leaving, lambda a, b, same: a != b and same)


def parting_side(ledger: Ledger, side: int, other: int) -> int:
    """Of two sides that are apart, the bound one that came last."""
    return max(number for number in (side, other) if ledger.sides[number].bound)


def _answers(ledger: Ledger, slots: Slots, broken: Callable[[bool, bool, bool], bool]) -> list[str]:
    """The labels satisfy every answer, so only those about the edited points can break."""
    inside = set(slots[ledger.pins[slots] > 0].tolist())
    return [
        named(pair, same)
        for pair, (a, b, same) in ledger.answers.items()
        if broken(a in inside, b in inside, same)
    ]


def named(pair: Pair, same: bool) -> str:
    return f"answer({pair[0]!r}, {pair[1]!r}, same={same})"


def _ties(ledger: Ledger, a: int, b: int) -> dict[int, list[tuple[int, str]]]:
    """Who is held to whom. A bound side is one more node, numbered below zero."""
    edges = [(x, y, named(pair, True)) for pair, (x, y, same) in ledger.answers.items() if same]
    if ledger.sides:
        for slot in np.union1d(np.flatnonzero(ledger.pins), [a, b]).tolist():
            number = int(ledger.side_of[slot])
            if number != NO_SIDE and ledger.sides[number].bound:
                edges.append((slot, ~number, ledger.sides[number].origin))
    ties = defaultdict(list)
    for x, y, name in edges:
        ties[x].append((y, name))
        ties[y].append((x, name))
    return ties


def _spread(ties: dict[int, list[tuple[int, str]]], start: int) -> _Trail:
    trail: _Trail = {start: None}
    waiting = deque([start])
    while waiting:
        node = waiting.popleft()
        for other, name in ties.get(node, ()):
            if other not in trail:
                trail[other] = node, name
                waiting.append(other)
    return trail


def _chain(trail: _Trail, node: int) -> list[str]:
    names = []
    while (tie := trail[node]) is not None:
        node, name = tie
        names.append(name)
    return list(dict.fromkeys(reversed(names)))


def _sides_reached(ledger: Ledger, trail: _Trail) -> dict[int, int]:
    """Each side, and the first point by which the trail reaches it."""
    reached = {int(ledger.side_of[node]): node for node in reversed(trail) if node >= 0}
    reached.pop(NO_SIDE, None)
    return reached
