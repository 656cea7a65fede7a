"""A file as a source for the processing loop."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from stream_cluster.base.inputs import metadata_fault, vector_faults
from stream_cluster.base.types import ItemId, Metric
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.decoding.items import excerpt
from stream_cluster.connectors.files.rows import Rows
from stream_cluster.connectors.files.source import Row
from stream_cluster.connectors.loop import Batch

# The vector, metadata and time that the engine holds for an id, or None.
Lookup: TypeAlias = Callable[[ItemId], tuple[Any, Any, Any] | None]
SetAside: TypeAlias = Callable[[Row, Item, str], None]


class FileBatches:
    """Batches that the engine will accept. A bad row raises, unless `set_aside` takes it."""

    def __init__(
        self, rows: Rows, size: int, metric: Metric, lookup: Lookup, set_aside: SetAside | None
    ) -> None:
        self._rows = rows
        self._size = size
        self._metric: Metric = metric
        self._lookup = lookup
        self._set_aside = set_aside
        self._upserts: list[Item] = []
        self._latest: dict[ItemId | None, Item] = {}
        self._removals: dict[ItemId, None] = {}
        self.dimension: int | None = None

    def __iter__(self) -> Iterator[Batch]:
        for row in self._rows:
            for item in row.items:
                if item.action == "nothing":
                    continue
                # A batch's removals come after its rows, so an id's return starts a new one.
                if item.id in self._removals and item.action != "delete":
                    yield self._take()
                if reason := item.reason or self._add(item):
                    if self._set_aside is None:
                        raise self._rows.bad_row(row, reason)
                    self._set_aside(row, item, reason)
                if len(self._upserts) + len(self._removals) >= self._size:
                    yield self._take()
        if self._upserts or self._removals:
            yield self._take()

    def _add(self, item: Item) -> str | None:
        """Put `item` in the batch, or say why not."""
        assert item.id is not None
        if item.action == "delete":
            self._removals[item.id] = None
            return None
        if (item.vector is None or item.partial) and (reason := self._complete(item)):
            return reason
        assert item.vector is not None
        if reason := vector_faults(item.vector[None, :], self._metric).get(0):
            return reason
        self._upserts.append(item)
        self._latest[item.id] = item
        self.dimension = len(item.vector)
        return None

    def _complete(self, item: Item) -> str | None:
        """Fill in what a change feed left out because it did not change."""
        assert item.id is not None
        pending = self._latest.get(item.id)
        known = (pending.vector, pending.metadata, None) if pending else self._lookup(item.id)
        if known is not None:
            item.vector = known[0] if item.vector is None else item.vector
            if item.partial:
                item.metadata = {**(known[1] or {}), **(item.metadata or {})}
        elif item.vector is None:
            return f"its vector is marked unchanged, but no item {excerpt(item.id)} is held"
        return metadata_fault(item.metadata)

    def _take(self) -> Batch:
        items, removals = self._upserts, list(self._removals)
        self._upserts, self._latest, self._removals = [], {}, {}
        if not items:
            return Batch(removals=removals)
        columns: dict[str, Any] = {
            "vectors": np.array([item.vector for item in items]),
            "ids": [item.id for item in items],
        }
        if items[0].time is not None:
            columns["timestamps"] = [item.time for item in items]
        if items[0].metadata is not None:
            columns["metadata"] = [item.metadata for item in items]
        return Batch(**columns, removals=removals)
