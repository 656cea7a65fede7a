"""Keeping a state as current as the journal."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from kafka.errors import RetriableError

from stream_cluster.connectors.kafka.claims import Claim
from stream_cluster.connectors.kafka.clients import patiently
from stream_cluster.connectors.kafka.journal_topic import JournalReader
from stream_cluster.connectors.service.errors import StoppedError
from stream_cluster.connectors.service.journal import DamagedJournalError, Entry, Joiner, Record
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.state import ServiceState

_LOOK_SECONDS = 1.0
_MARKER_SECONDS = 30.0  # A commit reaches the group and the journal apart, more so in a failover.


class Follower:
    """Raises DamagedJournalError once the journal cannot bring its state any further."""

    def __init__(self, journal: JournalReader, state: ServiceState, stop: threading.Event) -> None:
        self.state, self._journal, self._stop = state, journal, stop
        self._joiner = Joiner()
        self._end = self._goal = 0
        self._next_look = 0.0

    def start(self) -> int:
        """Replay from the state's own entry; return how many batches that took."""
        journal, offset = self._journal, self.state.journal_offset
        first = journal.first()
        if self.state.has_begun and offset < first:
            raise DamagedJournalError(
                f"it begins at offset {first}, and the checkpoint needs it from {offset}"
            )
        if offset >= (end := patiently(journal.end)):
            raise DamagedJournalError(
                f"it ends before the checkpoint's offset {offset}, so it was deleted or cut short"
            )
        journal.seek(max(first, offset))
        return self.state.replay(self._entries(journal.read_to(end)))

    def reach(self, claim: Claim | None) -> None:
        """Read to the journal's end, which must be no earlier than this commit."""
        deadline = time.monotonic() + _MARKER_SECONDS
        while True:
            for offset, entry in self._entries(self._journal.read_to(patiently(self._journal.end))):
                self.state.follow(offset, entry)
            at = self.state.progress.generation, self.state.progress.batch
            if not (claim and claim.promises_ids and (claim.generation, claim.batch) > at):
                return
            if time.monotonic() > deadline:
                raise DamagedJournalError(
                    f"it ends at batch {at[1]} of generation {at[0]}, but batch {claim.batch} of "
                    f"generation {claim.generation} was committed"
                )
            if self._stop.wait(0.1):
                raise StoppedError

    def step(self, monitor: Monitor, on_batch: Callable[[int], None], *, is_warm: bool) -> None:
        """Apply what has come, waiting a moment for it. Only a warm replica becomes ready."""
        journal = self._journal
        for offset, entry in self._joiner.entries(journal.poll()):
            self.state.follow(offset, entry)
            on_batch(self.state.progress.batch)
        if time.monotonic() >= self._next_look:
            with suppress(RetriableError):
                self._end = journal.end(timeout_ms=1_000)
                if is_warm and journal.position >= min(self._goal, self._end):
                    monitor.in_touch()
                    self._goal = self._end
            self._next_look = time.monotonic() + _LOOK_SECONDS
        monitor.standby_lag = max(0, self._end - journal.position)

    def _entries(self, records: Iterable[Record]) -> Iterator[tuple[int, Entry]]:
        for entry in self._joiner.entries(records):
            if self._stop.is_set():
                raise StoppedError
            yield entry
