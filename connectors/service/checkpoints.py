"""When a service checkpoints, and the thread that writes while it goes on consuming."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.state.folder import StateFolder

_FEWEST_ITEMS = 100_000
_ITEMS_WITHOUT_WINDOW = 1_000_000
_RETRY_SECONDS = 30.0

_log = logging.getLogger(__name__)


class Saved(NamedTuple):
    path: Path
    batch: int
    journal_offset: int


class Checkpointer:
    """Keeps two checkpoints, and lets `trim_journal` drop what the older no longer needs."""

    def __init__(
        self,
        folder: StateFolder,
        state: ServiceState,
        loaded: Saved | None,
        settings: ServiceSettings,
        monitor: Monitor,
        trim_journal: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._folder, self._state, self._monitor = folder, state, monitor
        self._trim_journal = trim_journal
        self._newest: Saved | None = loaded
        self._older: Saved | None = None
        self._captured_offset = loaded.journal_offset if loaded else -1
        self._writer: threading.Thread | None = None

        # Once per turnover, a checkpoint costs about as many bytes as the journal it replaces.
        window = state.engines.get_params()["window"] or _ITEMS_WITHOUT_WINDOW
        self._every_items = settings.checkpoint_items or max(window, _FEWEST_ITEMS)
        self._every_seconds = settings.checkpoint_seconds
        self._schedule_next()
        if not self._is_saved(loaded):  # Else a crash loop would replay ever more.
            self._due_time = time.monotonic()

    def due(self) -> bool:
        # An idle stream rests only when both are current, so that removed items leave the disk.
        if self._is_saved(self._older) or (self._writer is not None and self._writer.is_alive()):
            return False
        progress = self._state.progress
        if progress.copy is not None and progress.copy.journal_offset > self._captured_offset:
            return True  # The journal is about to be trimmed past the newest.
        return time.monotonic() >= self._due_time or progress.items >= self._due_items

    def begin(self) -> None:
        """Capture the state, which must be all committed, and write it in the background."""
        self._schedule_next()
        self._writer = threading.Thread(
            target=self._write_or_report, args=(self._capture(),), name="checkpoint-writer"
        )
        self._writer.start()

    def save_now(self) -> None:
        """Return once the state, which must be all committed, is on the disk; or raise."""
        self.wait()
        self._schedule_next()
        if not self._is_saved(self._newest):
            self._capture()()

    def wait(self) -> None:
        if self._writer is not None:
            self._writer.join()

    def _is_saved(self, saved: Saved | None) -> bool:
        state = self._state
        return saved is not None and saved[1:] == (state.progress.batch, state.journal_offset)

    def _schedule_next(self) -> None:
        self._due_time = time.monotonic() + self._every_seconds
        self._due_items = self._state.progress.items + self._every_items

    def _capture(self) -> Callable[[], None]:
        write = self._state.capture()
        batch, journal_offset = self._state.progress.batch, self._state.journal_offset
        self._captured_offset = journal_offset

        def save() -> None:
            path = self._folder.add(write, fallback=self._newest and self._newest.path)
            self._older, self._newest = self._newest, Saved(path, batch, journal_offset)
            self._monitor.checkpointed(time.time())
            _log.info("Wrote %s at batch %d.", path, batch)
            self._trim_journal((self._older or self._newest).journal_offset)

        return save

    def _write_or_report(self, save: Callable[[], None]) -> None:
        try:
            save()
        except Exception as error:
            self._due_time = min(self._due_time, time.monotonic() + _RETRY_SECONDS)
            self._monitor.checkpoint_failures.inc()
            _log.error("%s The service goes on, and will try again.", error)
