"""Between refreshes, arrivals join the group that their neighbours are in."""

import numpy as np

from stream_cluster.base.types import NOISE, Floats, Slots
from stream_cluster.clusters.method import Graph, GraphChange, Regrouping
from stream_cluster.compute.arrays import grown


def vote(groups: Slots, neighbors: Slots) -> Slots:
    """Nearer neighbours count for more. `groups` ends in a -1, which padding reads."""
    theirs = groups[neighbors]
    say = (theirs >= 0) / np.arange(1, neighbors.shape[1] + 1, dtype=np.float32)
    support = np.einsum("ijk,ik->ij", theirs[:, :, None] == theirs[:, None, :], say)
    return np.asarray(theirs[np.arange(len(theirs)), support.argmax(axis=1)])


def join(groups: Slots, slots: Slots, neighbors: Slots) -> None:
    """Fill in `groups[slots]`, spreading through new points that list only each other."""
    while len(slots):
        groups[slots] = vote(groups, neighbors[slots])
        waiting = slots[groups[slots] < 0]
        if len(waiting) == len(slots):
            return
        slots = waiting


class JoiningMethod:
    """Moves no earlier point and founds no group: that is left to the next refresh."""

    def __init__(self) -> None:
        self.undrawn = 0
        self._groups: Slots = np.full(1, NOISE, np.int32)

    def update(self, graph: Graph, change: GraphChange) -> Regrouping:
        self._groups = grown(self._groups, len(graph.weights) + 1, NOISE)
        self._groups[change.dropped] = NOISE
        join(self._groups, change.added, graph.neighbors)
        return Regrouping(change.added, self._groups[change.added])

    def take_survey(self) -> None:
        return None

    def restart(self, graph: Graph, groups: Slots) -> None:
        self._groups = np.append(groups, np.int32(NOISE))

    def place(self, graph: Graph, neighbors: Slots, distances: Floats) -> Slots:
        return vote(self._groups, neighbors)
