"""Keeps every point's neighbour list current as points arrive and leave."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import NO_SLOTS, distinct, spans
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.distance import locate
from stream_cluster.neighbors.exact import Side, introduce, lower_products
from stream_cluster.neighbors.found import LIST_LENGTH, Lists
from stream_cluster.neighbors.links import LinkArrays, Links
from stream_cluster.neighbors.space import Space

# Arrivals are compared with each other exactly, this many at a time.
_ARRIVALS_AT_ONCE = 512
_WORTH_A_TASK = 192  # Rows.


class Relinked(NamedTuple):
    touched: Slots  # Live points whose list or tie order changed; may include arrivals.
    met: Floats  # Per arrival, its distances to the points that were there before it.


class NeighborGraph:
    def __init__(self, links: Links, space: Space, cosine: bool, workers: Workers) -> None:
        self.links, self.space = links, space
        self.size = 0
        self._cosine, self.workers = cosine, workers

    def reserve(self, capacity: int) -> None:
        if capacity > len(self.links.arrays.reach):
            self.links.reserve(capacity)
            self.space.reserve(capacity)

    def apply(
        self, added: Slots, vectors: Floats, dropped: Slots, reranked: Slots, ranks: Slots
    ) -> Relinked:
        """`ranks` orders points where distances tie, and is -1 for free slots.

        Call `space.settle()` when done with the dropped points' vectors.
        """
        self.reserve(len(ranks))
        changed = [NO_SLOTS]
        if len(dropped):
            changed.append(self.links.unlink(dropped))
            self.space.drop(dropped)
            self.size -= len(dropped)
        if len(reranked):
            changed.append(self.links.followers_of(reranked))
        met = np.empty((len(added), LIST_LENGTH), np.float32)
        for span in spans(len(added), _ARRIVALS_AT_ONCE):
            changed.append(self._link(added[span], vectors[span], ranks, met[span]))

        touched = distinct(np.concatenate(changed))
        if len(dropped):
            touched = touched[ranks[touched] >= 0]
        doubtful = self.links.doubtful(touched, self.size)
        for span in spans(len(doubtful), _ARRIVALS_AT_ONCE):
            slots = doubtful[span]
            found = self.space.search(self.space.take(slots), slots, ranks)
            self.links.adopt(slots, found.lists)
            if not self.space.exact:  # Otherwise these offers have all been made before.
                touched = distinct(np.concatenate([touched, self.links.offer(slots, found.offers)]))
        self.space.maintain(touched, max(len(added), len(dropped)))
        return Relinked(touched, met)

    def restore(self, links: LinkArrays, vectors: Floats, ranks: Slots) -> None:
        """Fill an empty graph; row i of the arrays is slot i."""
        self.reserve(len(ranks))
        self.links.restore(links)
        self.space.restore(vectors)
        self.size = len(vectors)

    def nearest(self, vectors: Floats, ranks: Slots) -> Lists:
        """The neighbours that outside vectors would have."""
        lists = Lists.empty(len(vectors))
        for span in spans(len(vectors), _ARRIVALS_AT_ONCE):
            nobody = np.full(span.stop - span.start, -1, np.int32)
            found = self.space.search(vectors[span], nobody, ranks)
            lists.neighbors[span], lists.distances[span] = found.lists
        return lists

    def _link(self, slots: Slots, vectors: Floats, ranks: Slots, met: Floats) -> Slots:
        is_large = len(slots) >= _WORTH_A_TASK
        # No search of the window lets arrivals find each other.
        products = self.workers.beside(lambda: lower_products(vectors), is_large)
        lists, offers = self.space.search(vectors, np.full(len(slots), -1, np.int32), ranks)
        met[:] = lists.distances
        if len(slots) > 1:
            side = Side.of(vectors, locate(vectors, self._cosine), slots)
            introduce(products(), side, ranks, lists)
        if self.size < LIST_LENGTH:  # Too few came before to compare an arrival with.
            met[:] = lists.distances
        self.links.adopt(slots, lists)
        # Offers change only earlier points' lists, which the space reads as hints, if at all.
        changed = self.workers.beside(lambda: self.links.offer(slots, offers), is_large)
        self.space.add(slots, vectors)
        self.size += len(slots)
        return changed()
