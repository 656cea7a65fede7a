"""Redraw all clusters from a frozen window: on request, or on a schedule."""

import logging
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from stream_cluster.base.errors import InputError, RefreshError, ShardLostError
from stream_cluster.base.settings import Settings
from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto import AutoMethod
from stream_cluster.clusters.method import GraphChange
from stream_cluster.clusters.proposals import improved_groups
from stream_cluster.clusters.views import FrozenGraph
from stream_cluster.compute.arrays import NO_SLOTS
from stream_cluster.compute.background import Background
from stream_cluster.compute.workers import serial_blas
from stream_cluster.hierarchy.finch import merge_closest, start_of_cut

# Without refresh_every, the share of the window that must change before the next refresh.
_CHANGE_FOR_FINCH = 1 / 128
_CHANGE_FOR_OTHERS = 1 / 4
_FINCH_EVERY_BATCH_UP_TO = 1024  # Items.


class Drawing(NamedTuple):
    keys: Array  # Of the points, some of which may have left since.
    groups: Slots
    imposed: bool  # The caller chose the number of clusters.
    automatic: bool = False  # The automatic method drew it, without a person's hints.


class Frozen(NamedTuple):
    graph: FrozenGraph
    groups: Slots  # As they were at that moment.


def draw(
    frozen: Frozen,
    settings: Settings,
    method: str | None,
    n_clusters: int | None,
    estimate: int = 0,
) -> Drawing:
    """`estimate` is the number of clusters to aim for, if one is known and none is imposed.

    With no method named, an automatic engine's groups are improved and not drawn afresh.
    """
    graph, plain = frozen.graph, method is None and not (n_clusters or draws_in_batch(settings))
    method = method or settings.method
    if n_clusters is not None and n_clusters > graph.size:
        raise InputError(
            f"n_clusters={n_clusters} is more than the window's {graph.size} distinct vectors. "
            f"The possible range is 1 to {graph.size}."
        )
    try:
        with serial_blas():  # A fork would hang a product that runs on BLAS's own threads.
            if plain:
                groups = improved_groups(graph, frozen.groups, settings)
            else:
                groups = _groups(graph, settings, method, n_clusters, estimate)
    except ShardLostError:
        raise  # No other method would do better.
    except Exception as error:
        raise RefreshError(
            f"The {method} refresh failed ({type(error).__name__}: {error}). The clusters are "
            "as they were; try another method or number of clusters."
        ) from error
    imposed = n_clusters is not None
    return Drawing(graph.keys, groups.astype(np.int32), imposed, method == "auto" and not imposed)


def _groups(
    graph: FrozenGraph, settings: Settings, method: str, n_clusters: int | None, estimate: int
) -> Array:
    if method == "auto" and n_clusters is None:
        return _auto_groups(graph, settings)
    wanted = min(n_clusters or estimate or _estimate(graph, settings), graph.size)
    if method != "finch":
        from stream_cluster.batch._refresh import redraw

        vectors = graph.vectors(np.arange(graph.size, dtype=np.int32))
        # The automatic method has no k, so an imposed one is met by FCBG.
        solver: Literal["fcbg", "rosc"] = "rosc" if method == "rosc" else "fcbg"
        return redraw(solver, vectors, graph.weights, wanted, settings.random_state or 0)
    levels = graph.levels()
    if n_clusters is None:
        return levels[:, np.abs(np.log((levels.max(axis=0) + 1) / wanted)).argmin()]
    start = start_of_cut(levels, n_clusters)
    start = np.arange(graph.size) if start is None else start
    return merge_closest(graph.stored, start, n_clusters, graph.metric)


def _auto_groups(graph: FrozenGraph, settings: Settings) -> Slots:
    everyone = np.arange(graph.size, dtype=np.int32)
    change = GraphChange(everyone, NO_SLOTS, NO_SLOTS, NO_SLOTS)
    moves = AutoMethod(settings.granularity, settings.min_cluster_size).update(graph, change)
    groups = np.empty(graph.size, np.int32)
    groups[moves.slots] = moves.groups
    return groups


def _estimate(graph: FrozenGraph, settings: Settings) -> int:
    sizes = np.bincount(_auto_groups(graph, settings) + 1, graph.weights)[1:]
    return max(1, int((sizes >= settings.min_cluster_size).sum()))


def draws_in_batch(settings: Settings) -> bool:
    """Whether refreshes, and not the automatic method, define the published clusters."""
    return settings.method != "auto" or settings.n_clusters is not None


class Schedule:
    """When the next refresh is due, and the one that may be running."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._changes = 0  # Items that came or were removed since the last refresh began.
        self._since_estimate = self._estimate = 0
        self._running: Background[Drawing | RefreshError] | None = None
        self.latest: Background[Drawing | RefreshError] | None = None  # It may still be stopping.

    @property
    def finished(self) -> bool:
        return self._running is not None and self._running.is_done

    def count(self, changes: int) -> None:
        self._changes += changes
        self._since_estimate += changes

    def due_now(self, items: int, items_seen: int, clusters: int) -> bool:
        """Whether this batch should wait for a refresh."""
        settings = self._settings
        if not draws_in_batch(settings) or not self._changes:
            return False
        if clusters == 0:  # Arrivals would have nothing to join.
            return True
        if settings.refresh_every is not None and items_seen >= settings.refresh_every:
            return False
        if settings.method == "finch":
            return items <= _FINCH_EVERY_BATCH_UP_TO or self._changes >= _CHANGE_FOR_FINCH * items
        too_few = clusters < (settings.n_clusters or 0) <= items
        return too_few or self._changes >= _CHANGE_FOR_OTHERS * items

    def due_in_background(self) -> bool:
        every = self._settings.refresh_every
        return every is not None and self._running is None and self._changes >= every

    def run_now(self, frozen: Frozen) -> Drawing | RefreshError:
        self.forget()
        return self._attempt(frozen)

    def start(self, frozen: Frozen) -> None:
        self.forget()
        attempt = partial(self._attempt, frozen)
        self._running = self.latest = Background(attempt, "stream-cluster-refresh")

    def collect(self) -> Drawing | RefreshError | None:
        """Raises what else went wrong in the background, such as a lost shard."""
        running = self._running
        if running is None or not (running.is_done or running.is_lost):
            return None
        self._running = self.latest = None
        return None if running.is_lost else running.result()

    def forget(self) -> None:
        """A newer drawing is on its way, so a running one is of no use."""
        self._changes, self._running = 0, None
        if self.latest is not None:
            self.latest.cancel()

    def close(self) -> None:
        self.forget()
        if self.latest is not None:
            self.latest.close()

    def _attempt(self, frozen: Frozen) -> Drawing | RefreshError:
        try:
            return self._draw(frozen)
        except RefreshError as error:
            logging.getLogger("stream_cluster").warning("%s", error)
            return error

    def _draw(self, frozen: Frozen) -> Drawing:
        settings, graph = self._settings, frozen.graph
        if self._since_estimate >= _CHANGE_FOR_OTHERS * graph.size:
            self._since_estimate = self._estimate = 0
        n_clusters = settings.n_clusters and min(settings.n_clusters, graph.size)
        drawing = draw(frozen, settings, None, n_clusters, self._estimate)
        self._estimate = int(drawing.groups.max()) + 1
        return drawing
