"""Fetching from the input and corrections topics, with no offset passed over in silence."""

import logging
import time
from collections import Counter
from collections.abc import Collection
from typing import Any

from kafka import TopicPartition
from kafka.errors import OffsetOutOfRangeError, RetriableError

from stream_cluster.connectors.kafka.clients import Clients
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.topics import Layout
from stream_cluster.connectors.service.errors import RecoveryError

_BUFFER_BYTES = 32 << 20  # The client holds one fetch of each partition.
# How long a partition that has more, and delivers none of it, may hold up the others: long for
# what it held at the start, and briefly for the rest, which may be a writer's open transaction.
_BACKLOG_SECONDS = 30.0
_LIVE_SECONDS = 0.5

_log = logging.getLogger(__name__)


class Reader:
    """Reads the topics as `layout` found them. If they change, make another."""

    def __init__(
        self, clients: Clients, settings: KafkaSettings, layout: Layout, bookmark: dict[str, Any]
    ) -> None:
        self.layout, self._skip_lost_input = layout, settings.skip_lost_input
        places = [TopicPartition(topic, n) for topic, ns in layout.partitions.items() for n in ns]
        self.inputs = [place for place in places if place.topic == settings.topics.input]
        self.corrections = [place for place in places if place.topic != settings.topics.input]
        self.positions: dict[TopicPartition, int] = {}  # The next to fetch.
        self._silences: Counter[TopicPartition] = Counter()  # In milliseconds.
        share = min(max(_BUFFER_BYTES // len(places), 256 << 10), 4 << 20)
        self._consumer = clients.consumer(max_partition_fetch_bytes=share)
        try:
            self._consumer.assign(places)
            for place, first in self._consumer.beginning_offsets(places).items():
                offset = bookmark["offsets"].get(place.topic, {}).get(place.partition, first)
                known, present = bookmark["topic_ids"].get(place.topic), layout.ids.get(place.topic)
                if offset and known and present and known != present:
                    self._skip(place, f"It was made anew after offset {offset}", first)
                elif offset < first:
                    self._skip_lost(place, offset, first)
                else:
                    self._seek(place, offset)
            self.first_ends: dict[TopicPartition, int] = self._consumer.end_offsets(places)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._consumer.close()

    def fetch(self, wanted: Collection[TopicPartition], wait_ms: int, most: int) -> list[Any]:
        consumer, began = self._consumer, time.monotonic()
        consumer.pause(*self.positions.keys() - wanted)
        consumer.resume(*wanted)
        fetched = {}
        try:
            # What the client kept for a paused partition comes at once only if it is not to wait.
            fetched = consumer.poll(0, most) or consumer.poll(wait_ms, most)
        except OffsetOutOfRangeError as error:
            for place, offset in error.args[0].items():
                self._skip_lost(place, offset, consumer.beginning_offsets([place])[place])
        except RetriableError as error:
            _log.debug("A fetch failed and will be repeated: %s", error)
            time.sleep(wait_ms / 1000)
        for place in wanted:
            if place in fetched:
                self.positions[place] = fetched[place][-1].offset + 1
            if self._backlog(place):  # Skip transaction markers.
                self.positions[place] = consumer.position(place, 0) or self.positions[place]
            self._silences[place] += round(1000 * (time.monotonic() - began))
            if place in fetched or not self._backlog(place):
                self._silences[place] = 0
        return [record for records in fetched.values() for record in records]

    def unfinished(self) -> set[int]:
        """The input partitions that have more to deliver, and are worth waiting for."""

        def patience(place: TopicPartition) -> float:
            old = self.positions[place] < self.first_ends[place]
            return 1000 * (_BACKLOG_SECONDS if old else _LIVE_SECONDS)

        behind = filter(self._backlog, self.inputs)
        return {place.partition for place in behind if self._silences[place] < patience(place)}

    def lag(self) -> int:
        return sum(map(self._backlog, self.inputs))

    def _backlog(self, place: TopicPartition) -> int:
        # The client learns a partition's end only when it gets round to its records.
        end = self._consumer.highwater(place) or self.first_ends[place]
        return max(0, end - self.positions[place])

    def _seek(self, place: TopicPartition, offset: int) -> None:
        self.positions[place] = offset
        self._consumer.seek(place, offset)

    def _skip_lost(self, place: TopicPartition, offset: int, first: int) -> None:
        deleted = f"Offsets {offset} to {first - 1} were deleted before they were read"
        cut = f"It was read up to offset {offset}, and has since been made anew or cut"
        self._skip(place, deleted if offset < first else cut, first)

    def _skip(self, place: TopicPartition, loss: str, first: int) -> None:
        loss = f"{place.topic}[{place.partition}] lost input. {loss}."
        if not self._skip_lost_input:
            raise RecoveryError(
                f"{loss} To accept that, keep the clusters and go on from offset {first}, start "
                "once with --skip-lost-input."
            )
        _log.warning("%s Going on from offset %d.", loss, first)
        self._seek(place, first)
