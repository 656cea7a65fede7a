"""A file as batches for the engines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from stream_cluster.base.inputs import metadata_fault, vector_faults
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import ItemId
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.decoding.items import excerpt
from stream_cluster.connectors.files.rows import Rows
from stream_cluster.connectors.files.source import Row
from stream_cluster.connectors.loop import Batch
from stream_cluster.engine.spaces.engines import Engines

SetAside: TypeAlias = Callable[[Row, Item, str], None]

_WAITING_BYTES = 128 << 20  # For all the spaces' unfilled batches together.
_BYTES_BESIDE_VECTOR = 1000


@dataclass(kw_only=True)
class FileBatch(Batch):
    positions: list[int]  # Of its rows in the file, among those of all spaces.
    examples: dict[ItemId, str] = field(default_factory=dict)  # The rows that name a category.


@dataclass(slots=True)
class _Waiting:
    upserts: list[Item] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    latest: dict[ItemId | None, Item] = field(default_factory=dict)
    removals: dict[ItemId, None] = field(default_factory=dict)
    first_example: int | None = None  # Its place in `upserts`.

    def __len__(self) -> int:
        return len(self.upserts) + len(self.removals)

    def batch(self) -> FileBatch:
        items, removals = self.upserts, list(self.removals)
        if not items:
            return FileBatch(positions=[], removals=removals)
        columns: dict[str, Any] = {
            "vectors": np.array([item.vector for item in items]),
            "ids": [item.id for item in items],
        }
        if items[0].time is not None:
            columns["timestamps"] = [item.time for item in items]
        if items[0].metadata is not None:
            columns["metadata"] = [item.metadata for item in items]
        examples = {
            id: item.category
            for id, item in self.latest.items()
            if id is not None and item.category is not None and id not in self.removals
        }
        return FileBatch(**columns, positions=self.positions, removals=removals, examples=examples)


class FileBatches:
    """Batches that the engines will accept. A bad row raises, unless `set_aside` takes it.

    Each space fills a batch of its own, so its rows are clustered as in a file of their own.
    """

    def __init__(self, rows: Rows, size: int, engines: Engines, set_aside: SetAside | None) -> None:
        self._rows, self._size, self._engines, self._set_aside = rows, size, engines, set_aside
        self._metric, self._window, self._max_age = map(
            engines.get_params().__getitem__, ("metric", "window", "max_age")
        )
        self._waiting: dict[SpaceName, _Waiting] = {}
        self._waiting_items, self._positions = 0, count()
        self._new_spaces: set[SpaceName] = set()
        self.dimension: int | None = None
        self.model: str | None = None

    def __iter__(self) -> Iterator[dict[SpaceName, FileBatch]]:
        for row in self._rows:
            for item in row.items:
                if item.action == "nothing":
                    continue
                # A batch's removals come after its rows, so an id's return starts a new one.
                own = self._waiting.get(item.space)
                returns = own and item.id in own.removals and item.action != "delete"
                if own and (returns or self._endangers_example(own, item)):
                    yield self._take([item.space])
                if reason := item.reason or self._add(item):
                    if self._set_aside is None:
                        raise self._rows.bad_row(row, reason)
                    self._set_aside(row, item, reason)
                elif len(self._waiting[item.space]) >= self._size:
                    yield self._take([item.space])
                elif len(self._waiting) > 1 and self._waiting_bytes >= _WAITING_BYTES:
                    yield self._take(list(self._waiting))
        if self._waiting:
            yield self._take(list(self._waiting))

    def _endangers_example(self, own: _Waiting, item: Item) -> bool:
        """Only stored items can be taught, so an example's batch ends well before it expires."""
        if own.first_example is None:
            return False
        since = own.upserts[own.first_example].time
        if self._max_age and since is not None and (item.time or since) - since > self._max_age / 2:
            return True
        return bool(self._window and len(own.upserts) - own.first_example >= self._window / 2)

    @property
    def _waiting_bytes(self) -> int:
        return self._waiting_items * (4 * (self.dimension or 0) + _BYTES_BESIDE_VECTOR)

    def _add(self, item: Item) -> str | None:
        """Put `item` in its space's batch, or say why not."""
        assert item.id is not None
        if item.action != "delete" and (reason := self._fault(item)):
            return reason
        own = self._waiting.get(item.space) or self._waiting.setdefault(item.space, _Waiting())
        self._waiting_items -= len(own)
        if item.action == "delete":
            own.removals[item.id] = None
        else:
            assert item.vector is not None
            if own.first_example is None and item.category is not None:
                own.first_example = len(own.upserts)
            own.upserts.append(item)
            own.positions.append(next(self._positions))
            own.latest[item.id] = item
            self.dimension, self.model = len(item.vector), item.model or self.model
        self._waiting_items += len(own)
        return None

    def _fault(self, item: Item) -> str | None:
        if (item.vector is None or item.partial) and (reason := self._complete(item)):
            return reason
        assert item.vector is not None
        if reason := vector_faults(item.vector[None, :], self._metric).get(0):
            return reason
        if item.space not in self._engines and item.space not in self._new_spaces:
            if reason := self._engines.refusal(len(self._new_spaces) + 1):
                return reason
            self._new_spaces.add(item.space)
        return None

    def _complete(self, item: Item) -> str | None:
        """Fill in what a change feed left out because it did not change."""
        if (known := self._known(item)) is not None:
            item.vector = known[0] if item.vector is None else item.vector
            if item.partial:
                item.metadata = {**(known[1] or {}), **(item.metadata or {})}
        elif item.vector is None:
            return f"its vector is marked unchanged, but no item {excerpt(item.id)} is held"
        return metadata_fault(item.metadata)

    def _known(self, item: Item) -> tuple[Any, ...] | None:
        assert item.id is not None
        own, engine = self._waiting.get(item.space), self._engines.get(item.space)
        if own and (pending := own.latest.get(item.id)):
            return pending.vector, pending.metadata
        if engine is None or not self._engines.facts(item.space).items:
            return None
        return engine.internal.stored([item.id]).get(item.id)

    def _take(self, spaces: list[SpaceName]) -> dict[SpaceName, FileBatch]:
        self._new_spaces.difference_update(spaces)
        self._waiting_items -= sum(len(self._waiting[space]) for space in spaces)
        return {space: self._waiting.pop(space).batch() for space in spaces}
