"""The input and corrections topics as a source of batches."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import xxhash
from kafka import TopicPartition

from stream_cluster.connectors.decoding import Item, RegistryUnavailableError
from stream_cluster.connectors.kafka.claims import Offsets
from stream_cluster.connectors.kafka.clients import patiently
from stream_cluster.connectors.kafka.fetching import Fetched, Fetcher, message_of
from stream_cluster.connectors.kafka.pending import PendingCorrections
from stream_cluster.connectors.kafka.replica import Replica
from stream_cluster.connectors.kafka.topics import Layout
from stream_cluster.connectors.kafka.watch import Watch
from stream_cluster.connectors.service import admission
from stream_cluster.connectors.service.admission import StreamBatch
from stream_cluster.connectors.service.errors import StoppedError
from stream_cluster.connectors.service.future_times import FutureTimes
from stream_cluster.connectors.service.intake import Intake, NewShapeError
from stream_cluster.connectors.service.merging import TimeOrder
from stream_cluster.connectors.service.screening import Message, screen
from stream_cluster.connectors.service.state import ServiceState

_WAIT_MS = 100
_MOST_RECORDS = 2_000
_MOST_TEXTS = 64  # Embedding is slow, and commits and signals must not wait long for it.
_GATHER_SECONDS = 1.0
_BATCHES_AHEAD = 4  # A fetch brings one partition's messages, and a batch needs those of all.

_log = logging.getLogger(__name__)


class KafkaSource:
    """Ends on `stop`. Each batch must be applied before the next is asked for."""

    def __init__(
        self,
        replica: Replica,
        state: ServiceState,
        layout: Layout,
        watch: Watch,
        most_messages: Callable[[], int],
    ) -> None:
        self._clients, self._settings = replica.clients, replica.settings
        self._decoder, self._embedder = replica.decoder, replica.embedder
        self._monitor, self._stop = replica.monitor, replica.stop
        self._state, self._watch, self._helper = state, watch, replica.reading
        self._most_records = _MOST_RECORDS if self._embedder is None else _MOST_TEXTS
        self._most_messages, self._future_times = most_messages, FutureTimes()
        self._open(layout)

    def __iter__(self) -> Iterator[StreamBatch]:
        done = False
        while self._state.emptied or not (done or self._stop.is_set()):
            if not self._state.emptied:  # That must be committed, whatever else happens.
                self._gather()
            knows_all_drops = self._knows_all_drops()
            if not (self._confirmed() and knows_all_drops):
                yield StreamBatch(bookmark=self._state.progress.bookmark)
                continue
            reader, intake, doubted = self._reader, self.intake, self.intake.in_doubt
            behind, stopping = bool(reader.unfinished), self._settings.stop_at_end
            ended = stopping and (not behind or intake.is_full())
            try:
                messages, shapes = intake.take(self._most_messages(), behind=behind, ended=ended)
            except NewShapeError:
                _log.warning(
                    "Most messages differ in shape from the first few, which are now dropped."
                )
                self._state.drop_window()
                continue
            tombstones = self._skip_repeated_deletes(messages)
            batch = admission.admit(messages, shapes, self._state)
            if self._pending.records:
                unanswered = self._offsets()[self._settings.topics.input]
                taken = messages + intake.waiting
                self._pending.release(batch, unanswered, self._order.heads(), taken)
            self._future_times.limit_clocks(batch, self._state.engines)
            batch.bookmark = {
                "offsets": self._offsets(),
                "topic_ids": reader.layout.ids,
                "awaiting_tombstone": tombstones,
            }
            self._monitor.lag = reader.lag + len(intake.waiting) + len(self._order)
            self._monitor.blockage = intake.blockage
            stuck = ended and doubted and intake.in_doubt
            done = stuck or (stopping and _reached(batch.bookmark["offsets"], reader.first_ends))
            if reader.unfinished and not (done or intake.is_full(_BATCHES_AHEAD)):
                reader.begin(self._wanted(), _WAIT_MS, self._most_records)
            yield batch

    def close(self) -> None:
        self._reader.close()

    def _open(self, layout: Layout) -> None:
        """Read on from the last batch, forgetting whatever was fetched since."""
        bookmark = self._state.progress.bookmark
        decoder = self._decoder if self._embedder is None else None  # The model is here.
        arguments = self._helper, self._clients, self._settings, decoder, layout, bookmark
        self._reader = patiently(lambda: Fetcher(*arguments))
        self._order, self.intake = TimeOrder(), Intake(self._state, self._settings)
        self._pending = PendingCorrections(self._state, self._input_ends)
        self._confirmed_positions = dict(self._reader.positions)

    def _input_ends(self) -> dict[int, int] | None:
        """The high watermarks, as an open transaction hides all that was sent after it began."""
        ends = self._watch.ends(self._reader.inputs, "read_uncommitted")
        return None if ends is None else {place.partition: end for place, end in ends.items()}

    def _knows_all_drops(self) -> bool:
        """Read the corrections to their end, as a drop may precede the input that is at hand."""
        reader, deadline = self._reader, time.monotonic() + _GATHER_SECONDS
        if not (self._settings.spaced and self.intake.waiting):
            return True
        if (ends := self._watch.ends(reader.corrections)) is None:
            self._monitor.blockage = self._watch.trouble
            return False
        while self._pending.has_room and any(reader.positions[p] < ends[p] for p in ends):
            if time.monotonic() > deadline:
                return False
            self._take_in(reader.fetch(reader.corrections, _WAIT_MS, _MOST_RECORDS))
        return True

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
        reader, intake = self._reader, self.intake
        deadline = time.monotonic() + _GATHER_SECONDS
        if intake.in_doubt and intake.is_full():
            self._stop.wait(_GATHER_SECONDS)
        if reader.is_ahead:
            self._take_in(reader.collect())
        while not intake.is_full() and time.monotonic() < deadline:
            at_hand = intake.waiting and not intake.in_doubt and not reader.unfinished
            fetched = reader.fetch(self._wanted(), 0 if at_hand else _WAIT_MS, self._most_records)
            self._take_in(fetched)
            has_work = intake.waiting or self._pending.has_drops
            if not reader.unfinished or (has_work and not (fetched.messages or fetched.records)):
                break

    def _wanted(self) -> list[TopicPartition]:
        inputs = [place for place in self._reader.inputs if self._order.has_room(place.partition)]
        return [*inputs, *self._reader.corrections] if self._pending.has_room else inputs

    def _take_in(self, fetched: Fetched) -> None:
        pending, order, intake = self._pending, self._order, self.intake
        topic = self._settings.topics.corrections
        if corrections := [record for record in fetched.records if record.topic == topic]:
            pending.add(corrections)
            while pending.has_drops and intake.waiting:  # Some may come after the drop.
                message = intake.waiting.pop()
                order.put_back(message.origin.partition, message)
        others = self._decoded([record for record in fetched.records if record.topic != topic])
        for message in fetched.messages + others:
            order.add(message.origin.partition, message)
        holds = pending.gate(intake.waiting) if pending.has_drops else None
        intake.waiting += order.take(self._reader.unfinished, holds)

    def _decoded(self, records: list[Any]) -> list[Message]:
        messages = [message_of(record, self._items(record)) for record in records]
        if self._embedder is not None:
            self._embedder.fill(item for message in messages for item in message.items)
        screen(messages, self._settings)
        return messages

    def _items(self, record: Any) -> list[Item]:
        while True:
            try:
                return self._decoder.decode(record.key, record.value, record.headers)
            except RegistryUnavailableError as error:
                self._monitor.blockage = "the schema registry is not answering"
                _log.warning("%s Trying again in 5 seconds.", error)
                self._monitor.pulse()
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

    def _offsets(self) -> Offsets:
        """In each partition, the first that has no answer yet."""
        offsets: Offsets = {}
        for place, offset in self._reader.positions.items():
            offsets.setdefault(place.topic, {})[place.partition] = offset
        unanswered = [message.origin for message in self.intake.waiting + self._order.heads()]
        for record in reversed(unanswered + self._pending.records):
            offsets[record.topic][record.partition] = record.offset
        return offsets


def _reached(offsets: Offsets, ends: dict[TopicPartition, int]) -> bool:
    return all(offsets[topic][partition] >= end for (topic, partition), end in ends.items())


def _digest(key: bytes | None) -> str:
    return xxhash.xxh3_128_hexdigest(key or b"")
