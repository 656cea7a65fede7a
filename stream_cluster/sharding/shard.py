"""What one actor holds: some of the window's points, and a neighbour graph of just those.

That graph only serves searches here; the window's real links are the driver's. Callers name
points by the driver's slots, and a shard keeps denser ones of its own.
"""

import os
import pickle
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stream_cluster.base.types import Array, Floats, Metric, Slots
from stream_cluster.compute.arrays import NO_SLOTS, where
from stream_cluster.compute.workers import Workers, serial_blas
from stream_cluster.neighbors.found import Found, Lists, Offers
from stream_cluster.neighbors.graph import NeighborGraph
from stream_cluster.neighbors.links import LinkArrays, Links
from stream_cluster.neighbors.space import FrozenVectors, LocalSpace
from stream_cluster.window.points import Points

Order: TypeAlias = tuple[Any, ...]  # The name of a method of `Shard`, then its arguments.


class Status(NamedTuple):
    size: int
    snapshots: int
    process: int
    cpu_seconds: float


class Rules(NamedTuple):
    """The driver's ranks and reach, for every point of a shard."""

    names: Slots
    ranks: Slots
    reach: Floats


class _Answered(NamedTuple):
    rows: Slots  # Of the driver's search.
    queries: Floats
    found: Found  # In this shard's slots.


class _SpaceWithHindsight(LocalSpace):
    """Spares a second search for arrivals that the driver has just asked about."""

    known: Found | None = None

    def search(self, queries: Floats, own: Slots, ranks: Slots) -> Found:
        known, self.known = self.known, None
        if known is not None and len(known.lists.neighbors) == len(queries):
            return known
        return super().search(queries, own, ranks)


class Shard:
    def __init__(self, dimension: int, metric: Metric, index: str, seed: int) -> None:
        links, workers = Links(), Workers()
        self._space = _SpaceWithHindsight(dimension, metric, index, links, workers, seed)
        self._graph = NeighborGraph(links, self._space, metric == "cosine", workers)
        self._linking = index != "exact"  # An exact search walks no graph.
        self._dimension = dimension
        self._points = Points()
        self._search_number = -1
        self._answered: list[_Answered] = []
        self._leaving: tuple[Slots, FrozenVectors] | None = None
        self._snapshots: dict[int, FrozenVectors] = {}
        self._failure: BaseException | None = None

    def run(self, message: bytes) -> bytes:
        """Carry out orders in turn and return the last one's result.

        Plain bytes cost Ray less than many small arrays, which would also arrive read-only.
        """
        if self._failure is not None:  # Nobody waits for a write, so the next call reports it.
            raise RuntimeError(f"an earlier call failed with {self._failure!r}")
        result = None
        try:
            with serial_blas():
                for name, *arguments in pickle.loads(message):
                    method: Callable[..., Any] = getattr(self, name)
                    result = method(*arguments)
        except BaseException as failure:
            self._failure = failure
            raise
        return packed(result)

    def status(self) -> Status:
        return Status(len(self._points), len(self._snapshots), os.getpid(), time.process_time())

    def search(self, number: int, rows: Slots, queries: Floats, own: Slots) -> Found:
        """Answer these rows of the driver's search `number`, and remember them for `keep`."""
        if number != self._search_number:
            self._search_number, self._answered = number, []
        found = self._space.search(queries, self._slots_of(own), self._points.oldest_copy)
        self._answered.append(_Answered(rows, queries, found))
        return self._named(found)

    def scan(self, queries: Floats, own: Slots, rules: Rules | None) -> Found:
        """Exact. Given `rules`, ties and offers are those of a search of the whole window."""
        links, ranks = self._graph.links, self._points.oldest_copy
        ours = links.arrays
        if rules is not None:
            slots, ranks, reach = self._slots_of(rules.names), ranks.copy(), ours.reach.copy()
            ranks[slots], reach[slots] = rules.ranks, rules.reach
            links.arrays = ours._replace(reach=reach)
        found = self._space.scan(queries, self._slots_of(own), ranks)
        links.arrays = ours
        return self._named(found)

    def keep(self, names: Slots, rows: Slots) -> None:
        """Store these rows of the last search."""
        answered, self._answered = self._answered, []
        places = np.full(max(part.rows.max() for part in answered) + 1, -1, np.int32)
        places[rows] = np.arange(len(rows))
        vectors = np.empty((len(rows), self._dimension), np.float32)
        lists, offers = Lists.empty(len(rows)), []
        for asked, queries, found in answered:
            place = places[asked]
            kept, offered = where(place >= 0), where(place[found.offers.queries] >= 0)
            vectors[place[kept]] = queries[kept]
            for whole, part in zip(lists, found.lists, strict=True):
                whole[place[kept]] = part[kept]
            askers, targets, distances = found.offers
            offers.append(Offers(place[askers[offered]], targets[offered], distances[offered]))
        self._space.known = Found(lists, Offers.joined(offers))
        self.add(names, vectors)

    def add(self, names: Slots, vectors: Floats) -> None:
        slots, ranks = self._claim(names), self._points.oldest_copy
        if self._linking:
            self._graph.apply(slots, vectors, NO_SLOTS, NO_SLOTS, ranks)
        else:
            self._space.add(slots, vectors)
        self._space.settle()

    def evict(self, names: Slots) -> None:
        slots, ranks = self._slots_of(names), self._points.oldest_copy
        self._points.release(slots)
        ranks[slots] = -1
        if self._linking:
            self._graph.apply(NO_SLOTS, np.empty((0, 0), np.float32), slots, NO_SLOTS, ranks)
        else:
            self._space.drop(slots)
        self._space.settle()

    def drop(self, names: Slots) -> None:
        """Evict, but let `take` know the points until `settle`."""
        ordered = np.sort(names)
        self._leaving = ordered, self._space.freeze(self._slots_of(ordered))
        self.evict(names)

    def settle(self) -> None:
        self._leaving = None

    def take(self, names: Slots) -> Floats:
        slots = self._slots_of(names)
        if self._leaving is None or (slots >= 0).all():
            return self._space.take(slots)
        left, their_vectors = self._leaving
        vectors = np.empty((len(names), self._dimension), np.float32)
        vectors[slots >= 0] = self._space.take(slots[slots >= 0])
        vectors[slots < 0] = their_vectors.take(np.searchsorted(left, names[slots < 0]))
        return vectors

    def hand_over(self, names: Slots) -> Floats:
        """Evict points that are moving to another shard, and return their vectors."""
        vectors = self.take(names)
        self.evict(names)
        return vectors

    def freeze(self, snapshot: int, names: Slots) -> None:
        self._snapshots[snapshot] = self._space.freeze(self._slots_of(names))

    def take_frozen(self, snapshot: int, rows: Slots) -> Floats:
        return self._snapshots[snapshot].take(rows)

    def release(self, snapshot: int) -> None:
        self._snapshots.pop(snapshot, None)

    def restore_links(self, names: Slots, lists: Lists) -> None:
        """Start an empty shard from the driver's lists, less the entries that are elsewhere."""
        self._claim(names)
        neighbors = self._slots_of(lists.neighbors.ravel()).reshape(lists.neighbors.shape)
        distances = np.where(neighbors < 0, np.inf, lists.distances)
        order = np.argsort(distances, axis=1, kind="stable")
        neighbors, distances = (np.take_along_axis(a, order, 1) for a in (neighbors, distances))
        reach = distances[:, -1]
        if self._linking:
            self._graph.links.restore(LinkArrays(neighbors, distances, reach, reach))

    def restore_vectors(self, names: Slots, vectors: Floats) -> None:
        self._space.add(self._slots_of(names), vectors)
        self._space.settle()
        self._graph.size += len(names)

    def _claim(self, names: Slots) -> Slots:
        slots = self._points.claim(_keys(names), None)[0]
        self._points.oldest_copy[slots] = slots  # Any order of ties will do for our own graph.
        self._graph.reserve(self._points.capacity)
        return slots

    def _slots_of(self, names: Slots) -> Slots:
        """-1 for a point that is not here."""
        return self._points.table.find(_keys(names))

    def _named(self, found: Found) -> Found:
        (neighbors, distances), offers = found
        if len(self._points) == 0:
            return found
        names = self._points.table.keys[:, 0]
        return Found(
            Lists(np.where(neighbors < 0, -1, names[neighbors]).astype(np.int32), distances),
            offers._replace(targets=names[offers.targets].astype(np.int32)),
        )


def packed(value: Any) -> bytes:
    return pickle.dumps(value, protocol=4)  # From 5 on, a read-only array would stay so.


def _keys(names: Slots) -> Array:
    keys = np.zeros((len(names), 2), np.int64)
    keys[:, 0] = names
    return keys
