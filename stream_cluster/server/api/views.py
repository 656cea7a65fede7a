"""What only a snapshot can tell: keywords, and the page's data. It is kept between requests."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Annotated, TypeVar

from fastapi import Depends, Request

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.engine.spaces.census import Facts
from stream_cluster.report import live
from stream_cluster.report.contents import Contents
from stream_cluster.server.api.asking import slow_turn
from stream_cluster.server.api.kept import UNUSED_SECONDS, Kept, Life
from stream_cluster.server.backend import Backend, no_space
from stream_cluster.server.glance import glance

T = TypeVar("T")

_REST = 50  # Times what a large window's keywords last took to read, before they are read again.


class Keywords:
    def __init__(self, snapshot: Callable[[], Snapshot], readers: threading.Semaphore) -> None:
        self._snapshot, self._readers, self._lock = snapshot, readers, threading.Lock()
        self._by_id: dict[int, tuple[str, ...]] = {}
        self._sequence: int | None = None
        self._rests_until = 0.0
        self.is_reading = False  # In the background.

    def by_id(self, sequence: int, items: int) -> dict[int, tuple[str, ...]]:
        with self._lock:
            if self._sequence is None or (
                sequence != self._sequence and items <= live.WAITED_FOR_ITEMS
            ):
                self._read()
            elif sequence != self._sequence and self._takes_a_turn():
                self.is_reading = True
                threading.Thread(target=self._read_aside, name="keywords", daemon=True).start()
            return self._by_id

    def _takes_a_turn(self) -> bool:
        return time.monotonic() >= self._rests_until and self._readers.acquire(blocking=False)

    def _read_aside(self) -> None:
        try:
            with suppress(StreamClusterError):  # Requests meet the same, and report it.
                self._read()
        finally:
            self.is_reading = False
            self._readers.release()

    def _read(self) -> None:
        started, snapshot = time.thread_time(), self._snapshot()
        topics = chain(snapshot.clusters, *snapshot.theme_layers)
        self._by_id, self._sequence = {t.id: t.keywords for t in topics}, snapshot.sequence
        self._rests_until = time.monotonic() + _REST * (time.thread_time() - started)


class Views:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._pages = Kept[live.LivePage](lambda page: page.is_drawing)
        self._keywords = Kept[Keywords](lambda keywords: keywords.is_reading)
        # However many spaces there are, one thread draws and one reads keywords.
        self._drawers, self._readers = threading.Semaphore(), threading.Semaphore()
        self._sweep: asyncio.TimerHandle | None = None

    def page(self, space: SpaceName) -> tuple[live.LivePage, Facts]:
        def make(text_field: str | None) -> live.LivePage:
            sources = partial(self._glance, space), partial(self._contents, space)
            return live.LivePage(*sources, text_field, self._drawers)

        return self._open(self._pages, space, make)

    def keywords(self, space: SpaceName) -> dict[int, tuple[str, ...]]:
        keywords, facts = self._open(
            self._keywords, space, lambda _: Keywords(partial(self._snapshot, space), self._readers)
        )
        return keywords.by_id(facts.sequence, facts.items)

    def _open(
        self, kept: Kept[T], space: SpaceName, make: Callable[[str | None], T]
    ) -> tuple[T, Facts]:
        def look(state: ServiceState) -> tuple[T, Facts]:
            engines, progress = state.engines, state.progress
            with engines.lock():
                if space not in engines:
                    self._pages.forget(space)
                    self._keywords.forget(space)
                    raise no_space(space)
                facts, text_field = engines.facts(space), engines.get_params()["text_field"]
                life = Life((progress.generation, progress.dropped_items), facts.items_seen)
                return kept.use(space, life, partial(make, text_field)), facts

        return self._backend.committed.read(look)

    def _glance(self, space: SpaceName) -> Contents:
        return self._backend.at_engine(space, glance, None, urgent=False).contents()

    def _contents(self, space: SpaceName) -> Contents:
        snapshot = self._snapshot(space)
        return snapshot.contents(levels=len(snapshot) <= live.MOST_ITEMS)

    def _snapshot(self, space: SpaceName) -> Snapshot:
        return self._backend.with_engine(space, lambda engine: engine.snapshot())

    def keep_sweeping(self) -> None:
        """Call it on the event loop. A page holds texts, which must not outlast their items."""
        if self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(UNUSED_SECONDS, self._forget_unused)

    def _forget_unused(self) -> None:
        self._pages.forget_unused()
        self._keywords.forget_unused()
        self._sweep = None
        self.keep_sweeping()


async def _views(request: Request, _: Annotated[None, Depends(slow_turn)]) -> Views:
    views: Views = request.app.state.views
    views.keep_sweeping()
    return views


SpaceViews = Annotated[Views, Depends(_views)]
