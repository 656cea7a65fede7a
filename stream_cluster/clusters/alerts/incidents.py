"""Bursts that have had their alert, so that none has a second.

An incident is known by items, since ids and groups change under it. It is over once a whole
stretch of the stream has brought far fewer of its kind, and forgotten when its items have left.
"""

import numpy as np

from stream_cluster.base.results import ALERTS
from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.alerts.burst import Burst
from stream_cluster.clusters.alerts.likeness import SAMPLE, is_same
from stream_cluster.clusters.alerts.scan import RISE
from stream_cluster.clusters.alerts.tally import Tally
from stream_cluster.clusters.history import History
from stream_cluster.clusters.partition import Partition
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import NO_SLOTS, distinct, spread

_PART = 1 / 4  # A group that holds this share of a burst's items belongs to its incident.
_LOOK_BACK = 2_048  # Arrivals that are searched for an incident's latest items.
_CALM_SPANS = 4  # A stretch is this many times what it took to notice the burst,
_CALM_LEAST = 128  # and at least this many arrivals, so that a lull is not taken for the end.


class Incident:
    """Moments are counted in `items_seen`."""

    def __init__(self, ids: Array, told: int, span: int) -> None:
        self.parts, self.groups = [spread(ids, SAMPLE)], NO_SLOTS
        self.stretch = max(_CALM_SPANS * span, _CALM_LEAST)
        self.told, self.checked, self.is_over = told, told, False
        self._peak = 0.0

    def observe(self, tally: Tally, start: int, stop: int) -> None:
        """Take in the arrivals since it was last checked."""
        share = self.share(tally, start, stop)
        self._peak = max(self._peak, share)
        self.is_over = share <= max(self._peak / RISE**2, self.usual(tally) * RISE**0.5)

    def share(self, tally: Tally, start: int, stop: int) -> float:
        groups = tally.columns.groups[max(start, 0) : stop]
        return float(np.isin(groups, self.groups).sum() / max(len(groups), 1))

    def usual(self, tally: Tally) -> float:
        """Its share of the whole window."""
        last = tally.last[self.groups[self.groups < len(tally.last)]]
        return float((tally.columns.earlier[last[last >= 0]] + 1).sum() / tally.count)


class Incidents:
    def __init__(self, live: LiveGraph, partition: Partition, history: History) -> None:
        self._live, self._window, self._partition = live, live.window, partition
        self._all: list[Incident] = []
        self._told = [dated for dated in history.events if dated.event.kind in ALERTS]

    def locate(self, tally: Tally, arriving: int) -> None:
        """Find the incidents' groups in a new tally, which ends before the `arriving` items."""
        recalled = self._recall(tally, arriving)
        self._all += recalled
        for incident in self._all:
            parts = [self._groups_of(ids) for ids in incident.parts]
            incident.groups = distinct(np.concatenate(parts))
        self._all = [incident for incident in self._all if len(incident.groups)]
        now = self._window.items_seen - arriving
        for incident in recalled:
            while not incident.is_over and incident.checked + incident.stretch <= now:
                start = tally.count - (now - incident.checked)
                incident.observe(tally, start, start + incident.stretch)
                incident.checked += incident.stretch

    def due(self) -> list[Incident]:
        """The lasting incidents that a stretch has gone by for."""
        now = self._window.items_seen
        return [one for one in self._all if not one.is_over and now - one.checked >= one.stretch]

    def follow(self, tally: Tally) -> bool:
        """Whether an incident has just ended."""
        due = self.due()
        for incident in due:
            incident.observe(tally, self._place(tally, incident), tally.count)
            incident.checked = self._window.items_seen
        return any(incident.is_over for incident in due)

    def limits(self, tally: Tally) -> tuple[Slots, Array]:
        """By group: the place before which no new burst can start, and whether one is going on."""
        floors, muted = np.zeros(len(tally.last), np.int32), np.zeros(len(tally.last), bool)
        for incident in self._all:
            groups = incident.groups[incident.groups < len(floors)]
            floors[groups] = np.maximum(floors[groups], self._place(tally, incident))
            muted[groups] |= not incident.is_over
        return floors, muted

    def absorb(self, burst: Burst, tally: Tally) -> bool:
        """Whether the burst belongs to an incident, which then takes it in."""
        items = self._window.items
        for incident in reversed(self._all):
            if incident.is_over and burst.start >= self._place(tally, incident):
                continue
            # It must be busy itself, or a past alert would hide a neighbouring topic's burst.
            if incident.share(tally, burst.start, tally.count) < min(
                RISE * incident.usual(tally), 1 / RISE
            ):
                continue
            # What has come since may show more of it than the items that raised the alert.
            since = tally.live(tally.count - self._window.items_seen + incident.told, burst.start)
            since = items.slots[since[-_LOOK_BACK:]]
            since = since[np.isin(self._partition.groups[since], incident.groups)]
            known = spread(np.concatenate([self._slots_of(incident.parts[0]), since]), SAMPLE)
            everyone = items.slots[spread(tally.columns.rows[: burst.start], SAMPLE)]
            if len(known) and is_same(self._live, burst.slots, known, everyone[everyone >= 0]):
                ids = spread(items.ids[burst.rows], SAMPLE)
                if len(more := np.setdiff1d(self._groups_of(ids), incident.groups)):
                    incident.parts.append(ids)
                    incident.groups = np.concatenate([incident.groups, more])
                return True
        return False

    def open(self, burst: Burst, tally: Tally) -> None:
        ids, span = self._window.items.ids[burst.rows], tally.count - burst.start
        incident = Incident(ids, self._window.items_seen, span)
        incident.groups = self._groups_of(incident.parts[0])
        self._all.append(incident)

    def _place(self, tally: Tally, incident: Incident) -> int:
        return tally.count - (self._window.items_seen - incident.checked)

    def _slots_of(self, ids: Array) -> Slots:
        rows = self._window.find(ids)
        return np.asarray(self._window.items.slots[rows[rows >= 0]])

    def _groups_of(self, ids: Array) -> Slots:
        groups = self._partition.groups[self._slots_of(ids)]
        found, counts = np.unique(groups, return_counts=True)
        return np.asarray(
            found[(counts >= min(_PART * len(groups), counts.max(initial=0))) & (found >= 0)]
        )

    def _recall(self, tally: Tally, arriving: int) -> list[Incident]:
        """The incidents of the alerts from before a load or a replay."""
        window, recalled = self._window, []
        for _, told, event in self._told:
            place = tally.count - (window.items_seen - arriving - told)
            rows, cluster = tally.live(0, max(place, 0)), self._partition.resolve(event.cluster)
            rows = rows[self._partition.labels[window.items.slots[rows]] == cluster]
            if cluster >= 0 and len(rows := rows[-(event.seen or 1) :]):
                span = place - int(tally.place_of[rows[0]])
                recalled.append(Incident(window.items.ids[rows], told, span))
        self._told = []
        return recalled
