"""A batch of any size is as good as streaming it."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_cluster import Engine
from tests.support import blob

EITHER_WINDOW = pytest.mark.parametrize("settings", [{"window": 200}, {"max_age": 200}])


@EITHER_WINDOW
def test_rows_that_pass_through_the_window_are_clustered(settings):
    X, topics = np.vstack([blob(topic, 40) for topic in range(20)]), np.repeat(range(20), 40)
    engine = Engine(**settings)
    update = engine.ingest(X, timestamps=np.arange(800))
    assert (update.sequence, update.reassignments) == (1, ())
    assert adjusted_rand_score(topics, update.labels) > 0.9
    assert [*update.expired, *engine.snapshot().ids] == list(range(800))


@EITHER_WINDOW
def test_batches_as_large_as_the_window_keep_their_ids(settings):
    engine, seen = Engine(**settings), set()
    for turn in range(5):
        X = np.stack([blob(topic, 51, draw=turn) for topic in range(4)], axis=1).reshape(204, -1)
        seen.update(engine.ingest(X, timestamps=204 * turn + np.arange(204)).labels.tolist())
    assert len(seen - {-1}) == 4


def test_new_settings_are_saved_at_once(tmp_path):
    engine = Engine().partial_fit(blob(1, 30))
    engine.set_params(window=20, index="hnsw").granularity = 2.0
    engine.save(tmp_path)
    assert Engine.load(tmp_path).get_params() == engine.get_params()
    assert len(engine.ingest(blob(1, 1, draw=1)).expired) == 11
