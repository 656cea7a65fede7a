"""An id stays with its topic, and ends with it."""

import numpy as np
import pytest

from benchmarks.datasets import unit
from stream_cluster import Engine
from tests.auto.scenes import Scenes

every_scene = pytest.mark.parametrize(("seed", "dimension"), [(0, 64), (1, 384), (2, 128)])


class Stream:
    """Four topics that stay, and rows of a fifth that each test supplies."""

    def __init__(self, seed, dimension, window=600):
        self.scenes, self.engine = Scenes(seed, dimension), Engine(window=window, n_jobs=1)
        self.others = self.scenes.strangers(4)
        self.start, self.elsewhere = self.scenes.strangers(2)

    def send(self, *centres, cosine=0.7):
        """Returns the labels of the rows near `centres`."""
        own = self.scenes.near(np.array(centres), cosine)
        rest = self.scenes.near(np.repeat(self.others, 12, axis=0), 0.7)
        return self.engine.ingest(np.vstack([own, rest])).labels[: len(own)]

    def settle(self, rows=12):
        for _ in range(12):
            labels = self.send(*[self.start] * rows)
        (cluster,) = set(labels.tolist())
        assert cluster >= 0
        return cluster

    def turned(self, angle):
        return unit(np.cos(angle) * self.start[None] + np.sin(angle) * self.elsewhere)[0]


@every_scene
def test_a_topic_that_drifts_slowly_keeps_its_id(seed, dimension):
    stream = Stream(seed, dimension)
    cluster = stream.settle()
    for angle in np.linspace(0, np.pi / 4, 100):  # Over ten windows.
        assert set(stream.send(*[stream.turned(angle)] * 12)) == {cluster}


@every_scene
@pytest.mark.parametrize("cosine", [0.0, 0.75])
def test_a_topic_that_gives_way_to_another_ends(seed, dimension, cosine):
    stream = Stream(seed, dimension)
    cluster, successor = stream.settle(), stream.turned(np.arccos(cosine))
    for turn in range(26):
        new = min(turn, 12)
        labels = stream.send(*[successor] * new, *[stream.start] * (12 - new))
    (heir,) = set(labels.tolist())
    assert heir > cluster
    assert stream.engine.resolve(cluster) != heir


@every_scene
@pytest.mark.parametrize("step", [10, 150])
def test_a_burst_beside_a_small_topic_does_not_take_its_id(seed, dimension, step):
    stream = Stream(seed, dimension, window=3000)
    cluster, beside = stream.settle(rows=2), stream.turned(np.arccos(0.6))
    members = stream.engine.snapshot().labels == cluster
    for _ in range(150 // step):
        stream.send(*[beside] * step, cosine=0.85)
    for _ in range(4):
        old, new = stream.send(stream.start, beside)
    assert set(stream.engine.snapshot().labels[: len(members)][members]) == {cluster}
    assert old == cluster < new
