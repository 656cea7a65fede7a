"""The input and corrections topics as a source of batches."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import xxhash
from kafka import TopicPartition
from kafka.errors import KafkaError

from stream_cluster.connectors.decoding import Item, MessageDecoder, RegistryUnavailableError
from stream_cluster.connectors.kafka.claims import Offsets
from stream_cluster.connectors.kafka.clients import Clients, patiently
from stream_cluster.connectors.kafka.reader import Reader
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.topics import Layout
from stream_cluster.connectors.kafka.watch import Watch
from stream_cluster.connectors.service import admission
from stream_cluster.connectors.service.admission import Message, StreamBatch
from stream_cluster.connectors.service.errors import StoppedError
from stream_cluster.connectors.service.future_times import FutureTimes
from stream_cluster.connectors.service.intake import Intake
from stream_cluster.connectors.service.merging import TimeOrder
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.state import ServiceState

_WAIT_MS = 100
_GATHER_SECONDS = 1.0

_log = logging.getLogger(__name__)


class KafkaSource:
    """Ends on `stop`. After a NewShapeError, drop the window and iterate again."""

    def __init__(
        self,
        clients: Clients,
        decoder: MessageDecoder,
        state: ServiceState,
        settings: KafkaSettings,
        layout: Layout,
        watch: Watch,
        monitor: Monitor,
        stop: threading.Event,
        most_messages: Callable[[], int],
    ) -> None:
        self._clients, self._decoder, self._settings = clients, decoder, settings
        self._state, self._watch, self._monitor, self._stop = state, watch, monitor, stop
        self._most_messages, self._future_times = most_messages, FutureTimes()
        self._open(layout)

    def __iter__(self) -> Iterator[StreamBatch]:
        done = False
        while self._state.emptied or not (done or self._stop.is_set()):
            if not self._state.emptied:  # That must be committed, whatever else happens.
                self._gather()
            if not self._confirmed():
                yield StreamBatch(bookmark=self._state.progress.bookmark)
                continue
            reader, intake, doubted = self._reader, self.intake, self.intake.in_doubt
            behind, stopping = bool(reader.unfinished()), self._settings.stop_at_end
            ended = stopping and (not behind or intake.is_full())
            messages, shape = intake.take(self._most_messages(), behind=behind, ended=ended)
            tombstones = self._skip_repeated_deletes(messages)
            batch = admission.admit(messages, shape, self._state)
            batch.clock = self._future_times.clock_limit(batch, self._state.engine)
            self._add_corrections(batch)
            batch.bookmark = {
                "offsets": self._offsets(),
                "topic_ids": reader.layout.ids,
                "awaiting_tombstone": tombstones,
            }
            self._monitor.lag = reader.lag() + len(intake.waiting) + len(self._order)
            self._monitor.blockage = intake.blockage
            stuck = ended and doubted and intake.in_doubt
            done = stuck or (stopping and self._reached(reader.first_ends))
            yield batch

    def close(self) -> None:
        self._reader.close()

    def _open(self, layout: Layout) -> None:
        """Read on from the last batch, forgetting whatever was fetched since."""
        bookmark = self._state.progress.bookmark
        self._reader = patiently(lambda: Reader(self._clients, self._settings, layout, bookmark))
        self._order, self.intake = TimeOrder(), Intake(self._state, self._settings)
        self._corrections: list[Any] = []
        self._awaited: dict[TopicPartition, int] = {}  # The input that corrections wait for.
        self._confirmed_positions = dict(self._reader.positions)

    def _confirmed(self) -> bool:
        """Whether all that was fetched is known to come from the topics that were opened."""
        reader = self._reader
        if reader.positions == self._confirmed_positions and not self._watch.due():
            return True
        layout = self._watch.look()
        if layout == reader.layout:
            self._confirmed_positions = dict(reader.positions)
            return True
        self._monitor.blockage = self._watch.trouble
        if layout is not None:
            _log.info("The topics have changed. Reading these partitions: %s.", layout.partitions)
            self._open(layout)
            reader.close()
        return False

    def _gather(self) -> None:
        reader, order, intake = self._reader, self._order, self.intake
        deadline = time.monotonic() + _GATHER_SECONDS
        if intake.in_doubt and intake.is_full():
            self._stop.wait(_GATHER_SECONDS)
        while not intake.is_full() and time.monotonic() < deadline:
            wanted = [place for place in reader.inputs if order.has_room(place.partition)]
            if not self._corrections:
                wanted += reader.positions.keys() - reader.inputs
            at_hand = intake.waiting and not intake.in_doubt and not reader.unfinished()
            records = reader.fetch(wanted, 0 if at_hand else _WAIT_MS)
            self._decode(records)
            unfinished = reader.unfinished()
            intake.waiting += order.take(unfinished)
            if not unfinished or (intake.waiting and not records):
                break

    def _decode(self, records: list[Any]) -> None:
        messages = []
        for record in records:
            if record.topic == self._settings.topics.corrections:
                self._corrections.append(record)
                continue
            sent = record.timestamp / 1000 if record.timestamp >= 0 else time.time()
            messages.append(Message(record, sent, len(record.value or b""), self._items(record)))
        admission.screen(messages, self._settings)
        for message in messages:
            self._order.add(message.origin.partition, message)

    def _items(self, record: Any) -> list[Item]:
        while True:
            try:
                return self._decoder.decode(record.key, record.value, record.headers)
            except RegistryUnavailableError as error:
                self._monitor.blockage = "the schema registry is not answering"
                _log.warning("%s Trying again in 5 seconds.", error)
                if self._stop.wait(5):
                    raise StoppedError from None

    def _skip_repeated_deletes(self, messages: list[Message]) -> dict[int, Any]:
        """A change feed follows each delete with a tombstone, and the two are one removal.

        Returns, by partition, a digest of the key of a delete whose tombstone is still to come.
        """
        awaited = dict(self._state.progress.bookmark.get("awaiting_tombstone", {}))
        for record, _, _, items in messages:
            earlier = awaited.pop(record.partition, None)
            if any(item.ends_row for item in items):
                awaited[record.partition] = _digest(record.key)
            elif record.value is None and earlier is not None:
                ids = [str(item.id) for item in items]  # Older journals hold the id instead.
                if str(earlier) in (_digest(record.key), *ids):
                    items.clear()
        return awaited

    def _add_corrections(self, batch: StreamBatch) -> None:
        """One that overtook its items waits, with those after it, for the input sent before it."""
        waiting, state = self._corrections, self._state
        early = (n for n, r in enumerate(waiting) if admission.lacks_items(r.value, batch, state))
        due = next(early, len(waiting))
        if due < len(waiting) and not self._awaited:
            with suppress(KafkaError):  # It is asked again with the next batch.
                self._awaited = self._reader.input_ends()
        if self._awaited and self._reached(self._awaited):
            due = len(waiting)
        self._corrections = waiting[due:]
        if not self._corrections:
            self._awaited = {}
        for record in waiting[:due]:
            batch.add_correction(record, record.value)

    def _offsets(self) -> Offsets:
        """In each partition, the first that has no answer yet."""
        offsets: Offsets = {}
        for place, offset in self._reader.positions.items():
            offsets.setdefault(place.topic, {})[place.partition] = offset
        unanswered = [message.origin for message in self.intake.waiting + self._order.heads()]
        for record in reversed(unanswered + self._corrections):
            offsets[record.topic][record.partition] = record.offset
        return offsets

    def _reached(self, ends: dict[TopicPartition, int]) -> bool:
        offsets = self._offsets()
        return all(offsets[topic][partition] >= end for (topic, partition), end in ends.items())


def _digest(key: bytes | None) -> str:
    return xxhash.xxh3_128_hexdigest(key or b"")
