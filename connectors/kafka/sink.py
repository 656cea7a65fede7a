"""Each batch becomes one transaction: assignments, events, dead letters, journal and offsets.

The engine runs one batch ahead of the broker. Checkpoints and exports wait for it to catch up, so
that nothing on the disk shows a label that a crash could still take back.
"""

import time
from collections.abc import Iterable

from stream_cluster.connectors.kafka.messages import Publication
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.transactions import Committer, Receipt, Transaction
from stream_cluster.connectors.loop import Outcome
from stream_cluster.connectors.service.admission import StreamBatch
from stream_cluster.connectors.service.checkpoints import Checkpointer
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.engine.schedule import ExportSchedule

# An idle service commits too: that is how it learns of a successor, and it keeps the group's
# offsets and the transactional id from expiring.
_HEARTBEAT_SECONDS = 2.0


class KafkaSink:
    def __init__(
        self,
        committer: Committer,
        state: ServiceState,
        checkpointer: Checkpointer | None,
        exports: ExportSchedule | None,
        settings: KafkaSettings,
        dead_letter_bytes: int,
        monitor: Monitor,
    ) -> None:
        self._committer, self._state, self._settings = committer, state, settings
        self._checkpointer, self._exports, self._monitor = checkpointer, exports, monitor
        self._dead_letter_bytes = dead_letter_bytes
        self._next_heartbeat = 0.0

    def write(self, batch: StreamBatch, outcome: Outcome) -> None:
        moved = batch.bookmark["offsets"] != self._state.progress.bookmark["offsets"]
        if moved or batch.accepted or batch.refused or outcome.updates or self._state.emptied:
            self._publish(batch, outcome)
        else:
            self._committer.settle()
            if time.monotonic() >= self._next_heartbeat:
                self._begin([], None)
        if self._checkpointer is not None and self._checkpointer.due():
            self._committer.settle()
            self._checkpointer.begin()
        if self._exports is not None and self._exports.due():
            self._committer.settle()
            self._exports.poll()
        self._monitor.observe(self._state)

    def _publish(self, batch: StreamBatch, outcome: Outcome) -> None:
        progress = self._state.progress
        progress.bookmark = batch.bookmark
        progress.items += 0 if batch.vectors is None else len(batch.vectors)
        entry = self._state.close_batch()
        publication = Publication(
            topics=self._settings.topics,
            generation=progress.generation,
            number=progress.batch,
            batch=batch,
            outcome=outcome,
            publish_expired=self._settings.publish_expired,
            dead_letter_bytes=self._dead_letter_bytes,
        )
        self._begin(entry.records() if self._checkpointer is not None else [], publication)

    def _begin(self, journal: Iterable[tuple[bytes, bytes]], sent: Publication | None) -> None:
        def on_commit(receipt: Receipt) -> None:
            if receipt.journal_offset is not None:
                self._state.journal_offset = receipt.journal_offset
            if sent is not None:
                self._report(sent, time.time() - (time.monotonic() - receipt.active))
            self._monitor.in_touch()

        self._committer.begin(
            Transaction(
                progress=self._state.progress,
                size=len(sent.batch.accepted) + len(sent.batch.refused) if sent else 0,
                journaled=self._checkpointer is not None,
                journal=list(journal),
                messages=sent or (),
                on_commit=on_commit,
            )
        )
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS

    def _report(self, sent: Publication, when: float) -> None:
        self._monitor.committed(sent.batch, sent.outcome, when)
        if letters := sent.batch.dead_letters(sent.outcome):
            record, _, _, reason = letters[-1]
            last = f"{record.topic}[{record.partition}] offset {record.offset}: {reason[:500]}"
            self._monitor.set_aside(
                len(letters), f"in {sent.topics.dead_letters}. The last, at {last}"
            )
