"""What a neighbour list says: how much each entry counts, and whether its point fits anywhere.

Only ratios of distances are used, so nothing depends on the data's units.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.kernels import step
from stream_cluster.neighbors.found import LIST_LENGTH

_BY_RANK = (1 / (np.arange(LIST_LENGTH) + 8)).astype(np.float32)

# These four are ratios of squared Euclidean distances, which is what cosine distances are.
_GAP = 1.7
_LEAST_REACH = 2.25
_MOST_REACH = 16.0
_USUAL_REACH = 0.35  # Of half a list, against the window's extent.

# Cosine distances bunch up below 1, so no ratio between them is ever large there.
_UNRELATED = 0.78
_REACH_IF_UNRELATED = 1.2

_WEAKEST = 0.6
_STRONGEST = 1.75


class View(NamedTuple):
    """The graph as kernels take it."""

    neighbors: Slots
    distances: Floats
    copies: Slots
    pool: Slots  # The points that list i are the `followers[i]` from `pool[start[i]]` on.
    start: Slots
    followers: Slots
    cosine: bool
    core: int  # The place in a list whose distance is the point's radius.
    extent: float  # The typical distance between any two points.
    dimension: int


@step
def squared(ratio: float, cosine: bool) -> float:
    return ratio if cosine else ratio * ratio


@step
def listed(neighbors: Slots, row: int) -> int:
    length = LIST_LENGTH
    while length and neighbors[row, length - 1] < 0:
        length -= 1
    return length


@step
def weigh(view: View, neighbors: Slots, distances: Floats, row: int, weights: Floats) -> None:
    """Share one vote among a list: less for later places, far less beyond the point's radius."""
    radius, total = distances[row, view.core], 0.0
    for place in range(LIST_LENGTH):
        weight = _BY_RANK[place] if neighbors[row, place] >= 0 else 0.0
        if distances[row, place] > radius:
            nearness = squared(radius / distances[row, place], view.cosine)
            weight *= (nearness * nearness) ** 2
        weights[place] = weight
        total += weight
    if total > 0:
        for place in range(LIST_LENGTH):
            weights[place] /= total


@step
def strength(view: View, one: int, other: int) -> float:
    """A vote says more where neighbours are close than where they are barely closer than others."""
    middle = LIST_LENGTH // 2 - 1
    reach = (view.distances[one, middle] + view.distances[other, middle]) / 2
    factor = _USUAL_REACH * squared(view.extent / reach, view.cosine)
    return min(factor, _STRONGEST) if factor > _WEAKEST else _WEAKEST


@step
def rejects(view: View, point: int, distance: float) -> bool:
    """Whether something this far away is outside all that surrounds the point.

    The faster its own distances grow, the fewer dimensions it lives in and the further it reaches.
    """
    radius = view.distances[point, view.core]
    excess = squared(distance / radius, view.cosine)
    if view.cosine and distance > _UNRELATED and excess > _REACH_IF_UNRELATED:
        return True
    if not excess > _LEAST_REACH:
        return False
    last = listed(view.neighbors, point) - 1
    growth = squared(view.distances[point, last] / radius, view.cosine)
    return bool(excess > _MOST_REACH or excess > growth * growth * growth)


@step
def rejected_share(
    view: View, neighbors: Slots, distances: Floats, row: int, weights: Floats
) -> float:
    share = 0.0
    for place in range(listed(neighbors, row)):
        if rejects(view, neighbors[row, place], distances[row, place]):
            share += weights[place]
    return share


@step
def before_gap(view: View, point: int) -> int:
    """How many neighbours come before the last wide gap past the radius; 0 without one."""
    for place in range(listed(view.neighbors, point) - 1, view.core, -1):
        jump = view.distances[point, place] / view.distances[point, place - 1]
        if squared(jump, view.cosine) > _GAP:
            return place
    return 0
