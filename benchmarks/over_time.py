"""How early, how rightly and how rarely alerts come, on labelled texts given times of arrival.

python -m benchmarks.over_time [SET ...] [--topics 12] [--days 2] [--minutes 1]
"""

import argparse
import time
from unittest.mock import patch

import numpy as np

from benchmarks.datasets import labelled_set
from benchmarks.measuring import show
from stream_cluster import Engine
from stream_cluster.base.results import ALERTS
from stream_cluster.clusters.alerts import Watch

HOUR, DAY, A_DAY, BURST = 3_600, 86_400, 1_200, 60
BY_HOUR = 6 - 5 * np.cos((np.arange(24) - 1) * np.pi / 12)  # Noon is eleven times the night.


class Desk:
    """An engine that is sent rows of one set at given times."""

    def __init__(self, X, y, days):
        self.X, self.y = X, y
        self.engine = Engine(max_age=days * DAY, n_jobs=1)

    def alerts(self, rows, times, seconds):
        """Each alert of batches that long, with the rows sent so far and its cluster's topics."""
        order = np.argsort(times)
        rows, times, found = rows[order], times[order], []
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(times // seconds)) + 1):
            update = self.engine.ingest(self.X[rows[part]], ids=rows[part], timestamps=times[part])
            for event in update.events:
                if event.kind in ALERTS:
                    found.append((event, rows[: part[-1] + 1], self.y[self.members(event.cluster)]))
        return found

    def members(self, cluster):
        snapshot = self.engine.snapshot()
        return snapshot.ids[snapshot.labels == cluster]

    def labels(self):
        snapshot = self.engine.snapshot()
        return dict(zip(snapshot.ids.tolist(), snapshot.labels.tolist(), strict=True))


def traffic(rows, days, rng):
    rows = rng.permutation(rows)[: A_DAY * days]
    hours = rng.choice(24, len(rows), p=BY_HOUR / BY_HOUR.sum()) + rng.random(len(rows))
    return rows, rng.integers(days, size=len(rows)) * DAY + hours * HOUR


def took_an_older_id(before, after, burst):
    """Whether a cluster is now mostly the burst, while most of its earlier items are elsewhere."""
    for cluster in {after[row] for row in burst} - {-1}:
        now = [row for row, label in after.items() if label == cluster]
        kept = [after[row] == cluster for row in before if before[row] == cluster and row in after]
        if np.isin(now, burst).mean() > 0.5 and len(kept) >= 5 and np.mean(kept) < 0.5:
            return True
    return False


def burst_of(X, y, topic, known, options):
    """60 items in an hour: how many came before the alert, its kind, all alerts, and id theft."""
    rng, at = np.random.default_rng([topic, 1]), options.days * DAY + 10 * HOUR
    burst = rng.permutation(np.flatnonzero(y == topic))[:BURST]
    others = np.setdiff1d(np.flatnonzero((y >= 0) & (known | (y != topic))), burst)
    (rows, times), desk = traffic(others, options.days + 1, rng), Desk(X, y, options.days)
    desk.alerts(rows[times < at], times[times < at], 6 * HOUR)
    before, during = desk.labels(), (at <= times) & (times < at + HOUR)
    rows, times = np.r_[rows[during], burst], np.r_[times[during], at + HOUR * rng.random(BURST)]
    alerts = desk.alerts(rows, times, 60 * options.minutes)
    hits = [(event, sent) for event, sent, topics in alerts if np.mean(topics == topic) >= 0.5]
    delay = np.isin(hits[0][1], burst).sum() if hits else np.inf
    right = bool(alerts) and alerts[0][0].kind == ("spike" if known else "emerging")
    return delay, right, len(alerts), took_an_older_id(before, desk.labels(), burst.tolist())


def rise_of(X, y, topic, options):
    """Hours to the spike, when a topic comes five times as often for eight hours."""
    rng, at = np.random.default_rng([topic, 2]), options.days * DAY + 9 * HOUR
    rows, times = traffic(np.flatnonzero(y >= 0), options.days + 1, rng)
    desk, during = Desk(X, y, options.days), (at <= times) & (times < at + 8 * HOUR)
    desk.alerts(rows[times < at], times[times < at], 6 * HOUR)
    more = rng.permutation(np.setdiff1d(np.flatnonzero(y == topic), rows[times < at + 8 * HOUR]))
    more = more[: rng.poisson(4 * np.mean(y[y >= 0] == topic) * during.sum())]
    rows = np.r_[rows[during], more]
    times = np.r_[times[during], at + 8 * HOUR * rng.random(len(more))]
    for event, _, topics in desk.alerts(rows, times, 60 * max(options.minutes, 10)):
        if event.kind == "spike" and np.mean(topics == topic) >= 0.5:
            return (event.time - at) / HOUR
    return np.inf


def share_of_ingest(X, batch, count):
    """CPU time spent watching for bursts, over all that ingest takes."""
    spent, real = [], Watch.bursts

    def timed(*arguments):
        start = time.thread_time()
        bursts = real(*arguments)
        spent.append(time.thread_time() - start)
        return bursts

    X = X[np.random.default_rng(0).permutation(len(X))]
    with Engine(window=2_000, n_jobs=1) as engine:
        for start in range(0, 2_500, 500):
            engine.ingest(X[start : start + 500])
        with patch.object(Watch, "bursts", timed):
            began = time.thread_time()
            for start in range(2_500, 2_500 + count, batch):
                engine.ingest(X[start : start + batch])
            return sum(spent) / (time.thread_time() - began)


def measure(name, options):
    X, y = labelled_set(name)
    large = np.flatnonzero(np.bincount(y[y >= 0]) >= 2 * BURST)
    topics = large[np.linspace(0, len(large) - 1, min(options.topics, len(large))).astype(int)]
    for kind, known in (("new", False), ("known", True)):
        results = np.array([burst_of(X, y, topic, known, options) for topic in topics], float)
        delays, right, alerts, taken = results.T
        show(f"{name}, {kind} topic: items before the alert, median", np.median(delays))
        show(f"{name}, {kind} topic: share alerted within 20", np.mean(delays <= 20))
        show(f"{name}, {kind} topic: share of the right kind", right.mean())
        show(f"{name}, {kind} topic: alerts per burst", alerts.mean())
        show(f"{name}, {kind} topic: share that took an older id", taken.mean())
    hours = np.array([rise_of(X, y, topic, options) for topic in topics])
    show(f"{name}, fivefold rise: hours to the spike, median", np.median(hours))
    show(f"{name}, fivefold rise: share within 2 hours", np.mean(hours <= 2))
    show(f"{name}, fivefold rise: share within 8 hours", np.mean(hours <= 8))
    rows, times = traffic(np.flatnonzero(y >= 0), 9, np.random.default_rng(0))
    alerts = Desk(X, y, options.days).alerts(rows, times, 60 * max(options.minutes, 30))
    show(f"{name}, nothing happens: alerts a day, from the start", len(alerts) / 9)
    for batch, count in ((1, 500), (500, 4_000)):
        show(f"{name}, share of ingest in batches of {batch}", share_of_ingest(X, batch, count))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=["banking77", "clinc150"])
    parser.add_argument("--topics", type=int, default=12, help="How many burst, one at a time.")
    parser.add_argument("--days", type=int, default=2, help="The window.")
    parser.add_argument("--minutes", type=int, default=1, help="The length of a batch.")
    options = parser.parse_args()
    for name in options.sets:
        measure(name, options)
