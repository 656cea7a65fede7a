"""Notice when a cluster has come to be about something else, so that its id can end.

Overlap alone would let an id slide from one topic to its neighbour. So each cluster has an
*origin*: its centre as it has been, following a little with each item that is replaced. A topic
that drifts slowly pulls its origin along; one that gives way to another leaves it behind.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import Array, Floats
from stream_cluster.clusters.auto.loops import POINTS
from stream_cluster.clusters.auto.outline import Outline

_MEMORY = 8.0  # Turnovers of a cluster's items that its origin averages over.

# How far a centre may move, as a share of the cluster's spread: about halfway to a close topic.
# Moving over four times as far between two looks is a jump, whatever the cluster's shape.
_MOVED = 0.035


class Origin(NamedTuple):
    place: Floats
    noise: float  # The share of the spread that it may be off by, for resting on few points.
    last: Floats  # The cluster's centre at the last look.
    reshaped: bool = False  # By a split or a merge since then.


class Origins:
    """A cache: after a load, origins start from where the clusters are."""

    def __init__(self) -> None:
        self._origins: dict[int, Origin] = {}

    def follow(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.kind in ("split", "merged") and event.cluster in self._origins:
                self._origins[event.cluster] = self._origins[event.cluster]._replace(reshaped=True)

    def left_behind(self, outline: Outline, arrived: Array) -> list[int]:
        """The clusters no longer at their origin. `arrived` counts each one's new points."""
        network, scale = outline.network, outline.scale
        points, spreads, origins, moved = network.totals[:, POINTS], network.spread, {}, []
        centres = network.sums / points[:, None] * scale.typical**0.5 + scale.centre
        for row, cluster in enumerate(outline.clusters.tolist()):
            centre, noise = centres[row].astype(np.float32), 0.75 / points[row]
            origin = self._origins.get(cluster, Origin(centre, noise, centre))
            gaps = [centres[row] - origin.place]
            if origin.reshaped:  # That narrows or widens a meaning, but does not replace it.
                gaps.append(origin.last.astype(np.float64) - origin.place)
            gap = min(gaps, key=lambda gap: gap @ gap)
            distance = gap @ gap / 2 / scale.typical - spreads[row] * (origin.noise + noise)
            # A tight cluster is a template, whose details vary by far more than its spread.
            excess = distance / (_MOVED * max(spreads[row], 3 - 8 * spreads[row]))
            mixed = excess > 1 and _is_mixed(outline, row, gap, spreads[row])
            # A shape in an even cloud may only be stretching, with its old end still in place.
            if excess > 4.5 or (mixed and not scale.even):
                moved.append(cluster)
                continue
            share = (
                1.0 if excess > 1 and not mixed else min(arrived[row] / points[row] / _MEMORY, 1.0)
            )
            place = (centre - (1 - share) * gap).astype(np.float32)
            origins[cluster] = Origin(place, origin.noise + share * (noise - origin.noise), centre)
        self._origins = origins
        return moved


def _is_mixed(outline: Outline, node: int, gap: Array, spread: float) -> bool:
    """Whether it stretches along the way that it moved: one topic leaving as another comes."""
    along = outline.members(node) @ (gap / np.linalg.norm(gap))
    return bool(along.var() > (_MOVED / 2 + 3 / len(gap)) * spread)
