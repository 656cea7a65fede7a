"""A snapshot's vectors, which stay on the shards until they are asked for.

Each shard pins the chunks that the snapshot needs, without a copy, until the snapshot is garbage.
The actors outlive a closed engine for as long as one of its snapshots does.
"""

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import block_rows, spans, where
from stream_cluster.neighbors.vectors import SharedVectors
from stream_cluster.sharding.crew import Crew
from stream_cluster.sharding.shard import Order

_snapshot_numbers = itertools.count()


def by_shard(owners: Array) -> Iterator[tuple[int, Slots]]:
    """Each shard that occurs, and where."""
    for shard in np.bincount(owners).nonzero()[0].tolist():
        yield shard, where(owners == shard)


def gather(crew: Crew, owners: Array, dimension: int, order: Callable[[Slots], Order]) -> Floats:
    """One vector per entry of `owners`; `order` asks a shard for those at some positions."""
    vectors = np.empty((len(owners), dimension), np.float32)
    for span in spans(len(owners), block_rows(dimension)):
        parts = {shard: rows + np.int32(span.start) for shard, rows in by_shard(owners[span])}
        for shard, part in crew.ask({shard: order(rows) for shard, rows in parts.items()}).items():
            vectors[parts[shard]] = part
    return vectors


class ShardedVectors:
    def __init__(self, crew: Crew | None, slots: Slots, owners: Array, dimension: int) -> None:
        """Without a crew, it knows of vectors that can no longer be fetched."""
        self.dimension, self.owners = dimension, owners
        self._crew, self._number = crew, next(_snapshot_numbers)
        self._rows = np.empty(len(slots), np.int32)  # Within its shard's part.
        if crew is None:
            return
        orders = {}
        for shard, rows in by_shard(owners):
            self._rows[rows] = np.arange(len(rows))
            orders[shard] = "freeze", self._number, slots[rows]
            weakref.finalize(self, crew.tell, shard, "release", self._number)
        crew.ask(orders)

    def take(self, rows: Array | slice) -> Floats:
        if self._crew is None:
            raise closed_error()
        owners, within, number = self.owners[rows], self._rows[rows], self._number
        return gather(
            self._crew, owners, self.dimension, lambda part: ("take_frozen", number, within[part])
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedVectors.of, (self.take(slice(None)),)  # A copy must not depend on actors.


def closed_error() -> StreamClusterError:
    return StreamClusterError(
        "This engine is closed, and its vectors went with its shards. Take a snapshot or save a "
        "checkpoint before closing a sharded engine."
    )
