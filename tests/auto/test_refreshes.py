"""A plain refresh keeps only what is better. A named one redraws everything."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

from benchmarks.datasets import gaussian_blobs, shuffled
from benchmarks.quality_scores import ari
from tests.auto.feeding import fed, kinds, relabels, sizes
from tests.auto.scenes import Scenes
from tests.support import labelled_set

RIGHT_ALREADY = {
    "topics among strangers": lambda: Scenes(0, 128).topics([200, 60, 20, 8], strangers=100)[0],
    "near-copies": lambda: Scenes(1, 64).resent(6, 20, 5, "noise")[0],
    "blobs": lambda: gaussian_blobs(8, 5, rows=800)[0],
    "moons": lambda: make_moons(1000, noise=0.05, random_state=0)[0],
}


@pytest.mark.parametrize("name", RIGHT_ALREADY)
def test_a_plain_refresh_leaves_right_clusters_alone(name):
    engine = fed(RIGHT_ALREADY[name](), 200, metric="euclidean")
    update = engine.refresh()
    assert (kinds([update]), update.reassignments) == ([], ())


@pytest.mark.parametrize("name", ["tweet89", "small/coil20"])
def test_a_plain_refresh_does_no_harm(name):
    X, y = shuffled(*labelled_set(name))
    engine = fed(X, 250)
    before = ari(y, engine.snapshot().labels)
    assert relabels([engine.refresh()]) < 0.1 * len(X)
    assert ari(y, engine.snapshot().labels) > before - 0.02


@pytest.mark.parametrize("method", ["fcbg", "rosc"])
def test_a_named_refresh_redraws_everything_and_a_plain_one_recovers(method):
    X, y = Scenes(0, 64).topics([50] * 8)
    engine = fed(X)
    engine.refresh(method, n_clusters=3)
    labels = engine.snapshot().labels
    assert len(sizes(labels)) == 3
    assert np.all(labels >= 0)
    engine.refresh()
    assert ari(y, engine.snapshot().labels) == 1
