"""A request is taken whole or refused whole, and what it says that is so already is left out.

Leaving that out is what makes a retry harmless, and it needs no memory of earlier requests.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import Floats, ItemId
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.service.admission import (
    REMOVAL,
    Message,
    SpaceBatch,
    StreamBatch,
    admit,
    screen,
)
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.shape import model_fault
from stream_cluster.connectors.service.space_shapes import shapes_of
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.server.backend import Write
from stream_cluster.server.errors import bad_item, check_items

Key: TypeAlias = tuple[SpaceName, ItemId]


@dataclass(frozen=True, kw_only=True)
class Admitted:
    write: Write
    sent: float
    keys: list[Key]  # One for each item that asks for something, in order.
    items: list[Item]  # Those for the engine.
    unchanged: int


def admitted(write: Write, state: ServiceState, settings: ServiceSettings) -> Admitted:
    """Raises if any item would be a dead letter. Changes nothing."""
    message = Message(None, time.time(), 0, write.items)
    is_dated = [item.time is not None for item in write.items]
    screen([message], settings)
    check_items(write.items)
    settled, deleted = set[Key](), set[Key]()
    for space, part in _trial_batch(message, state, settings).spaces.items():
        for accepted in part.accepted:
            write.items[accepted.index_in_message].id = accepted.id
        engine = state.engines.get(space)
        ids = [accepted.id for accepted in part.accepted]
        stored = engine.internal.stored(ids) if engine is not None else {}
        so = set(_already_so(part, stored, is_dated))
        so |= _pushed_out(part, so, settings.engine["window"])
        settled.update((space, id) for id in so)
        deleted.update((space, id) for id in part.deleted)
    asking = [(item, (item.space, item.id)) for item in write.items if item.id is not None]
    return Admitted(
        write=write,
        sent=message.sent,
        keys=[key for _, key in asking],
        # An item that has expired may still be quoted in events, until its removal is asked for.
        items=[
            item
            for item, key in asking
            if key not in settled or (key in deleted and item.action == "delete")
        ],
        unchanged=sum(key in settled for _, key in asking),
    )


def _trial_batch(message: Message, state: ServiceState, settings: ServiceSettings) -> StreamBatch:
    shapes, models = shapes_of([message], state, settings), dict[SpaceName, str]()
    for number, item in enumerate(message.items):
        if item.model is not None:
            model = models.setdefault(item.space, state.model(item.space) or item.model)
            if item.model != model:
                raise bad_item(number, item.id, model_fault(item.model, model))
    # With the models that are known, as `admit` would remember any other.
    shapes = {space: shape._replace(model=state.model(space)) for space, shape in shapes.items()}
    batch = admit([message], shapes, state)
    if batch.refused:
        first = batch.refused[0]
        raise bad_item(first.index_in_message, first.id, first.reason, len(batch.refused) - 1)
    return batch


def _already_so(
    batch: SpaceBatch,
    stored: dict[ItemId, tuple[Floats, Any, float | None]],
    is_dated: list[bool],
) -> Iterator[ItemId]:
    """The ids that the batch would leave as they are."""
    for message, index, id, row in {each.id: each for each in batch.accepted}.values():
        if row == REMOVAL:
            if id not in stored:
                yield id
        elif id in stored and batch.vectors is not None:
            vector, metadata, seconds = stored[id]
            given = None if batch.metadata is None else batch.metadata[row]
            if (
                (seconds == message.items[index].time or not is_dated[index])
                and repr(metadata) == repr(given)  # For ==, 1 is true and NaN is not itself.
                and np.array_equal(vector, batch.vectors[row])
            ):
                yield id


def _pushed_out(batch: SpaceBatch, already_so: set[ItemId], window: int | None) -> set[ItemId]:
    """The ids that an earlier try expired itself, if its last ones fill the window."""
    newest_first = (each.id for each in reversed(batch.accepted) if each.id not in batch.deleted)
    ids = list(dict.fromkeys(newest_first))
    return set(ids[window:]) if window and already_so.issuperset(ids[:window]) else set()
