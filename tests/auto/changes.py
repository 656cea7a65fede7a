"""Random changes of every kind, on data with topics, families of topics, ties and copies."""

import contextlib

import numpy as np

from stream_cluster import Engine, InputError
from tests.auto.scenes import Scenes


class Changes:
    def __init__(self, seed):
        scenes = Scenes(seed, (32, 3, 16, 64)[seed % 4])
        self.rng = rng = scenes.rng
        pool, (self.family, _) = scenes.families(6, 4, 30)
        self.pool = np.round(pool, 1) + 0.01 if seed % 5 == 0 else pool
        self.engine = Engine(
            metric=("cosine", "cosine", "euclidean")[seed % 3],
            window=int(rng.choice([30, 250, 600])),
            min_cluster_size=int(rng.choice([1, 3, 5])),
            n_jobs=1,
        )

    def any(self):
        """Make one change, and return its update."""
        engine, rng = self.engine, self.rng
        snapshot, chance = engine.snapshot(), rng.random()
        if chance < 0.6 or len(snapshot.clusters) < 2:
            return engine.ingest(self._rows())
        if chance < 0.72:
            return engine.remove(rng.permutation(snapshot.ids)[: rng.integers(len(snapshot)) + 1])
        if chance < 0.8:
            return engine.refresh(*[(), ("finch",)][rng.integers(2)])
        with contextlib.suppress(InputError):  # Such as an answer about two copies.
            return self._correction(snapshot)
        return engine.ingest(self._rows())

    def _rows(self):
        rng = self.rng
        on_air = np.flatnonzero(np.isin(self.family, rng.choice(6, rng.choice([1, 12]))))
        rows = self.pool[
            np.repeat(rng.choice(on_air, rng.choice([1, 15, 150])), rng.choice([1, 1, 4]))
        ]
        return rows + rng.choice([0, 1e-6]) * rng.normal(size=rows.shape)

    def _correction(self, snapshot):
        engine, rng = self.engine, self.rng
        one, other = rng.choice([cluster.id for cluster in snapshot.clusters], 2, replace=False)
        members, pair = snapshot.ids[snapshot.labels == one], rng.permutation(snapshot.ids)[:2]
        match rng.integers(5):
            case 0:
                return engine.merge(int(one), int(other))
            case 1:
                return engine.split(members[::2])
            case 2:
                return engine.teach(pair, rng.choice(["a", "b", "c"], 2).tolist())
            case 3 if engine.lessons():
                return engine.forget(engine.lessons()[0])
        return engine.answer(*pair.tolist(), same=bool(rng.integers(2)))
