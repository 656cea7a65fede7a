"""What a neighbour list says: each point shares one vote among those that it lists."""

import math

import numpy as np

from stream_cluster.base.types import NOISE, Array, Floats, Slots
from stream_cluster.clusters.auto.scale import Scale
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.neighbors.found import LIST_LENGTH

# Even along a line, the sixth neighbour is this many times as far as the fifth once in 250 lists.
_GAP = 3.0


def votes_of(scale: Scale, neighbors: Slots, distances: Floats, window: Floats) -> Floats:
    """For lists whose entries are rows of `window`, which holds the entries' own distances."""
    votes = np.zeros(distances.shape, np.float32)
    reaches = np.zeros(len(window) if neighbors.size > len(window) else 0)  # Worth remembering?
    _weigh(neighbors, distances, window, scale.cosine, scale.unrelated, scale.copy, reaches, votes)
    return votes


@step
def _half_squared(distance: float, cosine: bool) -> float:
    wide = np.float64(distance)
    return float(wide if cosine else wide * wide / 2)


@step
def _reach(window: Floats, point: int, cosine: bool, copy: float) -> float:
    """Past this, something is outside all that surrounds the point.

    The faster its own distances grow, the fewer dimensions it lives in and the further it reaches.
    """
    last = LIST_LENGTH - 1
    while last and not np.isfinite(window[point, last]):
        last -= 1
    inner = _half_squared(window[point, last // 4], cosine)
    outer = _half_squared(window[point, last], cosine)
    return 2 * outer * (outer / inner) ** 2 if copy < inner < np.inf else np.inf


@step
def _is_gap(lengths: Floats, place: int, copy: float) -> bool:
    """Whether the list runs out of its own small group here, for want of anything nearer."""
    last = np.float64(lengths[place - 1])
    return bool(last * last > copy and lengths[place] > _GAP * last)


@bare_kernel
def _weigh(
    neighbors: Slots,
    distances: Floats,
    window: Floats,
    cosine: bool,
    unrelated: float,
    copy: float,
    reaches: Array,
    votes: Floats,
) -> None:
    """Shares fall off from the nearest entry, by a factor of e at the list's mean distance.

    The share of an entry that is unrelated, or out of whose reach the point lies, is not cast.
    """
    for row in range(len(neighbors)):
        count, mean = 0, 0.0
        while count < LIST_LENGTH and neighbors[row, count] >= 0:
            votes[row, count] = math.sqrt(_half_squared(distances[row, count], cosine))
            if count > LIST_LENGTH // 4 and _is_gap(votes[row], count, copy):
                votes[row, count] = 0
                break
            mean += votes[row, count]
            count += 1
        nearest, total = np.float64(votes[row, 0]), 0.0
        width = max(mean / count - nearest, 1e-6 * nearest + 1e-300)
        for place in range(count):
            votes[row, place] = math.exp((nearest - votes[row, place]) / width)
            total += votes[row, place]
        for place in range(count):
            distance, other = _half_squared(distances[row, place], cosine), neighbors[row, place]
            reach = reaches[other] if len(reaches) else 0.0
            reach = reach or _reach(window, other, cosine, copy)
            if len(reaches):
                reaches[other] = reach
            counts = distance < unrelated and distance <= max(copy, reach)
            votes[row, place] = votes[row, place] / total if counts else 0.0


@step
def _favourite(groups: Slots, neighbors: Slots, votes: Floats, quorum: float) -> int:
    """The group with most of a list's votes, if that share of them goes to points with a group."""
    best, most, placed, cast = NOISE, 0.0, 0.0, 0.0
    for place in range(LIST_LENGTH):
        cast += votes[place]
        group = groups[neighbors[place]] if votes[place] > 0 else NOISE
        if group < 0:
            continue
        placed += votes[place]
        if group != best:
            support = 0.0
            for later in range(place, LIST_LENGTH):
                if votes[later] > 0 and groups[neighbors[later]] == group:
                    support += votes[later]
            if support > most:
                best, most = group, support
    return best if placed >= quorum * cast else NOISE


def favourites(groups: Slots, neighbors: Slots, votes: Floats) -> Slots:
    chosen = np.empty(len(neighbors), np.int32)
    _choose(groups, neighbors, votes, chosen)
    return chosen


@bare_kernel
def _choose(groups: Slots, neighbors: Slots, votes: Floats, chosen: Slots) -> None:
    for row in range(len(neighbors)):
        chosen[row] = _favourite(groups, neighbors[row], votes[row], 0.0)


def join(groups: Slots, slots: Slots, neighbors: Slots, votes: Floats, unused: int) -> int:
    """Give arrivals the group that they vote for. Returns the next group number that is unused.

    Those that mostly list each other found a group, which takes in all that they lead to.
    """
    waiting = np.arange(len(slots))
    return _join(groups, slots, neighbors, votes, unused, waiting, waiting.copy())


@bare_kernel
def _join(
    groups: Slots,
    slots: Slots,
    neighbors: Slots,
    votes: Floats,
    unused: int,
    waiting: Array,
    stack: Array,
) -> int:
    count, before = len(slots), -1
    while count != before:
        before, count = count, 0
        for place in range(before):
            row = waiting[place]
            groups[slots[row]] = _favourite(groups, neighbors[row], votes[row], 0.5)
            if groups[slots[row]] < 0:
                waiting[count] = row
                count += 1
    for place in range(count):
        groups[slots[waiting[place]]] = -2 - waiting[place]  # Says which row it is.
    for place in range(count):
        if groups[slots[waiting[place]]] >= 0:
            continue
        stack[0], depth = waiting[place], 1
        founded = _favourite(groups, neighbors[stack[0]], votes[stack[0]], 0.5)
        if founded < 0:
            founded, unused = unused, unused + 1
        groups[slots[stack[0]]] = founded
        while depth:
            depth -= 1
            row = stack[depth]
            for entry in range(LIST_LENGTH):
                other = neighbors[row, entry]
                if votes[row, entry] > 0 and groups[other] < NOISE:
                    stack[depth], groups[other] = -2 - groups[other], founded
                    depth += 1
    return unused
