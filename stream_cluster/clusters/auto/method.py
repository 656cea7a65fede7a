"""The automatic method, batch by batch.

Arrivals join their neighbours' group at once. All groups are redrawn whenever a fixed share of the
window has changed, so the work per arrival does not grow with the window.
"""

import numpy as np

from stream_cluster.base.types import NOISE, Floats, Slots
from stream_cluster.clusters.auto import votes
from stream_cluster.clusters.auto.drawing import redrawn
from stream_cluster.clusters.auto.loyalty import firmness
from stream_cluster.clusters.auto.network import commonest
from stream_cluster.clusters.auto.scale import SAMPLE, Scale
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Graph, GraphChange, Regrouping
from stream_cluster.compute.arrays import NO_SLOTS, distinct, grown, where
from stream_cluster.neighbors.found import LIST_LENGTH

REDRAW_AFTER = 1 / 8  # Of the window. Redrawing more often costs time and gains little.


def redraw_after(points: int) -> float:
    """How many changes make a redraw due.

    A tiny window could not share out a redraw's fixed cost, and a large one changes slowly.
    """
    return max(
        min(points / 2, 2 * LIST_LENGTH), REDRAW_AFTER * points, 2 * REDRAW_AFTER * points - SAMPLE
    )


class AutoMethod:
    def __init__(self, granularity: float, min_cluster_size: int) -> None:
        self._granularity, self._smallest = granularity, min_cluster_size
        self._groups: Slots = NO_SLOTS
        self.undrawn = 0  # Saved, so that a program that loads for each batch redraws too.
        self._unused = self._drawn = 0  # Groups from `_drawn` on were founded since the redraw.
        self._scale: Scale | None = None
        self._survey: Survey | None = None

    def update(self, graph: Graph, change: GraphChange) -> Regrouping:
        groups = self._groups = grown(self._groups, len(graph.weights), NOISE)
        groups[change.dropped] = NOISE
        if graph.size == 0:
            self._scale = None
            return Regrouping(NO_SLOTS, NO_SLOTS)
        self.undrawn += max(len(change.added), len(change.dropped), len(change.reweighted) // 2)
        moved = change.added if self._scale is None else self._join(graph, change.added)
        if self._scale is None or self.undrawn >= redraw_after(graph.size) or change.urgent:
            moved = distinct(np.concatenate([moved, self._redraw(graph, change)]))
        return Regrouping(moved, groups[moved])

    def restart(self, graph: Graph, groups: Slots) -> None:
        live = where(graph.weights > 0)
        self._groups, self.undrawn = groups, 0
        self._unused = self._drawn = int(groups.max(initial=NOISE)) + 1
        self._scale = Scale.of(graph, live, graph.distances[live, 0])

    def place(self, graph: Graph, neighbors: Slots, distances: Floats) -> Slots:
        assert self._scale is not None
        cast = votes.votes_of(self._scale, neighbors, distances, graph.distances)
        return votes.favourites(self._groups, neighbors, cast)

    def take_survey(self) -> Survey | None:
        """The last update's, if that was a redraw. It is large, so it is not kept."""
        survey, self._survey = self._survey, None
        return survey

    def set_apart(self, slots: Slots) -> Regrouping:
        """Make these points a group now. Redraws treat it as any other."""
        self._groups[slots] = self._unused
        self._unused += 1
        return Regrouping(slots, self._groups[slots])

    def _join(self, graph: Graph, arrivals: Slots) -> Slots:
        """Returns them, and the earlier points that a group founded since the redraw takes in."""
        assert self._scale is not None
        groups, neighbors = self._groups, graph.neighbors[arrivals]
        cast = votes.votes_of(self._scale, neighbors, graph.distances[arrivals], graph.distances)
        self._unused = votes.join(groups, arrivals, neighbors, cast, self._unused)
        founding = groups[arrivals] >= self._drawn
        if not founding.any():
            return arrivals
        near = distinct(neighbors[founding][cast[founding] > 0])
        wanted = self.place(graph, graph.neighbors[near], graph.distances[near])
        drawn_in = (wanted >= self._drawn) & (wanted != groups[near])
        groups[near[drawn_in]] = wanted[drawn_in]
        return distinct(np.concatenate([arrivals, near[drawn_in]]))

    def _redraw(self, graph: Graph, change: GraphChange) -> Slots:
        """Returns the points whose group changed."""
        held = firmness(graph)
        held[change.added] = 0
        survey = Survey(graph, self._groups, self._smallest, self._granularity, held)
        groups = redrawn(survey, self._granularity, change.hints())[0][survey.point_of]
        self._survey, self._scale, self.undrawn = survey, survey.scale, 0
        old = self._groups[survey.live]
        new = self._groups[survey.live] = _numbered_like(groups, old)
        self._unused = self._drawn = int(new.max()) + 1
        return np.asarray(survey.live[new != old])


def _numbered_like(groups: Slots, old: Slots) -> Slots:
    """Groups keep the number that most of their points had, so that few moves are recorded."""
    sizes = np.bincount(groups)
    wanted = commonest(groups, old + 1, np.ones(len(old))) - 1
    order = np.argsort(-sizes, kind="stable")
    numbers = np.full(len(sizes), NOISE, np.int32)
    kept, first = np.unique(wanted[order], return_index=True)
    numbers[order[first]] = kept
    free = np.setdiff1d(np.arange(len(sizes) + len(kept)), kept)
    numbers[numbers < 0] = free[: np.sum(numbers < 0)]
    return np.asarray(numbers[groups])
