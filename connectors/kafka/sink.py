"""Each batch becomes one transaction: assignments, events, dead letters, journal and offsets.

The engines run one batch ahead of the broker.
"""

import time

from stream_cluster.connectors.kafka.messages import Publication
from stream_cluster.connectors.kafka.replica import Replica
from stream_cluster.connectors.kafka.transactions import Committer, Receipt, Transaction
from stream_cluster.connectors.service.admission import StreamBatch
from stream_cluster.connectors.service.journal import Entry
from stream_cluster.connectors.service.state import ServiceState

# An idle service commits too: that is how it learns of a successor, and it keeps the group's
# offsets and the transactional id from expiring.
_HEARTBEAT_SECONDS = 2.0


class KafkaSink:
    def __init__(
        self, replica: Replica, committer: Committer, state: ServiceState, dead_letter_bytes: int
    ) -> None:
        self._committer, self._state = committer, state
        self._settings, self._monitor = replica.settings, replica.monitor
        self._dead_letter_bytes = dead_letter_bytes
        self._next_heartbeat = 0.0

    def write(self, batch: StreamBatch) -> None:
        outcomes, entry = self._state.apply(batch.spaces, batch.bookmark)
        if entry is None:
            self._committer.settle()
            if time.monotonic() >= self._next_heartbeat:
                self._begin(None, None)
            return
        publication = Publication(
            topics=self._settings.topics,
            generation=self._state.progress.generation,
            number=self._state.progress.batch,
            batch=batch,
            outcomes=outcomes,
            spaced=self._settings.spaced,
            publish_expired=self._settings.publish_expired,
            dead_letter_bytes=self._dead_letter_bytes,
        )
        self._begin(entry, publication)

    def _begin(self, entry: Entry | None, sent: Publication | None) -> None:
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
                journal=entry.records() if entry else [],
                messages=sent or (),
                on_commit=on_commit,
            )
        )
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS

    def _report(self, sent: Publication, when: float) -> None:
        self._monitor.committed(sent.batch, sent.outcomes, when)
        if letters := sent.batch.dead_letters(sent.outcomes):
            record, reason = letters[-1].origin, letters[-1].reason
            last = f"{record.topic}[{record.partition}] offset {record.offset}: {reason[:500]}"
            self._monitor.set_aside(
                len(letters), f"in {sent.topics.dead_letters}. The last, at {last}"
            )
