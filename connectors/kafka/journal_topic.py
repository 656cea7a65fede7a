"""Reading and trimming the topic that holds the journal."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

from kafka import TopicPartition
from kafka.errors import (
    KafkaTimeoutError,
    LogTruncationError,
    OffsetOutOfRangeError,
    RetriableError,
)

from stream_cluster.connectors.kafka.clients import Clients, patiently, within
from stream_cluster.connectors.service.journal import (
    COPY_KEY,
    DamagedJournalError,
    Entry,
    PartKey,
    Record,
    read_entries,
)

_SILENCE_SECONDS = 120.0
_TRIM_SECONDS = 10.0
_WAIT_MS = 50


class JournalReader:
    """The committed records, from `position` on."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._partition = TopicPartition(topic, 0)
        self._consumer = clients.consumer()
        self._consumer.assign([self._partition])
        self.position = 0

    def close(self) -> None:
        self._consumer.close()

    def first(self) -> int:
        place = self._partition
        return int(patiently(lambda: self._consumer.beginning_offsets([place]))[place])

    def end(self, timeout_ms: int = 5_000) -> int:
        """Where the first open transaction begins, if there is one."""
        return int(self._consumer.end_offsets([self._partition], timeout_ms)[self._partition])

    def seek(self, offset: int) -> None:
        self.position = offset
        self._consumer.seek(self._partition, offset)

    def poll(self) -> list[Record]:
        consumer, place, records = self._consumer, self._partition, []
        try:
            with suppress(RetriableError):
                records = consumer.poll(_WAIT_MS, max_records=16).get(place, [])
                if records:
                    self.position = records[-1].offset + 1
                self.position = consumer.position(place, 0) or self.position  # Past markers.
        except (OffsetOutOfRangeError, LogTruncationError):
            raise DamagedJournalError(f"it no longer holds offset {self.position}") from None
        return [(record.offset, record.key, record.value) for record in records]

    def read_to(self, end: int) -> Iterator[Record]:
        """Those before `end`, and perhaps some after it."""
        moved = time.monotonic()
        while (before := self.position) < end:
            yield from self.poll()
            if self.position > before:
                moved = time.monotonic()
            elif time.monotonic() - moved > _SILENCE_SECONDS:
                raise KafkaTimeoutError(f"the journal is unreadable at offset {before}")

    def last_entry(self) -> tuple[int, Entry] | None:
        first, end = self.first(), patiently(self.end)
        stop, span = end, 4
        while stop > first:  # The tail may be all markers, aborted records and a copy's.
            self.seek(start := max(first, stop - span))
            places = [
                (offset, PartKey.parse(key))
                for offset, key, _ in self.read_to(stop)
                if offset < stop and not (key or b"").startswith(COPY_KEY)
            ]
            if starts := [offset for offset, place in places if place.part == 0]:
                self.seek(starts[-1])
                return next(read_entries(self.read_to(end)))
            stop, span = start, span * 2
        return None


def trim(clients: Clients, topic: str, offset: int) -> None:
    """Delete what lies before `offset`."""

    def delete() -> None:
        with closing(clients.admin()) as admin:
            admin.delete_records({TopicPartition(topic, 0): offset})

    within(_TRIM_SECONDS, delete)
