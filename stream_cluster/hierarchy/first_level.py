"""FINCH's first partition, kept by union-find over the first-neighbour links.

Union-find cannot unlink, but these groups are tiny: a group in which a link changed is taken
apart and joined again.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import grown
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.compute.union_find import union
from stream_cluster.neighbors.found import LIST_LENGTH
from stream_cluster.neighbors.links import LinkArrays

_LOOSE = 0  # The size of a point that is waiting to be joined again.


class Forest(NamedTuple):
    first: Slots  # The first neighbour, or -1.
    root: Slots  # -1 for a slot that was never used.
    ring: Slots  # The next member of the same group.
    size: Slots  # Valid at roots.


class FirstLevel:
    def __init__(self) -> None:
        self.forest = Forest(*np.empty((4, 0), np.int32))
        self._loose = np.empty(0, np.int32)

    def update(self, slots: Slots, links: LinkArrays, ranks: Slots) -> None:
        """`slots` must hold every point that came, left, or had its list changed."""
        if len(self._loose) < len(ranks):
            self.forest = Forest(*(grown(array, len(ranks), -1) for array in self.forest))
            self._loose = np.empty(len(ranks), np.int32)
        _relink(self.forest, slots, links.neighbors, links.distances, ranks, self._loose)


@bare_kernel
def _relink(
    forest: Forest, slots: Slots, neighbors: Slots, distances: Floats, ranks: Slots, loose: Slots
) -> None:
    first, root, ring, size = forest
    count = 0
    for slot in slots:
        nearest, place = neighbors[slot, 0], 1
        while nearest >= 0 and place < LIST_LENGTH and distances[slot, place] == distances[slot, 0]:
            if ranks[neighbors[slot, place]] < ranks[nearest]:
                nearest = neighbors[slot, place]
            place += 1
        if root[slot] < 0:
            root[slot], ring[slot], size[slot] = slot, slot, 1
        if nearest != first[slot]:
            first[slot], member = nearest, slot
            while size[member] != _LOOSE:
                loose[count], size[member] = member, _LOOSE
                count += 1
                member = ring[member]
    for number in range(count):
        member = loose[number]
        root[member], ring[member], size[member] = member, member, 1
    for number in range(count):
        if first[loose[number]] >= 0:
            union(root, ring, size, loose[number], first[loose[number]])
