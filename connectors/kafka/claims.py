"""Which instance owns a service, and what it last committed.

Every transaction writes a *claim* into the metadata of the group's offsets. Reading it back settles
the two doubts that the client leaves: did that commit happen, and was I fenced by a successor or
only by a timeout?
"""

from contextlib import closing
from typing import NamedTuple, TypeAlias

import orjson
from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from stream_cluster.connectors.kafka.clients import Clients, within

Offsets: TypeAlias = dict[str, dict[int, int]]  # By topic and partition, the next to read.

_TIMEOUT_MS = 30_000
_DESCRIBE_SECONDS = 2.0


class Claim(NamedTuple):
    owner: str  # Random, one per turn of a replica.
    serial: int  # Counts that owner's transactions.
    generation: int
    batch: int
    journaled: bool = True  # False from a release that could run without a journal.
    input_id: str | None = None  # Of the topic that the offsets are meant for.

    @property
    def promises_ids(self) -> bool:
        """Whether something was published that the journal must be able to restore."""
        return self.journaled and self.batch > 0

    @classmethod
    def parse(cls, metadata: str) -> "Claim | None":
        try:
            stored = orjson.loads(metadata)
            return cls(**{name: stored[name] for name in cls._fields if name in stored})
        except (TypeError, ValueError):  # An operator's tool set the offsets.
            return None

    def on(self, offsets: Offsets) -> dict[TopicPartition, OffsetAndMetadata]:
        metadata = orjson.dumps(self._asdict()).decode()
        return {
            TopicPartition(topic, partition): OffsetAndMetadata(offset, metadata, -1)
            for topic, partitions in offsets.items()
            for partition, offset in partitions.items()
        }


class Group:
    """The consumer group's committed offsets. The replica that works commits them all."""

    def __init__(self, clients: Clients, name: str, input_topic: str) -> None:
        self._clients, self._name = clients, name
        self._first = TopicPartition(input_topic, 0)

    def claim(self, *, settled: bool) -> Claim | None:
        """The last committed claim; with `settled`, after any open transaction has ended."""
        isolation = "read_committed" if settled else "read_uncommitted"
        consumer = self._clients.consumer(group_id=self._name, isolation_level=isolation)
        with closing(consumer):
            committed = consumer.committed(self._first, metadata=True, timeout_ms=_TIMEOUT_MS)
        return None if committed is None else Claim.parse(committed.metadata)

    def has_members(self) -> bool:
        """Whether a replica is in the group, or was until it was killed a moment ago."""
        with closing(self._clients.admin()) as admin:
            try:
                found = within(_DESCRIBE_SECONDS, lambda: admin.describe_groups([self._name]))
            except KafkaError:  # Joining the group will tell, or say what is wrong.
                return False
        return bool(found[self._name]["members"])

    def ends(self, partitions: dict[str, list[int]]) -> Offsets:
        with closing(self._clients.consumer()) as consumer:
            return _nested(consumer.end_offsets(_places(partitions)))

    def offsets(
        self, partitions: dict[str, list[int]], known: Offsets, *, start_at_end: bool
    ) -> Offsets:
        """Where the group stopped, or else as `known`; failing both, where it should begin."""
        wanted = _places(partitions)
        with closing(self._clients.consumer(group_id=self._name)) as consumer:
            found = {place: consumer.committed(place, timeout_ms=_TIMEOUT_MS) for place in wanted}
            for topic, number in (place for place in wanted if found[place] is None):
                found[TopicPartition(topic, number)] = known.get(topic, {}).get(number)
            unread = [place for place, offset in found.items() if offset is None]
            if start_at_end and self._first in unread:
                found |= consumer.end_offsets(unread)
            elif unread:
                found |= consumer.beginning_offsets(unread)
        return _nested(found)


def _places(partitions: dict[str, list[int]]) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for topic, numbers in partitions.items() for n in numbers]


def _nested(found: dict[TopicPartition, int]) -> Offsets:
    offsets: Offsets = {}
    for place, offset in found.items():
        offsets.setdefault(place.topic, {})[place.partition] = offset
    return offsets
