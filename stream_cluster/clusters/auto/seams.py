"""Which borders between parts are only seams in one cloud of points.

The score cuts a large blob or a long shape into parts just as it divides touching topics. What
tells them apart is texture. A sample of a smooth density has the same local dimension everywhere,
up to a known sampling noise, whereas topics are lumpy at every scale. So two parts are sewn
together when both are smooth and meet broadly, with no valley between them.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters.auto.edges import View, listed, weigh
from stream_cluster.clusters.auto.integers import wide
from stream_cluster.clusters.auto.parts import LARGEST, NONE, Members
from stream_cluster.clusters.auto.score import Score, joining_cost
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.neighbors.found import LIST_LENGTH

# In a smooth sample of dimension d, log(distance[k] / distance[k - 1]) has mean 1 / (k d) and the
# same standard deviation. These are sums of that from the 4th neighbour up to each later one.
_STEPS = np.where(np.arange(LIST_LENGTH) > 3, 1 / np.arange(LIST_LENGTH).clip(1), 0)
_GROWTH = np.cumsum(_STEPS)
_GROWTH_NOISE = np.sqrt(np.cumsum(_STEPS**2)) / _GROWTH.clip(1e-9)

_ROUGHEST = 1.1
_ROUGH_BY_CHANCE = 1.5
_MOST_BY_CHANCE = 0.4
_BROAD = 48
_NARROW = 20
_NEAR_SHARE = 0.13
_DEEPEST = 0.5
_LEANING = 0.3
_CHIP = 0.1
_DWARFING = 16
_SLACK = 2.0
STRONGEST_HABIT = 4.0
_ASSUMED_DIMENSION = 8

# Columns of a part's texture.
LEVEL, GROWTH, ROUGHNESS, CONTACTS = range(4)
# Columns of a border.
_EDGES, _NEAR, _LEVELS, _VOTES, _GIVEN = range(5)


class Borders(NamedTuple):
    """Rows of (part, other part), and what was summed over the edges between them."""

    pairs: Slots
    sums: Array

    @classmethod
    def with_room(cls, rows: int) -> "Borders":
        return cls(np.empty((rows, 2), np.int32), np.empty((rows, 5)))


@step
def _level(view: View, point: int) -> float:
    """The log of the distance to the 16th neighbour, times the dimension, is minus log density."""
    distance = view.distances[point, max(listed(view.neighbors, point) - 1, 0)]
    return math.log(min(max(distance, 1e-37), 1e37)) * (0.5 if view.cosine else 1.0)


@step
def _feel(view: View, members: Members, part: int, texture: Array) -> None:
    count, levels, growths, squares, noise = 0, 0.0, 0.0, 0.0, 0.0
    point = wide(members.first[part])
    while point != NONE:
        last = listed(view.neighbors, point) - 1
        if last > 3 and view.distances[point, 3] > 0:
            level = _level(view, point)
            inner = math.log(view.distances[point, 3]) * (0.5 if view.cosine else 1.0)
            growth = (level - inner) / _GROWTH[last]
            count, levels, noise = count + 1, levels + level, noise + _GROWTH_NOISE[last] ** 2
            growths, squares = growths + growth, squares + growth * growth
        point = wide(members.after[point])
    texture[part, LEVEL], texture[part, GROWTH] = levels / count, growths / count
    if members.size[part] < LIST_LENGTH:  # Its lists run past it: a gap would pass for flatness.
        texture[part, GROWTH] = min(growths / count, 1 / min(view.dimension, _ASSUMED_DIMENSION))
    spread = max(squares * count / (growths * growths) - 1, 0.0)
    texture[part, ROUGHNESS] = math.sqrt(spread * count / noise) if growths > 0 else np.inf
    texture[part, CONTACTS] = 0


@step
def _smooth(texture: Array, part: int, size: int, slack: float) -> bool:
    # Below four dimensions lists overlap so much that a part holds fewer independent ones.
    overlap = min(max(4 * texture[part, GROWTH], 1.0), 2.0) ** 2
    chance = min(_ROUGH_BY_CHANCE * overlap / math.sqrt(size), _MOST_BY_CHANCE)
    return bool(texture[part, ROUGHNESS] < _ROUGHEST + slack * chance)


@step
def _fewest_votes(one: int, other: int, dimension: float) -> float:
    """Well below what crosses any cut through a smooth cloud. Fitted to Gaussian samples.

    The more dimensions and the fewer points, the more of a piece is surface.
    """
    pair = one * other / (one + other)
    per_point = max(min(0.1 * (dimension - 2.4), 0.6), 0.0003)
    return pair * per_point * math.pow(100 / pair, 1 / dimension if pair < 100 else 0.5)


@bare_kernel
def survey(
    view: View,
    members: Members,
    parts: Slots,
    texture: Array,
    row_of: Slots,
    weights: Floats,
    borders: Borders,
) -> int:
    """Measure these parts and list their borders. Returns the rows, or NONE for want of room."""
    rows = 0
    for number in range(len(parts)):
        part = wide(parts[number])
        _feel(view, members, part, texture)
        size, first_row = wide(members.size[part]), rows
        if size < LARGEST // 4 and not _smooth(texture, part, size, _SLACK * STRONGEST_HABIT):
            continue
        point = wide(members.first[part])
        while point != NONE:
            for entry in range(-LIST_LENGTH, view.followers[point]):
                place, voter = entry + LIST_LENGTH, point
                if entry < 0:
                    other = wide(view.neighbors[point, place])
                else:
                    voter = other = wide(view.pool[view.start[point] + entry])
                beside = members.part[other] if other >= 0 else NONE
                if beside < 0 or beside == part or members.sealed[beside]:
                    continue
                if entry >= 0:
                    place = 0
                    while place < LIST_LENGTH - 1 and view.neighbors[other, place] != point:
                        place += 1
                if row_of[beside] < first_row:
                    if rows == len(borders.pairs):
                        return NONE
                    row_of[beside], borders.pairs[rows, 0], borders.pairs[rows, 1] = (
                        rows,
                        part,
                        beside,
                    )
                    for column in range(5):
                        borders.sums[rows, column] = 0
                    rows += 1
                weigh(view, view.neighbors, view.distances, voter, weights)
                sums = borders.sums[row_of[beside]]
                sums[_EDGES] += 1
                sums[_NEAR] += place < LIST_LENGTH // 2
                sums[_LEVELS] += (_level(view, point) + _level(view, other)) / 2
                sums[_VOTES] += weights[place]
                sums[_GIVEN] += weights[place] if entry < 0 else 0.0
                texture[part, CONTACTS] += 1
            point = wide(members.after[point])
    return rows


@step
def _is_seam(
    texture: Array,
    sizes: Slots,
    one: int,
    other: int,
    sums: Array,
    slack: float,
    habit: float,
    strictness: float,
) -> bool:
    edges, size, other_size = sums[_EDGES], wide(sizes[one]), wide(sizes[other])
    doubt = slack * habit
    if not (_smooth(texture, one, size, doubt) and _smooth(texture, other, other_size, doubt)):
        return False
    if sums[_NEAR] * slack < _NEAR_SHARE * edges:  # They list each other only for want of nearer.
        return False
    dimension = 2 / (texture[one, GROWTH] + texture[other, GROWTH])
    fewer = min(texture[one, CONTACTS], texture[other, CONTACTS])
    # A large part shares its surface among many others.
    share = max(edges / max(fewer, edges), 0.4) if min(size, other_size) > LARGEST // 16 else 1.0
    if sums[_VOTES] * slack < share * _fewest_votes(size, other_size, dimension):
        return False
    needed = min(_BROAD, 1.5 * min(size, other_size))
    if fewer >= edges + _BROAD:  # Both go on elsewhere: a chance gap in a thin shape.
        needed = min(needed, max(_NARROW, fewer / 50))
    sparser = max(texture[one, LEVEL], texture[other, LEVEL])
    valley = (sums[_LEVELS] / edges - sparser) * dimension
    return bool(edges * habit >= needed * strictness and valley < _DEEPEST * slack)


@bare_kernel
def judge(
    borders: Borders,
    texture: Array,
    sizes: Slots,
    groups: Slots,
    score: Score,
    strictness: float,
    habit: float,
    flat: bool,
    seams: Array,
    leans_on: Slots,
) -> None:
    """Mark the seams. Parts that are in one group already are given slack, and more by `habit`.

    New parts have no group yet. They get the slack only if they are large, or if the vectors
    are `flat`: of so few dimensions that chance gaps are common.

    A part also holds to one that only `LARGEST` keeps it out of. In many dimensions its votes are
    spread over all the parts of a large cluster, and it leans on the one that gets most. So does
    a chip: a part that gives much of its own vote to larger, smooth ones.
    """
    shared = given = most = 0.0
    for row in range(len(borders.pairs)):
        one, other = wide(borders.pairs[row, 0]), wide(borders.pairs[row, 1])
        if row == 0 or borders.pairs[row - 1, 0] != one:
            shared = given = most = 0.0
            support = NONE
        together, votes = groups[one] == groups[other], borders.sums[row, _VOTES]
        trusted = groups[one] >= 0 or flat or min(sizes[one], sizes[other]) > LARGEST // 8
        slack, held = (_SLACK, habit) if together and trusted else (1.0, 1.0)
        sums = borders.sums[row]
        seams[row] = _is_seam(texture, sizes, one, other, sums, slack, held, strictness)
        if sizes[one] + sizes[other] > LARGEST // 2:
            cost = joining_cost(score, wide(sizes[one]), wide(sizes[other]))
            seams[row] |= votes > cost * (0.8 if together else 1.25)
        small, large = (one, other) if sizes[one] < sizes[other] else (other, one)
        if seams[row] and sizes[large] > max(LARGEST // 8, _DWARFING * sizes[small]):
            seams[row] = False  # So few points may join one cloud, but not bridge two.
            if leans_on[small] == NONE:
                leans_on[small] = large
        fellow = together and sizes[one] + sizes[other] > LARGEST // 2
        cloud = sizes[other] > max(sizes[one], LARGEST // 8) and _smooth(
            texture, other, wide(sizes[other]), _SLACK
        )
        if fellow or cloud:
            shared += votes if fellow else 0.0
            given += sums[_GIVEN]
            if votes > most and _DWARFING * sizes[other] > sizes[one]:
                support, most = other, votes
            if most and max(shared / _LEANING, given / _CHIP) > strictness * sizes[one]:
                leans_on[one] = support
