"""Notice when a cluster has come to be about something else, so that its id can end.

Overlap alone would let an id slide from one topic to its neighbour. So each cluster has an
*anchor*: its centre as it has been, following a little with each item that is replaced. A topic
that drifts slowly pulls its anchor along; one that gives way to another leaves it behind.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import Array, Floats
from stream_cluster.clusters.auto.network import POINTS
from stream_cluster.clusters.auto.outline import Outline

_MEMORY = 2.0  # Turnovers of a cluster's items that its anchor averages over.
_MOVED = (
    0.12  # Of a cluster's spread. Neighbouring topics' centres are some three times that apart.
)
_FLOOR = 0.33
_JUMP = 3.0
_MIXED = 0.1


class Anchor(NamedTuple):
    centre: Floats
    noise: float  # The share of the spread that it is off by, for resting on few points.


class Anchors:
    """A cache: after a load, anchors start from where the clusters are."""

    def __init__(self) -> None:
        self._anchors: dict[int, Anchor] = {}

    def follow(self, events: Sequence[Event]) -> None:
        """A split narrows a meaning and a merge widens it. Neither replaces it."""
        for event in events:
            if event.kind == "split":
                self._anchors.pop(event.cluster, None)
            elif event.kind == "merged" and (own := self._anchors.get(event.cluster)) is not None:
                centre = own.centre.copy()
                for other, size in zip(event.others, event.other_sizes, strict=True):
                    theirs = self._anchors.get(other, own).centre
                    centre += min(size / event.size, 0.5) * (theirs - centre)
                self._anchors[event.cluster] = Anchor(centre, own.noise)

    def left_behind(self, outline: Outline, arrived: Array) -> list[int]:
        """The clusters no longer at their anchor. `arrived` counts each one's new points."""
        network, scale = outline.network, outline.scale
        points, anchors, moved = network.totals[:, POINTS], {}, []
        centres = network.sums / points[:, None] * scale.typical**0.5 + scale.centre
        spreads = network.spread * scale.typical
        for row, cluster in enumerate(outline.clusters.tolist()):
            now = Anchor(centres[row].astype(np.float32), 0.5 / points[row])
            anchor = self._anchors.get(cluster, now)
            gap = centres[row] - anchor.centre
            allowed = _MOVED * max(spreads[row], _FLOOR * scale.typical)
            excess = (gap @ gap / 2 - spreads[row] * (anchor.noise + now.noise)) / allowed
            if excess > 1:
                along = outline.members(row) @ (gap / np.linalg.norm(gap)).astype(np.float32)
                if excess > _JUMP or along.var() > _MIXED * network.spread[row]:
                    moved.append(cluster)
                    continue
                anchor, gap = now, gap * 0
            share = min(arrived[row] / points[row] / _MEMORY, 1.0)
            noise = anchor.noise + share * (now.noise - anchor.noise)
            anchors[cluster] = Anchor((anchor.centre + share * gap).astype(np.float32), noise)
        self._anchors = anchors
        return moved
