"""The automatic method, batch by batch.

Arrivals join their neighbours' group at once. All groups are redrawn whenever a fixed share of the
window has changed, so the work per arrival does not grow with the window. A large window is redrawn
from a copy, beside the stream, and the result lands in a later change.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import NOISE, Array, Floats, Slots
from stream_cluster.clusters.auto import votes
from stream_cluster.clusters.auto.redraw import Redraw, Redrawn, caught_up
from stream_cluster.clusters.auto.scale import SAMPLE, STRUCTURED, Scale
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Graph, GraphChange, Regrouping, Surveyable
from stream_cluster.compute.arrays import NO_SLOTS, distinct, grown, where
from stream_cluster.compute.background import Background
from stream_cluster.compute.workers import serial_blas
from stream_cluster.neighbors.found import LIST_LENGTH

REDRAW_AFTER = 1 / 8  # Of the window. Redrawing more often costs time and gains little.

# Choosing the scale is most of a redraw's work, and in a large window the choice changes slowly.
JUDGE_AFTER = 1 / 2
_ALWAYS_JUDGED = 4 * SAMPLE  # Points.


def redraw_after(points: int) -> float:
    """How many changes make a redraw due.

    A tiny window could not share out a redraw's fixed cost, and a large one changes slowly.
    """
    return max(
        min(points / 2, 2 * LIST_LENGTH), REDRAW_AFTER * points, 2 * REDRAW_AFTER * points - SAMPLE
    )


class _Running(NamedTuple):
    work: Background[Redrawn]
    undrawn: int  # When it began, as is the next.
    unused: int


class AutoMethod:
    def __init__(
        self,
        granularity: float,
        min_cluster_size: int,
        copy_of_graph: Callable[[], Surveyable | None] = lambda: None,
    ) -> None:
        """Redraws run beside the stream whenever `copy_of_graph` gives one."""
        self._granularity, self._smallest = granularity, min_cluster_size
        self._copy_of_graph = copy_of_graph
        self._groups: Slots = NO_SLOTS
        self.undrawn = 0  # Saved, so that a program that loads for each batch redraws too.
        self._unused = self._drawn = 0  # Groups from `_drawn` on were founded since the redraw.
        self._scale: Scale | None = None
        self._survey: Survey | None = None
        self._prices: Floats = np.empty(0, np.float32)
        self._unjudged = 0.0  # Changes since the scale was chosen.
        self._is_steady = False  # Where topics come and go, the scale is chosen each time.
        self._running: _Running | None = None
        self._new: Array = np.empty(0, bool)  # Slots that came or went since that began.

    @property
    def redraw(self) -> Background[Redrawn] | None:
        """The one that has yet to land."""
        return self._running and self._running.work

    def update(self, graph: Graph, change: GraphChange) -> Regrouping:
        groups = self._groups = grown(self._groups, len(graph.weights), NOISE)
        groups[change.dropped] = NOISE
        if graph.size == 0:
            self._scale = None
            self.close()
            return Regrouping(NO_SLOTS, NO_SLOTS)
        changes = max(len(change.added), len(change.dropped), len(change.reweighted) // 2)
        self.undrawn += changes
        self._unjudged += changes
        self._prices = grown(self._prices, len(groups), 0)
        self._prices[change.added] = 0
        moved = change.added if self._scale is None else self._join(graph, change.added)
        if len(redrawn := self._redraw_if_due(graph, change, changes)):
            moved = distinct(np.concatenate([moved, redrawn]))
        return Regrouping(moved, self._groups[moved])

    def restart(self, graph: Graph, groups: Slots) -> None:
        self.close()
        live = where(graph.weights > 0)
        self._groups, self.undrawn, self._prices = groups, 0, self._prices[:0]
        self._unused = self._drawn = int(groups.max(initial=NOISE)) + 1
        self._scale = Scale.of(graph, live, graph.distances[live, 0])

    def close(self) -> None:
        """Call off the redraw that may be running."""
        running, self._running = self._running, None
        if running is not None:
            running.work.close()
            self._unjudged = math.inf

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
        if not np.count_nonzero(founding):
            return arrivals
        near = distinct(neighbors[founding][cast[founding] > 0])
        wanted = self.place(graph, graph.neighbors[near], graph.distances[near])
        drawn_in = (wanted >= self._drawn) & (wanted != groups[near])
        groups[near[drawn_in]] = wanted[drawn_in]
        return distinct(np.concatenate([arrivals, near[drawn_in]]))

    def _redraw_if_due(self, graph: Graph, change: GraphChange, changes: int) -> Slots:
        """Returns the points whose group changed."""
        due, running = redraw_after(graph.size), self._running
        is_needed = self._scale is None or change.urgent
        # A large batch is told its clusters by a redraw of its own.
        cannot_wait = is_needed or change.ends_pieces or changes >= max(due, graph.size / 4)
        if running is not None:
            self._new = grown(self._new, len(self._groups), False)
            self._new[change.added] = self._new[change.dropped] = True
            if not cannot_wait and self.undrawn - running.undrawn >= due:
                running.work.wait()
            if cannot_wait or running.work.is_lost:
                self.close()
                return self._redraw_now(graph, change)
            return self._land(graph, running) if running.work.is_done else NO_SLOTS
        if self.undrawn < due and not is_needed:
            return NO_SLOTS
        # One that was due before this method had drawn anything was cut short, and may be again.
        cannot_wait = cannot_wait or (self.undrawn - changes >= due and not self._prices.any())
        if cannot_wait or (copy := self._copy_of_graph()) is None:
            return self._redraw_now(graph, change)
        work = Background(self._redraw(copy, change, NO_SLOTS).run, "stream-cluster-redraw")
        self._running = _Running(work, self.undrawn, self._unused)
        self._new = np.zeros(len(self._groups), bool)
        return NO_SLOTS

    def _redraw_now(self, graph: Graph, change: GraphChange) -> Slots:
        with serial_blas():
            drawn = self._redraw(graph, change, change.added).run()
        groups = np.full(len(self._groups), NOISE, np.int32)
        groups[drawn.survey.live], self.undrawn = drawn.groups, 0
        return self._adopt(drawn, groups)

    def _redraw(self, graph: Surveyable, change: GraphChange, unpublished: Slots) -> Redraw:
        hints, size = change.hints(), graph.size
        keeps_scale = (
            size > _ALWAYS_JUDGED
            and hints is None
            and (self._is_steady or graph.turnovers <= 0)
            and self._unjudged < JUDGE_AFTER * size
            and np.count_nonzero(self._groups >= self._drawn) < STRUCTURED * size  # New topics.
            and self._prices.any()
        )
        if not keeps_scale:  # A scale that hints have set must not outlast them.
            self._unjudged = 0.0 if hints is None else math.inf
        prices = self._prices.copy() if keeps_scale else None
        groups = self._groups.copy()
        return Redraw(graph, groups, unpublished, prices, hints, self._granularity, self._smallest)

    def _land(self, graph: Graph, running: _Running) -> Slots:
        drawn, self._running = running.work.result(), None
        drawn.survey.left = self._new[drawn.survey.slots]
        self.undrawn -= running.undrawn
        moved = self._adopt(drawn, caught_up(drawn, graph, self._groups, self._new, running.unused))
        self._prices[self._new] = 0
        return moved

    def _adopt(self, drawn: Redrawn, groups: Slots) -> Slots:
        moved, self._groups = where(groups != self._groups), groups
        self._survey, self._scale = drawn.survey, drawn.survey.scale
        self._is_steady = drawn.survey.firmest > 1
        self._prices[drawn.survey.live] = drawn.prices
        self._drawn = int(drawn.groups.max()) + 1
        self._unused = max(self._drawn, int(groups.max()) + 1)
        return moved
