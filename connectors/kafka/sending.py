"""Sending many messages in bounded memory, and knowing that every one arrived."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError
from kafka.partitioner import murmur2

from stream_cluster.connectors.kafka.clients import Clients, discard

Sent: TypeAlias = tuple[str, bytes | None, bytes | None]  # Topic, key and value.

_UNACKNOWLEDGED_MESSAGES = 10_000
_UNACKNOWLEDGED_BYTES = 16 << 20
_BYTES_PER_NOTICE = 32 << 10


class Transactor:
    """A transactional producer, in calls that are few enough to go to a helper."""

    def __init__(self, clients: Clients, **settings: Any) -> None:
        self._producer = clients.producer(**settings)
        self._journal: list[Any] = []

    def fence(self) -> None:
        self._producer.init_transactions()

    def begin(self, topic: str, journal: list[tuple[bytes, bytes]]) -> None:
        self._producer.begin_transaction()
        self._journal = [self._producer.send(topic, v, key, partition=0) for key, v in journal]

    def send(self, messages: list[Sent], on_acknowledged: Callable[[Any], None]) -> None:
        for part in self._journal:
            if not part.is_done:
                part.add_callback(on_acknowledged)
        send_confirmed(self._producer, messages, on_acknowledged)

    def commit(self, read: dict[TopicPartition, OffsetAndMetadata], group: str) -> int | None:
        """Call it after `send`. Returns the offset of the journal's first record."""
        # commit_transaction() can return without committing if a send fails while it waits, so
        # every send is confirmed first.
        offsets = [part.get().offset for part in self._journal]
        self._producer.send_offsets_to_transaction(read, group)
        self._producer.commit_transaction()
        return offsets[0] if offsets else None

    def close(self) -> None:
        discard(self._producer)


def lots(messages: Iterable[Sent]) -> Iterator[list[Sent]]:
    """As many as may be unacknowledged at once. The last lot may be empty."""
    lot: list[Sent] = []
    size = 0
    for message in messages:
        lot.append(message)
        size += len(message[2] or b"")
        if len(lot) >= _UNACKNOWLEDGED_MESSAGES or size >= _UNACKNOWLEDGED_BYTES:
            yield lot
            lot, size = [], 0
    yield lot


def send_confirmed(
    producer: KafkaProducer,
    messages: Iterable[Sent],
    on_acknowledged: Callable[[Any], None] = lambda _: None,
) -> None:
    """Send in order; return once the broker has them all, or raise."""
    partitions = cache(lambda topic: len(producer.partitions_for(topic)))
    sent: list[Any] = []
    size = noticed = 0
    try:
        for topic, key, value in messages:
            # As the client would choose, but it lists the topic's partitions for every message.
            partition = None if key is None else (murmur2(key) & 0x7FFFFFFF) % partitions(topic)
            sent.append(producer.send(topic, value, key, None, partition))
            size += len(value or b"")
            if size >= noticed + _BYTES_PER_NOTICE:
                sent[-1].add_callback(on_acknowledged)
                noticed = size
            if len(sent) >= _UNACKNOWLEDGED_MESSAGES or size >= _UNACKNOWLEDGED_BYTES:
                _confirm(producer, sent)
                sent, size, noticed = [], 0, 0
    finally:  # After one send has failed, the next raises an error that does not say why.
        _confirm(producer, sent)
    on_acknowledged(None)


def _confirm(producer: KafkaProducer, sent: list[Any]) -> None:
    with suppress(KafkaError):  # It raises when a batch is split. The futures know the outcome.
        producer.flush()
    for future in sent:
        if not future.succeeded():
            future.get()
