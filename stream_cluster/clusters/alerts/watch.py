"""Watch the arrivals of each change for bursts. All that is kept here is a cache."""

import math
from collections.abc import Callable

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.alerts.burst import Verdict, gathered, judged
from stream_cluster.clusters.alerts.clumping import clumping
from stream_cluster.clusters.alerts.incidents import Incidents
from stream_cluster.clusters.alerts.likeness import is_topic
from stream_cluster.clusters.alerts.rhythm import DAY, is_habit
from stream_cluster.clusters.alerts.scan import EXCESS, FEWEST, scan
from stream_cluster.clusters.alerts.tally import Tally
from stream_cluster.clusters.history import History
from stream_cluster.clusters.identity import Identity
from stream_cluster.clusters.method import Regrouping
from stream_cluster.clusters.partition import Partition
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import grown
from stream_cluster.neighbors.found import LIST_LENGTH
from stream_cluster.window import WindowChange

_WARM_UP = 128  # Items that must be there to say what is usual.
_RECOUNT_AFTER = 1 / 8  # Of the window, so that the cost per arrival does not grow with it.
# Divided by a day's arrivals, the chance below which a run is a burst. A steady stream then raises
# an alert once in four days at most; a rarer one would be late for slow rises.
_CHANCE = 1 / 8
_LEAST_DAY, _DAY_WITHOUT_TIMES = 2_000, 100_000  # Arrivals.


class Watch:
    def __init__(self, live: LiveGraph, partition: Partition, history: History) -> None:
        self._live, self._window, self._partition = live, live.window, partition
        self._incidents = Incidents(live, partition, history)
        self._tally: Tally | None = None
        self._changes = self._moved = 0  # Items, since the tally was made.
        self._floors: Slots = np.empty(0, np.int32)
        self._muted = np.empty(0, bool)
        self._clumping, self._bar = np.empty(0), math.inf
        self._ages = np.empty(LIST_LENGTH, np.int32)

    def bursts(
        self, change: WindowChange, moves: Regrouping, set_apart: Callable[[Slots], None]
    ) -> list[Verdict]:
        """Those that call for an alert.

        `partition.groups` must hold the `moves`. `set_apart` makes points a group, there too.
        """
        arriving, tally = change.stored, self._tally
        self._changes += max(arriving, len(change.left))
        if len(moves.slots) > len(change.added):
            self._moved += int(self._live.weights[moves.slots].sum())
        if len(self._window.items) - arriving < _WARM_UP:
            self._tally = None
            return []
        if arriving == 0:
            return []
        if (
            tally is None
            or tally.is_void
            or self._changes + self._moved > _RECOUNT_AFTER * tally.count
            or (self._moved and self._incidents.due())
        ):
            tally = self._recount(arriving)
        tally.extend(self._partition.groups)
        if self._incidents.follow(tally):
            self._floors, self._muted = self._incidents.limits(tally)

        bursts = []
        ages = np.arange(arriving, 0, -1, dtype=np.int32)
        while (findings := self._findings(tally, tally.count - ages)) is not None:
            if self._moved:  # A group that has just split off would look new.
                tally = self._recount(arriving)
                continue
            best = int(findings[:, EXCESS].argmax())
            burst = self._judge(tally, tally.count - int(ages[best]), findings[best], set_apart)
            bursts += [] if burst is None else [burst]
            groups = tally.columns.groups[tally.count - ages]
            ages = ages[(findings[:, EXCESS] > 0) & (groups != groups[best])]
        return bursts

    def alerts(
        self, bursts: list[Verdict], identity: Identity
    ) -> tuple[list[Event], dict[int, Slots]]:
        """The events, once the groups are named, and the rows of each one's items."""
        events, evidence = [], {}
        for burst, is_new, _ in bursts:
            labels = identity.labels(burst.slots)
            clusters, counts = np.unique(labels[labels >= 0], return_counts=True)
            if len(clusters) == 0 or (cluster := int(clusters[counts.argmax()])) in evidence:
                continue
            evidence[cluster], seen = burst.rows[labels == cluster], len(burst.rows)
            events.append(
                Event(
                    kind="emerging" if is_new else "spike",
                    cluster=cluster,
                    size=identity.sizes[cluster],
                    time=self._window.clock,
                    detail=f"{seen:,} items arrived where {burst.expected:,.1f} were expected.",
                    seen=seen,
                    expected=round(float(burst.expected), 2),
                )
            )
        return events, evidence

    def _recount(self, arriving: int) -> Tally:
        tally = self._tally = Tally(self._window, self._partition.groups, arriving)
        self._changes = self._moved = 0
        self._clumping = clumping(tally.columns.groups[: tally.count])
        self._bar = math.log(_arrivals_a_day(tally) / _CHANCE)
        self._incidents.locate(tally, arriving)
        tally.extend(self._partition.groups)
        self._floors, self._muted = self._incidents.limits(tally)
        return tally

    def _findings(self, tally: Tally, places: Slots) -> Array | None:
        points, findings = self._window.points, np.empty((len(places), 4))
        found = scan(
            *tally.columns,
            tally.place_of,
            self._window.items.slots,
            self._live.neighbors,
            points.oldest_copy,
            points.weights,
            self._floors,
            self._muted,
            self._clumping,
            self._bar,
            places,
            self._ages,
            findings,
        )
        return findings if found else None

    def _judge(
        self, tally: Tally, place: int, finding: Array, set_apart: Callable[[Slots], None]
    ) -> Verdict | None:
        group = int(tally.columns.groups[place])
        burst = gathered(self._live, tally, self._partition.groups, place, finding)
        if len(burst.rows) < max(FEWEST, self._partition.smallest):
            return None
        if self._incidents.absorb(burst, tally):
            self._floors, self._muted = self._incidents.limits(tally)
        elif not is_habit(tally, group, tally.place_of[burst.rows]) and is_topic(
            self._live, burst.slots
        ):
            verdict = judged(self._live, tally, self._partition.groups, burst)
            if len(verdict.apart):
                set_apart(verdict.apart)
            if len(verdict.apart) or not self._muted[group : group + 1].any():
                self._incidents.open(burst, tally)
                self._moved += len(burst.rows)
                return verdict
        if group >= 0:
            self._floors = grown(self._floors, group + 1, 0)
            self._muted = grown(self._muted, group + 1, False)
            self._floors[group] = max(self._floors[group], tally.count)
        return None


def _arrivals_a_day(tally: Tally) -> float:
    """Or those of a whole window, if that takes longer."""
    first, last = tally.columns.times[[0, tally.count - 1]].tolist()
    if not 0 < last - first < math.inf:
        return max(tally.count, _DAY_WITHOUT_TIMES)
    return max(tally.count * DAY / (last - first), tally.count, _LEAST_DAY)
