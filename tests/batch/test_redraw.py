import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from stream_cluster.batch import _refresh
from stream_cluster.batch._refresh import redraw
from tests.support import blob

pytestmark = [
    pytest.mark.parametrize("method", ["fcbg", "rosc"]),
    pytest.mark.filterwarnings("error"),
]


def draw(method, X, k, weights=None, seed=0):
    weights = np.ones(len(X), np.int32) if weights is None else weights
    return redraw(method, X.astype(np.float32), weights, k, seed)


def test_any_count_is_met_exactly(method):
    rng = np.random.default_rng(0)
    grid = np.indices((4, 4)).reshape(2, -1).T
    same_direction = np.ones((6, 2))  # Distinct as given, but equal once normalised.
    for X in (*(rng.normal(size=(n, 3)) for n in (1, 2, 3, 13)), grid, same_direction):
        weights = rng.choice([1, 1, 5000], len(X))
        for k in range(1, len(X) + 1):
            assert sorted(set(draw(method, X, k, weights))) == list(range(k))


def test_moons(method):
    X, y = make_moons(3000, noise=0.06, random_state=0)
    assert adjusted_rand_score(y, draw(method, X, 2)) >= 0.99


def test_a_large_count_is_drawn_in_sections(method, monkeypatch):
    monkeypatch.setattr(_refresh, "MOST_CLUSTERS_AT_ONCE", 10)
    X = np.concatenate([blob(seed, 20) for seed in range(30)])
    assert len(set(draw(method, X, 599))) == 599
    labels = draw(method, X, 30)
    assert len(set(labels)) == 30
    assert adjusted_rand_score(np.repeat(range(30), 20), labels) > 0.8


def test_a_seed_repeats(method):
    X = np.random.default_rng(0).normal(size=(300, 8))
    assert np.array_equal(draw(method, X, 7, seed=3), draw(method, X, 7, seed=3))
