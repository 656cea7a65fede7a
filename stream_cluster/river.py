"""The engine as a river clusterer."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
from river import base

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import as_vectors
from stream_cluster.base.types import NOISE, Floats, Labels, Metric
from stream_cluster.engine.engine import Engine

__all__ = ["StreamClusterer"]

Features = tuple[Hashable, ...]


class StreamClusterer(base.Clusterer):  # type: ignore[misc]
    """Clusters a stream with no k to choose. A label is a stable cluster id, or -1 for none.

    A sample is a dict of numbers, or a dict whose one value is the whole embedding. The first
    sample fixes the feature names; their order never matters.

    Under the cosine metric an all-zero sample, which is what a river scaler makes of its first
    one, has no direction: it is counted in `n_skipped`, not learned, and predicted as -1.

    Parameters
    ----------
    metric, window, method, refresh_every, n_clusters, granularity, min_cluster_size, index, n_jobs
        As for `stream_cluster.Engine`.
    seed
        The engine's `random_state`.

    Attributes
    ----------
    engine
        The `Engine` underneath, for snapshots, reports and checkpoints.
    centers
        Each cluster's centroid by id, as `river.metrics.Silhouette` wants them.
    """

    def __init__(
        self,
        *,
        metric: Metric = "cosine",
        window: int | None = 100_000,
        method: str = "auto",
        refresh_every: int | None = None,
        n_clusters: int | None = None,
        granularity: float = 1.0,
        min_cluster_size: int = 5,
        index: str = "auto",
        n_jobs: int = -1,
        seed: int | None = 0,
    ) -> None:
        self.metric = metric
        self.window = window
        self.method = method
        self.refresh_every = refresh_every
        self.n_clusters = n_clusters
        self.granularity = granularity
        self.min_cluster_size = min_cluster_size
        self.index = index
        self.n_jobs = n_jobs
        self.seed = seed

        settings = self._get_params()
        self.engine = Engine(random_state=settings.pop("seed"), **settings)
        self.n_skipped = 0
        self._features: Features | None = None
        self._centers: tuple[int, dict[int, dict[Hashable, Any]]] = (0, {})

    def learn_one(self, x: Mapping[Hashable, Any]) -> None:
        self._learn(*self._one(x))

    def learn_many(self, X: Any) -> None:
        """Learn from a data frame, a list of dicts or a 2-D array: far quicker than one by one."""
        self._learn(*self._many(X))

    def predict_one(self, x: Mapping[Hashable, Any]) -> int:
        return int(self._predict(self._one(x)[1])[0])

    def predict_many(self, X: Any) -> Any:
        """A label per row: a series for a data frame, otherwise an array."""
        labels = self._predict(self._many(X)[1])
        if (frame := _as_frame(X)) is None:
            return labels
        series = narwhals.new_series("cluster", labels, backend=frame.implementation).to_native()
        if (index := narwhals.maybe_get_index(frame)) is not None:
            series.index = index
        return series

    @property
    def centers(self) -> dict[int, dict[Hashable, Any]]:
        if self._centers[0] != self.engine.sequence:
            snapshot = self.engine.snapshot()
            centers = {cluster.id: self._sample(cluster.centroid) for cluster in snapshot.clusters}
            self._centers = (snapshot.sequence, centers)
        return self._centers[1]

    def _learn(self, features: Features, vectors: Floats) -> None:
        usable = self._usable(vectors)
        if usable.any():
            self.engine.ingest(vectors[usable])
            self._features = features
        self.n_skipped += int(np.count_nonzero(~usable))

    def _predict(self, vectors: Floats) -> Labels:
        labels = np.full(len(vectors), NOISE, np.int64)
        usable = self._usable(vectors)
        if self._features is not None and usable.any():
            labels[usable] = self.engine.predict(vectors[usable])
        return labels

    def _usable(self, vectors: Floats) -> Any:
        return vectors.any(axis=1) | (self.metric != "cosine")

    def _one(self, x: Mapping[Hashable, Any]) -> tuple[Features, Floats]:
        return self._many([x])

    def _many(self, X: Any) -> tuple[Features, Floats]:
        if (frame := _as_frame(X)) is not None:
            features = self._agreed(frame.columns)
            vectors = _vectors(X)
            if len(features) > 1 and len(vectors):
                column = {name: position for position, name in enumerate(frame.columns)}
                vectors = vectors[:, [column[name] for name in features]]
            return features, vectors
        if isinstance(X, Sequence) and len(X) and isinstance(X[0], Mapping):
            features = self._agreed(list(X[0]))
            for x in X[1:]:
                _check_same(list(x), features)
            if len(features) == 1 and np.ndim(X[0][features[0]]):
                return features, _vectors([x[features[0]] for x in X])
            return features, _vectors([[x[name] for name in features] for x in X])
        vectors = _vectors(X)
        return self._features or tuple(range(vectors.shape[1])), vectors

    def _agreed(self, names: Sequence[Hashable]) -> Features:
        if self._features is None:
            return tuple(names)
        _check_same(names, self._features)
        return self._features

    def _sample(self, vector: Floats) -> dict[Hashable, Any]:
        assert self._features is not None
        if len(self._features) != len(vector):
            return {self._features[0]: vector.tolist()}
        return dict(zip(self._features, vector.tolist(), strict=True))


def _as_frame(X: Any) -> Any:
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None


def _vectors(X: Any) -> Floats:
    return as_vectors(X, "euclidean", None)  # Zero vectors pass; the engine checks the rest.


def _check_same(names: Sequence[Hashable], features: Features) -> None:
    if set(names) == set(features):
        return
    lacking = sorted(map(repr, set(features) - set(names)))[:5]
    extra = sorted(map(repr, set(names) - set(features)))[:5]
    faults = [
        f"{verb} {', '.join(some)}" for verb, some in (("lacks", lacking), ("adds", extra)) if some
    ]
    raise InputError(
        f"This sample {' and '.join(faults)}: it has {len(names)} features, and the first one "
        f"had {len(features)}. Give every sample the same features."
    )
