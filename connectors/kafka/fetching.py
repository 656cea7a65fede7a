"""A helper fetches and decodes the input, and is one fetch ahead while there is a backlog."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from kafka import TopicPartition

from stream_cluster.connectors.decoding import Item, MessageDecoder, RegistryUnavailableError
from stream_cluster.connectors.kafka.clients import Clients
from stream_cluster.connectors.kafka.helper import Helper, HelperLostError
from stream_cluster.connectors.kafka.reader import Reader
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.topics import Layout
from stream_cluster.connectors.service.screening import Message, screen


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


_record_fields = attrgetter(*Record._fields)
_item_fields = attrgetter(*(field.name for field in fields(Item) if field.name != "vector"))


def message_of(record: Any, items: list[Item]) -> Message:
    sent = record.timestamp / 1000 if record.timestamp >= 0 else time.time()
    return Message(record, sent, len(record.value or b""), items)


class Fetched(NamedTuple):
    messages: list[Message]  # Decoded and screened.
    records: list[Any]  # Corrections, and the input after `messages` that is still to decode.
    positions: dict[TopicPartition, int]
    unfinished: set[int]
    lag: int

    def __reduce__(self) -> tuple[Any, ...]:
        """As plain tuples and one array, which pickle many times as fast as the objects."""
        items = [item for message in self.messages for item in message.items]
        vectors = [item.vector for item in items if item.vector is not None]
        return _unpacked, (
            [(_record_fields(m.origin), m.sent, m.size, len(m.items)) for m in self.messages],
            [(0 if i.vector is None else len(i.vector), _item_fields(i)) for i in items],
            np.concatenate(vectors) if vectors else None,
            [_record_fields(record) for record in self.records],
            *self[2:],
        )


def _unpacked(messages: Any, packed: Any, numbers: Any, records: Any, *rest: Any) -> Fetched:
    items, end = [], 0
    for length, (action, id, *others) in packed:
        start, end = end, end + length
        items.append(Item(action, id, numbers[start:end] if length else None, *others))
    whole, end = [], 0
    for record, sent, size, count in messages:
        start, end = end, end + count
        whole.append(Message(Record._make(record), sent, size, items[start:end]))
    return Fetched(whole, list(map(Record._make, records)), *rest)


class _DecodingReader(Reader):
    def decoded(
        self,
        decoder: MessageDecoder | None,
        settings: KafkaSettings,
        wanted: Collection[TopicPartition],
        wait_ms: int,
        most: int,
    ) -> Fetched:
        messages, others = [], []
        for record in self.fetch(wanted, wait_ms, most):
            if decoder is not None and record.topic == settings.topics.input:
                try:
                    items = decoder.decode(record.key, record.value, record.headers)
                    messages.append(message_of(record, items))
                    continue
                except RegistryUnavailableError:  # The service says so, and waits for it.
                    decoder = None
            others.append(record)
        screen(messages, settings)
        return Fetched(messages, others, dict(self.positions), self.unfinished(), self.lag())

    def opening(self) -> tuple[Any, ...]:
        places = self.inputs, self.corrections, self.first_ends
        return *places, Fetched([], [], dict(self.positions), self.unfinished(), self.lag())


class Fetcher:
    """A `Reader` as it was after the last fetch that was handed over."""

    def __init__(
        self,
        helper: Helper,
        clients: Clients,
        settings: KafkaSettings,
        decoder: MessageDecoder | None,
        layout: Layout,
        bookmark: dict[str, Any],
    ) -> None:
        self._helper, self.layout = helper, layout
        self._decoding = helper.keep(_itself, decoder), helper.keep(_itself, settings)
        self._reader = helper.keep(_DecodingReader, clients, settings, layout, bookmark)
        opening = helper.call(_DecodingReader.opening, self._reader)
        self.inputs, self.corrections, self.first_ends, fetched = opening
        self._note(fetched)
        self._ahead: Callable[[], Fetched] | None = None

    @property
    def is_ahead(self) -> bool:
        return self._ahead is not None

    def begin(self, wanted: Collection[TopicPartition], wait_ms: int, most: int) -> None:
        """Start the next fetch, unless one is under way."""
        if self._ahead is None:
            arguments = self._reader, *self._decoding, wanted, wait_ms, most
            self._ahead = cache(self._helper.start(_DecodingReader.decoded, *arguments))

    def fetch(self, wanted: Collection[TopicPartition], wait_ms: int, most: int) -> Fetched:
        """The fetch that was begun, whatever that asked for; or else this one."""
        self.begin(wanted, wait_ms, most)
        return self.collect()

    def collect(self) -> Fetched:
        ahead, self._ahead = self._ahead, None
        assert ahead is not None
        self._note(fetched := ahead())
        return fetched

    def close(self) -> None:
        self._let_finish()
        with suppress(HelperLostError):
            self._helper.call(Reader.close, self._reader)

    def _note(self, fetched: Fetched) -> None:
        self.positions, self.unfinished, self.lag = fetched[2:]

    def _let_finish(self) -> None:
        """The client serves one thread at a time."""
        if self._ahead is not None:
            with suppress(Exception):  # `fetch` raises it.
                self._ahead()


def _itself(value: Any) -> Any:
    return value
