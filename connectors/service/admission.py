"""Decoded messages become a batch that the engine will accept, and dead letters.

These are the rules that depend on the stream so far, which a stateless decoder cannot apply.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import metadata_fault
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import Floats, ItemId
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.decoding.ids import NOT_THE_KEY
from stream_cluster.connectors.loop import Batch, Outcome
from stream_cluster.connectors.service.addressed import parse_addressed
from stream_cluster.connectors.service.screening import Message as Message
from stream_cluster.connectors.service.screening import refuse
from stream_cluster.connectors.service.screening import screen as screen
from stream_cluster.connectors.service.shape import (
    Shape,
    dimension_fault,
    id_kind_fault,
    model_fault,
)
from stream_cluster.connectors.service.state import Learnt, ServiceState

REMOVAL = -1
_KEY_MEMORY = 100  # Rows, so that one stray cannot shut out every later delete.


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
    space: SpaceName = None


@dataclass(kw_only=True)
class SpaceBatch(Batch):
    accepted: list[Accepted] = field(default_factory=list)  # In input order.
    deleted: set[ItemId] = field(default_factory=set)  # Ids whose last item is a removal.
    correction_origins: list[Any] = field(default_factory=list)
    drop_origins: list[Any] = field(default_factory=list)


@dataclass(kw_only=True)
class StreamBatch:
    """What is committed as one. Without spaces, the only space is None."""

    spaces: dict[SpaceName, SpaceBatch] = field(default_factory=dict)
    refused: list[DeadLetter] = field(default_factory=list)
    bookmark: dict[str, Any] = field(default_factory=dict)  # Where reading goes on afterwards.

    @property
    def accepted(self) -> list[Accepted]:
        return [item for part in self.spaces.values() for item in part.accepted]

    def add_correction(self, origin: Any, value: bytes | None, spaced: bool) -> None:
        try:
            space, correction = parse_addressed(value, spaced)
        except InputError as fault:
            self.refused.append(DeadLetter(origin, 0, None, str(fault)))
            return
        part = self.spaces.setdefault(space, SpaceBatch())
        if correction is None:
            part.drop = True
            part.drop_origins.append(origin)
        else:
            part.corrections = [*part.corrections, correction]
            part.correction_origins.append(origin)

    def dead_letters(self, outcomes: Mapping[SpaceName, Outcome]) -> list[DeadLetter]:
        refusals = [
            DeadLetter(self.spaces[space].correction_origins[number], 0, None, reason, space)
            for space, outcome in outcomes.items()
            for number, reason in outcome.refusals.items()
        ]
        dropped_nothing = [  # A mistyped erasure must not look done.
            DeadLetter(origin, 0, None, f"There is no space {space!r}.", space)
            for space, part in self.spaces.items()
            for origin in part.drop_origins
            if not outcomes[space].updates
        ]
        return self.refused + refusals + dropped_nothing


def admit(
    messages: list[Message], shapes: Mapping[SpaceName, Shape], state: ServiceState
) -> StreamBatch:
    batch, engines = StreamBatch(), state.engines
    builders: dict[SpaceName, _BatchBuilder] = {}
    new_spaces: set[SpaceName] = set()
    for message in messages:
        for index, item in enumerate(message.items):
            space = item.space
            if item.action == "nothing":
                continue
            if (builder := builders.get(space)) is None:
                builder = builders[space] = _BatchBuilder(state, space, shapes.get(space))
            if builder.is_new and item.action == "upsert" and space not in new_spaces:
                if refusal := engines.refusal(len(new_spaces) + 1):
                    refuse(item, refusal)
                else:
                    new_spaces.add(space)
            if letter := builder.add(message, index, item):
                batch.refused.append(letter)
    parts = ((space, builder.finish()) for space, builder in builders.items())
    batch.spaces = {space: part for space, part in parts if part.accepted}
    return batch


def may_have_overtaken(value: bytes | None, batch: StreamBatch, state: ServiceState) -> bool:
    """Whether a correction names items that may be in the unread input."""
    try:
        space, correction = parse_addressed(value, state.engines.spaced)
        if correction is None:
            return False
        named = set(correction.item_ids)
        named.difference_update(item.id for item in batch.spaces.get(space, SpaceBatch()).accepted)
        return bool(named and named - _stored(state, space, list(named)).keys())
    except InputError:  # It will be refused whatever comes.
        return False


def _stored(state: ServiceState, space: SpaceName, ids: list[ItemId]) -> dict[ItemId, Any]:
    engine = state.engines.get(space)
    if engine is None or state.engines.facts(space).id_kind is None:
        return {}
    return engine.internal.stored(ids)


class _BatchBuilder:
    def __init__(self, state: ServiceState, space: SpaceName, shape: Shape | None) -> None:
        self._state, self._space, self._shape = state, space, shape
        self._key_mismatches = state.learnt(space).key_mismatches
        self._id_kind = None if shape is None else shape.id_kind
        self.is_new = space not in state.engines
        self._batch = SpaceBatch()
        self._last_rows: dict[ItemId, int] = {}
        self._ids: list[ItemId] = []
        self._vectors: list[Floats] = []
        self._times: list[float | None] = []
        self._metadata: list[Any] = []

    def add(self, message: Message, index: int, item: Item) -> DeadLetter | None:
        kind = self._id_kind
        id = item.id_as(kind) if item.id_from_key else item.id
        if item.action == "fault" or id is None:
            fault = item.reason
        elif kind is not None and isinstance(id, str) != (kind == "str"):
            fault = id_kind_fault(id, kind, self._space)
        elif item.action == "delete" and item.by_key and self._key_mismatches > 0:
            fault = NOT_THE_KEY
        elif item.action == "delete":
            fault, self._last_rows[id] = None, REMOVAL
        else:
            fault = self._add_row(id, item)
        if fault is not None:
            return DeadLetter(message.origin, index, id, fault, self._space)
        if id is not None:
            self._batch.accepted.append(Accepted(message, index, id, self._last_rows[id]))
        return None

    def finish(self) -> SpaceBatch:
        batch = self._batch
        removals = [id for id, row in self._last_rows.items() if row == REMOVAL]
        batch.deleted = set(removals)
        if self._ids and self._shape is not None:
            batch.vectors = np.array(self._vectors, np.float32)
            batch.ids = np.array(self._ids, np.int64) if self._id_kind == "int" else self._ids
            batch.timestamps = np.array(self._times)
            if any(value is not None for value in self._metadata):
                batch.metadata = self._metadata
            self._state.learn(self._space, Learnt(self._shape.model, self._key_mismatches))
        if self._ids or self._state.engines.facts(self._space).id_kind is not None:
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
            return dimension_fault(len(vector), shape.dimension, self._space)
        if item.model is not None and shape.model is not None and item.model != shape.model:
            return model_fault(item.model, shape.model, self._space)

        if item.key_differs is not None:
            count = self._key_mismatches + (1 if item.key_differs else -1)
            self._key_mismatches = max(-_KEY_MEMORY, min(count, _KEY_MEMORY))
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
        stored = _stored(self._state, self._space, [id])
        return stored[id][:2] if id in stored else (None, None)
