"""The engine's scikit-learn face: settings as attributes, `fit`, fitted attributes, pickling."""

import os
import threading
from dataclasses import asdict, fields
from datetime import timedelta
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

from stream_cluster.base.conversions import objects
from stream_cluster.base.errors import InputError
from stream_cluster.base.results import Update
from stream_cluster.base.settings import EMBEDDED, Settings
from stream_cluster.base.types import Labels
from stream_cluster.compute.arrays import spans
from stream_cluster.engine.calls import Calls
from stream_cluster.engine.capture import restore
from stream_cluster.engine.checks import checked_columns, checked_rows
from stream_cluster.engine.core import Core, Operation
from stream_cluster.engine.pieces import combined
from stream_cluster.report.printing import engine_html
from stream_cluster.state.checkpoint import read_checkpoint
from stream_cluster.state.folder import load_newest

_SETTINGS = tuple(field.name for field in fields(Settings))
_FIT_ROWS = 1000

T = TypeVar("T")


class _PerThread(Generic[T]):
    """A fitted attribute: what this thread set last or, if it set none, what any thread did."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, engine: "Engine | None", owner: type) -> T:
        if engine is None or self._name not in vars(engine):
            raise AttributeError(f"{self._name} is set by fit and partial_fit.")
        return cast(T, getattr(engine._own, self._name, vars(engine)[self._name]))

    def __set__(self, engine: "Engine", value: T) -> None:
        vars(engine)[self._name] = value
        setattr(engine._own, self._name, value)


class Engine(Calls):
    """Clusters a stream of embeddings. Safe to call from several threads.

    Args:
        metric: "cosine" or "euclidean".
        window: How many of the newest items are kept; None keeps all.
        max_age: Seconds of event time after which an item expires. Needs timestamps.
        method: Who draws the published clusters: "auto", "finch", "fcbg" or "rosc".
        refresh_every: Items between background refreshes; None lets the method choose.
        n_clusters: Optional. Imposes a number of clusters, of any size.
        granularity: Optional. Higher gives finer clusters.
        min_cluster_size: Items in smaller groups get the label -1.
        index: "hnsw", "exact", or "auto", which is exact while the window is small.
        n_jobs: Threads; -1 uses every core that a CPU quota allows.
        random_state: Seed. With `n_jobs=1`, the same batches give the same results.
        text_field: The field of the metadata that keywords come from; None finds the likeliest.
        shards: Spread the vectors and the search over this many Ray actors; None needs no Ray.
        ray_address: The Ray cluster for `shards`. None uses the Ray that this process is
            connected to, or else RAY_ADDRESS, or else starts one on this machine.
    """

    labels_ = _PerThread[Labels]()
    update_ = _PerThread[Update]()

    def __init__(
        self,
        *,
        metric: str = "cosine",
        window: int | None = 100_000,
        max_age: float | timedelta | None = None,
        method: str = "auto",
        refresh_every: int | None = None,
        n_clusters: int | None = None,
        granularity: float = 1.0,
        min_cluster_size: int = 5,
        index: str = "auto",
        n_jobs: int = -1,
        random_state: int | None = 0,
        text_field: str | None = None,
        shards: int | None = None,
        ray_address: str | None = None,
    ) -> None:
        self.metric = metric
        self.window = window
        self.max_age = max_age
        self.method = method
        self.refresh_every = refresh_every
        self.n_clusters = n_clusters
        self.granularity = granularity
        self.min_cluster_size = min_cluster_size
        self.index = index
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.text_field = text_field
        self.shards = shards
        self.ray_address = ray_address
        self._own = threading.local()
        super().__init__(Core(Settings.checked(self.get_params())))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Open a checkpoint, or a service's state folder. `settings` replace the saved ones.

        The engine is embedded unless `shards` is given, whichever kind wrote the checkpoint.
        """
        _check_names(settings)
        return load_newest(path, lambda folder: cls.load_with_extra(folder, **settings)[0])

    @classmethod
    def load_with_extra(cls, checkpoint: Path, **settings: Any) -> tuple[Self, dict[str, Any]]:
        """Internal: the engine in one checkpoint, and the `extra` that it was captured with."""
        meta, arrays = read_checkpoint(checkpoint)
        if "metric" in settings:
            raise InputError("A checkpoint's metric cannot be changed; start a new engine.")
        core, extra = restore(meta, arrays, settings)
        engine = cls(**asdict(core.settings))
        engine.internal.start(core)
        if "columns" in extra:
            engine.feature_names_in_ = objects(extra["columns"])
        return engine, extra

    @property
    def n_features_in_(self) -> int:
        if self._core.window.dimension is None:
            raise AttributeError("n_features_in_ is not known before the first batch.")
        return self._core.window.dimension

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        timestamps: Any = None,
        metadata: Any = None,
    ) -> Self:
        """`ingest`, the scikit-learn way: ignores `y`, and sets `labels_` and `update_`."""
        with self._internal.lock():
            self.update_ = self.ingest(X, ids=ids, timestamps=timestamps, metadata=metadata)
            self.labels_ = self.update_.labels.copy()
            return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        timestamps: Any = None,
        metadata: Any = None,
    ) -> Self:
        """Start afresh and stream X. `labels_` has each row's last label, whatever the window."""
        with self._internal.lock():
            core = Core(Settings.checked(self.get_params()))
            rows = checked_rows(core, X, ids, timestamps, metadata)
            if rows is None:
                raise InputError("X has 0 sample(s) while a minimum of 1 is required by fit.")
            if (core.settings.n_clusters or 0) > len(rows.ids):
                raise InputError(
                    f"n_clusters={self.n_clusters} is more than X's {len(rows.ids)} sample(s). "
                    f"The possible range is 1 to {len(rows.ids)}."
                )
            self._internal.close()
            self._internal.start(core)
            vars(self).pop("feature_names_in_", None)
            if (names := checked_columns(X, None)) is not None:
                self.feature_names_in_ = names
            batches = map(rows.part, spans(len(rows.ids), _FIT_ROWS))
            updates = [self._internal.change(Operation(rows=batch)) for batch in batches]
            self.update_, late = updates[-1], self._internal.settle()
            self.labels_ = combined([*updates, late] if late else updates).labels.copy()
            return self

    def fit_predict(self, X: Any, y: Any = None, **columns: Any) -> Labels:
        with self._internal.lock():
            return self.fit(X, **columns).labels_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. A new metric or shards take effect only with `fit`."""
        _check_names(settings)
        with self._internal.lock():
            self._internal.reconfigure(Settings.checked(self.get_params() | settings))
            self.__dict__.update(settings)
            return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._core.window.dimension is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS and "_internal" in vars(self):
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        with self._internal.reading() as core:
            public = {name: getattr(self, name) for name in vars(self) if name[0] != "_"}
            place = {name: getattr(core.settings, name) for name in EMBEDDED}
            capture = self._internal.capture({})
        return {"public": public, "core": capture.in_memory(), "place": place}

    def __setstate__(self, state: dict[str, Any]) -> None:
        meta, arrays = state["core"]
        vars(self).update(state["public"], _own=threading.local())
        super().__init__(restore(meta, arrays, state["place"])[0])
        self.set_params()

    def __repr__(self) -> str:
        defaults = Engine.__init__.__kwdefaults__ or {}
        chosen = [f"{k}={v!r}" for k, v in self.get_params().items() if v != defaults[k]]
        return f"{type(self).__name__}({', '.join(chosen)})"

    def _repr_html_(self) -> str:
        if not self.sequence:
            return engine_html(self.get_params(), "no items yet", ())
        snapshot = self.snapshot()
        return engine_html(self.get_params(), snapshot.summary(), snapshot.clusters)


def _check_names(settings: dict[str, Any]) -> None:
    for name in settings.keys() - set(_SETTINGS):
        raise InputError(f"Engine has no setting {name!r}; it has {', '.join(_SETTINGS)}.")
