"""FINCH's levels above the first, and its cut to a given number of clusters.

Sarfraz, Sharma and Stiefelhagen, "Efficient Parameter-free Clustering Using First Neighbor
Relations", 2019. The live engine and `batch.FINCH` share this code, so they agree bit for bit.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stream_cluster.base.types import Array, Floats, Labels, Metric, Slots
from stream_cluster.compute.arrays import where
from stream_cluster.compute.union_find import singletons, union
from stream_cluster.compute.workers import Workers
from stream_cluster.hierarchy.candidates import nearest_groups
from stream_cluster.hierarchy.means import compact_means, group_sums
from stream_cluster.neighbors.exact import first_neighbors, nearest_rows
from stream_cluster.neighbors.space import EXACT_UP_TO, FrozenVectors
from stream_cluster.neighbors.vectors import SharedVectors


def numbered(groups: Array) -> Slots:
    """Renumber groups from 0 in the order of their lowest member."""
    _, lowest, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(lowest)).astype(np.int32)[inverse])


def components(first: Array) -> Slots:
    """The groups that links from each row to `first[row]` (or -1) make, by lowest member."""
    rows = where(first >= 0)
    return linked(rows, first[rows], len(first))


def linked(one: Array, other: Array, count: int) -> Slots:
    """The groups that links from `one` to `other` make among `count` rows, by lowest member."""
    links = sparse.coo_array((np.ones(len(one), bool), (one, other)), (count, count))
    return numbered(connected_components(links, directed=False)[1])


def group_means(X: Floats, labels: Array) -> Floats:
    sizes = np.bincount(labels)
    sums = group_sums(SharedVectors.of(X.astype(np.float32, copy=False)), labels, len(sizes))
    return np.asarray(sums / sizes[:, None].astype(np.float32))


def upper_levels(
    first_level: Slots,
    vectors: FrozenVectors,
    metric: Metric,
    neighbors: Slots | None = None,
    workers: Workers | None = None,
) -> Labels:
    """(rows, levels), finest first.

    Given the rows' neighbour lists, large levels take their candidates from them, which is
    approximate but not quadratic.
    """
    if len(first_level) == 0:
        return np.empty((0, 0), np.int64)
    workers, levels = workers or Workers(), [first_level]
    # The level's group for each row of `vectors`, and for each group of the level below.
    groups = parents = first_level
    sizes: Array = np.ones(len(first_level))
    while (count := int(parents.max()) + 1) > 1:
        sizes = np.bincount(parents, sizes)
        if neighbors is None or count <= EXACT_UP_TO:
            sums = group_sums(vectors, groups, count)
            # Cosine sees only directions, so it can do without a second copy.
            means: Array = sums if metric == "cosine" else sums / sizes[:, None].astype(np.float32)
            nearest = nearest_rows(means, metric, 1, workers=workers).neighbors
            groups, vectors = np.arange(count, dtype=np.int32), SharedVectors.of(sums)
        else:
            nearest = neighbors = nearest_groups(
                compact_means(vectors, groups, sizes, metric, workers), parents, neighbors, workers
            )
        parents = components(nearest[:, 0])
        if parents.max() + 1 in (1, count - 1):
            break
        groups = parents[groups]
        levels.append(parents[levels[-1]])
    return np.stack(levels, axis=1, dtype=np.int64)


def exact_levels(X: Floats, metric: Metric) -> Labels:
    X = np.ascontiguousarray(X, np.float32)
    return upper_levels(components(first_neighbors(X, metric)), SharedVectors.of(X), metric)


def cut(X: Floats, levels: Array, n_clusters: int, metric: Metric) -> Labels:
    """Algorithm 2. Gives the first level if that has fewer than `n_clusters` groups."""
    start = start_of_cut(levels, n_clusters)
    vectors = SharedVectors.of(X.astype(np.float32, copy=False))
    return merge_closest(vectors, levels[:, 0] if start is None else start, n_clusters, metric)


def start_of_cut(levels: Array, n_clusters: int) -> Array | None:
    """The coarsest level with enough groups."""
    enough = where(levels.max(axis=0) + 1 >= n_clusters)
    return levels[:, enough[-1]] if len(enough) else None


def merge_closest(vectors: FrozenVectors, labels: Array, n_clusters: int, metric: Metric) -> Labels:
    """Join the two closest means, again and again, until `n_clusters` groups remain."""
    sizes = np.bincount(labels).astype(np.float32)
    if len(sizes) <= n_clusters:
        return labels.astype(np.int64)
    sums = group_sums(vectors, labels, len(sizes))
    means, (root, ring, members) = sums / sizes[:, None], singletons(len(sizes))
    nearest, gaps = (array[:, 0] for array in nearest_rows(means, metric, 1))
    for _ in range(len(sizes) - n_clusters):
        kept, gone = sorted((int(gaps.argmin()), int(nearest[gaps.argmin()])))
        sums[kept] += sums[gone]
        sizes[kept] += sizes[gone]
        means[kept], sizes[gone], gaps[gone] = sums[kept] / sizes[kept], 0, np.inf
        union(root, ring, members, root[kept], root[gone])
        # Others may now be nearer to the new mean than to their listed one. The closest pair is
        # still found, from the side of whichever of the two changed last.
        live = where(sizes > 0)
        stale = where((nearest[live] == kept) | (nearest[live] == gone) | (live == kept))
        found = nearest_rows(means[live], metric, 1, stale)
        nearest[live[stale]], gaps[live[stale]] = live[found.neighbors[:, 0]], found.distances[:, 0]
    return numbered(root[labels]).astype(np.int64)
