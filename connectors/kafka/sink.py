"""Each batch becomes one transaction: assignments, events, dead letters, journal and offsets.

The engine runs one batch ahead of the broker. Checkpoints and exports wait for it to catch up, so
that nothing on the disk shows a label that a crash could still take back.
"""

import time
from collections.abc import Iterable

from stream_cluster.connectors.kafka.transactions import Committer, Receipt, Transaction
from stream_cluster.connectors.loop import Outcome
from stream_cluster.connectors.service.admission import StreamBatch
from stream_cluster.connectors.service.checkpoints import Checkpointer
from stream_cluster.connectors.service.messages import Publication
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.shape import TRIAL_ITEMS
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
        settings: ServiceSettings,
        dead_letter_bytes: int,
        monitor: Monitor,
    ) -> None:
        self._committer, self._state, self._settings = committer, state, settings
        self._checkpointer, self._exports, self._monitor = checkpointer, exports, monitor
        self._dead_letter_bytes = dead_letter_bytes
        self._next_heartbeat = 0.0

    def write(self, batch: StreamBatch, outcome: Outcome) -> None:
        progress = self._state.progress
        read_anything = batch.steps or batch.dead_letters or batch.offsets != progress.offsets
        if read_anything or outcome.updates:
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
        self._monitor.observe(self._state, self._settings.topics.dead_letters)

    def _publish(self, batch: StreamBatch, outcome: Outcome) -> None:
        progress = self._state.progress
        rows = 0 if batch.vectors is None else len(batch.vectors)
        progress.offsets = batch.offsets
        progress.items += rows
        if progress.on_trial is not None:
            progress.on_trial += rows
            if progress.on_trial >= TRIAL_ITEMS or any(u.events for u in outcome.updates):
                progress.on_trial = None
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
                self._monitor.committed(sent, receipt.wall_time)
            self._monitor.in_touch()

        progress = self._state.progress
        self._committer.begin(
            Transaction(
                offsets=progress.offsets,
                generation=progress.generation,
                batch=progress.batch,
                journaled=self._checkpointer is not None,
                journal=list(journal),
                messages=sent or (),
                on_commit=on_commit,
            )
        )
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
