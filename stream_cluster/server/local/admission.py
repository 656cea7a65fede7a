"""A request is taken whole or refused whole, and what it says that is so already is left out.

Leaving that out is what makes a retry harmless, and it needs no memory of earlier requests.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import ItemId
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.service.admission import Message, admit, screen
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.shape import Shape
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.server.backend import Write, engines_of
from stream_cluster.server.errors import bad_item, check_items

Key: TypeAlias = tuple[SpaceName, ItemId]


@dataclass(kw_only=True)
class Admitted:
    write: Write
    sent: float
    keys: list[Key]  # One for each item that asks for something, in order.
    items: list[Item]  # Those that change something.


def shape_for(state: ServiceState, space: SpaceName, items: list[Item]) -> Shape | None:
    """The space's, with what is not fixed yet taken from the first of these items to say."""
    facts = engines_of(state).facts(space)
    upserts = [item for item in items if item.action == "upsert"]
    model = state.progress.model or next((item.model for item in upserts if item.model), None)
    if facts.dimension is not None and facts.id_kind is not None:
        return Shape(facts.dimension, facts.id_kind, model)
    return Shape.of(upserts[0], None)._replace(model=model) if upserts else None


def by_space(items: list[Item]) -> dict[SpaceName, list[Item]]:
    spaces = defaultdict(list)
    for item in items:
        spaces[item.space].append(item)
    return spaces


def admitted(write: Write, state: ServiceState, settings: ServiceSettings) -> Admitted:
    """Raises if any item would be a dead letter. Changes nothing."""
    sent, items = time.time(), [item for item in write.items if item.action != "nothing"]
    numbers = {id(item): number for number, item in enumerate(write.items)}
    undated = {id(item) for item in items if item.time is None}
    screen([Message(None, sent, 0, items)], settings)
    check_items(write.items)

    engines, settled, new_spaces = engines_of(state), set[Key](), 0
    for space, own in by_space(items).items():
        shape = shape_for(state, space, own)
        new_spaces += space not in engines and shape is not None
        if fault := engines.refusal(new_spaces):
            raise bad_item(numbers[id(own[0])], own[0].id, fault)
        progress, state.progress = state.progress, replace(state.progress)
        try:
            batch = admit([Message(None, sent, 0, own)], shape, state)
        finally:
            state.progress = progress
        for _, index, refused_id, reason in batch.refused:
            raise bad_item(numbers[id(own[index])], refused_id, reason, len(batch.refused) - 1)
        for accepted in batch.accepted:
            own[accepted.index_in_message].id = accepted.id
        last = {accepted.id: accepted for accepted in batch.accepted}
        engine = engines.get(space)
        stored = engine.internal.stored(list(last)) if engines.facts(space).items else {}
        for item_id, (_, index, _, row) in last.items():
            if item_id in batch.deleted or item_id not in stored:
                is_so = item_id in batch.deleted and item_id not in stored
            else:
                vector, metadata, seconds = stored[item_id]
                is_so = (
                    (id(own[index]) in undated or seconds == own[index].time)
                    and _is_same(metadata, batch.metadata and batch.metadata[row])
                    and np.array_equal(vector, batch.vectors[row])
                )
            if is_so:
                settled.add((space, item_id))
    keys = [(item.space, item.id) for item in items if item.id is not None]
    changing = [item for item, key in zip(items, keys, strict=True) if key not in settled]
    return Admitted(write=write, sent=sent, keys=keys, items=changing)


def _is_same(stored: Any, given: Any) -> bool:
    return repr(stored) == repr(given)  # For ==, 1 is true and NaN is not itself.
