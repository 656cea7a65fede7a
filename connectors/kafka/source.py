"""The input and corrections topics as a source of batches."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from kafka import TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError, RetriableError

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.connectors.decoding import MessageDecoder
from stream_cluster.connectors.kafka.clients import Clients
from stream_cluster.connectors.kafka.topics import TopicFacts
from stream_cluster.connectors.service.admission import Admission, Decoded, Record, StreamBatch
from stream_cluster.connectors.service.errors import RecoveryError
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.progress import Offsets
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.state import ServiceState

_IDLE_MS = 100
_BACKLOG_MS = 60  # With a backlog, a fetch is on its way, and full batches are cheaper.
_ASK_MS = 2_000
_BATCH_BYTES = 16 << 20
_VOTE_SECONDS = 2.0
_VOTE_MESSAGES = 64
_PARTITION_CHECK_SECONDS = 1.0

_log = logging.getLogger(__name__)


class KafkaSource:
    """Ends on `stop`, or with `outvoted` set: then empty the engine and iterate again."""

    def __init__(
        self,
        clients: Clients,
        decoder: MessageDecoder,
        state: ServiceState,
        facts: TopicFacts,
        settings: ServiceSettings,
        monitor: Monitor,
        stop: threading.Event,
    ) -> None:
        self._clients, self._decoder, self._settings = clients, decoder, settings
        self._monitor, self._stop = monitor, stop
        self._admission = Admission(state, settings)
        self._expires_by_time = state.engine.get_params()["max_age"] is not None
        self._newest_times: dict[int, float] = {}
        self._messages: list[Decoded] = []
        self._corrections: list[Record] = []
        self._awaited: dict[TopicPartition, int] = {}  # The input that corrections wait for.
        self._next_partition_check = 0.0
        self.outvoted = False

        self._consumer = clients.consumer()
        try:
            self._positions = self._resume(state, facts)
            self._assign()
            self._first_ends = self._consumer.end_offsets(list(self._positions))
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[StreamBatch]:
        while self.outvoted or self._gather():
            if not self.outvoted and self._admission.outvotes_engine(self._messages):
                self.outvoted = True
                return
            batch = self._admission.admit(self._messages)
            batch.add_corrections(self._due_corrections(batch))
            batch.offsets = self._offsets()
            batch.clock = self._clock(batch)
            self._messages, self.outvoted = [], False
            yield batch

    def close(self) -> None:
        self._consumer.close()

    def _gather(self) -> bool:
        """Read and decode the next batch's messages; False if the service is to stop instead."""
        if self._stop.is_set() or self._at_end():
            return False
        self._notice_new_partitions()
        wanted, wait_ms, size = self._settings.batch_size, _IDLE_MS, 0
        while wanted > 0 and size < _BATCH_BYTES and (records := self._poll(wait_ms, wanted)):
            if not self._decode(records):
                return False
            wanted -= len(records)
            size += sum(len(record.value or b"") for record in records)
            if not self._lag():
                break
            wait_ms = _BACKLOG_MS
        deadline = time.monotonic() + _VOTE_SECONDS
        while 0 < len(self._messages) < _VOTE_MESSAGES and time.monotonic() < deadline:
            if self._at_end() or not self._admission.undecided(self._messages):
                break
            if not self._decode(self._poll(_IDLE_MS, _VOTE_MESSAGES)):
                return False
        self._monitor.lag = self._lag()
        return True

    def _poll(self, wait_ms: int, most: int) -> list[Record]:
        try:
            fetched = self._consumer.poll(timeout_ms=wait_ms, max_records=most)
        except OffsetOutOfRangeError as error:
            for place, offset in error.args[0].items():
                first = self._consumer.beginning_offsets([place])[place]
                self._positions[place] = self._skip_lost(place, offset, first)
                self._consumer.seek(place, first)
            return []
        except RetriableError as error:
            _log.debug("A fetch failed and will be repeated: %s", error)
            self._stop.wait(_IDLE_MS / 1000)
            return []
        for place, records in fetched.items():
            self._positions[place] = records[-1].offset + 1
        for place, position in self._positions.items():
            if position < (self._consumer.highwater(place) or 0):  # Skip transaction markers.
                self._positions[place] = self._consumer.position(place, timeout_ms=0) or position
        return [record for records in fetched.values() for record in records]

    def _decode(self, records: list[Record]) -> bool:
        corrections_topic, decode = self._settings.topics.corrections, self._decoder.decode
        messages = []
        for record in records:
            if record.topic == corrections_topic:
                self._corrections.append(record)
                continue
            while True:
                try:
                    messages.append(Decoded(record, decode(record.key, record.value)))
                    break
                except StreamClusterError as error:  # The schema registry, not the message.
                    _log.warning("%s Trying again in 5 seconds.", error)
                    if self._stop.wait(5):
                        return False
        self._admission.screen(messages)
        self._messages += messages
        return True

    def _due_corrections(self, batch: StreamBatch) -> list[Record]:
        """One that overtook its items waits, with those after it, for the input sent before it."""
        waiting = self._corrections
        if not waiting:
            return []
        early = (n for n, one in enumerate(waiting) if self._admission.lacks_items(one, batch))
        due = next(early, len(waiting))
        if due < len(waiting) and not self._awaited:
            with suppress(KafkaError):  # It is asked again with the next batch.
                self._awaited = self._consumer.end_offsets(self._inputs(), timeout_ms=_ASK_MS)
        if self._awaited and self._reached(self._awaited):
            due = len(waiting)
        self._corrections = waiting[due:]
        places = self._positions.keys() - self._inputs()
        if self._corrections:
            self._consumer.pause(*places)
        else:
            self._consumer.resume(*places)
            self._awaited = {}
        return waiting[:due]

    def _inputs(self) -> list[TopicPartition]:
        return [place for place in self._positions if place.topic == self._settings.topics.input]

    def _reached(self, offsets: dict[TopicPartition, int]) -> bool:
        return all(self._positions[place] >= offset for place, offset in offsets.items())

    def _at_end(self) -> bool:
        return self._settings.stop_at_end and self._reached(self._first_ends)

    def _backlog(self, place: TopicPartition) -> int:
        # The client learns a partition's end only when it gets round to its records.
        end = self._consumer.highwater(place) or self._first_ends.get(place, 0)
        return max(0, end - self._positions[place])

    def _lag(self) -> int:
        return sum(map(self._backlog, self._inputs()))

    def _offsets(self) -> Offsets:
        offsets: Offsets = {}
        for place, offset in self._positions.items():
            offsets.setdefault(place.topic, {})[place.partition] = offset
        for waiting in reversed(self._corrections):
            offsets[waiting.topic][waiting.partition] = waiting.offset
        return offsets

    def _clock(self, batch: StreamBatch) -> float | None:
        """The slowest partition with a backlog sets the time, or its rows would all be late."""
        if not self._expires_by_time:
            return None
        newest = self._newest_times
        for partition, seconds in batch.newest_times.items():
            newest[partition] = max(seconds, newest.get(partition, seconds))
        behind = [newest.get(p.partition, -math.inf) for p in self._inputs() if self._backlog(p)]
        return min(behind, default=max(newest.values(), default=-math.inf))

    def _resume(self, state: ServiceState, facts: TopicFacts) -> dict[TopicPartition, int]:
        progress = state.progress
        places = [TopicPartition(topic, n) for topic, ns in facts.partitions.items() for n in ns]
        positions = {}
        for place, first in self._consumer.beginning_offsets(places).items():
            offset = progress.offsets.get(place.topic, {}).get(place.partition, first)
            known, present = progress.topic_ids.get(place.topic), facts.ids.get(place.topic)
            made_anew = bool(known and present and known != present and offset > 0)
            lost = made_anew or offset < first
            positions[place] = self._skip_lost(place, offset, first) if lost else offset
        progress.topic_ids = dict(facts.ids)
        return positions

    def _skip_lost(self, place: TopicPartition, offset: int, first: int) -> int:
        where = f"{place.topic}[{place.partition}]"
        loss = (
            f"Offsets {offset} to {first - 1} of {where} were deleted before they were read."
            if offset < first
            else f"{where} was read up to offset {offset}, and has since been made anew or cut."
        )
        if not self._settings.skip_lost_input:
            raise RecoveryError(
                f"{loss} To accept that, keep the clusters and go on from offset {first}, start "
                "once with --skip-lost-input."
            )
        _log.warning("%s Going on from offset %d.", loss, first)
        return first

    def _assign(self) -> None:
        self._consumer.assign(list(self._positions))
        for place, offset in self._positions.items():
            self._consumer.seek(place, offset)

    def _notice_new_partitions(self) -> None:
        if time.monotonic() < self._next_partition_check:
            return
        self._next_partition_check = time.monotonic() + _PARTITION_CHECK_SECONDS
        try:
            added = [
                place
                for topic in {known.topic for known in self._positions}
                for number in self._consumer.partitions_for_topic(topic)
                if (place := TopicPartition(topic, number)) not in self._positions
            ]
            if added:
                with closing(self._clients.consumer()) as fresh:
                    self._positions |= fresh.beginning_offsets(added)
                self._assign()
                _log.info("Also reading %s.", ", ".join(f"{t}[{n}]" for t, n in added))
        except (KafkaError, StreamClusterError) as error:
            _log.debug("Cannot look for added partitions: %s", error)
