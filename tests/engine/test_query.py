"""`query` against brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from stream_cluster import Engine, InputError, sharding
from stream_cluster.engine import query
from tests.sharding.in_process import InProcessActors
from tests.support import blob


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("k", [1, 10, 16, 17, 60, 1000])
def test_the_nearest_items_are_those_of_brute_force(metric, k, monkeypatch):
    monkeypatch.setattr(query, "_MOST_ITEMS_AT_ONCE", 50)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8)).astype(np.float32)[rng.integers(0, 200, 400)]  # With copies.
    engine = Engine(metric=metric, window=300)
    engine.ingest(X, ids=[f"item {row}" for row in range(400)])
    engine.remove(["item 200", "item 399"])
    snapshot, asked = engine.snapshot(), np.vstack([rng.normal(size=(20, 8)), X[-5:]])
    matches = engine.query(asked, k)

    table = cdist(asked, snapshot.vectors, metric)
    nearest = np.argsort(table.round(10), axis=1, kind="stable")[:, :k]
    assert matches.ids.tolist() == snapshot.ids[nearest].tolist()
    assert matches.distances == pytest.approx(np.take_along_axis(table, nearest, 1), abs=1e-5)
    assert matches.labels.tolist() == engine.predict(asked).tolist()
    assert engine.snapshot() is snapshot


def test_the_index_finds_nearly_all():
    X = np.vstack([blob(seed, 200) for seed in range(10)])
    engine, asked = Engine(index="hnsw").partial_fit(X[1:]), X[::40] * 1.5 + 0.01
    truth = np.argsort(cdist(asked, X[1:], "cosine"), axis=1)[:, :10]
    found = engine.query(asked).ids
    assert np.mean([np.isin(a, b).mean() for a, b in zip(found, truth, strict=True)]) > 0.95


def test_novelty_is_what_an_arrival_would_get():
    X = blob(1, 100)
    for row in (blob(1, 1, draw=5), blob(2, 1), X[:1]):
        engine = Engine().partial_fit(X)
        assert engine.query(row).novelty == pytest.approx(engine.ingest(row).novelty)


def test_an_empty_window_and_an_empty_query():
    matches = Engine().query(blob(1, 2))
    assert (matches.labels.tolist(), matches.novelty.tolist()) == ([-1, -1], [1, 1])
    assert matches.ids.shape == matches.distances.shape == (2, 0)
    assert Engine().partial_fit(blob(1, 20)).query(blob(1, 2)[:0]).ids.shape == (0, 10)


@pytest.mark.parametrize("k", [0, -1, 1001, 2.5, True, None, "3"])
def test_a_bad_k_is_refused(k):
    with pytest.raises(InputError, match="from 1 to 1,000"):
        Engine().query(blob(1, 2), k)


@pytest.mark.parametrize("k", [5, 40])
def test_shards_give_the_same(k, monkeypatch):
    monkeypatch.setattr(sharding, "RayActors", InProcessActors)
    X, asked = np.vstack([blob(1, 60), blob(2, 60)]), blob(1, 3, draw=7)
    with Engine(shards=2).partial_fit(X) as sharded:
        expected = Engine().partial_fit(X).query(asked, k)
        assert sharded.query(asked, k).ids.tolist() == expected.ids.tolist()
        assert len(sharded.questions(2)) == 2
