"""Streams of loose blobs, written as the topic of each row."""

import numpy as np

from stream_cluster import Engine
from stream_cluster.base.results import ALERTS

DAY, HOUR = 86_400, 3_600
TOPICS, NEW = 20, 20
_CENTRES = np.random.default_rng(0).normal(size=(TOPICS + 5, 32))


def vectors(topics, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(topics), 32))
    return (_CENTRES[topics] + 0.4 * noise).astype(np.float32)


def usual(count, seed=0):
    return np.random.default_rng(seed).integers(TOPICS, size=count)


def burst(topic, count=60, among=90, seed=1):
    return np.random.default_rng(seed).permutation(np.r_[usual(among, seed), [topic] * count])


class Run:
    """An engine, the topic of each id, and its alerts with the topic that each was on."""

    def __init__(self, batch=10, **settings):
        self.engine = Engine(**{"n_jobs": 1, "index": "exact", "window": 2000} | settings)
        self.batch, self.topics = batch, np.empty(0, int)
        self.events, self.alerts = [], []

    def feed(self, topics, times=None, batch=None, X=None):
        first, batch = len(self.topics), batch or self.batch
        X = vectors(topics, first) if X is None else X
        self.topics = np.r_[self.topics, topics]
        for start in range(0, len(topics), batch):
            part = np.arange(start, min(start + batch, len(topics)))
            update = self.engine.ingest(
                X[part],
                ids=first + part,
                timestamps=None if times is None else times[part],
                metadata=[{"text": f"about subject{chr(97 + t)}"} for t in topics[part]],
            )
            for event in update.events:
                if event.kind in ALERTS:
                    self.events.append(event)
                    self.alerts.append((event.kind, self._topic_of(event.cluster)))
        return self

    def _topic_of(self, cluster):
        snapshot = self.engine.snapshot()
        counts = np.bincount(self.topics[snapshot.ids[snapshot.labels == cluster]])
        return int(counts.argmax()) if counts.max() >= counts.sum() / 2 else None


def warmed(**settings):
    return Run(**settings).feed(usual(1500), batch=250)
