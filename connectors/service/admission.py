"""Decoded messages become a batch that the engine will accept, and dead letters."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import metadata_fault, time_fault, vector_faults
from stream_cluster.base.types import Floats, ItemId
from stream_cluster.connectors.corrections import Correction
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.loop import Batch
from stream_cluster.connectors.service import shape as shapes
from stream_cluster.connectors.service.progress import Offsets
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.shape import Election, Shape
from stream_cluster.connectors.service.state import ServiceState

REMOVAL = -1


class Record(Protocol):
    """A message as a log holds it."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # Unix milliseconds; negative if it has none.
    key: bytes | None
    value: bytes | None


class Decoded(NamedTuple):
    record: Record
    items: list[Item]


class Step(NamedTuple):
    """An accepted input item: the batch's `row`, or a REMOVAL."""

    record: Record
    index_in_record: int
    id: ItemId
    row: int


class DeadLetter(NamedTuple):
    record: Record
    index_in_record: int
    id: ItemId | None
    reason: str


@dataclass(kw_only=True)
class StreamBatch(Batch):
    steps: list[Step] = field(default_factory=list)  # In input order.
    deleted: set[ItemId] = field(default_factory=set)  # Ids whose last step is a removal.
    dead_letters: list[DeadLetter] = field(default_factory=list)
    correction_records: list[Record] = field(default_factory=list)
    newest_times: dict[int, float] = field(default_factory=dict)  # By partition.
    offsets: Offsets = field(default_factory=dict)  # Where reading goes on afterwards.

    def add_corrections(self, records: list[Record]) -> None:
        corrections = []
        for record in records:
            try:
                corrections.append(Correction.parse(record.value))
                self.correction_records.append(record)
            except InputError as fault:
                self.dead_letters.append(DeadLetter(record, 0, None, str(fault)))
        self.corrections = corrections


class Admission:
    """Applies the rules that depend on the stream so far, which a stateless decoder cannot."""

    def __init__(self, state: ServiceState, settings: ServiceSettings) -> None:
        self._state, self._settings = state, settings
        self._metric = state.engine.get_params()["metric"]
        self._election = Election()

    def screen(self, messages: list[Decoded]) -> None:
        """Turn the upserts that no engine of this metric would take into faults."""
        by_dimension: dict[int, list[Item]] = {}
        for _, items in messages:
            for item in items:
                if item.id is None and item.action not in ("fault", "nothing"):
                    _refuse(item, "it has no id; give it an id field or a key, or set --id-field")
                elif item.vector is not None and item.action == "upsert":
                    by_dimension.setdefault(len(item.vector), []).append(item)
        for items in by_dimension.values():
            vectors = np.array([item.vector for item in items], np.float32)
            for row, reason in vector_faults(vectors, self._metric).items():
                _refuse(items[row], reason)

    def undecided(self, messages: list[Decoded]) -> bool:
        """Whether a few more messages could change which shape the stream is taken to have."""
        return self._state.progress.on_trial is not None and not self._elect(messages)[1]

    def outvotes_engine(self, messages: list[Decoded]) -> bool:
        if self._state.progress.on_trial is None or (holder := self._holder()) is None:
            return False
        return self._elect(messages)[0] != holder

    def admit(self, messages: list[Decoded]) -> StreamBatch:
        progress = self._state.progress
        shape = self._holder() or self._elect(messages)[0]
        if shape is not None:
            if progress.on_trial is not None:
                self._election.remember_refused(self._shapes(messages), shape)
            model = self._settings.model or shape.model or _usual_model(messages, shape)
            shape = shape._replace(model=model)
            progress.model = model
        builder = _BatchBuilder(self._state, shape, self._settings.max_time_ahead)
        for record, items in messages:
            for index, item in enumerate(items):
                builder.add(record, index, item)
        return builder.finish()

    def lacks_items(self, correction: Record, batch: StreamBatch) -> bool:
        """Whether a correction names an item that is neither in the window nor in the batch."""
        try:
            named = set(Correction.parse(correction.value).item_ids)
            named.difference_update(step.id for step in batch.steps)
            if named and self._state.recorder.id_kind is not None:
                named -= self._state.recorder.stored(list(named)).keys()
        except InputError:  # It will be refused whatever comes.
            return False
        return bool(named)

    def _holder(self) -> Shape | None:
        recorder = self._state.recorder
        if recorder.dimension is None or recorder.id_kind is None:
            return None
        return Shape(recorder.dimension, recorder.id_kind, self._state.progress.model)

    def _elect(self, messages: list[Decoded]) -> tuple[Shape | None, bool]:
        held = self._state.progress.on_trial or 0
        return self._election.count(self._shapes(messages), self._holder(), held)

    def _shapes(self, messages: list[Decoded]) -> Iterator[Shape]:
        id_kind = self._state.recorder.id_kind
        return (Shape.of(item, id_kind) for item in _upserts(messages))


def _refuse(item: Item, reason: str) -> None:
    item.action, item.reason = "fault", reason


def _upserts(messages: list[Decoded]) -> Iterator[Item]:
    return (item for _, items in messages for item in items if item.action == "upsert")


def _usual_model(messages: list[Decoded], shape: Shape) -> str | None:
    declared = Counter(
        item.model
        for item in _upserts(messages)
        if item.model is not None and shape.admits(Shape.of(item, shape.id_kind))
    )
    return declared.most_common(1)[0][0] if declared else None


class _BatchBuilder:
    def __init__(self, state: ServiceState, shape: Shape | None, max_time_ahead: float) -> None:
        self._recorder, self._shape = state.recorder, shape
        self._id_kind = None if shape is None else shape.id_kind
        self._awaiting_tombstone = state.progress.awaiting_tombstone
        self._max_time_ahead, self._now = max_time_ahead, time.time()
        self._batch = StreamBatch()
        self._last_rows: dict[ItemId, int] = {}
        self._ids: list[ItemId] = []
        self._vectors: list[Floats] = []
        self._times: list[float] = []
        self._metadata: list[Any] = []

    def add(self, record: Record, index: int, item: Item) -> None:
        if item.action == "nothing":
            return
        id, kind = item.id_as(self._id_kind), self._id_kind
        if item.action == "fault" or id is None:
            fault = item.reason
        elif kind is not None and isinstance(id, str) != (kind == "str"):
            fault = shapes.id_kind_fault(id, kind)
        elif item.action == "delete":
            fault = None
            self._add_removal(record, index, id)
        else:
            fault = self._add_row(record, index, id, item)
        if fault is not None:
            self._batch.dead_letters.append(DeadLetter(record, index, id, fault))

    def finish(self) -> StreamBatch:
        batch = self._batch
        removals = [id for id, row in self._last_rows.items() if row == REMOVAL]
        batch.deleted = set(removals)
        if self._ids:
            batch.vectors = np.array(self._vectors, np.float32)
            batch.ids = np.array(self._ids, np.int64) if self._id_kind == "int" else self._ids
            batch.timestamps = np.array(self._times)
            if any(value is not None for value in self._metadata):
                batch.metadata = self._metadata
        if self._ids or self._recorder.id_kind is not None:
            batch.removals = removals
        return batch

    def _add_removal(self, record: Record, index: int, id: ItemId) -> None:
        # A change feed follows each delete with a tombstone, and the two are one removal.
        awaited = self._awaiting_tombstone.pop(record.partition, None)
        if record.value is not None:
            self._awaiting_tombstone[record.partition] = id
        elif awaited == id:
            return
        self._last_rows[id] = REMOVAL
        self._batch.steps.append(Step(record, index, id, REMOVAL))

    def _add_row(self, record: Record, index: int, id: ItemId, item: Item) -> str | None:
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
        sent = record.timestamp / 1000 if record.timestamp >= 0 else self._now
        seconds = sent if item.time is None else item.time
        if fault := time_fault(seconds) or self._future_fault(seconds, sent):
            return fault

        row = self._last_rows[id] = len(self._ids)
        self._ids.append(id)
        self._vectors.append(vector)
        self._times.append(seconds)
        self._metadata.append(metadata)
        self._batch.steps.append(Step(record, index, id, row))
        newest = self._batch.newest_times
        newest[record.partition] = max(seconds, newest.get(record.partition, seconds))
        self._awaiting_tombstone.pop(record.partition, None)
        return None

    def _future_fault(self, seconds: float, sent: float) -> str | None:
        """One such time would move the clock for good and expire the whole window."""
        ahead = seconds - min(sent, self._now)
        if ahead <= self._max_time_ahead:
            return None
        return (
            f"its time, {seconds:.0f}, is {ahead:,.0f} seconds after the message was sent; fix "
            "the sender's clock, or raise --max-time-ahead"
        )

    def _current(self, id: ItemId) -> tuple[Floats | None, Any]:
        """The vector and metadata that an id has at this point of the batch."""
        row = self._last_rows.get(id)
        if row is not None:
            return (None, None) if row == REMOVAL else (self._vectors[row], self._metadata[row])
        stored = self._recorder.stored([id]) if self._recorder.id_kind is not None else {}
        return stored[id][:2] if id in stored else (None, None)
