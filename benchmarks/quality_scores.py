"""How a stream of labels is scored. Items at -1 are clusters of one; true label -1 is unscored."""

from typing import NamedTuple

import numpy as np
from scipy.stats import entropy, hypergeom
from sklearn.metrics import adjusted_rand_score, mutual_info_score

from benchmarks.measuring import batches
from stream_cluster import Engine

BATCH = 500
LAYERS = 4


class Run(NamedTuple):
    final: np.ndarray
    arrival: np.ndarray  # As each row was labelled when it came.
    novelty: np.ndarray
    relabels: float  # Away from a real cluster, per arrival, over the second half.
    rethemed: np.ndarray  # The same for each layer of themes, if they were counted.


def second_half(rows, size=BATCH):
    """From the middle batch on."""
    return slice(-(-rows // size) // 2 * size, rows)


def ari(truth, labels):
    labels = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def ami(one, other):
    """scikit-learn's takes a term per pair of groups: minutes. This takes one per pair of sizes."""
    rows, sizes = len(one), [np.unique(labels, return_counts=True)[1] for labels in (one, other)]
    b, times_b = (column[:, None] for column in np.unique(sizes[1], return_counts=True))
    expected = 0.0
    for a, times_a in zip(*np.unique(sizes[0], return_counts=True), strict=True):
        shared = np.arange(1, a + 1)
        chance = np.exp(hypergeom.logpmf(shared, rows, a, b))
        information = shared / rows * np.log(rows * shared / (a * b))
        expected += times_a * (times_b * chance * information).sum()
    most = np.mean([entropy(each) for each in sizes])
    return (mutual_info_score(one, other) - expected) / (most - expected)


def unplaced(truth, labels):
    return np.mean(labels[truth >= 0] < 0)


def clusters(labels):
    return len(np.unique(labels[labels >= 0]))


def batch_size(rows):
    """A short stream still comes in ten batches."""
    return min(BATCH, rows // 10)


def theme_changes(before, after):
    """For each layer, the items of both snapshots that left a theme for another or for none."""
    _, old, new = np.intersect1d(before.ids, after.ids, assume_unique=True, return_indices=True)
    changes = np.zeros(LAYERS)
    for layer, was in enumerate(before.themes[old].T):
        now = after.themes[new, layer] if layer < after.themes.shape[1] else -1
        changes[layer] = np.sum((was >= 0) & (was != now))
    return changes


def follow(engine, X, size, themes=False):
    """Feed the engine. Counting changes of theme takes a snapshot after each late batch."""
    late, updates, rethemed, before = second_half(len(X), size), [], np.zeros(LAYERS), None
    for batch in batches(X, size):
        updates.append(engine.ingest(batch))
        if themes and len(updates) * size >= late.start:
            after = engine.snapshot()
            rethemed += 0 if before is None else theme_changes(before, after)
            before = after
    moves = sum(r.old >= 0 for u in updates[late.start // size :] for r in u.reassignments)
    arrival = np.concatenate([u.labels for u in updates])
    novelty = np.concatenate([u.novelty for u in updates])
    arrivals = late.stop - late.start
    return Run(engine.snapshot().labels, arrival, novelty, moves / arrivals, rethemed / arrivals)


def stream(X, size=BATCH, **settings):
    with Engine(n_jobs=1, **settings) as engine:
        return follow(engine, X, size)


def final_ari(X, y):
    return ari(y, stream(X, batch_size(len(X))).final)


def best_layer_ari(truth, snapshot):
    return max(ari(truth, layer) for layer in (snapshot.labels, *snapshot.themes.T))
