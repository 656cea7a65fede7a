"""The driver's map of the window: a few hundred cells, each a centre, a size and a shard.

Centres follow their members as the stream drifts, a cell that grows too large is halved, and
the smallest make room for the halves. Cells steer placement and searches, never clusters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import block_rows, grown, spans, where
from stream_cluster.hierarchy.means import group_sums
from stream_cluster.neighbors.distance import scaled
from stream_cluster.neighbors.vectors import SharedVectors

_CELLS_PER_SHARD = 32
_FEWEST_CELLS = 256
_SMALLEST_TO_HALVE = 32  # Points.
_HALVING_SAMPLE = 1024
_HALVING_ROUNDS = 6

Take = Callable[[Slots], Floats]


class Closest(NamedTuple):
    """Per vector and shard, the shard's closest cell."""

    cells: Array
    gaps: Floats  # Squared distance to its centre; infinite for a shard with no cell.


class Cells:
    def __init__(self, shards: int, dimension: int, cosine: bool, seed: int) -> None:
        self.shard_count, self._cosine = shards, cosine
        self._aim = max(_FEWEST_CELLS, _CELLS_PER_SHARD * shards)
        room = 3 * self._aim // 2
        self.centres: Floats = np.zeros((room, dimension), np.float32)
        self.sizes = np.zeros(room, np.int64)  # 0 marks a free cell.
        self.shards = np.zeros(room, np.int16)
        self.of: Array = np.empty(0, np.int16)  # By slot; -1 for a free one.
        self._rng = np.random.default_rng(seed)

    def reserve(self, capacity: int) -> None:
        self.of = grown(self.of, capacity, -1)

    def loads(self) -> Array:
        """Points per shard, once every point is where its cell is."""
        return np.bincount(self.shards, self.sizes, self.shard_count)

    def members(self, cell: int) -> Slots:
        return where(self.of == cell)

    def closest(self, vectors: Floats) -> Closest:
        used = where(self.sizes > 0) if self.sizes.any() else np.zeros(1, np.int32)
        used = used[np.argsort(self.shards[used], kind="stable")]
        ends = np.searchsorted(self.shards[used], np.arange(self.shard_count + 1))
        gaps = self._gaps(scaled(vectors, self._cosine), self.centres[used])
        shape, rows = (len(vectors), self.shard_count), np.arange(len(vectors))
        closest = Closest(np.zeros(shape, np.int16), np.full(shape, np.inf, np.float32))
        for shard in where(ends[:-1] < ends[1:]):
            best = ends[shard] + gaps[:, ends[shard] : ends[shard + 1]].argmin(axis=1)
            closest.cells[:, shard], closest.gaps[:, shard] = used[best], gaps[rows, best]
        return closest

    def enter(self, slots: Slots, cells: Array, vectors: Floats) -> None:
        """Count points in, and pull the centres towards them."""
        used, numbers, counts = np.unique(cells, return_inverse=True, return_counts=True)
        sums = group_sums(SharedVectors.of(scaled(vectors, self._cosine)), numbers, len(used))
        self.of[slots] = cells
        self.sizes[used] += counts
        pull = (counts / self.sizes[used]).astype(np.float32)[:, None]
        self.centres[used] += pull * (sums / counts[:, None] - self.centres[used])

    def leave(self, slots: Slots) -> None:
        self.sizes -= np.bincount(self.of[slots], minlength=len(self.sizes))
        self.of[slots] = -1

    def transfer(self, slots: Slots, cells: Array) -> None:
        self.leave(slots)
        self.of[slots] = cells
        self.sizes += np.bincount(cells, minlength=len(self.sizes))

    def halve_large(self, take: Take) -> None:
        """Until no cell is too large. Both halves stay on their shard."""
        while self.sizes.max() >= max(_SMALLEST_TO_HALVE, 2 * self.sizes.sum() / self._aim):
            self._halve(int(self.sizes.argmax()), take)

    def _halve(self, cell: int, take: Take) -> None:
        other = self._freed()
        members = self._rng.permutation(self.members(cell))
        sample = scaled(take(members[:_HALVING_SAMPLE]), self._cosine)
        halves, sides = self._two_means(sample)
        rest = members[_HALVING_SAMPLE:]
        for span in spans(len(rest), block_rows(self.centres.shape[1])):
            gaps = self._gaps(scaled(take(rest[span]), self._cosine), halves)
            sides = np.append(sides, gaps.argmin(axis=1))
        if not len(sides) // 16 < sides.sum() < len(sides) - len(sides) // 16:
            sides = np.arange(len(sides)) % 2  # Peeling off a few outliers could go on for long.
        self.centres[[cell, other]], self.shards[other] = halves, self.shards[cell]
        self.transfer(members, np.where(sides, other, cell))

    def _freed(self) -> int:
        """A free cell; failing that, the smallest joins the closest other one of its shard."""
        smallest = int(self.sizes.argmin())
        if self.sizes[smallest]:
            gaps = self._gaps(self.centres[[smallest]], self.centres)[0]
            order = np.lexsort((gaps, self.shards != self.shards[smallest]))
            members = self.members(smallest)
            self.transfer(members, np.full(len(members), order[order != smallest][0]))
        return smallest

    def _two_means(self, sample: Floats) -> tuple[Floats, Array]:
        """Starts from a cut across the widest direction."""
        centred = sample - sample.mean(axis=0)
        centred /= np.abs(centred).max() or 1
        scores = self._rng.standard_normal(len(sample), np.float32)
        for _ in range(_HALVING_ROUNDS):
            scores = centred @ (scores @ centred)
            scores /= np.abs(scores).max() or 1
        sides = np.argsort(np.argsort(scores)) >= len(sample) // 2
        for _ in range(_HALVING_ROUNDS):
            halves = np.stack([sample[~sides].mean(axis=0), sample[sides].mean(axis=0)])
            again = self._gaps(sample, halves).argmin(axis=1) == 1
            if min(again.sum(), (~again).sum()) <= len(sample) // 8:
                break
            sides = again
        return halves, sides.astype(np.int64)

    def _gaps(self, vectors: Floats, centres: Floats) -> Floats:
        if self._cosine:  # A loose cell has a short mean, which would be close to everything.
            lengths = np.sqrt(np.einsum("ij,ij->i", centres, centres))[:, None]
            return np.asarray(2 - vectors @ (2 * centres / np.maximum(lengths, 1e-6)).T)
        origin = centres.mean(axis=0)  # Far from the origin, float32 would lose the differences.
        vectors, centres = vectors - origin, centres - origin
        gaps = np.einsum("ij,ij->i", centres, centres) - 2 * (vectors @ centres.T)
        return np.asarray(gaps + np.einsum("ij,ij->i", vectors, vectors)[:, None])
