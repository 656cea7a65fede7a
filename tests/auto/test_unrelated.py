"""What is related to nothing has no cluster: on arrival, later on, and in `predict`."""

import numpy as np
import pytest

from benchmarks.datasets import shuffled
from tests.auto.feeding import fed, feed
from tests.auto.scenes import Scenes
from tests.support import labelled_set


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize(
    ("dimension", "sizes", "floor"),
    [(128, [80] * 6, 0), (384, [15] * 3, 0), (384, [40] * 12, 0.8), (1024, [300, 30, 10], 0.3)],
)
def test_strangers_get_no_cluster_and_members_get_theirs(metric, dimension, sizes, floor):
    scenes = Scenes(dimension, dimension)
    X, y = scenes.topics([size + 5 for size in sizes], strangers=60)
    X, late = scenes.narrowed(X, floor), y < 0
    for topic in range(len(sizes)):
        late[np.flatnonzero(y == topic)[:5]] = True
    engine = fed(X[~late], 100, metric=metric)
    cluster_of = dict(zip(y[~late], engine.snapshot().labels, strict=True)) | {-1: -1}
    assert len(set(cluster_of.values())) == len(sizes) + 1

    expected = [cluster_of[topic] for topic in y[late]]
    assert engine.predict(X[late]).tolist() == expected
    assert [label for u in feed(engine, X[late], 7) for label in u.labels] == expected
    engine.refresh()
    assert engine.snapshot().labels[-len(expected) :].tolist() == expected


def test_headlines_are_not_put_in_banking_clusters():
    banking, news = (shuffled(*labelled_set(name))[0] for name in ("banking77", "googlenews"))
    engine = fed(banking[:3000], 1000)
    assert np.mean(engine.predict(news[:1000]) >= 0) < 0.05
    assert np.mean(engine.predict(banking[3000:4000]) >= 0) > 0.95


def test_groups_too_small_to_publish_are_not_pooled():
    X, y = Scenes(0, 256).topics([50] * 3 + [3] * 40)
    labels = fed(X, 40).snapshot().labels
    assert ((labels < 0) == (y >= 3)).all()
