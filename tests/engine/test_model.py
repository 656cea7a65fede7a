"""The engine against a plain model of its window, under random operations."""

import copy
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from stream_cluster import Engine, InputError
from stream_cluster.engine.pieces import pieces
from stream_cluster.window import Rows
from tests.engine.oracles import finch_levels, first_neighbors


class Model:
    """The items that should be live, and the labels that a reader of every Update holds."""

    def __init__(self, window, max_age):
        self.window, self.max_age = window, max_age
        self.items, self.labels = {}, {}
        self.clock = -np.inf
        self.sequence = 0
        self.live_clusters, self.ended_clusters = set(), set()

    def ingest(self, X, ids, times):
        """A large batch is streamed, so its pieces take their turns."""
        if not ids:
            return
        window = SimpleNamespace(size=self.window, max_age=self.max_age, items=self.items)
        for piece in pieces(Rows(ids=np.array(ids), id_kind="int", vectors=X, times=times), window):
            rows = zip(piece.ids.tolist(), piece.vectors, piece.times, strict=True)
            for item, vector, time in rows:
                self.items.pop(item, None)
                self.items[item] = vector, time
            self.advance(piece.times.max())

    def advance(self, time):
        self.clock = max(self.clock, time)
        cutoff = self.clock - (self.max_age or np.inf)
        fresh = [(item, value) for item, value in self.items.items() if value[1] >= cutoff]
        self.items = dict(fresh[-self.window :])

    def read(self, update):
        assert update.sequence == self.sequence + 1
        self.sequence = update.sequence
        self.labels.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
        for moved in update.reassignments:
            assert self.labels[moved.id] == moved.old != moved.new
            self.labels[moved.id] = moved.new
        for item in [*update.removed.tolist(), *update.expired.tolist()]:
            del self.labels[item]
        for event in update.events:
            started = {"born": {event.cluster}, "split": set(event.others)}.get(event.kind, set())
            ended = {"expired": {event.cluster}, "merged": set(event.others)}.get(event.kind, set())
            assert not started & (self.live_clusters | self.ended_clusters), "an id was reused"
            assert ended <= self.live_clusters
            self.live_clusters = (self.live_clusters | started) - ended
            self.ended_clusters |= ended

    def check(self, engine, exact):
        snapshot = engine.snapshot()
        assert snapshot.sequence == self.sequence
        assert snapshot.ids.tolist() == list(self.items)
        assert dict(zip(self.items, snapshot.labels.tolist(), strict=True)) == self.labels
        sizes = Counter(label for label in self.labels.values() if label >= 0)
        assert {cluster.id: cluster.size for cluster in snapshot.clusters} == sizes
        assert set(sizes) == self.live_clusters
        assert min(sizes.values(), default=99) >= engine.min_cluster_size
        if not self.items:
            return
        vectors = np.array([vector for vector, _ in self.items.values()])
        assert np.array_equal(snapshot.vectors, vectors)
        assert np.array_equal(engine.predict(vectors), snapshot.labels)
        if exact:
            oldest = {}
            rows = [oldest.setdefault(vector.tobytes(), row) for row, vector in enumerate(vectors)]
            distinct, point = np.unique(rows, return_inverse=True)
            nearest = first_neighbors(vectors[distinct], engine.metric)
            assert np.array_equal(snapshot.first_neighbors, np.append(distinct, -1)[nearest][point])
            expected = finch_levels(vectors[distinct], engine.metric)[point]
            assert np.array_equal(snapshot.levels, expected)


def vector_source(rng, shape):
    centres = rng.normal(size=(5, 6)) * 4
    pool = (centres[rng.integers(5, size=400)] + rng.normal(size=(400, 6))).astype(np.float32)
    if shape == "grid":  # Full of ties.
        pool = rng.integers(1, 6, size=(400, 3)).astype(np.float32)
    if shape == "one-hot":  # More points tie for first than a list can hold.
        pool = np.eye(60, dtype=np.float32)
    return lambda count: pool[rng.integers(len(pool), size=count)]


def random_change(rng, engine, model, draw, name):
    action = rng.choice(
        ["ingest", "remove", "advance", "refresh", "bad"], p=[0.6, 0.2, 0.05, 0.05, 0.1]
    )
    now = max(model.clock, 0)
    ids = [name(number) for number in rng.integers(300, size=rng.choice([0, 1, 3, 20, 60, 170]))]
    X, times = draw(len(ids)), now + rng.uniform(-45, 8, size=len(ids))
    if action == "ingest":
        model.read(engine.advance(now))  # Then none of the times is a stray; test_clock has those.
        model.advance(now)
        untouched = X.copy()
        model.read(engine.ingest(X, ids=ids, timestamps=times))
        assert np.array_equal(X, untouched)
        model.ingest(untouched, ids, times)
        X[:] = 0  # The engine must not have kept a reference.
    elif action == "remove":
        model.read(engine.remove(ids))
        model.items = {item: value for item, value in model.items.items() if item not in ids}
    elif action == "advance":
        model.read(engine.advance(now + 20))
        model.advance(now + 20)
    elif action == "refresh":
        model.read(engine.refresh(rng.choice(["auto", "finch"])))
    elif ids:
        X[-1, 0] = np.nan
        with pytest.raises(InputError, match=f"Row {len(ids) - 1}"):
            engine.ingest(X, ids=ids, timestamps=times + 1000)


@pytest.mark.parametrize("shape", ["blobs", "grid", "one-hot"])
@pytest.mark.parametrize("seed", range(8))
def test_engine_follows_the_model(seed, shape, tmp_path):
    rng = np.random.default_rng(seed)
    settings = {"window": [40, 150][seed % 2], "max_age": [None, 40][seed // 2 % 2]}
    index = "hnsw" if seed >= 6 else "exact"
    metric, method = ["cosine", "euclidean"][seed // 4], "finch" if seed == 3 else "auto"
    engine = Engine(metric=metric, index=index, method=method, **settings)
    model, draw = Model(**settings), vector_source(rng, shape)
    for step in range(60):
        random_change(rng, engine, model, draw, [int, str][seed % 3 == 0])
        if step % 25 == 24:
            engine.save(tmp_path / "checkpoint")
            engine = Engine.load(tmp_path / "checkpoint")
        model.check(engine, exact=index == "exact")


@pytest.mark.parametrize("seed", range(4))
def test_replay_reaches_the_same_state_without_deciding(seed):
    rng = np.random.default_rng(seed)
    engine, model = Engine(window=150, max_age=60, index="hnsw"), Model(150, 60)
    recorder, draw = engine.internal, vector_source(rng, "blobs")
    recorder.record()
    for _ in range(10):
        random_change(rng, engine, model, draw, str)
    recorder.drain()
    # Left to decide for itself, this one would draw quite different clusters.
    standby = copy.deepcopy(engine).set_params(granularity=20, random_state=7)
    reader = copy.deepcopy(model)
    for _ in range(40):
        random_change(rng, engine, model, draw, str)

    for update in standby.internal.replay(recorder.drain()):
        reader.read(update)
    assert reader.labels == model.labels
    model.check(standby, exact=False)
    assert standby._core.partition.record() == engine._core.partition.record()
    for _ in range(10):
        random_change(rng, standby, model, draw, str)
        model.check(standby, exact=False)
