"""Small inputs with one right answer, in several sizes and dimensions."""

import numpy as np
import pytest

from benchmarks.quality_scores import ari, best_layer_ari
from tests.auto.feeding import fed, labels_of
from tests.auto.scenes import Scenes

every_model = pytest.mark.parametrize(
    ("scenes", "batch"),
    [((2, 128), 500), ((3, 384), 120), ((4, 768), 5000)],
    indirect=["scenes"],
    ids=["128", "384", "768"],
)


@pytest.fixture
def scenes(request):
    return Scenes(*request.param)


@every_model
@pytest.mark.parametrize(
    ("blur", "shape"), [("noise", (10, 20, 6)), ("length", (4, 15, 20)), ("float16", (20, 12, 4))]
)
def test_near_copies_count_as_copies(scenes, batch, blur, shape):
    X, y = scenes.resent(*shape, blur)
    assert ari(y, labels_of(X, batch)) >= 0.95


@every_model
@pytest.mark.parametrize("classes", [15, 300])
def test_tiny_classes_are_not_mixed(scenes, batch, classes):
    X, y = scenes.topics(scenes.rng.integers(2, 6, classes))
    labels = labels_of(X, batch)
    assert all(len(set(y[labels == label])) == 1 for label in set(labels) - {-1})


@every_model
@pytest.mark.parametrize(
    ("sizes", "strangers", "floor"),
    [([30] * 2, 800, 0), ([300, 100, 30, 10], 50, 0), ([30] * 25, 200, 0.8), ([20] * 4, 30, 0.8)],
)
def test_one_offs_stay_out(scenes, batch, sizes, strangers, floor):
    X, y = scenes.topics(sizes, strangers)
    labels = labels_of(scenes.narrowed(X, floor), batch)
    assert ari(y, labels) >= 0.95
    assert np.mean(labels[y < 0] < 0) >= 0.95


@every_model
@pytest.mark.parametrize(("messages", "copies", "strangers"), [(5, 400, 200), (30, 10, 300)])
def test_one_offs_stay_out_of_copied_messages(scenes, batch, messages, copies, strangers):
    y = np.repeat(np.arange(messages), copies)
    labels = labels_of(
        np.vstack([scenes.strangers(messages)[y], scenes.strangers(strangers)]), batch
    )
    assert ari(y, labels[: len(y)]) == 1
    assert (labels[len(y) :] < 0).all()


@every_model
@pytest.mark.parametrize(("count", "floor"), [(7, 0), (7, 0.15), (20, 0.3), (200, 0.15)])
def test_a_stream_of_strangers_has_no_cluster(scenes, batch, count, floor):
    assert (labels_of(scenes.narrowed(scenes.strangers(count), floor), batch) < 0).all()


@pytest.mark.parametrize("scenes", [(0, 512), (1, 256), (4, 768)], indirect=True)
@pytest.mark.parametrize("shape", [(10, 12, 10), (4, 8, 25), (25, 6, 5)])
def test_some_layer_joins_a_persons_bursts(scenes, shape):
    X, y = scenes.bursts(*shape)
    assert best_layer_ari(y, fed(X).snapshot()) >= 0.95


@every_model
@pytest.mark.parametrize("shape", [(12, 15, 1500), (4, 5, 600), (3, 40, 1000)])
def test_some_layer_holds_the_log_templates(scenes, batch, shape):
    X, y = scenes.log_lines(*shape)
    assert best_layer_ari(y, fed(X, batch).snapshot()) >= 0.95


@pytest.mark.parametrize(("dimension", "cosine"), [(384, 0.28), (256, 0.33), (1536, 0.15)])
def test_loose_topics_are_found(dimension, cosine):
    X, y = Scenes(0, dimension).topics([50] * 8, 50, cosine)
    labels = labels_of(X)
    assert ari(y, labels) >= 0.95
    assert np.mean(labels[y < 0] < 0) >= 0.95
