"""The compiled loops of a `Network`. Each only fills arrays that it is given.

Which group an edge leads to is a coin toss to the CPU, so no loop over edges branches on it.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.kernels import bare_kernel, step, summing_step
from stream_cluster.neighbors.distance import prefetch_row

# Columns of a node's totals, each a sum over its points.
POINTS = 0
SQUARES = 1  # Of the distances from the window's centre.
INSIDE = 2  # Votes between its own points.
SPAN = 3  # Votes, each times the length of its edge.
SETTLED = 4  # Points in a published cluster, each by the square of the vote that it casts.
COLUMNS = 5

# Unsigned, an index needs no test for being negative. numba also compiles a step once for each
# type of integer, so all rows are passed as this one.
at = cast(Callable[[Any], int], np.uint64)

_SWEEPS = 3  # Later ones move next to nothing.
_MET = 1e-300  # Marks a group as met, whatever the vote.
_ROUNDING = 1.0001


@bare_kernel
def renumber(groups: Slots, numbers: Slots, result: Slots) -> int:
    """`numbers` starts as zeros. Returns how many groups there are."""
    count = 0
    for row in range(len(groups)):
        group = at(groups[row])
        if numbers[group] == 0:
            count += 1
            numbers[group] = count
        result[row] = numbers[group] - 1
    return count


@summing_step
def _dot(left: Floats, i: int, right: Floats, j: int) -> float:
    total = np.float32(0)
    for position in range(left.shape[1]):
        total += left[i, position] * right[j, position]
    return float(total)


@summing_step
def _add(sums: Floats, row: int, vectors: Floats, other: int, sign: np.float32) -> None:
    for position in range(sums.shape[1]):
        sums[row, position] += sign * vectors[other, position]


@bare_kernel
def add_rows(sums: Floats, squares: Array, groups: Slots, vectors: Floats) -> None:
    for row in range(len(groups)):
        _add(sums, at(groups[row]), vectors, at(row), np.float32(1))
        squares[groups[row]] += _dot(vectors, at(row), vectors, at(row))


@bare_kernel
def multiply(sums: Floats, one: Slots, other: Slots, products: Array) -> None:
    for row in range(len(one)):
        products[row] = _dot(sums, at(one[row]), sums, at(other[row]))


@bare_kernel
def list_both_ways(
    start: Array,
    targets: Slots,
    votes: Floats,
    new_start: Array,
    new_targets: Slots,
    halves: Floats,
) -> None:
    """`new_start` starts as zeros."""
    nodes = len(start) - 1
    for node in range(nodes):
        for edge in range(at(start[node]), at(start[node + 1])):
            if votes[edge] > 0:
                new_start[node] += 1
                new_start[at(targets[edge])] += 1
    for node in range(nodes):
        new_start[node + 1] += new_start[node]
    for node in range(nodes):
        for edge in range(at(start[node]), at(start[node + 1])):
            if votes[edge] > 0:
                other = at(targets[edge])
                new_start[node] -= 1
                new_start[other] -= 1
                here, there = at(new_start[node]), at(new_start[other])
                new_targets[here], new_targets[there] = other, node
                halves[here] = halves[there] = votes[edge] / 2


@step
def _tally(
    start: Array,
    targets: Slots,
    votes: Floats,
    node: int,
    groups: Slots,
    support: Array,
    met: Slots,
    count: int,
) -> int:
    """Add a node's votes to their groups' `support`. Returns how many groups have been `met`."""
    for edge in range(at(start[node]), at(start[np.int64(node) + 1])):
        group = at(groups[at(targets[edge])])
        met[count], before = group, support[group]
        count += at(before == 0)
        support[group] = before + (votes[edge] + _MET)
    return count


@bare_kernel
def join(
    start: Array,
    targets: Slots,
    votes: Floats,
    totals: Array,
    sums: Floats,
    groups: Slots,
    new_start: Array,
    new_targets: Slots,
    new_votes: Floats,
    new_totals: Array,
    new_sums: Floats,
    support: Array,
    work: Slots,
) -> None:
    """All but the new edges start as zeros. `work` is three rows, one longer than `groups`."""
    first, after, met = work[0], work[1], work[2]  # The first two count nodes from 1.
    for node in range(len(groups)):
        group = at(groups[node])
        after[node], first[group] = first[group], node + 1
        for column in range(COLUMNS):
            new_totals[group, column] += totals[node, column]
        _add(new_sums, group, sums, at(node), np.float32(1))
    edges = 0
    for group in range(len(new_totals)):
        node, count = first[group] - 1, at(1)
        support[group] = _MET
        while node >= 0:
            following = after[node] - 1
            prefetch_row(targets, start[following])
            prefetch_row(votes, start[following])
            count = _tally(start, targets, votes, at(node), groups, support, met, count)
            node = following
        new_totals[group, INSIDE] += support[group] - _MET
        support[group] = 0
        for entry in range(1, np.int64(count)):
            new_targets[edges], new_votes[edges] = met[entry], support[at(met[entry])]
            support[at(met[entry])] = 0
            edges += 1
        new_start[group + 1] = edges


@step
def _shift(
    centres: Floats, sole: Slots, group: int, sums: Floats, node: int, sign: np.float32
) -> float:
    """Add a node's sum to a group's, or take it away. Returns the length of the result."""
    if sole[group] >= 0:
        for position in range(sums.shape[1]):
            centres[group, position] = sums[at(sole[group]), position]
        sole[group] = -1
    _add(centres, group, sums, node, sign)
    return math.sqrt(_dot(centres, group, centres, group))


@bare_kernel
def move(
    start: Array,
    targets: Slots,
    votes: Floats,
    totals: Array,
    sums: Floats,
    homes: Slots,
    within: Slots,
    prices: Array,
    pull: float,
    bonus: Array,
    groups: Slots,
    centres: Floats,
    figures: Array,
    work: Slots,
) -> None:
    """`groups` starts as `homes`. `figures` is five rows of zeros, and `work` four, one longer.

    The sum of a group with a `sole` member is read from that node, which saves most of the copying.
    """
    points, squares, support, lengths = figures[0], figures[1], figures[2], figures[3]
    own_lengths, sole, side, met, calm = figures[4], work[0], work[1], work[2], work[3]
    nodes, vacant, plus = len(homes), 0, np.float32(1)
    for number in range(nodes):
        node, own = at(number), at(groups[number])
        own_lengths[node] = math.sqrt(_dot(sums, node, sums, node))
        if points[own]:
            lengths[own] = _shift(centres, sole, own, sums, node, plus)
        else:
            sole[own], side[own], lengths[own] = node, within[node], own_lengths[node]
        points[own] += totals[node, POINTS]
        squares[own] += totals[node, SQUARES]
    for turn in range(_SWEEPS * nodes):
        node = at(turn % nodes)
        if calm[node]:
            continue
        calm[node] = True
        own, size, square = at(groups[node]), totals[node, POINTS], totals[node, SQUARES]
        met[0], support[own] = own, _MET
        count = _tally(start, targets, votes, node, groups, support, met, at(1))
        points[own] -= size
        squares[own] -= square
        best, most = -1, 0.0 if points[own] else -np.inf  # -1 is a group of its own.
        for entry in range(count):
            group = at(met[entry])
            gain = support[group] + prices[node] * pull * size * points[group]
            gain += bonus[node] if met[entry] == homes[node] else 0.0
            support[group] = 0
            if points[group]:
                distances = (square * points[group] + squares[group] * size) / 2
                # Most groups would lose even if their sum pointed the same way as the node's.
                least = distances - _ROUNDING * own_lengths[node] * lengths[group]
                if gain - prices[node] * max(least, 0.0) <= most or side[group] != within[node]:
                    continue
                if sole[group] >= 0:
                    distances -= _dot(sums, node, sums, at(sole[group]))
                else:
                    distances -= _dot(sums, node, centres, group)
                distances += own_lengths[node] ** 2 if group == own else 0.0
                gain -= prices[node] * max(distances, 0.0)
            if gain > most:
                best, most = int(np.int64(met[entry])), gain
        while best < 0:
            best = vacant if points[vacant] == 0 else -1
            vacant = (vacant + 1) % nodes
        if best != groups[node]:
            groups[node] = best
            if points[own]:
                lengths[own] = _shift(centres, sole, own, sums, node, -plus)
            if points[best]:
                lengths[best] = _shift(centres, sole, at(best), sums, node, plus)
            else:
                sole[best], side[best], lengths[best] = node, within[node], own_lengths[node]
            for edge in range(at(start[node]), at(start[np.int64(node) + 1])):
                calm[at(targets[edge])] = False
        points[best] += size
        squares[best] += square
