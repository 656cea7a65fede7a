"""From one surprising arrival to the items of its burst, and what becomes of them."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.alerts import likeness
from stream_cluster.clusters.alerts.scan import EXPECTED, NEAR, SPAN
from stream_cluster.clusters.alerts.tally import Tally
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import NO_SLOTS, distinct, where

_CLOSEST = 4  # The head of a neighbour list, which seldom leaves the topic.
_ROUNDS = 12  # Of spreading along the lists. Each multiplies what is reached.
# A group of so many points has fringes that look new when it moves. A burst in it is a new topic
# only if this share of its closest neighbours is its own.
_BROAD, _CLOSED = 512, 0.9


class Burst(NamedTuple):
    start: int  # The place where it began.
    rows: Slots  # In the item log, the most typical first.
    slots: Slots  # The point of each.
    expected: float


class Verdict(NamedTuple):
    burst: Burst
    is_new: bool
    apart: Slots  # Points that should be a group of their own, if any.


def gathered(live: LiveGraph, tally: Tally, groups: Slots, place: int, finding: Array) -> Burst:
    """The arrival's kin in its span, and those that have come since."""
    slots = live.window.items.slots
    start, own = place - int(finding[SPAN]), slots[tally.columns.rows[place]]
    rows = tally.live(start, tally.count)
    recent = distinct(slots[rows])
    kin = np.append(own, live.neighbors[own])[: int(finding[NEAR])]
    points = recent[_linked(live, recent, kin) if len(kin) else groups[recent] == groups[own]]
    rows = rows[np.isin(slots[rows], points)]
    fellows = np.isin(live.neighbors[slots[rows]], points).sum(axis=1) + live.weights[slots[rows]]
    rows = rows[np.argsort(-fellows, kind="stable")]
    since = tally.place_of[rows].max() - place
    return Burst(start, rows, slots[rows], finding[EXPECTED] * (1 + since / (finding[SPAN] + 1)))


def judged(live: LiveGraph, tally: Tally, groups: Slots, burst: Burst) -> Verdict:
    """A new topic leaves the group that it has arrived in. So does a group's bursting part."""

    def is_earlier(points: Slots) -> Array:
        places = tally.place_of[live.window.points.oldest_copy[points]]
        return np.asarray((points >= 0) & (places < burst.start))

    points, is_new = distinct(burst.slots), likeness.is_new(live, burst.slots, is_earlier)
    found, counts = np.unique(groups[burst.slots], return_counts=True)
    group = found[counts.argmax()]
    members = where(groups == group) if group >= 0 else NO_SLOTS
    members = members[is_earlier(members)]
    if is_new and len(members) > _BROAD:
        heads = live.neighbors[burst.slots, :_CLOSEST]
        is_new = bool(
            np.mean(np.isin(heads, points) | (live.weights[burst.slots, None] > 1)) >= _CLOSED
        )
    if is_new:
        is_apart = group >= 0 and len(found) == 1 and len(members) == 0
        return Verdict(burst, True, NO_SLOTS if is_apart else points)
    part = likeness.part_concerned(live, burst.slots, members) if group >= 0 else NO_SLOTS
    return Verdict(burst, False, NO_SLOTS if part is None else np.union1d(points, part))


def _linked(live: LiveGraph, recent: Slots, kin: Slots) -> Array:
    """Which of the recent points are among these kin, or hang together with them."""
    lists, inside = live.neighbors[recent, :_CLOSEST], np.isin(recent, kin)
    for _ in range(_ROUNDS):
        links = np.isin(lists, recent[inside]).sum(axis=1) + np.isin(recent, lists[inside])
        if not (joining := (links >= 2) & ~inside).any():
            break
        inside |= joining
    return np.asarray(inside)
