"""Decoded messages become a batch that the engine will accept, and dead letters.

These are the rules that depend on the stream so far, which a stateless decoder cannot apply.
"""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import metadata_fault, time_fault, vector_faults
from stream_cluster.base.types import Floats, ItemId
from stream_cluster.connectors.corrections import Correction
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.decoding.ids import NOT_THE_KEY
from stream_cluster.connectors.loop import Batch, Outcome
from stream_cluster.connectors.service import shape as shapes
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.shape import Shape
from stream_cluster.connectors.service.state import ServiceState

REMOVAL = -1
_KEY_MEMORY = 100  # Rows, so that one stray cannot shut out every later delete.


class Message(NamedTuple):
    origin: Any  # What its source knows it by.
    sent: float  # Unix seconds.
    size: int  # In bytes.
    items: list[Item]


class Accepted(NamedTuple):
    """An input item that became the batch's `row`, or a REMOVAL."""

    message: Message
    index_in_message: int
    id: ItemId
    row: int


class DeadLetter(NamedTuple):
    origin: Any
    index_in_message: int
    id: ItemId | None
    reason: str


@dataclass(kw_only=True)
class StreamBatch(Batch):
    accepted: list[Accepted] = field(default_factory=list)  # In input order.
    deleted: set[ItemId] = field(default_factory=set)  # Ids whose last item is a removal.
    refused: list[DeadLetter] = field(default_factory=list)
    correction_origins: list[Any] = field(default_factory=list)
    bookmark: dict[str, Any] = field(default_factory=dict)  # Where reading goes on afterwards.

    def add_correction(self, origin: Any, value: bytes | None) -> None:
        try:
            self.corrections = [*self.corrections, Correction.parse(value)]
            self.correction_origins.append(origin)
        except InputError as fault:
            self.refused.append(DeadLetter(origin, 0, None, str(fault)))

    def dead_letters(self, outcome: Outcome) -> list[DeadLetter]:
        origins, refusals = self.correction_origins, outcome.refusals.items()
        return self.refused + [DeadLetter(origins[n], 0, None, why) for n, why in refusals]


def screen(messages: list[Message], settings: ServiceSettings) -> None:
    """Give each new row a time, and turn those that no window would take into faults."""
    by_dimension: dict[int, list[Item]] = {}
    now = time.time()
    for _, sent, _, items in messages:
        for item in items:
            if item.id is None and item.action not in ("fault", "nothing"):
                _refuse(item, "it has no id; give it an id field or a key, or set --id-field")
            elif item.action in ("upsert", "keep_vector"):
                item.time = seconds = sent if item.time is None else item.time
                ahead = seconds - min(sent, now)
                if fault := time_fault(seconds):
                    _refuse(item, fault)
                elif ahead > settings.max_time_ahead:
                    _refuse(
                        item,
                        f"its time, {seconds:.0f}, is {ahead:,.0f} seconds after the message was "
                        "sent; fix the sender's clock, or raise --max-time-ahead",
                    )
                elif item.vector is not None:
                    by_dimension.setdefault(len(item.vector), []).append(item)
    for items in by_dimension.values():
        vectors = np.array([item.vector for item in items], np.float32)
        for row, reason in vector_faults(vectors, settings.engine["metric"]).items():
            _refuse(items[row], reason)


def _refuse(item: Item, reason: str) -> None:
    item.action, item.reason, item.time = "fault", reason, None


def admit(messages: list[Message], shape: Shape | None, state: ServiceState) -> StreamBatch:
    builder = _BatchBuilder(state, shape)
    for message in messages:
        for index, item in enumerate(message.items):
            builder.add(message, index, item)
    return builder.finish()


def lacks_items(correction: bytes | None, batch: StreamBatch, state: ServiceState) -> bool:
    """Whether a correction names an item that is neither in the window nor in the batch."""
    try:
        named = set(Correction.parse(correction).item_ids)
        named.difference_update(item.id for item in batch.accepted)
        if named and state.engine.internal.id_kind is not None:
            named -= state.engine.internal.stored(list(named)).keys()
    except InputError:  # It will be refused whatever comes.
        return False
    return bool(named)


class _BatchBuilder:
    def __init__(self, state: ServiceState, shape: Shape | None) -> None:
        self._window, self._progress, self._shape = state.engine.internal, state.progress, shape
        self._id_kind = None if shape is None else shape.id_kind
        self._batch = StreamBatch()
        self._last_rows: dict[ItemId, int] = {}
        self._ids: list[ItemId] = []
        self._vectors: list[Floats] = []
        self._times: list[float | None] = []
        self._metadata: list[Any] = []

    def add(self, message: Message, index: int, item: Item) -> None:
        if item.action == "nothing":
            return
        id, kind = item.id_as(self._id_kind), self._id_kind
        if item.action == "fault" or id is None:
            fault = item.reason
        elif kind is not None and isinstance(id, str) != (kind == "str"):
            fault = shapes.id_kind_fault(id, kind)
        elif item.action == "delete" and item.by_key and self._progress.key_mismatches > 0:
            fault = NOT_THE_KEY
        elif item.action == "delete":
            fault, self._last_rows[id] = None, REMOVAL
        else:
            fault = self._add_row(id, item)
        if fault is not None:
            self._batch.refused.append(DeadLetter(message.origin, index, id, fault))
        elif id is not None:
            self._batch.accepted.append(Accepted(message, index, id, self._last_rows[id]))

    def finish(self) -> StreamBatch:
        batch = self._batch
        removals = [id for id, row in self._last_rows.items() if row == REMOVAL]
        batch.deleted = set(removals)
        if self._ids and self._shape is not None:
            batch.vectors = np.array(self._vectors, np.float32)
            batch.ids = np.array(self._ids, np.int64) if self._id_kind == "int" else self._ids
            batch.timestamps = np.array(self._times)
            if any(value is not None for value in self._metadata):
                batch.metadata = self._metadata
            self._progress.model = self._shape.model
        if self._ids or self._window.id_kind is not None:
            batch.removals = removals
        return batch

    def _add_row(self, id: ItemId, item: Item) -> str | None:
        shape, vector, metadata = self._shape, item.vector, item.metadata
        if item.action == "keep_vector" or item.partial:
            kept, earlier = self._current(id)
            vector = kept if item.action == "keep_vector" else vector
            if item.partial and isinstance(earlier, dict):
                metadata = earlier | (metadata or {})
                if fault := metadata_fault(metadata):
                    return fault
        if vector is None or shape is None:
            return (
                "it says that its vector is unchanged, but the window holds no item with this "
                "id; send the vector (in PostgreSQL, set REPLICA IDENTITY FULL)"
            )
        if len(vector) != shape.dimension:
            return shapes.dimension_fault(len(vector), shape.dimension)
        if item.model is not None and shape.model is not None and item.model != shape.model:
            return shapes.model_fault(item.model, shape.model)

        if item.key_differs is not None:
            count = self._progress.key_mismatches + (1 if item.key_differs else -1)
            self._progress.key_mismatches = max(-_KEY_MEMORY, min(count, _KEY_MEMORY))
        self._last_rows[id] = len(self._ids)
        self._ids.append(id)
        self._vectors.append(vector)
        self._times.append(item.time)
        self._metadata.append(metadata)
        return None

    def _current(self, id: ItemId) -> tuple[Floats | None, Any]:
        """The vector and metadata that an id has at this point of the batch."""
        row = self._last_rows.get(id)
        if row is not None:
            return (None, None) if row == REMOVAL else (self._vectors[row], self._metadata[row])
        stored = self._window.stored([id]) if self._window.id_kind is not None else {}
        return stored[id][:2] if id in stored else (None, None)
