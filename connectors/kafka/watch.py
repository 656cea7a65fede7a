"""Noticing, while the service runs, that a topic was made anew or the journal lost.

The client fetches and sends by a topic's name, so it notices neither.
"""

import logging
import time
from collections.abc import Callable

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.errors import KafkaError

from stream_cluster.connectors.kafka.clients import BrokerError, Clients, T, in_background, within
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.topics import Layout, TopicFacts, describe, prepare_topics
from stream_cluster.connectors.service.state import ServiceState

_IDLE_SECONDS = 1.0
_ANSWER_SECONDS = 5.0

_log = logging.getLogger(__name__)


class JournalLostError(Exception):
    """Only memory still holds what was published."""


class Watch:
    def __init__(
        self,
        clients: Clients,
        settings: KafkaSettings,
        facts: TopicFacts,
        state: ServiceState,
    ) -> None:
        self._clients, self._settings, self._journal_id = clients, settings, facts.journal_id
        self._state = state
        self._last_entry = state.journal_offset
        self._admin: KafkaAdminClient | None = None
        self._next_look = 0.0
        self.trouble: str | None = None  # Why the last look saw nothing.

    def due(self) -> bool:
        return time.monotonic() >= self._next_look

    def look(self) -> Layout | None:
        """The topics that are read, as they are now; None if that cannot be known."""
        return self._ask(self._look)

    def ends(
        self, places: list[TopicPartition], isolation: str = "read_committed"
    ) -> dict[TopicPartition, int] | None:
        """Asked here, as on the consumer's connection it would wait behind a fetch."""
        wanted = dict.fromkeys(places, OffsetSpec.LATEST)
        found = self._ask(lambda admin: admin.list_partition_offsets(wanted, isolation))
        return found and {place: end.offset for place, end in found.items()}

    def close(self) -> None:
        if self._admin is not None:
            in_background(self._admin.close)
        self._admin = None

    def _ask(self, question: Callable[[KafkaAdminClient], T]) -> T | None:
        try:
            admin = self._admin = self._admin or self._clients.admin()
            answer, self.trouble = within(_ANSWER_SECONDS, lambda: question(admin)), None
            return answer
        except (KafkaError, BrokerError) as error:
            if self.trouble is None:
                _log.warning("Waiting for the broker. %s", error)
            self.trouble = str(error)
            self.close()
            time.sleep(0.25)
            return None

    def _look(self, admin: KafkaAdminClient) -> Layout:
        topics = self._settings.topics
        names = [topics.input, topics.corrections, topics.journal]
        found = describe(admin, names)
        if len(found) < len(names):
            prepare_topics(self._clients, self._settings)
            raise BrokerError(f"{' and '.join(set(names) - set(found))} was missing.")
        if Layout.of(found).ids.get(topics.journal) != self._journal_id:
            raise JournalLostError("was deleted")
        self._check_journal(admin)
        del found[topics.journal]
        if self.due():
            self._next_look = time.monotonic() + _IDLE_SECONDS
        return Layout.of(found)

    def _check_journal(self, admin: KafkaAdminClient) -> None:
        def offset(which: OffsetSpec) -> int:
            place = TopicPartition(self._settings.topics.journal, 0)
            return int(admin.list_partition_offsets({place: which})[place].offset)

        before, self._last_entry = self._last_entry, self._state.journal_offset
        if self._last_entry < before or (self.due() and offset(OffsetSpec.LATEST) <= before):
            raise JournalLostError("lost its newest records, as happens with a broker's disk")
        copy = self._state.progress.copy
        if self.due() and copy and offset(OffsetSpec.EARLIEST) > copy.journal_offset:
            raise JournalLostError("lost records that recovery needs; see its retention")
