"""What only a snapshot can tell: keywords, and the page's data. It is kept between requests."""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from itertools import chain
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.engine.spaces.census import Facts
from stream_cluster.report import live
from stream_cluster.report.contents import Contents
from stream_cluster.server.api.asking import slow_turn
from stream_cluster.server.backend import Backend, no_space
from stream_cluster.server.glance import glance

_MOST_VIEWS = 32
_UNUSED_SECONDS = 120.0
_REST = 50  # Times what a large window's keywords last took to read, before they are read again.


class Keywords:
    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot, self._lock = snapshot, threading.Lock()
        self._by_id: dict[int, tuple[str, ...]] = {}
        self._sequence: int | None = None
        self._rests_until = 0.0

    def by_id(self, sequence: int, items: int) -> dict[int, tuple[str, ...]]:
        with self._lock:
            if self._sequence is None or (
                sequence != self._sequence and items <= live.WAITED_FOR_ITEMS
            ):
                self._read()
            elif sequence != self._sequence and time.monotonic() >= self._rests_until:
                self._rests_until = float("inf")
                threading.Thread(
                    target=self._read_if_possible, name="keywords", daemon=True
                ).start()
            return self._by_id

    def _read_if_possible(self) -> None:
        try:
            self._read()
        except StreamClusterError:  # Requests meet the same, and report it.
            self._rests_until = 0.0

    def _read(self) -> None:
        started, snapshot = time.thread_time(), self._snapshot()
        topics = chain(snapshot.clusters, *snapshot.theme_layers)
        self._by_id, self._sequence = {t.id: t.keywords for t in topics}, snapshot.sequence
        self._rests_until = time.monotonic() + _REST * (time.thread_time() - started)


class View:
    """Of one space."""

    def __init__(self, backend: Backend, space: SpaceName, text_field: str | None) -> None:
        self._backend, self._space = backend, space
        self.page = live.LivePage(self.glance, self.contents, text_field)
        self.keywords = Keywords(self._snapshot)

    def glance(self) -> Contents:
        return self._backend.at_engine(self._space, glance, None, urgent=False).contents()

    def contents(self) -> Contents:
        snapshot = self._snapshot()
        return snapshot.contents(levels=len(snapshot) <= live.MOST_ITEMS)

    def _snapshot(self) -> Snapshot:
        return self._backend.with_engine(self._space, lambda engine: engine.snapshot())


class _Kept(NamedTuple):
    view: View
    era: Hashable  # In another, a space of the same name may hold other items.
    used: float


class Views:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, threading.Lock()
        self._kept: dict[SpaceName, _Kept] = {}  # Least recently used first.
        self._sweep: asyncio.TimerHandle | None = None

    def open(self, space: SpaceName) -> tuple[View, Facts]:
        def look(state: ServiceState) -> tuple[Hashable, Facts, str | None]:
            engines, progress = state.engines, state.progress
            with engines.lock():
                if space not in engines:
                    raise no_space(space)
                era = progress.generation, progress.dropped_at, progress.dropped_items
                return era, engines.facts(space), engines.get_params()["text_field"]

        era, facts, text_field = self._backend.committed.read(look)
        with self._lock:
            kept = self._kept.pop(space, None)
            view = kept.view if kept and kept.era == era else View(self._backend, space, text_field)
            self._kept[space] = _Kept(view, era, time.monotonic())
            if len(self._kept) > _MOST_VIEWS:
                del self._kept[next(iter(self._kept))]
        return view, facts

    def keep_sweeping(self) -> None:
        """Call it on the event loop. A view holds texts, which must not outlast their items."""
        if self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(
                _UNUSED_SECONDS, self._forget_unused
            )

    def _forget_unused(self) -> None:
        with self._lock:
            since = time.monotonic() - _UNUSED_SECONDS
            self._kept = {space: kept for space, kept in self._kept.items() if kept.used > since}
        self._sweep = None
        self.keep_sweeping()


async def _views(request: Request, _: Annotated[None, Depends(slow_turn)]) -> Views:
    views: Views = request.app.state.views
    views.keep_sweeping()
    return views


SpaceViews = Annotated[Views, Depends(_views)]
