"""The points under review as a weighted graph, in which the parts around them stand still."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.clusters.auto.edges import View, rejects, strength, weigh
from stream_cluster.clusters.auto.integers import wide
from stream_cluster.clusters.auto.parts import NONE, Members
from stream_cluster.compute.arrays import spans
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.found import LIST_LENGTH

_NODES_PER_TASK = 256


class Region(NamedTuple):
    """Nodes and their edges, row by row. A target below 0 is `~part`: its points outside."""

    start: Slots
    targets: Slots
    weights: Floats
    size: Slots  # Points per node.
    volume: Floats  # The weight of all their edges, those among themselves too.

    @classmethod
    def with_room(cls, nodes: int, edges: int) -> "Region":
        start, size = np.zeros(nodes + 1, np.int32), np.zeros(nodes, np.int32)
        targets, weights = np.empty(edges, np.int32), np.empty(edges, np.float32)
        return cls(start, targets, weights, size, np.zeros(nodes, np.float32))


def region_of(view: View, members: Members, points: Slots, workers: Workers) -> Region:
    ends = np.cumsum(LIST_LENGTH + view.followers[points])
    region = Region.with_room(len(points), int(ends[-1]))
    region.start[1:], region.size[:] = ends, 1
    votes = np.empty((len(points), LIST_LENGTH), np.float32)

    def fill(nodes: slice) -> None:
        scratch = np.empty(LIST_LENGTH, np.float32)
        _fill(view, members, points, nodes.start, nodes.stop, votes, scratch, region)

    members.mark[points] = np.arange(len(points))
    _cast_votes(view, points, votes)
    workers.map(fill, spans(len(points), _NODES_PER_TASK))
    members.mark[points] = NONE
    return region


def coarsened(region: Region, merged: Slots, nodes: int, parts: int) -> Region:
    """One node for each value of `merged`."""
    coarse = Region.with_room(nodes, int(region.start[-1]))
    order = np.argsort(merged, kind="stable").astype(np.int32)
    _coarsen(region, merged, order, np.full(nodes + parts, NONE, np.int32), coarse)
    return coarse


@bare_kernel
def _cast_votes(view: View, points: Slots, votes: Floats) -> None:
    for node in range(len(points)):
        weigh(view, view.neighbors, view.distances, wide(points[node]), votes[node])


@bare_kernel
def _fill(
    view: View,
    members: Members,
    points: Slots,
    first: int,
    end: int,
    votes: Floats,
    scratch: Floats,
    region: Region,
) -> None:
    """An edge weighs what its two ends give each other. One that does not count is a loop of 0."""
    neighbors = view.neighbors
    for node in range(first, end):
        point, volume = points[node], np.float32(0)
        for entry in range(-LIST_LENGTH, view.followers[point]):
            place = entry + LIST_LENGTH
            edge = region.start[node] + place
            region.targets[edge], region.weights[edge] = node, 0
            other = neighbors[point, place] if entry < 0 else view.pool[view.start[point] + entry]
            if other < 0:
                continue
            target = members.mark[other]
            if target == NONE:
                part = members.part[other]
                if part < 0 or members.sealed[part]:
                    continue
                target = ~part
            if entry < 0:
                chooser, chosen, vote = point, other, votes[node, place]
            else:
                chooser, chosen, place = other, point, 0
                while place < LIST_LENGTH - 1 and neighbors[other, place] != point:
                    place += 1
                if target < 0:
                    weigh(view, neighbors, view.distances, wide(other), scratch)
                vote = scratch[place] if target < 0 else votes[target, place]
            if not rejects(view, wide(chosen), view.distances[chooser, place]):
                weight = np.float32(vote * strength(view, wide(point), wide(other)))
                region.targets[edge], region.weights[edge] = target, weight
                volume += weight
        region.volume[node] = volume


@bare_kernel
def _coarsen(region: Region, merged: Slots, order: Slots, entry_of: Slots, coarse: Region) -> None:
    count = 0
    for node in order:
        whole = merged[node]
        coarse.size[whole] += region.size[node]
        coarse.volume[whole] += region.volume[node]
        for edge in range(region.start[node], region.start[node + 1]):
            target = region.targets[edge]
            if target >= 0:
                target = merged[target]
            if target == whole:
                continue
            if entry_of[target] < coarse.start[whole]:
                entry_of[target], coarse.targets[count], coarse.weights[count] = count, target, 0
                count += 1
            coarse.weights[entry_of[target]] += region.weights[edge]
        coarse.start[whole + 1] = count
