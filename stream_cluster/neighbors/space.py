"""Where the vectors live and are searched: one interface, and its in-process version."""

from concurrent.futures import Future
from typing import Protocol

import numpy as np

from stream_cluster.base.types import Array, Floats, Metric, Slots
from stream_cluster.compute.arrays import spans, where
from stream_cluster.compute.heap import PeriodicRelease
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.approximate import QUERIES_PER_TASK, Search
from stream_cluster.neighbors.distance import locate, scaled
from stream_cluster.neighbors.exact import Side, compare
from stream_cluster.neighbors.found import LIST_LENGTH, Found, Lists, Offers
from stream_cluster.neighbors.landmarks import Landmarks
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.outliers import Outliers
from stream_cluster.neighbors.sketches import Sketches
from stream_cluster.neighbors.vectors import VectorStore

EXACT_UP_TO = 4096  # Points. Around here an exact search stops being the cheaper one.
_WORTH_A_THREAD = 12  # Landmarks to write.
_CENTRE_SAMPLE = 1024
_RELEASE_FROM = 250_000  # Points. A smaller window leaves too little free memory to be worth it.
_CHANGES_PER_RELEASE = 4000


class FrozenVectors(Protocol):
    """Vectors as they were at one moment, numbered in the order they were asked for."""

    dimension: int

    def take(self, rows: Array | slice) -> Floats: ...


class Space(Protocol):
    """One change is: `drop`, then `search` and `add` in turn, then `maintain`, then `settle`."""

    @property
    def exact(self) -> bool:
        """Whether every search so far has been exact."""

    def reserve(self, capacity: int) -> None: ...

    def search(self, queries: Floats, own: Slots, ranks: Slots) -> Found:
        """Each query's nearest points but its `own` slot (or -1), and offers within their reach.

        An exact search gives ties to the lower of `ranks`, which is indexed by slot.
        """

    def scan(self, queries: Floats, own: Slots, ranks: Slots) -> Found:
        """An exact `search`, whatever the index."""

    def add(self, slots: Slots, vectors: Floats) -> None:
        """Store arrivals, whose own lists are already in place."""

    def drop(self, slots: Slots) -> None:
        """Hide points from searches. `take` knows them until `settle`."""

    def maintain(self, touched: Slots, changes: int) -> None:
        """Start upkeep, given whose lists changed. It may run on until `settle`."""

    def settle(self) -> None: ...

    def take(self, slots: Slots) -> Floats: ...

    def freeze(self, slots: Slots) -> FrozenVectors: ...

    def restore(self, vectors: Floats) -> None:
        """Fill an empty space, row by slot, once the links are restored. Rows may be on disk."""

    def close(self) -> None: ...


class LocalSpace:
    def __init__(
        self, dimension: int, metric: Metric, index: str, links: Links, workers: Workers, seed: int
    ) -> None:
        self._store = VectorStore(dimension, metric == "cosine")
        self._links, self._workers, self._seed = links, workers, seed
        self._exact_up_to = {"exact": np.inf, "auto": EXACT_UP_TO, "hnsw": LIST_LENGTH}[index]
        self._landmarks: Landmarks | None = None
        self._sketches = Sketches.around(np.empty(0, np.float32))  # Drawn once there is an index.
        self._outliers = Outliers(self._store, links)
        self._writing: Future[None] | None = None
        self._release = PeriodicRelease(_CHANGES_PER_RELEASE)

    @property
    def exact(self) -> bool:
        return self._landmarks is None

    def reserve(self, capacity: int) -> None:
        self._store.reserve(capacity)
        if self._landmarks:
            self._landmarks.reserve(capacity)
            self._sketches = self._sketches.with_room(capacity)

    def search(self, queries: Floats, own: Slots, ranks: Slots) -> Found:
        if self._landmarks is None:
            return self.scan(queries, own, ranks)
        self._finish_writing()
        lists, terrain = (
            Lists.empty(len(queries)),
            (self._store.located, self._sketches, self._links),
        )
        search = Search(*terrain, self._landmarks, self._outliers, queries, own, lists)
        offers = search.run(self._workers)
        if np.count_nonzero(lost := lists.neighbors[:, 0] < 0):  # Every seed had left.
            stranded = where(lost)
            again = self.scan(queries[stranded], own[stranded], ranks)
            lists.neighbors[stranded], lists.distances[stranded] = again.lists
            offers.append(again.offers._replace(queries=stranded[again.offers.queries]))
        return Found(lists, Offers.joined(offers))

    def scan(self, queries: Floats, own: Slots, ranks: Slots) -> Found:
        points, lists = self._store.located, Lists.empty(len(queries))
        asking = Side.of(queries, locate(queries, points.cosine), own)
        targets = []
        for blocks, slots in self._store.stretches():
            side = Side.across(blocks, points.part(slots), slots)
            targets.append((blocks, side, self._links.arrays.reach[slots]))

        def scan_all(span: slice) -> Offers:
            asked, side, part, found = queries[span], asking.part(span), lists.part(span), []
            for blocks, others, reach in targets:
                products = np.concatenate([asked @ rows.T for rows in blocks], axis=1)
                found.append(compare(products, side, others, ranks, part, reach))
            offers = Offers.joined(found)
            return offers.first(len(offers.targets), span.start) if span.start else offers

        offers = self._workers.map(scan_all, spans(len(queries), QUERIES_PER_TASK))
        return Found(lists, Offers.joined(offers))

    def add(self, slots: Slots, vectors: Floats) -> None:
        self._store.add(slots, vectors)
        self._outliers.add(slots)
        if self._landmarks:
            self._sketches.draw(slots, self._store.located)
            self._landmarks.add(slots)
            self._start_writing(self._landmarks)
        else:
            self._index_if_large()

    def drop(self, slots: Slots) -> None:
        self._store.drop(slots)
        self._outliers.forget_dropped()
        if self._landmarks:
            self._landmarks.drop(slots)

    def maintain(self, touched: Slots, changes: int) -> None:
        if self._landmarks:
            self._landmarks.maintain(touched, changes)
            self._start_writing(self._landmarks)
        if self._store.size >= _RELEASE_FROM:
            self._release.count(changes)

    def settle(self) -> None:
        self._finish_writing()
        self._store.reclaim()

    def take(self, slots: Slots) -> Floats:
        return self._store.take(slots)

    def freeze(self, slots: Slots) -> FrozenVectors:
        return self._store.freeze(slots)

    def restore(self, vectors: Floats) -> None:
        self._store.add(np.arange(len(vectors), dtype=np.int32), vectors)
        self._index_if_large()

    def close(self) -> None:
        pass

    def _index_if_large(self) -> None:
        store = self._store
        if store.size <= self._exact_up_to:
            return
        points, slots = store.located, store.slots()
        sample = store.take(slots[:: len(slots) // _CENTRE_SAMPLE + 1])
        centre = scaled(sample, points.cosine).mean(axis=0)
        self._sketches = Sketches.around(centre).with_room(len(points.address))
        self._sketches.draw(slots, points)
        self._landmarks = Landmarks(store, self._links, self._seed, self._workers.count)

    def _start_writing(self, landmarks: Landmarks) -> None:
        """The caller's thread is busy with the links and the clusters meanwhile."""
        helpers = self._workers.count - 1
        if self._writing is not None and self._writing.done():
            self._writing.result()
            self._writing = None
        if self._writing is None and helpers and landmarks.unwritten >= _WORTH_A_THREAD:
            self._writing = self._workers.start(lambda: landmarks.write(helpers))

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()
        if self._landmarks and not self._landmarks.can_wait:
            self._landmarks.write(self._workers.count)
