"""Reading and trimming the topic that holds the journal."""

import logging
import time
from collections.abc import Generator
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from stream_cluster.connectors.kafka.clients import BrokerError, Clients, patiently, within
from stream_cluster.connectors.service.journal import DamagedJournalError, PartKey

_SILENCE_SECONDS = 120.0
_TRIM_SECONDS = 10.0

_log = logging.getLogger(__name__)

_Records = Generator[tuple[int, bytes | None, bytes | None], None, None]


class JournalTopic:
    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients = clients
        self._partition = TopicPartition(topic, 0)

    def check_reaches_back(self, offset: int) -> None:
        with closing(self._clients.consumer(isolation_level="read_uncommitted")) as consumer:
            first, end = self._range(consumer)
        if offset < first:
            raise DamagedJournalError(
                f"it begins at offset {first}, and the checkpoint needs it from {offset}"
            )
        if offset >= end:
            raise DamagedJournalError(
                f"it ends before the checkpoint's offset {offset}, so it was deleted or cut short"
            )

    def records_from(self, offset: int) -> _Records:
        """The committed (offset, key, value) records from `offset` to the end."""
        with closing(self._clients.consumer()) as consumer:
            first, end = self._range(consumer)
            yield from self._read(consumer, max(first, offset), end)

    def last_batch(self) -> int:
        """The number of the last committed batch; 0 if there is none."""
        with closing(self._clients.consumer()) as consumer:
            first, end = self._range(consumer)
            span = 4
            while end > first:  # The tail may be all markers and aborted records.
                start = max(first, end - span)
                if keys := [key for _, key, _ in self._read(consumer, start, end)]:
                    return PartKey.parse(keys[-1]).batch
                end, span = start, span * 2
        return 0

    def trim(self, offset: int) -> None:
        """Delete what lies before `offset`. A failure costs only space, until the next time."""

        def delete() -> None:
            with closing(self._clients.admin()) as admin:
                admin.delete_records({self._partition: offset})

        try:
            within(_TRIM_SECONDS, delete)
        except (KafkaError, BrokerError) as error:
            _log.warning("Cannot trim the journal %s: %s", self._partition.topic, error)

    def _range(self, consumer: KafkaConsumer) -> tuple[int, int]:
        partition = self._partition
        consumer.assign([partition])
        first = patiently(lambda: consumer.beginning_offsets([partition]))
        return first[partition], patiently(lambda: consumer.end_offsets([partition]))[partition]

    def _read(self, consumer: KafkaConsumer, start: int, end: int) -> _Records:
        consumer.seek(self._partition, start)
        position, moved = start, time.monotonic()
        while position < end:
            for record in consumer.poll(timeout_ms=20, max_records=16).get(self._partition, ()):
                if record.offset < end:
                    yield record.offset, record.key, record.value
            reached = consumer.position(self._partition, timeout_ms=1000)
            if reached is not None and reached > position:
                position, moved = reached, time.monotonic()
            elif time.monotonic() - moved > _SILENCE_SECONDS:
                raise KafkaTimeoutError(f"the journal is unreadable at offset {position}")
