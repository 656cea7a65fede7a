"""The public engine: it checks inputs, holds the lock and speaks scikit-learn."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from datetime import datetime, timedelta
from numbers import Integral
from typing import Any, Self

import numpy as np

from stream_cluster.base import inputs
from stream_cluster.base.errors import InputError, StreamClusterError
from stream_cluster.base.results import Explanation, Update, read_only
from stream_cluster.base.settings import EMBEDDED, Settings, checked
from stream_cluster.base.types import Array, ItemId, Labels
from stream_cluster.clusters.refresh import draw, draws_in_batch
from stream_cluster.compute.arrays import spans
from stream_cluster.engine.capture import Capture, restore
from stream_cluster.engine.core import Core, Operation, Step
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.state.checkpoint import read_checkpoint
from stream_cluster.state.folder import load_newest
from stream_cluster.window import IdKind, Rows

_SETTINGS = tuple(field.name for field in fields(Settings))
_FIXED_BY_DATA = ("metric", "index", "shards", "ray_address")
_ID_KINDS = {"auto": "automatic", "int": "integers", "str": "strings"}
_FIT_ROWS = 1000

Path = str | os.PathLike[str]


class Engine:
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
        n_jobs: Threads; -1 uses every core.
        random_state: Seed. With `n_jobs=1`, the same batches give the same results.
        shards: Spread the vectors and the search over this many Ray actors; None needs no Ray.
        ray_address: The Ray cluster for `shards`. None uses the Ray that this process is
            connected to, or else RAY_ADDRESS, or else starts one on this machine.
    """

    labels_: Labels
    update_: Update
    feature_names_in_: Array
    _snapshot: Snapshot | None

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
        self.shards = shards
        self.ray_address = ray_address
        self._lock = threading.RLock()
        self._on_step: Callable[[Step], None] | None = None
        self._start(Core(Settings.checked(self.get_params())))

    def ingest(
        self, X: Any, *, ids: Any = None, timestamps: Any = None, metadata: Any = None
    ) -> Update:
        """Add a batch of embeddings, one per row. A known id replaces its item."""
        with self._using(changing=True) as core:
            names = self._checked_columns(X)
            update = self._change(core, self._arrival(core, X, ids, timestamps, metadata))
            if len(update.ids):
                self._remember_columns(names)
            return update

    def predict(self, X: Any) -> Labels:
        """The cluster that each row is in or would join, or -1. Changes nothing."""
        with self._using() as core:
            self._checked_columns(X)
            return core.predict(inputs.as_vectors(X, core.settings.metric, core.window.dimension))

    def remove(self, ids: Any) -> Update:
        """Delete items. Ids that are not in the window are ignored."""
        with self._using(changing=True) as core:
            return self._change(core, Operation(removals=self._known_ids(core, ids)))

    def advance(self, time: float | datetime | np.datetime64) -> Update:
        """Move the clock forward, so that items expire on an idle stream."""
        seconds = inputs.as_seconds(time)
        if fault := inputs.time_fault(seconds):
            raise InputError(f"advance({time!r}) was refused: {fault}.")
        with self._using(changing=True) as core:
            return self._change(core, Operation(clock=seconds))

    def refresh(self, method: str | None = None, *, n_clusters: int | None = None) -> Update:
        """Redraw the clusters now, by the engine's own method unless another is named."""
        with self._using(changing=True) as core:
            settings = core.settings
            method = checked("method", settings.method if method is None else method)
            n_clusters = checked("n_clusters", n_clusters)
            if core.live.size == 0:
                return self._change(core, Operation())
            if n_clusters is None and settings.n_clusters is not None:
                n_clusters = min(settings.n_clusters, core.live.size)
            estimate = 0 if draws_in_batch(settings) else len(core.partition.sizes)
            drawing = draw(core.decider.frozen(), settings, method, n_clusters, estimate)
            return self._change(core, Operation(), drawing)

    def snapshot(self) -> Snapshot:
        """The window as it is now. Later changes do not reach it."""
        with self._using() as core:
            if self._snapshot is None:
                self._snapshot = Snapshot(core)
            return self._snapshot

    def resolve(self, cluster: int) -> int:
        """The id that a cluster goes by after any merges, or -1 if it has ended."""
        with self._using() as core:
            if not isinstance(cluster, Integral) or not -1 <= int(cluster) < core.partition.next_id:
                raise InputError(f"{cluster!r} is not a cluster id that this engine has issued.")
            return core.partition.resolve(int(cluster))

    def explain(self, id: ItemId) -> Explanation:
        """An item's neighbours, their distances and clusters, and its FINCH groups."""
        with self._using() as core:
            window, live, labels = core.window, core.live, core.partition.labels
            row = window.find(self._known_ids(core, [id]))[0]
            if row < 0:
                raise InputError(f"No item has the id {id!r}: it never came, or it has left.")
            slot, snapshot = window.items.slots[row], self.snapshot()
            neighbors = live.neighbors[slot][live.neighbors[slot] >= 0]
            levels = snapshot.levels[np.searchsorted(window.items.rows(), row)]
            return Explanation(
                id=id,
                cluster=int(labels[slot]),
                copies=int(live.weights[slot]),
                neighbors=tuple(window.items.ids[window.points.oldest_copy[neighbors]].tolist()),
                distances=tuple(live.distances[slot, : len(neighbors)].tolist()),
                neighbor_clusters=tuple(labels[neighbors].tolist()),
                levels=tuple(levels.tolist()),
                level_sizes=tuple((snapshot.levels == levels).sum(axis=0).tolist()),
            )

    def questions(self, n: int = 10) -> list[tuple[ItemId, ItemId]]:
        """Up to `n` pairs of ids most worth asking a person about. Changes nothing."""
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"n={n!r} is not valid: use a whole number of questions.")
        with self._using() as core:
            return core.corrections.questions(core.live, int(n))

    def answer(self, a: ItemId, b: ItemId, *, same: bool) -> Update:
        """Record whether two items belong together. It holds for as long as both are live."""
        return self._correct({"op": "answer", "a": a, "b": b, "same": same})

    def withdraw(self, a: ItemId, b: ItemId) -> Update:
        """Take back the answer about two items."""
        return self._correct({"op": "withdraw", "a": a, "b": b})

    def merge(self, cluster: int, other: int) -> Update:
        """Join two clusters for good. The larger keeps its id."""
        return self._correct({"op": "merge", "cluster": cluster, "other": other})

    def split(self, ids: Any) -> Update:
        """Make these items of one cluster a cluster of their own, for good."""
        return self._correct({"op": "split", "ids": ids})

    def save(self, path: Path) -> None:
        """Write a checkpoint folder, atomically. Other threads go on ingesting meanwhile."""
        with self._using() as core:
            capture = Capture(core, {})
        capture.write(path)

    @classmethod
    def load(cls, path: Path, **settings: Any) -> Self:
        """Open a checkpoint, or a service's state folder. `settings` replace the saved ones.

        The engine is embedded unless `shards` is given, whichever kind wrote the checkpoint.
        """
        _check_names(settings)

        def opened(folder: Path) -> Any:
            meta, arrays = read_checkpoint(folder)
            if "metric" in settings:
                raise InputError("A checkpoint's metric cannot be changed; start a new engine.")
            return cls._around(restore(meta, arrays, settings)[0])

        engine: Self = load_newest(path, opened)
        return engine

    def close(self) -> None:
        """Release threads and shards. A closed engine takes no more changes."""
        with self._lock:
            self._closed, self._snapshot = True, None  # A snapshot keeps shards alive.
            self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def sequence(self) -> int:
        """How many changes the engine has made."""
        return self._core.sequence

    @property
    def n_items_seen_(self) -> int:
        return self._core.window.items_seen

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
        with self._lock:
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
        with self._lock:
            core = Core(Settings.checked(self.get_params()))
            rows = self._arrival(core, X, ids, timestamps, metadata).rows
            if rows is None:
                raise InputError("X has 0 sample(s) while a minimum of 1 is required by fit.")
            if (core.settings.n_clusters or 0) > len(rows.ids):
                raise InputError(
                    f"n_clusters={self.n_clusters} is more than X's {len(rows.ids)} sample(s). "
                    f"The possible range is 1 to {len(rows.ids)}."
                )
            self._core.close()
            self._start(core)
            vars(self).pop("feature_names_in_", None)
            self._remember_columns(inputs.column_names(X))
            latest: dict[ItemId, int] = {}
            for span in spans(len(rows.ids), _rows_per_batch(core.settings)):
                self.update_ = update = self._change(core, _arrival_of(rows.part(span)))
                latest.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
                latest.update((moved.id, moved.new) for moved in update.reassignments)
            self.labels_ = np.array([latest[item] for item in rows.ids.tolist()], np.int64)
            return self

    def fit_predict(self, X: Any, y: Any = None, **columns: Any) -> Labels:
        with self._lock:
            return self.fit(X, **columns).labels_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def set_params(self, **settings: Any) -> Self:
        """Takes effect with the next change; a new metric, index or shards only with `fit`."""
        _check_names(settings)
        with self._lock:
            Settings.checked(self.get_params() | settings)
            self.__dict__.update(settings)
            return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._core.window.dimension is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._core.check_sound()
            public = {name: value for name, value in vars(self).items() if name[0] != "_"}
            place = {name: getattr(self._core.settings, name) for name in EMBEDDED}
            return {"public": public, "core": Capture(self._core, {}).in_memory(), "place": place}

    def __setstate__(self, state: dict[str, Any]) -> None:
        meta, arrays = state["core"]
        core = restore(meta, arrays, state["place"])[0]
        self.__dict__.update(vars(self._around(core)) | state["public"])

    def __repr__(self) -> str:
        defaults = Engine.__init__.__kwdefaults__ or {}
        chosen = [f"{k}={v!r}" for k, v in self.get_params().items() if v != defaults[k]]
        return f"{type(self).__name__}({', '.join(chosen)})"

    def _repr_html_(self) -> str:
        from stream_cluster.report.printing import engine_html

        return engine_html(self)

    @classmethod
    def _around(cls, core: Core) -> Self:
        engine = cls(**asdict(core.settings))
        engine._start(core)
        return engine

    def _start(self, core: Core) -> None:
        self._core, self._closed = core, False
        self._given = self.get_params()
        self._snapshot = None

    @contextmanager
    def _using(self, changing: bool = False) -> Iterator[Core]:
        with self._lock:
            self._core.check_sound()
            if changing and self._closed:
                raise StreamClusterError("This engine is closed. Load a checkpoint to go on.")
            if changing and self.get_params() != self._given:
                self._take_new_settings()
            yield self._core

    def _take_new_settings(self) -> None:
        settings, core = Settings.checked(self.get_params()), self._core
        if core.sequence == 0:
            self._start(Core(settings))
            return
        for name in _FIXED_BY_DATA:
            if getattr(settings, name) != getattr(core.settings, name):
                way = "save and load with it" if name in EMBEDDED else "call fit to start afresh"
                raise InputError(
                    f"{name} cannot change once the engine holds data. Set it back to "
                    f"{getattr(core.settings, name)!r}, or {way}."
                )
        core.reconfigure(settings)
        self._given = self.get_params()

    def _change(self, core: Core, operation: Operation, drawing: Any = None) -> Update:
        self._snapshot = None
        update, step = core.change(operation, drawing)
        if self._on_step is not None:
            self._on_step(step)
        return update

    def _checked_columns(self, X: Any) -> list[str] | None:
        """Vectors are read by position, so the same columns in another order would be misread."""
        names = inputs.column_names(X)
        if names is not None and hasattr(self, "feature_names_in_"):
            known = self.feature_names_in_.tolist()
            if names != known and sorted(names) == sorted(known):
                raise InputError(
                    "X has the columns of the first batch in another order. Select them as "
                    "X[list(engine.feature_names_in_)]."
                )
        return names

    def _remember_columns(self, names: list[str] | None) -> None:
        if names is not None and not hasattr(self, "feature_names_in_"):
            self.feature_names_in_ = np.array(names, object)

    def _correct(self, request: dict[str, Any]) -> Update:
        with self._using(changing=True) as core:
            return self._change(core, Operation(correction=core.corrections.check(request)))

    @staticmethod
    def _arrival(core: Core, X: Any, ids: Any, timestamps: Any, metadata: Any) -> Operation:
        window = core.window
        vectors = inputs.as_vectors(X, core.settings.metric, window.dimension)
        count, kind = len(vectors), _kind_of(None)
        if ids is None:
            ids = np.arange(window.items_seen, window.items_seen + count, dtype=np.int64)
        else:
            kind = _kind_of(ids := inputs.as_ids(ids, count))
        times = None if timestamps is None else inputs.as_times(timestamps, count)
        metadata = None if metadata is None else inputs.as_metadata(metadata, count)
        if count == 0:
            return Operation()
        if window.id_kind not in (None, kind):
            raise InputError(
                f"This engine's ids are {_ID_KINDS[window.id_kind or kind]}, but from row 0 this "
                f"batch's are {_ID_KINDS[kind]}. Give ids the same way in every batch."
            )
        if times is None and core.settings.max_age is not None:
            raise InputError("max_age needs a time for every row. Pass timestamps=.")
        return _arrival_of(
            Rows(ids=read_only(ids), id_kind=kind, vectors=vectors, times=times, metadata=metadata)
        )

    @staticmethod
    def _known_ids(core: Core, ids: Any) -> Array:
        """Ids to look up, refused if they are not of the engine's kind."""
        given, kind = inputs.as_ids(ids, None), core.window.id_kind
        if len(given) and kind is not None and (kind == "str") != (given.dtype == object):
            raise InputError(
                f"This engine's ids are {_ID_KINDS['str' if kind == 'str' else 'int']}, but "
                f"{given.tolist()[0]!r} is not. Give ids as they were ingested."
            )
        return given


def _kind_of(ids: Array | None) -> IdKind:
    return "auto" if ids is None else "str" if ids.dtype == object else "int"


def _arrival_of(rows: Rows) -> Operation:
    return Operation(rows=rows, clock=None if rows.times is None else float(rows.times.max()))


def _rows_per_batch(settings: Settings) -> int:
    """Ids carry over by overlap, so a batch must not replace the whole window."""
    return _FIT_ROWS if settings.window is None else max(1, min(_FIT_ROWS, settings.window // 4))


def _check_names(settings: dict[str, Any]) -> None:
    for name in settings.keys() - set(_SETTINGS):
        raise InputError(f"Engine has no setting {name!r}; it has {', '.join(_SETTINGS)}.")
