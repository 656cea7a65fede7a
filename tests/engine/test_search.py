"""The approximate search against brute force."""

import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.datasets import SyntheticEmbeddings
from stream_cluster import Engine
from stream_cluster.batch import FINCH
from stream_cluster.hierarchy import finch, means
from stream_cluster.neighbors import index, outliers
from tests.engine.oracles import recall
from tests.support import blob, labelled_set


def shuffled(name, rows):
    return np.random.default_rng(0).permutation(labelled_set(name)[0])[:rows]


def fed(X, batch=500, **settings):
    engine = Engine(**settings)
    for start in range(0, len(X), batch):
        engine.ingest(X[start : start + batch])
    return engine


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_recall_holds_through_turnovers_and_a_change_of_domain(metric):
    X = np.concatenate([shuffled("banking77", 8000), shuffled("stackoverflow", 8000)])
    assert recall(fed(X, window=5000, metric=metric).snapshot()) >= 0.97


def test_recall_holds_after_most_items_are_removed():
    engine = fed(shuffled("clinc150", 8000))
    engine.remove(np.random.default_rng(1).permutation(8000)[:6500])
    assert recall(engine.snapshot()) >= 0.97


def test_recall_holds_one_row_at_a_time():
    engine = fed(shuffled("banking77", 1500), batch=1, index="hnsw", window=1000)
    assert recall(engine.snapshot()) >= 0.97


def test_near_copies_hide_no_neighbours():
    crowd = blob(1, 2000, dimension=384, spread=1e-3)
    engine = fed(np.concatenate([crowd, shuffled("banking77", 3000)]), index="hnsw")
    snapshot = engine.snapshot()
    exact = fed(snapshot.vectors, index="exact").snapshot()
    assert (snapshot.first_neighbors == exact.first_neighbors)[2000:].mean() >= 0.97


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("rounded", [False, True])
def test_large_levels_are_close_to_exact_finch(metric, rounded, monkeypatch):
    monkeypatch.setattr(finch, "EXACT_UP_TO", 100)
    if rounded:
        monkeypatch.setattr(means, "_MOST_FLOAT_BYTES", 0)
    # Members of these far groups list only each other.
    islands = [
        blob(seed, 1, 384) + 0.001 * np.eye(384)[:20] * 1.2 ** np.arange(20)[:, None]
        for seed in range(3)
    ]
    X = np.unique(np.concatenate([shuffled("clinc150", 4000), *islands]).astype(np.float32), axis=0)
    X = np.random.default_rng(0).permutation(X)
    levels = fed(X, index="hnsw", metric=metric).snapshot().levels
    exact = FINCH(metric=metric).fit(X).levels_
    for level, floor in ((1, 0.95), (2, 0.9)):  # Each level magnifies the differences below it.
        assert normalized_mutual_info_score(levels[:, level], exact[:, level]) >= floor
        assert levels[:, level].max() == pytest.approx(exact[:, level].max(), rel=0.1)


def test_a_search_that_ends_in_the_wrong_topic_tries_again(monkeypatch):
    monkeypatch.setattr(index, "_SEEDS", 1)  # As lost as a usual search is among a million points.
    X, topics = SyntheticEmbeddings(64, topics=60).take(7000)
    monkeypatch.setattr(outliers, "_KEPT", 1)
    lost = []
    for thorough in (0, 2):
        monkeypatch.setattr(index, "_THOROUGH", thorough)
        nearest = fed(X[:6000], n_jobs=1).query(X[6000:], k=1).ids[:, 0]
        lost.append(np.mean(topics[nearest] != topics[6000:]))
    assert lost[0] > 0.02 and lost[1] <= lost[0] / 5
