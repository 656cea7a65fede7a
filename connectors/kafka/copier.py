"""When the working replica renews the journal's copy of the state, and trims the journal to it.

A copy is renewed once the entries since it are as large as it is. So copies at most double what is
written, and the topic holds a few windows. Erasing something is the one reason to renew it sooner:
a drop at once, and a removal as soon as the input has paid for part of the copy, or at a deadline.

Order: commit an empty entry, capture, send the copy, commit an entry that names it, give the
standbys time, trim. The empty entry is the first that stays, so nothing erased stays with it.
"""

import logging
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import replace

from kafka.errors import KafkaError

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.connectors.kafka.clients import BrokerError, in_background
from stream_cluster.connectors.kafka.copies import scratch_folder, upload
from stream_cluster.connectors.kafka.journal_topic import trim
from stream_cluster.connectors.kafka.replica import Replica
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.transactions import Committer
from stream_cluster.connectors.service.errors import StoppedError
from stream_cluster.connectors.service.progress import Copy, Progress
from stream_cluster.connectors.service.state import ServiceState

_FEWEST_BYTES = 1 << 20
_GRACE_SECONDS = 15.0  # For a replica that still reads what is to be trimmed.
_RETRY_SECONDS = 30.0
_ERASE_CHECKPOINTS = 12
_ERASE_MULTIPLE = 4  # Of the entries since the last copy, that an early erasure may write.

_log = logging.getLogger(__name__)


class CopyError(StreamClusterError):
    """The copy could not be written or sent. The one before it still stands."""


def is_due(progress: Progress, settings: KafkaSettings, now: float) -> bool:
    copy = progress.copy
    assert copy is not None
    written = progress.journal_bytes - copy.journal_bytes
    if written > max(copy.size, _FEWEST_BYTES):
        return True
    seconds = settings.erase_seconds or _ERASE_CHECKPOINTS * settings.checkpoint_seconds
    is_cheap = copy.size <= max(_ERASE_MULTIPLE * written, _FEWEST_BYTES)
    if is_cheap or progress.dropped_at > copy.batch:
        seconds = min(seconds, settings.checkpoint_seconds)
    has_erased = max(progress.removed_at, progress.dropped_at) > copy.batch
    return has_erased and now - copy.made_at >= seconds


class Copier:
    def __init__(self, replica: Replica, committer: Committer, state: ServiceState) -> None:
        settings, self._committer, self._state = replica.settings, committer, state
        self._clients, self._settings = replica.clients, settings
        self._monitor, self._stop = replica.monitor, replica.stop
        self._grace = min(_GRACE_SECONDS, settings.checkpoint_seconds)
        self._cancelled = threading.Event()
        self._sending: Future[Copy] | None = None
        self._trimmed, self._next_trim = -1, 0.0
        # From the copy's own time, so that turns shorter than the grace still trim and copy.
        age = time.time() - copy.made_at if (copy := state.progress.copy) else 0.0
        self._not_before = time.monotonic() + max(self._grace / 5, self._grace - max(0.0, age))

    def tend(self) -> None:
        """Take the next step, if one is due. Call it between batches."""
        try:
            if self._sending is not None:
                if self._sending.done():
                    self._name_copy()
            elif time.monotonic() >= self._not_before:
                self._trim_in_background()
                self._begin_if_due()
        except CopyError as error:
            self._failed(error)

    def renew(self) -> None:
        """Return once the journal holds the present state by itself."""
        self.close()
        self._begin()
        self._await()

    def finish(self) -> None:
        """Leave the journal as short as a service that ran on would."""
        try:
            if self._sending is None:
                self._begin_if_due()
            self._await()
        except CopyError as error:
            self._failed(error)
        self._trim(self._state.progress.copy)

    def close(self) -> None:
        self._cancelled.set()
        if self._sending is not None:
            wait([self._sending], timeout=2)
        self._sending = None

    def _begin_if_due(self) -> None:
        if is_due(self._state.progress, self._settings, time.time()):
            self._begin()

    def _begin(self) -> None:
        state, settings = self._state, self._settings
        self._committer.settle()
        self._committer.record(state, state.close_batch())
        write, cancelled = state.capture(), threading.Event()
        copy = Copy(
            batch=state.progress.batch,
            journal_offset=state.journal_offset,
            journal_bytes=state.progress.journal_bytes,
            made_at=time.time(),
        )

        def send() -> Copy:
            with scratch_folder(settings.state_dir) as folder:
                write(folder)
                id, end, size = upload(self._clients, settings.topics.journal, folder, cancelled)
            return replace(copy, id=id, end=end, size=size)

        self._cancelled, self._sending = cancelled, in_background(send)

    def _await(self) -> None:
        if self._sending is None:
            return
        while not wait([self._sending], timeout=0.1).done:
            self._monitor.pulse()
            if self._stop.is_set():
                raise StoppedError
        self._name_copy()

    def _name_copy(self) -> None:
        sending, self._sending, state = self._sending, None, self._state
        assert sending is not None
        try:
            copy = sending.result()
        except (KafkaError, StreamClusterError) as error:
            raise CopyError(f"Cannot copy the state to the journal: {error}") from error
        self._committer.settle()
        state.progress.copy = copy
        self._committer.record(state, state.close_batch())
        self._not_before = time.monotonic() + self._grace
        _log.info("Copied batch %d to the journal, in %d bytes.", copy.batch, copy.size)

    def _trim_in_background(self) -> None:
        copy = self._state.progress.copy
        if copy and copy.journal_offset > self._trimmed and time.monotonic() >= self._next_trim:
            self._next_trim = time.monotonic() + _RETRY_SECONDS
            in_background(lambda: self._trim(copy))

    def _trim(self, copy: Copy | None) -> None:
        journal = self._settings.topics.journal
        if copy is None or copy.journal_offset <= self._trimmed:
            return
        try:
            trim(self._clients, journal, copy.journal_offset)
            self._trimmed, self._next_trim = copy.journal_offset, 0.0
        except (KafkaError, BrokerError) as error:
            _log.warning("Cannot trim the journal %s: %s", journal, error)

    def _failed(self, error: Exception) -> None:
        self._not_before = time.monotonic() + _RETRY_SECONDS
        self._monitor.copy_failures.inc()
        _log.error("%s The service goes on, and its journal grows meanwhile.", error)
