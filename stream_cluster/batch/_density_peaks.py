"""A density-peak tree whose labels follow pinned points.

Invariant: every unpinned point has its parent's label. The points are numbered in depth-first
order as well, so that a subtree is one interval and a pin costs a few vector operations.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_cluster.base.types import Array, Labels
from stream_cluster.batch._space import blocks, squared_distances, take_smallest

NEIGHBORS = 10
WINDOW = 5
FLAT_VARIANCE = 1e-5


class PeakTree:
    """Each point hangs from its nearest denser point. `cutoff` None means neighbour density."""

    def __init__(self, points: Array, weights: Array, cutoff: float | None) -> None:
        distances = squared_distances(points, points)
        np.sqrt(distances, out=distances)
        np.fill_diagonal(distances, 0)
        neighbors, near = _nearest_others(distances)
        if cutoff is None:
            density = 1 / (1e-12 + near.sum(axis=1) / max(1, near.shape[1]))
        else:
            density = _gaussian_density(distances, weights, cutoff)
        order = np.argsort(-density, kind="stable")
        self.root = int(order[0])
        self.parent, separation = _hang(distances, order)
        self.gamma = _relative(density) * _relative(separation)
        self.labels = np.zeros(len(points), np.int64)
        self.entropy = np.zeros(len(points))  # Of the labels round each point, in nats.
        self.reach = _subtree_sums(self.parent, order, weights)  # Weight that a pin would relabel.
        self._around = np.column_stack([np.arange(len(points)), neighbors])
        self._owner = np.full(len(points), self.root)
        self._start, self._end = _intervals(self.parent, order)

    def pin(self, point: int, label: int) -> None:
        """Pass `label` down from `point`, stopping at points pinned earlier."""
        start, end = self._start[point], self._end[point]
        same_owner = self._owner == self._owner[point]
        below = same_owner & (self._start >= start) & (self._start < end)
        self.reach[same_owner & (self._start < start) & (self._end >= end)] -= self.reach[point]
        self._owner[below] = point
        if self.labels[point] != label:
            self.labels[below] = label
            affected = below[self._around].any(axis=1)
            self.entropy[affected] = row_entropy(self.labels[self._around[affected]])


def row_entropy(labels: Labels) -> Array:
    """The entropy of the labels within each row."""
    shares = (labels[:, :, None] == labels[:, None, :]).mean(axis=2)
    entropy: Array = -np.log(shares).mean(axis=1)
    return entropy


def centre_candidates(gamma: Array) -> Labels:
    """The points of highest gamma, up to where the sorted values flatten out."""
    order = np.argsort(-gamma, kind="stable")
    if len(order) < WINDOW:
        return order[:0]
    flat = sliding_window_view(gamma[order], WINDOW).var(axis=1) < FLAT_VARIANCE
    return order[: flat.argmax()]


def likely_centres(gamma: Array) -> Labels:
    """With nobody to ask: the points before gamma's steepest fall."""
    order = np.argsort(-gamma, kind="stable")[: math.isqrt(len(gamma)) + 2]
    # The first fall says nothing, since the root's separation is set by convention.
    falls = gamma[order[1:-1]] / np.maximum(gamma[order[2:]], 1e-300)
    return order[: falls.argmax() + 2] if len(falls) else order[:1]


def _nearest_others(distances: Array) -> tuple[Labels, Array]:
    count = min(NEIGHBORS, len(distances) - 1)
    found, near = np.empty((len(distances), count), np.int64), np.empty((len(distances), count))
    for block in blocks(*distances.shape):
        scores = distances[block].copy()
        np.fill_diagonal(scores[:, block], np.inf)
        found[block], near[block] = take_smallest(scores, count)
    return found, near


def _gaussian_density(distances: Array, weights: Array, share: float) -> Array:
    pairs = distances[~np.tri(len(distances), dtype=bool)]
    if not pairs.any():
        return weights
    rank = math.ceil(share * len(pairs)) - 1
    pairs.partition(rank)
    cutoff = pairs[rank] or pairs[pairs > 0].min()
    sums = [np.exp(-((distances[b] / cutoff) ** 2)) @ weights for b in blocks(*distances.shape)]
    return np.asarray(np.concatenate(sums) - 1)


def _hang(distances: Array, order: Labels) -> tuple[Labels, Array]:
    """The nearest point earlier in `order`, and the distance to it. The root is its own parent."""
    rank = np.argsort(order)
    parent = np.empty(len(order), np.int64)
    for block in blocks(*distances.shape):
        parent[block] = np.where(rank < rank[block, None], distances[block], np.inf).argmin(axis=1)
    separation = distances[np.arange(len(order)), parent]
    root = order[0]
    parent[root], separation[root] = root, distances[root].max()
    return parent, separation


def _relative(values: Array) -> Array:
    return values / values.max() if values.max() > 0 else np.ones(len(values))


def _subtree_sums(parent: Labels, order: Labels, values: Array) -> Array:
    sums = values.copy()
    for point in order[:0:-1]:
        sums[parent[point]] += sums[point]
    return sums


def _intervals(parent: Labels, order: Labels) -> tuple[Labels, Labels]:
    sizes = _subtree_sums(parent, order, np.ones(len(order), np.int64))
    start, free = np.zeros_like(sizes), np.ones_like(sizes)
    for point in order[1:]:
        start[point] = free[parent[point]]
        free[parent[point]] += sizes[point]
        free[point] = start[point] + 1
    return start, start + sizes
