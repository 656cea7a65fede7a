"""The engine's door to FCBG and ROSC: a window's distinct vectors in, exactly k groups out.

Safe on a background thread: no shared state, no warnings, and the long steps release the GIL.
"""

from typing import Literal

import numpy as np

from stream_cluster.base.types import Array, Floats, Labels
from stream_cluster.batch import _bipartite, _robust_spectral
from stream_cluster.batch._centroids import centroids, representatives
from stream_cluster.batch._readout import exactly
from stream_cluster.batch._space import Frame

# Both methods solve a dense eigenproblem of several times k, so a larger k is drawn in sections.
MOST_CLUSTERS_AT_ONCE = 300
REPRESENTATIVES = 1500
REPRESENTATIVES_PER_CLUSTER = 8


def redraw(
    method: Literal["fcbg", "rosc"], vectors: Floats, weights: Array, n_clusters: int, seed: int
) -> Labels:
    """Labels from 0 to `n_clusters` - 1, all used. `vectors` may be overwritten."""
    rows = Frame.around(vectors).place(vectors, overwrite=True)
    return _draw(method, rows, weights.astype(np.float64), n_clusters, np.random.default_rng(seed))


def _draw(method: str, rows: Array, weights: Array, count: int, rng: np.random.Generator) -> Labels:
    if count in (1, len(rows)):
        return np.arange(len(rows)) % count
    if count > MOST_CLUSTERS_AT_ONCE:
        groups = _draw_in_sections(method, rows, weights, count, rng)
    elif method == "fcbg":
        anchors = centroids(rows, weights, _bipartite.default_anchor_count(len(rows), count), rng)
        scales = _bipartite.Scales.between(rows, anchors, _bipartite.NEIGHBORS)
        found = _bipartite.better_readout(scales, weights, count, _bipartite.MAX_ROUNDS, rng)
        groups = found.components if isinstance(found, _bipartite.Constrained) else found
    else:
        size = max(REPRESENTATIVES, REPRESENTATIVES_PER_CLUSTER * count)
        points, owners = representatives(rows, weights, size, rng)
        masses, settings = np.bincount(owners, weights), _robust_spectral.Settings()
        groups = _robust_spectral.cluster(points, masses, count, settings, rng)[owners]
    return exactly(count, rows, groups)


def _draw_in_sections(
    method: str, rows: Array, weights: Array, count: int, rng: np.random.Generator
) -> Labels:
    """Share out the clusters as k-means would, then let the method draw each section's share."""
    centres, owners = representatives(rows, weights, count, rng)
    groups = np.empty(len(rows), np.int64)
    pending, drawn = [np.arange(len(centres))], 0
    while pending:
        section = pending.pop()
        if len(section) > MOST_CLUSTERS_AT_ONCE:
            halves = representatives(centres[section], np.ones(len(section)), 2, rng)[1]
            halves = exactly(2, centres[section], halves)
            pending += [section[halves == 0], section[halves == 1]]
        else:
            members = np.flatnonzero(np.isin(owners, section))
            local = _draw(method, rows[members], weights[members], len(section), rng)
            groups[members] = drawn + local
            drawn += len(section)
    return groups
