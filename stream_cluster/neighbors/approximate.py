"""One approximate search: seeds from the index, a walk, and a second try where that ends far out.

A query that ends far outside all it met is lost in another topic, or is among the first of a new
one. So the index is asked again, more thoroughly, and the recent outliers are compared with it.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.compute.arrays import spans
from stream_cluster.compute.kernels import bare_kernel
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.distance import Located, locate, quick_distance, scaled
from stream_cluster.neighbors.found import LIST_LENGTH, Lists, Offers
from stream_cluster.neighbors.landmarks import Landmarks
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.outliers import Outliers
from stream_cluster.neighbors.sketches import Sketches
from stream_cluster.neighbors.walk import walk

QUERIES_PER_TASK = 128
_FEWEST_PER_TASK = 16  # Fewer are done before another thread has woken.


class Search(NamedTuple):
    points: Located
    sketches: Sketches
    links: Links
    landmarks: Landmarks
    outliers: Outliers
    queries: Floats
    own: Slots
    lists: Lists  # Empty, to be filled.

    def run(self, workers: Workers) -> list[Offers]:
        each = min(QUERIES_PER_TASK, max(-(-len(self.queries) // workers.count), _FEWEST_PER_TASK))
        return workers.map(self._answer, spans(len(self.queries), each))

    def _answer(self, span: slice) -> Offers:
        queries, own, lists = self.queries[span], self.own[span], self.lists.part(span)
        located, units = locate(queries, self.points.cosine), scaled(queries, self.points.cosine)
        seeds, terrain = self.landmarks.seeds(units), self[:3]
        if own[0] >= 0:  # Searching again: what is left of the list is a good start.
            seeds = np.concatenate([seeds, self.links.arrays.neighbors[own]], axis=1)
        offers = walk(located, own, seeds, *terrain, lists, span.start)
        if not len(far := self.outliers.far_rows(lists)):
            return offers

        candidates = self.landmarks.seeds(units[far], thorough=True), self.outliers.slots
        room = LIST_LENGTH + candidates[0].shape[1] + len(candidates[1])
        seeds = np.full((len(far), room), -1, np.int32)
        rows = far[: _pick_lacking(located, own, far, *candidates, self.points, lists, seeds)]
        if not len(rows):
            return offers
        better = Lists.empty(len(rows))
        more = walk(located.part(rows), own[rows], seeds, *terrain, better)
        lists.neighbors[rows], lists.distances[rows] = better
        return Offers.joined([offers, more._replace(queries=rows[more.queries] + span.start)])


@bare_kernel
def _pick_lacking(
    queries: Located,
    own: Slots,
    rows: Slots,
    landmarks: Slots,
    outliers: Slots,
    points: Located,
    lists: Lists,
    seeds: Slots,
) -> int:
    """Keep the `rows` whose list lacks a candidate that belongs in it. Returns how many they are.

    The `seeds` of each become its list and what it lacks.
    """
    count = 0
    for number in range(len(rows)):
        row, lacking = int(np.int64(rows[number])), 0
        for place in range(LIST_LENGTH):
            seeds[count, place] = lists.neighbors[row, place]
        for place in range(len(outliers) + landmarks.shape[1]):
            is_outlier = place < len(outliers)
            slot = outliers[place] if is_outlier else landmarks[number, place - len(outliers)]
            if slot < 0 or quick_distance(queries, row, points, slot) >= lists.distances[row, -1]:
                continue
            known = slot == own[row]
            for listed in lists.neighbors[row]:
                known |= listed == slot
            if not known:
                seeds[count, LIST_LENGTH + lacking] = slot
                lacking += 1
        rows[count] = row
        count += lacking > 0
    return count
