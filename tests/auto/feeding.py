"""Feed an engine and read its clusters."""

import numpy as np

from stream_cluster import Engine

RESHAPING = ("born", "merged", "split", "expired")


def feed(engine, X, batch):
    return [engine.ingest(X[start : start + batch]) for start in range(0, len(X), batch)]


def fed(X, batch=500, **settings):
    engine = Engine(n_jobs=1, **settings)
    feed(engine, X, batch)
    return engine


def labels_of(X, batch=500, **settings):
    return fed(X, batch, **settings).snapshot().labels


def sizes(labels):
    return sorted(np.unique(labels[labels >= 0], return_counts=True)[1].tolist())


def mixed(*parts, seed=0):
    return np.random.default_rng(seed).permutation(np.concatenate(parts))


def kinds(updates):
    return [event.kind for update in updates for event in update.events if event.kind in RESHAPING]


def relabels(updates):
    return sum(moved.old >= 0 for update in updates for moved in update.reassignments)
