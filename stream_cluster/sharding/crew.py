"""The driver's line to its shards.

Each shard carries out orders in the order they were given. Only reads are waited for: writes run
while the driver works on the clusters, and small ones travel with the next call.
"""

import pickle
import threading
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from stream_cluster.base.errors import ShardLostError
from stream_cluster.sharding.shard import Order, Status, packed


class Actors(Protocol):
    """Running `Shard`s, numbered from 0."""

    count: int

    def send(self, shard: int, message: bytes) -> Any:
        """Start `Shard.run`, and return a handle on its result."""

    def wait(self, handles: Sequence[Any]) -> list[bytes]:
        """Raises ShardLostError."""

    def stop(self) -> None: ...


class Crew:
    """Safe to call from several threads. The actors end with the last reference to it."""

    def __init__(self, actors: Actors) -> None:
        self.count = actors.count
        self.bytes_sent = self.bytes_received = 0
        self._actors = actors
        self._waiting: list[deque[Order]] = [deque() for _ in range(self.count)]
        self._sending = threading.Lock()
        self._loss: str | None = None
        self._stop = weakref.finalize(self, actors.stop)
        self._stop.atexit = False  # Ray ends a driver's actors with it.

    def tell(self, shard: int, *order: Any) -> None:
        """Queue a write. Takes no lock, because finalizers call it."""
        self._waiting[shard].append(order)

    def flush(self) -> None:
        """Send the queued writes without waiting for them."""
        for shard, waiting in enumerate(self._waiting):
            if waiting:
                self._send(shard)

    def ask(self, orders: Mapping[int, Order]) -> dict[int, Any]:
        """Each shard's answer to its order. They work at the same time."""
        handles = [self._send(shard, order) for shard, order in orders.items()]
        try:
            answers = self._actors.wait(handles)
        except ShardLostError as error:
            with self._sending:
                self._loss = self._loss or str(error)
            self._stop()  # The rest are of no use alone, and a recovery needs their room.
            raise
        self.bytes_received += sum(map(len, answers))
        return dict(zip(orders, map(pickle.loads, answers), strict=True))

    def statuses(self) -> list[Status]:
        return list(self.ask(dict.fromkeys(range(self.count), ("status",))).values())

    def _send(self, shard: int, *last: Order) -> Any:
        with self._sending:
            if self._loss is not None:
                raise ShardLostError(self._loss)
            waiting = self._waiting[shard]
            message = packed([*(waiting.popleft() for _ in range(len(waiting))), *last])
            self.bytes_sent += len(message)
            return self._actors.send(shard, message)
