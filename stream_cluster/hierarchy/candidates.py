"""Nearest groups on a large level, without comparing every pair of means."""

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.compute.arrays import spans, where
from stream_cluster.compute.kernels import bare_kernel, summing_step
from stream_cluster.compute.workers import Workers
from stream_cluster.hierarchy.means import Means
from stream_cluster.neighbors.found import Lists

_KEPT = 10
_GROUPS_PER_TASK = 2048


def nearest_groups(means: Means, groups: Slots, neighbors: Slots, workers: Workers) -> Slots:
    """Each group's nearest others: among those its members list, then among those they list."""
    count = len(means.codes)
    lists, itself = Lists.empty(count, _KEPT), np.arange(count, dtype=np.int32)

    def improve(starts: Array, members: Slots, their_lists: Slots, group_of: Slots) -> None:
        sources = (starts, members, their_lists, group_of)
        workers.map(
            lambda span: _improve(
                span.start, span.stop, *sources, means, lists, np.full(count, -1, np.int32)
            ),
            spans(count, _GROUPS_PER_TASK),
        )

    def improve_by_members(owners: Slots, their_lists: Slots, group_of: Slots) -> None:
        order = np.argsort(owners, kind="stable").astype(np.int32)
        improve(np.searchsorted(owners[order], np.arange(count + 1)), order, their_lists, group_of)

    improve_by_members(groups, neighbors, groups)
    closed = where(lists.neighbors[:, 0] < 0)  # Their members list only each other.
    if len(closed):
        improve_by_members(closed, _nearest_per_block(means, closed, workers), itself)
    listed = lists.neighbors.copy()
    improve(np.arange(count + 1) * _KEPT, listed.ravel(), listed, itself)
    return lists.neighbors


def _nearest_per_block(means: Means, groups: Slots, workers: Workers) -> Slots:
    """For each of these groups, the nearest other in every block of the level."""

    def search(block: slice) -> Array:
        others, nearest = means.rows(block), np.empty(len(groups), np.int32)
        halves = 0.5 * np.einsum("ij,ij->i", others, others)
        for span in spans(len(groups), _GROUPS_PER_TASK // 4):
            gaps = halves - means.rows(groups[span]) @ others.T
            inside = where((block.start <= groups[span]) & (groups[span] < block.stop))
            gaps[inside, groups[span][inside] - block.start] = np.inf
            nearest[span] = block.start + gaps.argmin(axis=1)
        return nearest

    return np.stack(workers.map(search, spans(len(means.codes), _GROUPS_PER_TASK)), axis=1)


@summing_step
def _squared_distance(means: Means, a: int, b: int) -> np.float32:
    codes, scales = means
    total = np.float32(0.0)
    for position in range(codes.shape[1]):
        gap = (
            np.float32(codes[a, position]) * scales[a] - np.float32(codes[b, position]) * scales[b]
        )
        total += gap * gap
    return total


@bare_kernel
def _improve(
    first: int,
    end: int,
    starts: Array,
    members: Slots,
    their_lists: Slots,
    group_of: Slots,
    means: Means,
    lists: Lists,
    tried_for: Slots,
) -> None:
    best, nearness = lists
    for group in range(first, end):
        tried_for[group] = group
        for other in best[group]:
            if other >= 0:
                tried_for[other] = group
        for entry in range(starts[group], starts[group + 1]):
            if members[entry] < 0:
                continue
            for listed in their_lists[members[entry]]:
                if listed < 0 or tried_for[group_of[listed]] == group:
                    continue
                other, place = group_of[listed], _KEPT - 1
                tried_for[other] = group
                distance = _squared_distance(means, group, other)
                if distance < nearness[group, place]:
                    while place > 0 and nearness[group, place - 1] > distance:
                        best[group, place] = best[group, place - 1]
                        nearness[group, place] = nearness[group, place - 1]
                        place -= 1
                    best[group, place], nearness[group, place] = other, distance
