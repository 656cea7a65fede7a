"""Many centroids, cheaply: FCBG's anchors and the representatives of a large input.

scikit-learn's k-means++ passes over the data once per centroid, which for a thousand centroids
costs far more than the clustering itself. Here they are seeded a batch at a time.
"""

import numpy as np
from scipy import sparse

from stream_cluster.base.types import Array, Labels
from stream_cluster.batch._space import nearest

SEEDING_ROUNDS = 8
ITERATIONS = 10
ROWS_PER_CENTROID = 20  # Lloyd's iterations see a sample of this size...
SMALLEST_SAMPLE = 20_000  # ...or this, whichever is larger.


def weighted_means(rows: Array, weights: Array, groups: Labels) -> Array:
    """Groups are numbered from 0 without gaps."""
    shares = (weights / np.bincount(groups, weights)[groups]).astype(rows.dtype)
    means: Array = sparse.csr_array((shares, (groups, np.arange(len(rows))))) @ rows
    return means


def without_gaps(groups: Array) -> Labels:
    return np.unique(groups, return_inverse=True)[1]


def centroids(rows: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` k-means centroids; one that ends up empty is dropped."""
    if count >= len(rows):
        return rows.copy()
    seeds = _spread_seeds(rows, count, rng)
    centres = rows[seeds]
    sample_size = max(SMALLEST_SAMPLE, ROWS_PER_CENTROID * count)
    if len(rows) > sample_size:
        # The seeds stay in, so that a small remote group keeps the centroid it was given.
        sample = np.union1d(seeds, rng.choice(len(rows), sample_size, replace=False))
        rows, weights = rows[sample], weights[sample]
    return lloyd(rows, weights, centres, ITERATIONS)


def lloyd(rows: Array, weights: Array, centres: Array, iterations: int) -> Array:
    groups = np.empty(0, np.int64)
    for _ in range(iterations):
        previous, groups = groups, without_gaps(nearest(rows, centres)[0][:, 0])
        if np.array_equal(previous, groups):
            break
        centres = weighted_means(rows, weights, groups)
    return centres


def representatives(
    rows: Array, weights: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Labels]:
    """At most `count` points that stand for the rows, and each row's nearest. None is unused."""
    if len(rows) <= count:
        return rows, np.arange(len(rows))
    centres = centroids(rows, weights, count, rng)
    used, groups = np.unique(nearest(rows, centres)[0][:, 0], return_inverse=True)
    return centres[used], groups


def _spread_seeds(rows: Array, count: int, rng: np.random.Generator) -> Labels:
    """Different rows, drawn in proportion to their squared distance from the earlier draws."""
    first, *later = (len(part) for part in np.array_split(np.arange(count), SEEDING_ROUNDS))
    seeds = fresh = rng.choice(len(rows), first, replace=False)
    squared = np.full(len(rows), np.inf)
    for size in filter(None, later):
        squared = np.minimum(squared, nearest(rows, rows[fresh])[1][:, 0])
        # The largest of weight / Exp(1) are a weighted sample without replacement.
        keys = squared / rng.exponential(size=len(rows))
        keys[seeds] = -1
        fresh = np.argpartition(keys, -size)[-size:]
        seeds = np.concatenate([seeds, fresh])
    return seeds
