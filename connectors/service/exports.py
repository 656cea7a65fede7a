"""A service's scheduled exports. Only the replica that works writes them."""

import logging
import time

from stream_cluster.base.errors import CheckpointError
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.engine.schedule import ExportSchedule

_RETRY_SECONDS = 10.0

_log = logging.getLogger(__name__)


class Exports:
    """Does nothing without --export-dir. `poll` only when the state is all committed."""

    def __init__(self, settings: ServiceSettings, state: ServiceState, monitor: Monitor) -> None:
        self._settings, self._state, self._monitor = settings, state, monitor
        self._schedule: ExportSchedule | None = None
        self._next_try = 0.0
        if (folder := settings.export_dir) is not None:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise CheckpointError(
                    f"Cannot keep exports in {folder}: {error.strerror}. Choose a writable folder."
                ) from error
        self._current()

    def due(self) -> bool:
        return (schedule := self._current()) is not None and schedule.due()

    def poll(self) -> None:
        if (schedule := self._current()) is not None:
            schedule.poll()

    def close(self, *, final: bool) -> None:
        if self._schedule is not None:
            self._schedule.close(final=final)

    def _current(self) -> ExportSchedule | None:
        folder, engines = self._settings.export_dir, self._state.engines
        if folder is None:
            return None
        if self._schedule is not None:
            self._schedule.engine = engines  # A window that gives way is a new engine.
        elif time.monotonic() >= self._next_try:
            failures = self._monitor.export_failures
            try:
                self._schedule = ExportSchedule(
                    engines, folder, on_error=lambda _: failures.inc(), **self._settings.export
                )
            except CheckpointError as error:  # The replica before may still hold the folder.
                _log.warning("No exports yet. %s", error)
                failures.inc()
                self._next_try = time.monotonic() + _RETRY_SECONDS
        return self._schedule
