"""What is built on the window gives the embedded engine's results on shards."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from stream_cluster import Engine
from tests.sharding.streams import assert_same_window, feed, topics

pytestmark = pytest.mark.usefixtures("crews")

X = topics(range(6), 150)


@pytest.fixture
def engines(crews):
    """An embedded engine and a sharded one, with the same window."""
    return [feed(Engine(index="exact", window=700, n_jobs=1, shards=n), X, 150) for n in (None, 3)]


@pytest.mark.parametrize(
    ("method", "n_clusters"), [("auto", None), ("finch", None), ("finch", 4), ("fcbg", 4)]
)
def test_refresh(engines, method, n_clusters):
    for engine in engines:
        engine.refresh(method, n_clusters=n_clusters)
    embedded, sharded = (engine.snapshot() for engine in engines)
    assert_same_window(sharded, embedded)
    assert n_clusters in (None, len(sharded.clusters))


def test_corrections(engines):
    embedded, sharded = engines
    assert sharded.questions(5) == embedded.questions(5)
    before = sharded.snapshot()
    first, second, third = (cluster.id for cluster in before.clusters[:3])
    for engine in engines:
        engine.merge(first, second)
        engine.split(before.ids[before.labels == third][-20:])
        feed(engine, topics(range(6), 10, draw=1))
    assert sharded.resolve(first) == sharded.resolve(second)
    assert_same_window(sharded.snapshot(), embedded.snapshot())


def test_predict_and_explain(engines):
    embedded, sharded = engines
    queries = topics(range(8), 10, draw=1)
    assert np.array_equal(sharded.predict(queries), embedded.predict(queries))
    assert sharded.explain(800).neighbors == embedded.explain(800).neighbors


def test_exports(engines, tmp_path):
    folders = tmp_path / "embedded", tmp_path / "sharded"
    for engine, folder in zip(engines, folders, strict=True):
        engine.snapshot().export(folder, vectors=True)
    for table in ("items.parquet", "clusters.parquet"):
        embedded, sharded = (pq.read_table(folder / table) for folder in folders)
        assert sharded.num_rows and sharded.equals(embedded)


@pytest.mark.parametrize("shards", [None, 2])
def test_a_journal_replays_on_other_shards(shards, tmp_path):
    engine = feed(Engine(index="hnsw", window=500, shards=3), X[:400], 100)
    engine.save(tmp_path / "checkpoint")
    engine.internal.record()
    feed(engine, X[400:], 100).remove(range(600, 700))
    recovered = Engine.load(tmp_path / "checkpoint", shards=shards)
    recovered.internal.replay(engine.internal.drain())
    for name in ("ids", "labels", "vectors"):
        assert np.array_equal(getattr(recovered.snapshot(), name), getattr(engine.snapshot(), name))
    assert engine.internal.sampled_recall() >= 0.95
