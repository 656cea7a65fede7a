"""The `Space` of a sharded window."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Metric, Slots
from stream_cluster.compute.arrays import block_rows, spans, where
from stream_cluster.compute.heap import PeriodicRelease, release_free_memory
from stream_cluster.neighbors.found import Found, Lists, Offers
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.space import EXACT_UP_TO
from stream_cluster.sharding import routing
from stream_cluster.sharding.cells import Cells, Closest
from stream_cluster.sharding.crew import Actors, Crew
from stream_cluster.sharding.frozen import ShardedVectors, by_shard, closed_error, gather
from stream_cluster.sharding.placement import Placement
from stream_cluster.sharding.shard import Order, Rules

_CHANGES_PER_RELEASE = 1000


class _Search(NamedTuple):
    queries: Floats
    closest: Closest
    asked: Array  # (queries, shards)


class ShardedSpace:
    def __init__(
        self, actors: Actors, dimension: int, metric: Metric, index: str, links: Links, seed: int
    ) -> None:
        self._crew: Crew | None = Crew(actors)
        self._dimension, self._links, self._cosine = dimension, links, metric == "cosine"
        self._cells = Cells(actors.count, dimension, self._cosine, seed)
        self._placement = Placement(self._cells, links, seed)
        self._exact_up_to = {"exact": np.inf, "auto": EXACT_UP_TO, "hnsw": 0}[index]
        self.exact = True
        self.searches = self.queries = self.shard_queries = self.moves = 0
        self._last: _Search | None = None
        self._unsettled: list[int] = []
        self._release = PeriodicRelease(_CHANGES_PER_RELEASE)

    @property
    def crew(self) -> Crew:
        if self._crew is None:
            raise closed_error()
        return self._crew

    def reserve(self, capacity: int) -> None:
        self._placement.reserve(capacity)
        release_free_memory()

    def search(self, queries: Floats, own: Slots, ranks: Slots) -> Found:
        if self.exact:
            return self.scan(queries, own, ranks)
        self.searches += 1
        closest, owners = self._cells.closest(queries), self._placement.owners
        lists, offers = Lists.empty(len(queries)), list[Offers]()

        def ask(wanted: Array) -> None:
            parts = {shard: where(rows) for shard, rows in enumerate(wanted.T) if rows.any()}
            orders = {
                shard: ("search", self.searches, rows, queries[rows], own[rows])
                for shard, rows in parts.items()
            }
            self._collect(orders, parts, ranks, lists, offers)

        first = np.where(own < 0, closest.gaps.argmin(axis=1), owners[own])
        asked = first[:, None] == np.arange(self.crew.count)
        ask(asked)
        if self.crew.count > 1:
            neighbors = self._links.arrays.neighbors
            worth = routing.worth_asking(lists, closest.gaps, neighbors, owners, self._cosine)
            ask(worth & ~asked)
            asked |= worth
        self._last = _Search(queries, closest, asked)
        self.queries += len(queries)
        self.shard_queries += int(asked.sum())
        return Found(lists, Offers.joined(offers))

    def scan(self, queries: Floats, own: Slots, ranks: Slots) -> Found:
        """In many dimensions no shard can be ruled out for certain, so all are asked."""
        rules: list[Rules | None] = [None] * self.crew.count
        if self.exact:  # They cost little beside a comparison with every point.
            live = where(self._cells.of >= 0)
            for shard, rows in by_shard(self._placement.owners[live]):
                slots = live[rows]
                rules[shard] = Rules(slots, ranks[slots], self._links.arrays.reach[slots])
        orders = {shard: ("scan", queries, own, theirs) for shard, theirs in enumerate(rules)}
        lists, offers = Lists.empty(len(queries)), list[Offers]()
        everyone = np.arange(len(queries), dtype=np.int32)
        self._collect(orders, dict.fromkeys(orders, everyone), ranks, lists, offers)
        return Found(lists, Offers.joined(offers))

    def add(self, slots: Slots, vectors: Floats) -> None:
        last, self._last = self._last, None
        if last is not None and last.queries is vectors:  # The shards still have them.
            owners = self._placement.place(slots, vectors, last.closest, last.asked)
            for shard, rows in by_shard(owners):
                self.crew.tell(shard, "keep", slots[rows], rows)
        else:
            closest = self._cells.closest(vectors)
            anywhere = np.ones(closest.gaps.shape, bool)
            self._store(slots, vectors, self._placement.place(slots, vectors, closest, anywhere))
        self._move_points()
        self._check_size()

    def drop(self, slots: Slots) -> None:
        self._placement.drop(slots)
        for shard, rows in by_shard(self._placement.owners[slots]):
            self.crew.tell(shard, "drop", slots[rows])
            self._unsettled.append(shard)

    def maintain(self, touched: Slots, changes: int) -> None:
        self._move_points()
        self.crew.flush()
        self._release.count(changes)

    def settle(self) -> None:
        while self._unsettled:
            self.crew.tell(self._unsettled.pop(), "settle")
        self._last = None

    def take(self, slots: Slots) -> Floats:
        owners = self._placement.owners[slots]
        return gather(self.crew, owners, self._dimension, lambda rows: ("take", slots[rows]))

    def freeze(self, slots: Slots) -> ShardedVectors:
        return ShardedVectors(self._crew, slots, self._placement.owners[slots], self._dimension)

    def restore(self, vectors: Floats) -> None:
        if len(vectors) == 0:
            return
        self._placement.restore(vectors)
        owners, links = self._placement.owners[: len(vectors)], self._links.arrays
        for shard, slots in by_shard(owners):
            lists = Lists(links.neighbors[slots], links.distances[slots])
            self.crew.tell(shard, "restore_links", slots, lists)
            self.crew.flush()
        for span in spans(len(vectors), block_rows(self._dimension)):
            block = vectors[span]
            self.crew.ask(
                {
                    shard: ("restore_vectors", rows + np.int32(span.start), block[rows])
                    for shard, rows in by_shard(owners[span])
                }
            )
        self._check_size()

    def close(self) -> None:
        self._crew = None

    def _collect(
        self,
        orders: dict[int, Order],
        rows: dict[int, Slots],
        ranks: Slots,
        lists: Lists,
        offers: list[Offers],
    ) -> None:
        """Ask each shard about its `rows` of a search, and add the answers in."""
        for shard, found in self.crew.ask(orders).items():
            routing.merge(lists, rows[shard], found.lists, ranks)
            offers.append(found.offers._replace(queries=rows[shard][found.offers.queries]))

    def _store(self, slots: Slots, vectors: Floats, owners: Array) -> None:
        for shard, rows in by_shard(owners):
            self.crew.tell(shard, "add", slots[rows], vectors[rows])

    def _move_points(self) -> None:
        due, destinations = self._placement.due_moves(self.take)
        owners = self._placement.owners
        for span in spans(len(due), block_rows(self._dimension)):
            slots = due[span]
            vectors = gather(
                self.crew,
                owners[slots],
                self._dimension,
                lambda rows, slots=slots: ("hand_over", slots[rows]),  # type: ignore[misc]
            )
            owners[slots] = destinations[span]
            self._store(slots, vectors, destinations[span])
        self.moves += len(due)

    def _check_size(self) -> None:
        self.exact = self.exact and bool(self._cells.sizes.sum() <= self._exact_up_to)
