"""Export an engine's snapshot every so many seconds or items, while ingest goes on.

The engine has no wall clock and no timers, so the schedule watches it from outside. One export
is written at a time; one that falls due meanwhile waits, so a slow disk never builds a queue.
"""

import logging
import math
import numbers
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, Self
from weakref import WeakSet

from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.state import export as stored
from stream_cluster.state.atomic import locked

_TICK_SECONDS = 0.05
_RETRY_SECONDS = 10.0

_log = logging.getLogger("stream_cluster")


class Exportable(Protocol):
    @property
    def sequence(self) -> int: ...

    def __len__(self) -> int: ...

    def export(self, path: Path, *, format: str, vectors: bool) -> None: ...


class Watched(Protocol):
    """An engine, or spaces."""

    @property
    def sequence(self) -> int: ...

    @property
    def n_items_seen_(self) -> int: ...

    def snapshot(self) -> Exportable: ...


class ExportSchedule:
    """Writes `folder/export-00000001`, `export-00000002`, ... and keeps the newest `keep`.

    Use it as a context manager, or call `start` and `close`, and a timer thread does the rest.
    To choose the instants at which a snapshot may be taken, call `poll` there and never `start`.

    An export is due `every_seconds` after the previous one began, on an idle stream too, or once
    `every_items` more rows were ingested, whichever comes first. A failed export is logged,
    passed to `on_error` and tried again; it never raises into the stream.
    """

    def __init__(
        self,
        engine: Watched,
        folder: str | os.PathLike[str],
        *,
        every_seconds: float | None = None,
        every_items: int | None = None,
        keep: int = 3,
        format: str = "parquet",
        vectors: bool = False,
        on_error: Callable[[Exception], object] | None = None,
    ) -> None:
        _check_settings(every_seconds, every_items, keep)
        stored.check_format(format)
        self._folder = Path(folder).absolute()
        self._claim: ExitStack | None = None
        self._claim_folder()

        self.engine = engine
        self.exports = 0
        self.failures = 0
        self.last_path: Path | None = None
        self.last_error: Exception | None = None  # None again after a success.

        self._every_seconds = every_seconds or math.inf
        self._every_items = every_items or math.inf
        self._keep, self._format, self._vectors = keep, format, vectors
        self._on_error = on_error

        self._due_time = time.monotonic() + self._every_seconds
        self._due_items = engine.n_items_seen_ + self._every_items
        self._exported_sequence: int | None = None
        self._idle_sequence = 0  # Until the engine has moved on from it, nothing is exported.
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._timer: threading.Thread | None = None
        self._writer: threading.Thread | None = None
        _schedules.add(self)

    def start(self) -> Self:
        """Poll from a timer thread until `close`."""
        with self._lock:
            if self._closed.is_set():
                raise InputError("This ExportSchedule is closed. Make a new one.")
            if self._timer is None:
                self._timer = threading.Thread(target=self._tick, name="export-timer", daemon=True)
                self._timer.start()
        return self

    def due(self) -> bool:
        """Whether `poll` would take a snapshot now."""
        if self._closed.is_set() or (self._writer is not None and self._writer.is_alive()):
            return False
        late = time.monotonic() >= self._due_time or self.engine.n_items_seen_ >= self._due_items
        # An engine that has seen nothing must not push a former run's exports out.
        return late and self.engine.sequence != self._idle_sequence

    def poll(self) -> bool:
        """If an export is due, take the snapshot now and write it in the background."""
        with self._lock:
            return self.due() and self._begin()

    def close(self, *, final: bool = True) -> None:
        """Stop, and wait for the export under way. With `final`, also export what changed since."""
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
        _wait(self._timer)
        _wait(self._writer)
        if final and self.engine.sequence not in (self._idle_sequence, self._exported_sequence):
            self._begin()
            _wait(self._writer)
        self._release_folder()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _claim_folder(self) -> None:
        if self._claim is not None:
            return
        claim = ExitStack()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            claim.enter_context(locked(self._folder))
        except BlockingIOError:
            raise CheckpointError(
                f"Another export schedule, here or in another process, writes to {self._folder}. "
                "Close it, or give each its own folder. In a server that forks, start the "
                "schedule in the worker."
            ) from None
        except OSError as error:
            raise CheckpointError(
                f"Cannot keep exports in {self._folder}: {error.strerror}. "
                "Choose a writable folder."
            ) from error
        self._claim = claim

    def _release_folder(self) -> None:
        claim, self._claim = self._claim, None
        if claim is not None:
            claim.close()

    def _resume_after_fork(self) -> None:
        """Once its own engine changes, the child exports if the parent has let the folder go."""
        self._release_folder()
        started, closed = self._timer is not None, self._closed.is_set()
        self._lock, self._timer, self._writer = threading.RLock(), None, None
        self._idle_sequence = self.engine.sequence
        if not closed:
            self._closed = threading.Event()
            if started:
                self.start()

    def _tick(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self.poll()

    def _begin(self) -> bool:
        self._due_time = time.monotonic() + self._every_seconds
        self._due_items = self.engine.n_items_seen_ + self._every_items
        try:
            self._claim_folder()
            snapshot = self.engine.snapshot()
        except Exception as error:
            self._fail(error)
            return False
        self._writer = threading.Thread(target=self._write, args=(snapshot,), name="export-writer")
        self._writer.start()
        return True

    def _write(self, snapshot: Exportable) -> None:
        try:
            path = stored.next_in_series(self._folder)
            snapshot.export(path, format=self._format, vectors=self._vectors)
            self._exported_sequence = snapshot.sequence
            self.last_path, self.last_error = path, None
            stored.trim_series(self._folder, self._keep)
            self.exports += 1
            _log.info("Exported %d items to %s.", len(snapshot), path)
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._due_time = min(self._due_time, time.monotonic() + _RETRY_SECONDS)
        self.last_error = error
        self.failures += 1
        _log.error("A scheduled export failed: %s", error)
        if self._on_error is not None:
            try:
                self._on_error(error)
            except Exception:
                _log.exception("The export schedule's on_error raised.")


_schedules: WeakSet[ExportSchedule] = WeakSet()


def _resume_all() -> None:
    for schedule in list(_schedules):
        schedule._resume_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_all)


def _wait(thread: threading.Thread | None) -> None:
    # on_error may call close from one of our own threads.
    if thread is not None and thread is not threading.current_thread():
        thread.join()


def _check_settings(every_seconds: object, every_items: object, keep: object) -> None:
    if every_seconds is None and every_items is None:
        raise InputError("An export schedule needs every_seconds, every_items or both.")
    if every_seconds is not None and not (
        isinstance(every_seconds, numbers.Real) and 0 < float(every_seconds) < math.inf
    ):
        raise InputError(f"every_seconds is {every_seconds!r}; give a number above 0.")
    if every_items is not None:
        _check_count("every_items", every_items)
    _check_count("keep", keep)


def _check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise InputError(f"{name} is {value!r}; give a whole number of at least 1.")
