"""Shapes come out whole, and topics divided."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons

from benchmarks.datasets import SyntheticEmbeddings, gaussian_blobs, shuffled
from benchmarks.quality_scores import ari
from tests.auto.feeding import fed, labels_of, sizes
from tests.support import labelled_set


@pytest.mark.parametrize("dimension", [2, 5, 32, 384])
@pytest.mark.parametrize("count", [1, 3, 20])
def test_gaussian_blobs(count, dimension):
    X, y = gaussian_blobs(count, dimension)
    labels = labels_of(X, metric="euclidean")
    assert len(sizes(labels)) == count
    assert (labels < 0).mean() < 0.005
    assert count == 1 or ari(y, labels) > 0.99


@pytest.mark.parametrize("batch", [100, 3000])
@pytest.mark.parametrize("noise", [0.05, 0.08])
def test_two_moons(noise, batch):
    X, y = make_moons(3000, noise=noise, random_state=0)
    assert ari(y, labels_of(X, batch, metric="euclidean")) > 0.95


@pytest.mark.parametrize("batch", [10, 500, 788])
def test_blobs_joined_by_necks(batch):
    X, y = shuffled(*labelled_set("small/aggregation"))
    assert ari(y, labels_of(X, batch, metric="euclidean")) > 0.95


def test_digits():
    X, y = shuffled(*load_digits(return_X_y=True))
    assert ari(y, labels_of(X)) > 0.75


def test_text_streamed_sorted_and_redrawn():
    X, y = shuffled(*labelled_set("tweet89"))
    engine, by_class = fed(X), np.argsort(y, kind="stable")
    assert ari(y, engine.snapshot().labels) > 0.78
    engine.refresh()
    assert ari(y, engine.snapshot().labels) > 0.78
    assert ari(y[by_class], labels_of(X[by_class])) > 0.78


def test_granularity_is_monotone():
    X, _ = shuffled(*labelled_set("tweet89"))
    counts = [len(sizes(labels_of(X, granularity=g))) for g in (0.1, 0.4, 1, 3, 10)]
    assert counts == sorted(set(counts))


def test_runs_repeat():
    X, _ = SyntheticEmbeddings(dimension=32, topics=40).take(1500)
    assert (labels_of(X, 100, window=800) == labels_of(X, 100, window=800)).all()


@pytest.mark.parametrize("dimension", [5, 128])
def test_a_large_blob_in_one_batch(dimension):
    X, _ = gaussian_blobs(1, dimension, rows=4000)
    assert len(sizes(labels_of(X, 4000, metric="euclidean"))) == 1


@pytest.mark.parametrize("name", ["coil20", "palm25"])
def test_image_classes_are_not_sewn_together(name):
    X, y = shuffled(*labelled_set(f"small/{name}"))
    assert ari(y, labels_of(X, 2000)) > 0.6


@pytest.mark.parametrize("far", [2, 5, 15])
def test_a_few_far_items_do_not_make_the_rest_one_cluster(far):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(40), 10))
    X = 4 * rng.normal(size=256) + rng.normal(size=(40, 256))[y] + rng.normal(size=(400, 256))
    odd = X.mean(axis=0) + 3 * rng.normal(size=256) + rng.normal(size=(far, 256))
    assert ari(y, labels_of(np.vstack([odd, X]), 100)[far:]) > 0.95
