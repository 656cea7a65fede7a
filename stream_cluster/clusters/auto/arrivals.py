"""The work that every batch needs: arrivals join a part, and changes wear the parts they touch."""

from typing import NamedTuple

from stream_cluster.base.types import Floats, Slots
from stream_cluster.clusters.auto.edges import View, before_gap, rejected_share, rejects, weigh
from stream_cluster.clusters.auto.integers import wide
from stream_cluster.clusters.auto.parts import APART, LOOSE, NONE, Members, move
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.neighbors.found import LIST_LENGTH

WEAR_FOR_REVIEW = 0.3
_WEAR_PER_TOUCH = 0.06
_QUORUM = 0.75
_REJECTED_TO_STAY_OUT = 0.5
_REJECTED_TO_LEAVE = 0.6


class Solitude(NamedTuple):
    """A vector with this many copies, and nothing within this distance, is a cluster by itself."""

    copies: int
    distance: float


@step
def _vote(members: Members, neighbors: Slots, row: int, weights: Floats, quorum: float) -> int:
    """The part with most of the list's weight, or LOOSE if too little of it is in any part."""
    best, most, cast = LOOSE, 0.0, 0.0
    for place in range(LIST_LENGTH):
        part = members.part[neighbors[row, place]] if neighbors[row, place] >= 0 else APART
        if part < 0 or members.sealed[part]:
            continue
        cast += weights[place]
        if part != best:
            support = 0.0
            for later in range(place, LIST_LENGTH):
                if members.part[neighbors[row, later]] == part:
                    support += weights[later]
            if support > most:
                best, most = part, support
    return best if cast >= quorum else LOOSE


@step
def _wear(members: Members, part: int, amount: float) -> bool:
    """Whether the part is now due for review."""
    if part < 0:
        return False
    members.wear[part] += amount
    return bool(members.wear[part] >= WEAR_FOR_REVIEW * members.size[part])


@step
def _note(members: Members, point: int, noted: Slots, count: int) -> int:
    if point < 0 or members.mark[point] != NONE:
        return count
    members.mark[point], noted[count] = 0, point
    return count + 1


@step
def _stands_apart(
    view: View, point: int, solitude: Solitude, limit: float, weights: Floats
) -> bool:
    if view.copies[point] >= solitude.copies and view.distances[point, 0] > solitude.distance:
        return True
    for place in (LIST_LENGTH // 2 - 1, LIST_LENGTH - 1):  # A quick look settles most points.
        other = wide(view.neighbors[point, place])
        if other < 0 or rejects(view, other, view.distances[point, place]):
            weigh(view, view.neighbors, view.distances, point, weights)
            return rejected_share(view, view.neighbors, view.distances, point, weights) > limit
    return False


@bare_kernel
def age(members: Members, dropped: Slots, touched: Slots) -> bool:
    """Take out the points that left. Returns whether a part fell due."""
    due = False
    for point in dropped:
        part = wide(members.part[point])
        move(members, wide(point), wide(APART))
        due |= _wear(members, part, 1.0)
    for point in touched:
        due |= _wear(members, wide(members.part[point]), _WEAR_PER_TOUCH)
    return due


@bare_kernel
def sift(
    view: View,
    members: Members,
    points: Slots,
    everyone: bool,
    solitude: Solitude,
    weights: Floats,
    changed: Slots,
) -> int:
    """Set apart the points that fit nowhere, and loosen those that have found company.

    Unless `everyone`, ordinary members are passed over. Lists the points that changed, and those
    that are apart, once each.
    """
    count = wide(0)
    for row in range(len(points)):
        point = wide(points[row])
        part = members.part[point]
        inside = part >= 0 and not members.sealed[part]
        if inside and not everyone and view.copies[point] < solitude.copies:
            continue
        limit = _REJECTED_TO_LEAVE if inside else _REJECTED_TO_STAY_OUT
        if _stands_apart(view, point, solitude, limit, weights):
            if part >= 0 and not inside:
                continue
            move(members, point, wide(APART))
        elif inside:
            continue
        else:
            move(members, point, wide(LOOSE))
        count = _note(members, point, changed, count)
    for row in range(count):
        members.mark[changed[row]] = NONE
    return int(count)


@bare_kernel
def join(
    view: View, members: Members, points: Slots, weights: Floats, unsettled: Slots
) -> tuple[int, bool]:
    """Loose points join their neighbours' part.

    Lists what may be a new cluster: points that mostly list each other, and tight knots with a gap
    round them. Returns how many those are, and whether a part fell due.
    """
    due, count = False, wide(0)
    for last_call in (False, True):
        for row in range(len(points)):
            point = wide(points[row])
            if members.part[point] != LOOSE:
                continue
            weigh(view, view.neighbors, view.distances, point, weights)
            part = _vote(members, view.neighbors, point, weights, _QUORUM)
            if part >= 0:
                move(members, point, part)
                due |= _wear(members, part, 1.0)
                company = before_gap(view, point)
            else:
                company = view.core + 1 if last_call else 0
            if company:
                count = _note(members, point, unsettled, count)
            for place in range(company):
                count = _note(members, wide(view.neighbors[point, place]), unsettled, count)
    for row in range(count):
        members.mark[unsettled[row]] = NONE
    return int(count), due


@bare_kernel
def choose(
    view: View, members: Members, neighbors: Slots, distances: Floats, weights: Floats, parts: Slots
) -> None:
    """The parts that outside vectors with these lists would join."""
    for row in range(len(neighbors)):
        weigh(view, neighbors, distances, row, weights)
        parts[row] = _vote(members, neighbors, row, weights, 0.0)
        if rejected_share(view, neighbors, distances, row, weights) > _REJECTED_TO_STAY_OUT:
            parts[row] = APART
        nearest = neighbors[row, 0]
        if nearest >= 0 and members.part[nearest] >= 0 and members.sealed[members.part[nearest]]:
            beside = distances[row, 0] < view.distances[nearest, 0] / 4
            parts[row] = members.part[nearest] if beside else parts[row]
