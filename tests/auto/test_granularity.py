"""`granularity` runs from one cluster to near-copies, and never backwards."""

import numpy as np
import pytest

from benchmarks.quality_scores import ari
from tests.auto.feeding import fed, feed, labels_of, sizes
from tests.auto.scenes import Scenes

VALUES = (0.001, 0.01, 0.1, 0.3, 1, 3, 10, 100, 1000)


def groups(labels):
    return len(sizes(labels)) + np.sum(labels < 0)


SCENES = {
    "families": lambda scenes: scenes.families(3, 3, 40)[0],
    "bursts": lambda scenes: scenes.bursts(6, 8, 8)[0],
    "log lines": lambda scenes: scenes.log_lines(6, 6, 400)[0],
    "a narrow model": lambda scenes: scenes.narrowed(scenes.topics([60] * 6)[0], 0.8),
}


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_higher_is_never_coarser(scene, metric):
    X = SCENES[scene](Scenes(0, 96))
    runs = [labels_of(X, 200, granularity=value, metric=metric) for value in VALUES]
    counts = [groups(labels) for labels in runs]
    assert counts == sorted(counts)
    assert counts[0] == 1
    # Only a burst's frames are nearly equal.
    assert max(sizes(runs[-1]), default=0) <= (8 if scene == "bursts" else 0)


@pytest.mark.parametrize("blur", ["noise", "length", "float16"])
def test_the_finest_clusters_are_near_copies(blur):
    X, _ = Scenes(0, 128).resent(4, 15, 6, blur)
    directions = X / np.linalg.norm(X, axis=1, keepdims=True)
    originals = (directions @ directions.T > 0.999).argmax(axis=1)
    assert ari(originals, labels_of(X, 100, granularity=1000)) == 1


def test_a_running_engine_follows_a_new_value():
    X, _ = Scenes(0, 64).families(3, 3, 300)
    engine = fed(X[:1500], 100, window=500)
    usual = len(sizes(engine.snapshot().labels))
    feed(engine.set_params(granularity=0.001), X[1500:1700], 100)
    assert usual > len(sizes(engine.snapshot().labels)) == 1
    feed(engine.set_params(granularity=1), X[1700:], 100)
    assert len(sizes(engine.snapshot().labels)) == usual
