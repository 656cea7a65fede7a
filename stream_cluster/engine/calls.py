"""The engine's public calls. Slow work is done on a frozen copy, outside the lock."""

import os
from dataclasses import replace
from datetime import datetime
from numbers import Integral
from typing import Any, Self

import numpy as np

from stream_cluster.base import inputs, limits
from stream_cluster.base.errors import InputError
from stream_cluster.base.results import Event, Explanation, Lesson, Matches, Update
from stream_cluster.base.settings import checked
from stream_cluster.base.types import Array, ItemId, Labels
from stream_cluster.clusters.refresh import draw, draws_in_batch
from stream_cluster.engine.checks import checked_columns, checked_ids, checked_topic
from stream_cluster.engine.core import Core, Operation
from stream_cluster.engine.internal import Internal
from stream_cluster.engine.query import query
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.window import Tick


class Calls:
    feature_names_in_: Array

    def __init__(self, core: Core) -> None:
        self._internal = Internal(core)

    def ingest(
        self, X: Any, *, ids: Any = None, timestamps: Any = None, metadata: Any = None
    ) -> Update:
        """Add a batch of embeddings, one per row. A known id replaces its item."""
        with self._internal.lock():
            known = getattr(self, "feature_names_in_", None)
            names = checked_columns(X, known)
            update = self._internal.ingest(X, ids, timestamps, metadata)
            if known is None and names is not None and len(update.ids):
                self.feature_names_in_ = names
            return update

    def predict(self, X: Any) -> Labels:
        """The cluster that each row is in or would join, or -1. Changes nothing."""
        with self._internal.reading() as core:
            checked_columns(X, getattr(self, "feature_names_in_", None))
            return core.predict(inputs.as_vectors(X, core.settings.metric, core.window.dimension))

    def query(self, X: Any, k: int = 10) -> Matches:
        """Each row's cluster, its novelty and the `k` nearest stored items. Changes nothing."""
        if not isinstance(k, Integral) or isinstance(k, bool) or not 1 <= k <= limits.MAX_MATCHES:
            raise InputError(
                f"k={k!r} is not valid: use a whole number from 1 to {limits.MAX_MATCHES:,}."
            )
        with self._internal.reading() as core:
            checked_columns(X, getattr(self, "feature_names_in_", None))
            vectors = inputs.as_vectors(X, core.settings.metric, core.window.dimension)
            finish = query(core, vectors, int(k))
        return finish()

    def remove(self, ids: Any) -> Update:
        """Delete items. Ids that are not in the window are ignored."""
        with self._internal.changing() as core:
            return self._internal.change(Operation(removals=checked_ids(core, ids)))

    def advance(self, time: float | datetime | np.datetime64) -> Update:
        """Move the clock forward, so that items expire on an idle stream."""
        seconds = inputs.as_seconds(time)
        if fault := inputs.time_fault(seconds):
            raise InputError(f"advance({time!r}) was refused: {fault}.")
        with self._internal.changing():
            return self._internal.change(
                Operation(tick=Tick(seconds, advanced=True, drops_strays=True))
            )

    def refresh(self, method: str | None = None, *, n_clusters: int | None = None) -> Update:
        """Redraw the clusters now by `method`. With none, an automatic engine's are improved."""
        with self._internal.changing() as core:
            settings = core.settings
            method = None if method is None else checked("method", method)
            n_clusters = checked("n_clusters", n_clusters)
            if core.live.size == 0:
                return self._internal.change(Operation())
            if n_clusters is None and settings.n_clusters is not None:
                n_clusters = min(settings.n_clusters, core.live.size)
            estimate = 0 if draws_in_batch(settings) else len(core.partition.sizes)
            frozen = core.decider.frozen()
        drawing = draw(frozen, settings, method, n_clusters, estimate)
        with self._internal.changing():
            return self._internal.change(Operation(), drawing)

    def snapshot(self) -> Snapshot:
        """The window as it is now. Later changes do not reach it."""
        return self._internal.snapshot()

    def resolve(self, cluster: int) -> int:
        """The id that a cluster goes by after any merges, or -1 if it has ended.

        A theme's id is its own for as long as the theme lasts.
        """
        with self._internal.reading() as core:
            if not isinstance(cluster, Integral) or not -1 <= int(cluster) < core.partition.next_id:
                raise InputError(f"{cluster!r} is not a cluster id that this engine has issued.")
            resolved = core.partition.resolve(int(cluster))
            is_theme = resolved < 0 and core.partition.is_theme(int(cluster))
            return int(cluster) if is_theme else resolved

    def explain(self, id: ItemId) -> Explanation:
        """An item's neighbours, their distances and clusters, and its FINCH groups."""
        with self._internal.reading() as core:
            window, live, labels = core.window, core.live, core.partition.labels
            row = window.find(checked_ids(core, [id]))[0]
            if row < 0:
                raise InputError(f"No item has the id {id!r}: it never came, or it has left.")
            slot, snapshot = window.items.slots[row], self.snapshot()
            neighbors = live.neighbors[slot][live.neighbors[slot] >= 0]
            position = np.searchsorted(window.items.rows(), row)
            found = Explanation(
                id=id,
                cluster=int(labels[slot]),
                copies=int(live.weights[slot]),
                neighbors=tuple(window.items.ids[window.points.oldest_copy[neighbors]].tolist()),
                distances=tuple(live.distances[slot, : len(neighbors)].tolist()),
                neighbor_clusters=tuple(labels[neighbors].tolist()),
                levels=(),
                level_sizes=(),
            )
        levels = snapshot.levels[position]
        sizes = (snapshot.levels == levels).sum(axis=0)
        return replace(found, levels=tuple(levels.tolist()), level_sizes=tuple(sizes.tolist()))

    def questions(self, n: int = 10) -> list[tuple[ItemId, ItemId]]:
        """Up to `n` pairs of ids most worth asking a person about. Changes nothing."""
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"n={n!r} is not valid: use a whole number of questions.")
        return self._internal.capture({}).questions(int(n))

    def answer(self, a: ItemId, b: ItemId, *, same: bool) -> Update:
        """Record whether two items belong together. It holds for as long as both are live."""
        return self._correct({"op": "answer", "a": a, "b": b, "same": same})

    def withdraw(self, a: ItemId, b: ItemId) -> Update:
        """Take back the answer about two items, or else the merge or split that decides them."""
        return self._correct({"op": "withdraw", "a": a, "b": b})

    def merge(self, cluster: int, other: int) -> Update:
        """Join two clusters until it is withdrawn. A category keeps its id, or else the larger."""
        return self._correct({"op": "merge", "cluster": cluster, "other": other})

    def split(self, ids: Any) -> Update:
        """Make these items of one cluster a cluster of their own, until it is withdrawn."""
        return self._correct({"op": "split", "ids": ids})

    def rename(self, cluster: int, name: str | None) -> Update:
        """Name a cluster or a theme for as long as it lasts. None withdraws the name.

        A taught category is known by its name, so None also forgets it.
        """
        name = None if name is None else inputs.as_name(name)
        with self._internal.changing() as core:
            id, partition = checked_topic(core, cluster), core.partition
            parts = [id, *(part for part, themes in partition.themes.items() if id in themes)]
            size = sum(partition.sizes[part] for part in parts)
            event = Event(kind="renamed", cluster=id, size=size, time=core.window.clock, name=name)
            if request := core.corrections.renaming(id, name):
                return self._correct(request)
            return self._internal.change(Operation(events=(event,)))

    def teach(self, ids: Any, names: Any) -> Update:
        """These stored items are examples of these categories: one name per id, or one for all."""
        return self._correct({"op": "teach", "ids": ids, "names": names})

    def lessons(self) -> tuple[Lesson, ...]:
        """The categories, merges and splits that last, oldest first."""
        with self._internal.reading() as core:
            return core.corrections.lessons()

    def forget(self, lesson: Lesson | int | str) -> Update:
        """Withdraw one of `lessons()`, given as it is, by its id or by a category's name."""
        lesson = lesson.id if isinstance(lesson, Lesson) else lesson
        return self._correct({"op": "forget", "lesson": lesson})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint folder, atomically. Other threads go on ingesting meanwhile."""
        with self._internal.lock():
            names = getattr(self, "feature_names_in_", None)
            capture = self._internal.capture({} if names is None else {"columns": names.tolist()})
        capture.write(path)

    def close(self) -> None:
        """Stop a refresh, and release threads and shards. A closed engine takes no more changes."""
        self._internal.close()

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
    def internal(self) -> Internal:
        """For this package's connectors and command line. It may change in any release."""
        return self._internal

    @property
    def _core(self) -> Core:
        return self._internal.core

    def _correct(self, request: dict[str, Any]) -> Update:
        with self._internal.changing() as core:
            record = core.corrections.check(request)
            events = core.corrections.events(record)
            return self._internal.change(Operation(correction=record, events=events))
