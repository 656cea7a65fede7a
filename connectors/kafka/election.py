"""Which replica is to work: the one that the consumer group gives the journal's partition.

The assignor is sticky and cooperative, so the holder keeps it while others come and go. Election
only says who should take over. What keeps two from both committing is the transactional id.
"""

import logging
import threading
from collections.abc import Collection
from contextlib import suppress

from kafka import ConsumerRebalanceListener, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import (
    AuthorizationError,
    InconsistentGroupProtocolError,
    InvalidSessionTimeoutError,
    KafkaError,
)

from stream_cluster.connectors.kafka.clients import BrokerError, Clients, within

_SESSION_MS = 8_000  # How long a killed replica is waited for. Brokers allow no less than 6,000.
_LEAVE_MS = 2_000
# The client loses the result of a join that outlasts its poll, so a poll lasts until `close`.
_POLL_MS = 2**40
_REFUSALS = (AuthorizationError, InconsistentGroupProtocolError, InvalidSessionTimeoutError)

_log = logging.getLogger(__name__)


class Election(ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the group until `close`. It polls on its own thread, however long a batch is."""

    def __init__(self, clients: Clients, group: str, journal: str) -> None:
        self._group, self._seat = group, TopicPartition(journal, 0)
        self._won, self._closed = False, threading.Event()
        self._refusal: KafkaError | None = None
        self._assignor = CooperativeStickyAssignor()
        self._consumer = clients.consumer(
            group_id=group,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=_SESSION_MS,
            isolation_level="read_uncommitted",
            auto_offset_reset="latest",
        )
        self._consumer.subscribe([journal], listener=self)
        threading.Thread(target=self._attend, name="election", daemon=True).start()

    def won(self) -> bool:
        if (refusal := self._refusal) is None or self._won:
            return self._won
        if isinstance(refusal, AuthorizationError):
            raise refusal
        raise BrokerError(
            f"Cannot join the consumer group {self._group}: {refusal}. No other program may use "
            "that group, and the broker must allow -X session_timeout_ms."
        )

    def close(self) -> None:
        """Leave the group, so that another replica takes over at once."""
        if not self._closed.is_set():
            self._closed.set()
            with suppress(KafkaError):  # Then the others wait for its session to end.
                within(_LEAVE_MS / 1000 + 1, lambda: self._consumer.close(timeout_ms=_LEAVE_MS))

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._won = self._won or self._seat in assigned

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._won = self._won and self._seat not in revoked

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        # The client would rejoin as their owner, and could unseat the one that has them now.
        self._won, self._assignor.member_assignment = False, None

    def _attend(self) -> None:
        consumer = self._consumer
        while not self._closed.is_set():
            try:
                consumer.partitions_for_topic(self._seat.topic)  # Else it would assign nothing.
                consumer.poll(_POLL_MS)
            except Exception as error:
                _log.debug("The consumer group failed, and is asked again: %r", error)
                if isinstance(error, _REFUSALS):
                    self._refusal = error
                self._closed.wait(0.25)
