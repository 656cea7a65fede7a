"""The deciding side: from the neighbour graph to the decisions about one change.

All that is kept here is a cache. After a load or a replay a new decider starts from the partition.
"""

from functools import partial
from typing import Any

import numpy as np

from stream_cluster.base.errors import RefreshError
from stream_cluster.base.results import Event
from stream_cluster.base.settings import Settings
from stream_cluster.base.types import NOISE, Array, Floats, Labels, Slots
from stream_cluster.clusters import novelty
from stream_cluster.clusters.alerts import Watch
from stream_cluster.clusters.auto import AutoMethod
from stream_cluster.clusters.corrections import Corrections
from stream_cluster.clusters.history import History
from stream_cluster.clusters.identity import Identity, Naming
from stream_cluster.clusters.joining import JoiningMethod, join
from stream_cluster.clusters.method import GraphChange, Regrouping
from stream_cluster.clusters.overview import Overview
from stream_cluster.clusters.partition import Decisions, Partition
from stream_cluster.clusters.refresh import Drawing, Frozen, Schedule, draws_in_batch
from stream_cluster.clusters.views import FrozenGraph, LiveGraph, StillGraph
from stream_cluster.compute.arrays import NO_SLOTS, distinct, where
from stream_cluster.compute.background import Background
from stream_cluster.neighbors.found import Lists
from stream_cluster.neighbors.graph import Relinked
from stream_cluster.window import Rows, WindowChange
from stream_cluster.window.keys import vector_keys

_LEAST_SURVIVING = 0.25  # Of a background drawing's points, for it to still describe the window.
_SET_APART_WITHIN = 4.0  # Further from granularity 1, a burst is not the scale that was asked for.
_NO_LISTS, _NO_LABELS = Lists.empty(0), np.empty(0, np.int64)


def _copy(live: LiveGraph, settings: Settings) -> StillGraph | None:
    """For a redraw beside the stream, unless the results are to repeat exactly."""
    return None if settings.n_jobs == 1 or live.graph.space.exact else StillGraph(live)


class Decider:
    def __init__(
        self,
        settings: Settings,
        live: LiveGraph,
        partition: Partition,
        corrections: Corrections,
        history: History,
    ) -> None:
        self._settings, self._live, self._window = settings, live, live.window
        self._partition, self._shaping = partition, corrections.shaping(live)
        self._method: AutoMethod | JoiningMethod = (
            JoiningMethod()
            if draws_in_batch(settings)
            else AutoMethod(
                settings.granularity, settings.min_cluster_size, partial(_copy, live, settings)
            )
        )
        self._identity = Identity(partition, live.weights, live.window.points.oldest_copy)
        self._overview = Overview(settings, live, partition, self._identity)
        self._watch = Watch(live, partition, history)
        self._drift = novelty.DriftWatch()
        self.schedule = Schedule(settings)
        self._identity_is_new = live.size > 0  # Its groups are not yet the method's.
        if live.size:
            self._method.restart(live, partition.groups[:-1].copy())
            self._method.undrawn = partition.undrawn

    @property
    def redraw(self) -> Background[Any] | None:
        return self._method.redraw if isinstance(self._method, AutoMethod) else None

    @property
    def background(self) -> list[Background[Any]]:
        """Work beside the stream that has not landed."""
        return [work for work in (self.redraw, self.schedule.latest) if work is not None]

    @property
    def has_result(self) -> bool:
        """Whether some has finished, and waits for a change to land in."""
        return self.schedule.finished or (self.redraw is not None and self.redraw.is_done)

    def close(self) -> None:
        self.schedule.close()
        if isinstance(self._method, AutoMethod):
            self._method.close()

    def frozen(self) -> Frozen:
        threads = self._live.graph.workers.count
        graph = FrozenGraph(self._live, self._window.items.rows(), threads, whole=True)
        return Frozen(graph, self._partition.groups[graph.slots])

    def decide(
        self,
        rows: Rows | None,
        change: WindowChange,
        relinked: Relinked,
        drawing: Drawing | None,
        typical_distance: float | None,
        ends_pieces: bool,
    ) -> Decisions:
        live, window, partition = self._live, self._window, self._partition
        vectors = np.empty((0, window.dimension or 0), np.float32) if rows is None else rows.vectors
        seen = GraphChange(
            change.added,
            change.dropped,
            change.reweighted,
            relinked.touched,
            ends_pieces=ends_pieces,
        )
        moves, events = self._method.update(live, self._shaping.guided(seen)), []
        survey = self._method.take_survey()
        partition.groups[moves.slots] = moves.groups  # A refresh may start from them.
        self._identity.absorb(change, window.points.capacity)

        drawn = drawing or self._scheduled_drawing(change)
        if isinstance(drawn, RefreshError):
            failure = Event(
                kind="refresh_failed", cluster=NOISE, time=window.clock, detail=str(drawn)
            )
            drawn, events = None, [failure]
        smallest = self._settings.min_cluster_size
        if drawn is not None:
            moves, smallest = self._adopt(drawn), 1 if drawn.imposed else smallest
        elif draws_in_batch(self._settings):
            smallest = partition.smallest
        partition.groups[moves.slots] = moves.groups  # Read from here on; applying repeats this.
        bursts = self._watch.bursts(change, moves, self._set_apart)
        if apart := [verdict.apart for verdict in bursts]:
            moved = distinct(np.concatenate([moves.slots, *apart]))
            moves = Regrouping(moved, partition.groups[moved])
        naming = self._name(moves, None if drawn else seen, smallest, survey is not None)
        naming, themes = self._overview.follow(
            naming, change, None if drawn else survey, drawing is not None, self._shaping.exempt
        )
        alerts, evidence = self._watch.alerts(bursts, self._identity)

        unstored = where(change.row_slots < 0)
        lists, unstored_labels = _NO_LISTS, _NO_LABELS
        if len(unstored):
            lists = live.graph.nearest(vectors[unstored], window.points.oldest_copy)
            unstored_labels = self._place(vectors[unstored], lists, settled=False)
        means = self._mean_distances(change, relinked.met, unstored, lists)
        scores, typical = novelty.score(means, typical_distance, window.items_seen - len(means))
        if typical_distance is not None and (rise := self._drift.rise(scores)):
            detail = "Mean novelty rose from {:.2f} to {:.2f}.".format(*rise)
            events.append(Event(kind="drift", cluster=NOISE, time=window.clock, detail=detail))

        slots = distinct(np.concatenate([moves.slots, naming.slots]))
        return Decisions(
            slots=slots,
            groups=partition.groups[slots],
            labels=self._identity.labels(slots),
            events=(*naming.events, *alerts, *events),
            evidence=evidence,
            themes=themes,
            lessons=self._shaping.settled,
            undrawn=self._method.undrawn,
            next_id=naming.next_id,
            smallest=smallest,
            unstored_labels=unstored_labels,
            novelty=scores,
            typical_distance=typical,
        )

    def predict(self, vectors: Floats) -> Labels:
        points = self._window.points
        slots = points.table.find(vector_keys(vectors))
        labels, unknown = self._partition.labels[slots], where(slots < 0)
        if len(unknown):
            lists = self._live.graph.nearest(vectors[unknown], points.oldest_copy)
            labels[unknown] = self._place(vectors[unknown], lists, settled=True)
        return labels

    def _scheduled_drawing(self, change: WindowChange) -> Drawing | RefreshError | None:
        schedule, window = self.schedule, self._window
        schedule.count(max(change.stored, len(change.left)))
        drawn = schedule.collect()
        if isinstance(drawn, Drawing) and self._is_outdated(drawn):
            # Another in the background would be overtaken too, so this batch waits for one.
            if self._live.size and draws_in_batch(self._settings):
                return schedule.run_now(self.frozen())
            drawn = None
        if drawn is None and self._live.size:
            clusters = len(+self._partition.sizes) if draws_in_batch(self._settings) else 0
            if schedule.due_now(len(window.items), window.items_seen, clusters):
                return schedule.run_now(self.frozen())
        if self._live.size and schedule.due_in_background():
            schedule.start(self.frozen())
        return drawn

    def _is_outdated(self, drawing: Drawing) -> bool:
        surviving = self._window.points.table.find(drawing.keys) >= 0
        return bool(surviving.mean() < _LEAST_SURVIVING)

    def _adopt(self, drawing: Drawing) -> Regrouping:
        """Take a drawing in, with what has arrived or left since its window was frozen."""
        live, slots = self._live, self._window.points.table.find(drawing.keys)
        groups, drawn = np.full(len(live.weights) + 1, NOISE, np.int32), slots >= 0
        groups[slots[drawn]] = drawing.groups[drawn]
        everyone = where(live.weights > 0)
        arrivals = np.setdiff1d(everyone, slots[drawn])
        join(groups, arrivals, live.neighbors)
        # Arrivals that no drawn point leads to stay with the group that they are in.
        unreached, present = arrivals[groups[arrivals] < 0], self._partition.groups
        kept = unreached[present[unreached] >= 0]
        groups[kept] = groups.max() + 1 + np.unique(present[kept], return_inverse=True)[1]
        join(groups, unreached[present[unreached] < 0], live.neighbors)
        self._method.restart(live, groups[:-1].copy())
        if drawing.automatic and self._shaping.sets_scale:
            nothing = self._shaping.guided(GraphChange(NO_SLOTS, NO_SLOTS, NO_SLOTS, NO_SLOTS))
            moves = self._method.update(live, nothing._replace(urgent=True))
            groups[moves.slots] = moves.groups
            self._method.take_survey()
        return Regrouping(everyone, groups[everyone])

    def _set_apart(self, slots: Slots) -> None:
        groups, settings = self._partition.groups, self._settings
        factor = max(settings.granularity, 1 / settings.granularity)
        if settings.n_clusters is not None or factor > _SET_APART_WITHIN:
            return
        if isinstance(self._method, AutoMethod):
            groups[slots] = self._method.set_apart(slots).groups
        else:
            groups[slots] = groups.max() + 1
            self._method.restart(self._live, groups[:-1].copy())

    def _name(
        self, moves: Regrouping, change: GraphChange | None, smallest: int, redrawn: bool
    ) -> Naming:
        live, groups = self._live, self._partition.groups
        if self._identity_is_new:
            everyone = where(live.weights > 0)
            moves, change = Regrouping(everyone, groups[everyone]), None
            self._identity_is_new = False
        return self._shaping.name(self._identity, moves, change, smallest, redrawn)

    def _place(self, vectors: Floats, lists: Lists, settled: bool) -> Labels:
        """Labels for outside vectors. Until it is `settled`, the partition's are out of date."""
        live, partition = self._live, self._partition
        if live.size == 0:
            return np.full(len(lists.neighbors), NOISE, np.int64)
        groups = self._method.place(live, *lists)
        # Corrections may divide a group, so its nearest member gives the label.
        fellow = partition.groups[lists.neighbors] == groups[:, None]
        members = lists.neighbors[np.arange(len(groups)), fellow.argmax(axis=1)]
        for row in where((groups >= 0) & ~fellow.any(axis=1)):
            members[row] = (partition.groups == groups[row]).argmax()
        labels = partition.labels[members] if settled else self._identity.labels(members)
        labels = np.where((groups >= 0) & (partition.groups[members] == groups), labels, NOISE)
        return self._shaping.place(vectors, lists.neighbors, groups, members, labels)

    def _mean_distances(
        self, change: WindowChange, met: Floats, unstored: Slots, lists: Lists
    ) -> Array:
        if len(change.added) == len(change.row_slots):
            return novelty.mean_distances(met)
        slots = change.row_slots
        distances, copies = np.empty((len(slots), met.shape[1]), np.float32), np.zeros_like(slots)
        distances[unstored] = lists.distances
        new = np.isin(slots, change.added)
        order = np.argsort(change.added)
        distances[new] = met[order[np.searchsorted(change.added, slots[new], sorter=order)]]
        known = ~new & (slots >= 0)
        distances[known] = self._live.distances[slots[known]]
        copies[known] = self._live.weights[slots[known]] - 1
        return novelty.mean_distances(distances, copies)
