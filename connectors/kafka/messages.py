"""The messages that a batch publishes; docs/formats.md is their reference.

Order matters within a key: a reader who keeps each id's last message holds the engine's labels.
"""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import orjson

from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import NOISE, ItemId
from stream_cluster.connectors.kafka.settings import Topics
from stream_cluster.connectors.loop import Outcome
from stream_cluster.connectors.service.admission import REMOVAL, SpaceBatch, StreamBatch

VERSION = 1

Outgoing: TypeAlias = tuple[str, bytes, bytes]  # Topic, key and value.

_LONGEST_REASON = 2_000
_LONGEST_KEY = 8_192
_DEAD_LETTER_OVERHEAD = 65_536  # Room for the reason, id and key at their longest.
_REPEATED_BYTES = 1 << 20
_NO_BATCH = SpaceBatch()


@dataclass(frozen=True, slots=True, kw_only=True)
class Publication:
    """One batch's messages. They are built on each iteration, so memory stays flat."""

    topics: Topics
    generation: int
    number: int
    batch: StreamBatch
    outcomes: dict[SpaceName, Outcome]
    spaced: bool
    publish_expired: bool
    dead_letter_bytes: int  # The largest message that the dead-letter topic takes.

    def __iter__(self) -> Iterator[Outgoing]:
        for space, outcome in self.outcomes.items():
            head = self._head(space)
            # Each answer's object is joined to the head's, which is encoded only once.
            opening, topic = orjson.dumps(head)[:-1] + b",", self.topics.output
            for answer in self._assignments(self.batch.spaces.get(space, _NO_BATCH), outcome):
                yield topic, _key(space, answer["id"]), opening + orjson.dumps(answer)[1:]
            for update in outcome.updates:
                for event in update.events:
                    value = orjson.dumps(event, option=orjson.OPT_SERIALIZE_NUMPY)
                    yield self.topics.events, _key(space, event.cluster), opening + value[1:]
        for key, letter in self._dead_letter_bodies():
            yield self.topics.dead_letters, key, orjson.dumps(letter)

    def _head(self, space: SpaceName) -> dict[str, Any]:
        head = {"v": VERSION, "generation": self.generation, "batch": self.number}
        return {**head, "space": space} if self.spaced else head

    def _assignments(self, batch: SpaceBatch, outcome: Outcome) -> Iterator[dict[str, Any]]:
        if (arrivals := outcome.arrivals) is not None:
            labels = arrivals.labels.tolist()
            novelty = arrivals.novelty.astype(np.float64).round(6).tolist()  # NaN is sent as null.
        for message, index, id, row in batch.accepted:
            source = _source(message.origin, index)
            if row == REMOVAL:
                yield {"id": id, "cluster": NOISE, "reason": "removed", "source": source}
            else:
                yield {
                    "id": id,
                    "cluster": labels[row],
                    "reason": "arrival",
                    "novelty": novelty[row],
                    "source": source,
                }
        # The engine removes after it ingests, but nothing may follow an id's removal.
        deleted = batch.deleted
        for update in outcome.updates:
            for id, old, new in update.reassignments:
                if id not in deleted:
                    yield {"id": id, "cluster": new, "reason": "reassigned", "previous": old}
            for id in update.expired.tolist() if self.publish_expired else ():
                if id not in deleted:
                    yield {"id": id, "cluster": NOISE, "reason": "expired"}
            for id in update.removed.tolist() if batch.drop else ():
                if id not in deleted:
                    yield {"id": id, "cluster": NOISE, "reason": "removed"}

    def _dead_letter_bodies(self) -> Iterator[tuple[bytes, dict[str, Any]]]:
        room = max(0, self.dead_letter_bytes - _DEAD_LETTER_OVERHEAD) // 4 * 3
        previous, repeated = object(), 0
        for record, index, id, reason, space in self.batch.dead_letters(self.outcomes):
            # Thousands of bad items in one large message must not each carry all of it.
            repeated = (repeated + len(record.value or b"")) * (record is previous)
            previous = record
            value = record.value and record.value[: room if repeated <= _REPEATED_BYTES else 0]
            key = record.key and record.key[:_LONGEST_KEY]
            yield (
                f"{record.topic}/{record.partition}/{record.offset}/{index}".encode(),
                {
                    **self._head(space),
                    "reason": _sendable(reason[:_LONGEST_REASON]),
                    "id": _sendable(id[:_LONGEST_KEY]) if isinstance(id, str) else id,
                    "source": _source(record, index),
                    "key_base64": _base64(key),
                    "value_base64": _base64(value),
                    "truncated": value != record.value or key != record.key,
                },
            )


def _key(space: SpaceName, id: ItemId) -> bytes:
    return str(id).encode() if space is None else orjson.dumps([space, id])


def _source(record: Any, index: int) -> dict[str, Any]:
    return {
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "index": index,
    }


def _base64(content: bytes | None) -> str | None:
    return None if content is None else base64.b64encode(content).decode()


def _sendable(text: str) -> str:
    """A bad message can put lone surrogates into its reason, and JSON has no place for them."""
    return text.encode(errors="replace").decode()
