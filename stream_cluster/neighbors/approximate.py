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
from stream_cluster.neighbors.found import Lists, Offers
from stream_cluster.neighbors.landmarks import Landmarks
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.outliers import Outliers
from stream_cluster.neighbors.sketches import Sketches
from stream_cluster.neighbors.walk import walk

QUERIES_PER_TASK = 64


class Search(NamedTuple):
    points: Located
    sketches: Sketches
    links: Links
    landmarks: Landmarks
    outliers: Outliers
    queries: Floats
    own: Slots
    ranks: Slots
    lists: Lists  # Empty, to be filled.

    def run(self, workers: Workers) -> list[Offers]:
        tries = workers.map(self._first_try, spans(len(self.queries), QUERIES_PER_TASK))
        offers, far = [each for each, _ in tries], np.concatenate([rows for _, rows in tries])
        if len(far):
            parts = (far[span] for span in spans(len(far), QUERIES_PER_TASK))
            offers += workers.map(self._second_try, parts)
        return offers

    def _first_try(self, span: slice) -> tuple[Offers, Slots]:
        """Also returns the rows that ended far out."""
        queries, own, lists = self.queries[span], self.own[span], self.lists.part(span)
        seeds = self.landmarks.seeds(scaled(queries, self.points.cosine))
        if own[0] >= 0:  # Searching again: what is left of the list is a good start.
            seeds = np.concatenate([seeds, self.links.arrays.neighbors[own]], axis=1)
        located, terrain = locate(queries, self.points.cosine), self[:3]
        offers = walk(located, own, seeds, *terrain, lists, span.start)
        return offers, self.outliers.far_rows(lists) + span.start

    def _second_try(self, rows: Slots) -> Offers:
        queries, own, cosine = self.queries[rows], self.own[rows], self.points.cosine
        found = Lists(self.lists.neighbors[rows], self.lists.distances[rows])
        landmarks = self.landmarks.seeds(scaled(queries, cosine), thorough=True)
        outliers = self.outliers.nearest(queries, own, self.ranks).neighbors
        seeds = np.concatenate([found.neighbors, landmarks, outliers], axis=1)
        located, lacking = locate(queries, cosine), np.empty(len(rows), np.int32)
        lacking = lacking[: _pick_lacking(located, own, seeds, self.points, found, lacking)]
        if not len(lacking):
            return Offers.room_for(0)
        rows, better = rows[lacking], Lists.empty(len(lacking))
        offers = walk(located.part(lacking), own[lacking], seeds[lacking], *self[:3], better)
        self.lists.neighbors[rows], self.lists.distances[rows] = better
        return offers._replace(queries=rows[offers.queries])


@bare_kernel
def _pick_lacking(
    queries: Located, own: Slots, candidates: Slots, points: Located, lists: Lists, rows: Slots
) -> int:
    """The rows with a candidate that belongs in their list and is not there."""
    count = 0
    for row in range(len(own)):
        for slot in candidates[row]:
            known = slot < 0 or slot == own[row]
            for listed in lists.neighbors[row]:
                known |= listed == slot
            if not known and quick_distance(queries, row, points, slot) < lists.distances[row, -1]:
                rows[count] = row
                count += 1
                break
    return count
