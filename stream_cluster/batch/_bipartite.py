"""FCBG's mathematics: a point-anchor graph, and two ways to read k clusters from it.

With e_ij the squared distance from point i to anchor j, the paper minimises
sum(e_ij z_ij + alpha z_ij²) over row-stochastic Z whose graph has exactly k components. The
constraint becomes a penalty lambda |P_i - Q_j|² on the graph's spectral embedding (P for points,
Q for anchors), and lambda is doubled or halved until the count is right.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stream_cluster.base.types import Array, Labels
from stream_cluster.batch._centroids import without_gaps
from stream_cluster.batch._readout import k_means, top_eigenpairs
from stream_cluster.batch._space import blocks, nearest, squared_norms, unit_rows
from stream_cluster.compute.cancelling import stop_if_cancelled

NEIGHBORS = 5
MAX_ROUNDS = 30
OVERLAPPING_CUT = 0.05  # Above this the rank constraint is met by splitting off fragments.


def default_anchor_count(rows: int, n_clusters: int) -> int:
    """A fifth of the rows up to 200, or 6 per cluster; small inputs need relatively more."""
    usual = min(rows // 5, max(200, 6 * n_clusters))
    return min(rows, max(usual, 4 * n_clusters, min(100, 2 * rows // 3)))


@dataclass(frozen=True, slots=True)
class Links:
    """Each point's nearest anchors; all arrays have one row per point."""

    anchors: Labels
    squared: Array  # e_ij
    strengths: Array  # z_ij; rows sum to 1
    alphas: Array  # The largest alpha that keeps the row on these anchors.
    anchor_count: int

    @classmethod
    def between(cls, rows: Array, anchors: Array, neighbors: int) -> "Links":
        found, squared = nearest(rows, anchors, min(neighbors + 1, len(anchors)))
        kept = max(1, found.shape[1] - 1)
        gaps = squared[:, -1:] - squared[:, :kept]
        totals = gaps.sum(axis=1, keepdims=True)
        strengths = np.divide(gaps, totals, out=np.full_like(gaps, 1 / kept), where=totals > 0)
        return cls(found[:, :kept], squared[:, :kept], strengths, totals / 2, len(anchors))

    def matrix(self, values: Array) -> sparse.csr_array:
        starts = np.arange(0, values.size + 1, values.shape[1])
        shape = (len(values), self.anchor_count)
        matrix = sparse.csr_array((values.ravel(), self.anchors.ravel(), starts), shape, copy=True)
        matrix.eliminate_zeros()  # SciPy counts a stored zero as an edge.
        return matrix

    def components(self, strengths: Array) -> Labels:
        """Each point's component. An anchor that no point uses is none."""
        used = self.matrix((strengths > 0).astype(np.float32))
        of_anchor = connected_components(used.T @ used, directed=False)[1]
        strongest = self.anchors[np.arange(len(strengths)), strengths.argmax(axis=1)]
        return without_gaps(of_anchor[strongest])

    def support(self, strengths: Array, weights: Array, labels: Labels) -> Array:
        """(clusters, anchors): the link weight that each cluster gives each anchor."""
        members = sparse.csr_array((weights, (labels, np.arange(len(labels)))))
        support: Array = (members @ self.matrix(strengths)).toarray()
        return support

    def normalised_cut(self, weights: Array, labels: Labels) -> float:
        """The chance that a step to an anchor and back leaves its cluster, averaged over those."""
        support = self.support(self.strengths, weights, without_gaps(labels))
        staying = (support**2 / np.maximum(support.sum(axis=0), 1e-300)).sum(axis=1)
        return float(np.mean(1 - staying / support.sum(axis=1)))

    def embedding(
        self, strengths: Array, weights: Array, count: int, *, regularised: bool = False
    ) -> tuple[Array, Array, Array]:
        """P, Q and the anchors' degrees.

        Regularising adds the mean degree to each, so that a small, loosely attached set of rows
        no longer takes one of the top eigenvectors.
        """
        Z = self.matrix(strengths)
        degrees = Z.T @ weights
        padded = degrees + regularised * degrees.mean()
        scale = np.divide(1, np.sqrt(padded), out=np.zeros_like(degrees), where=degrees > 0)
        gram = (Z.T @ self.matrix(strengths * weights[:, None])).toarray()
        values, vectors = top_eigenpairs(gram * scale[:, None] * scale, count)
        Q = vectors * scale[:, None] / np.sqrt(2)
        stretched = Q / np.sqrt(np.maximum(values, 1e-12))
        return Z.astype(np.float32) @ stretched.astype(np.float32), Q.astype(np.float32), degrees


@dataclass(frozen=True, slots=True)
class Constrained:
    """Where the search for lambda ended. It converged if there are k components."""

    components: Labels
    strengths: Array
    rounds: int


def constrain_rank(
    links: Links, weights: Array, n_clusters: int, *, shared_alpha: bool, max_rounds: int
) -> Constrained:
    strengths = links.strengths
    components = links.components(strengths)
    if components.max() + 1 >= n_clusters:  # A penalty can only remove edges.
        return Constrained(components, strengths, 0)
    penalty = float(np.average(links.alphas[:, 0], weights=weights)) or 1.0
    alphas = penalty if shared_alpha else np.maximum(links.alphas, 1e-12 * penalty)
    tension = _tension(links, strengths, weights, n_clusters)
    for rounds in range(1, max_rounds + 1):
        stop_if_cancelled()
        strengths = project_on_simplex(-(links.squared + penalty * tension) / (2 * alphas))
        components = links.components(strengths)
        if components.max() + 1 == n_clusters:
            return Constrained(components, strengths, rounds)
        if components.max() + 1 < n_clusters:
            penalty *= 2
            tension = _tension(links, strengths, weights, n_clusters)
        else:
            penalty /= 2
    return Constrained(components, strengths, max_rounds)


def _tension(links: Links, strengths: Array, weights: Array, n_clusters: int) -> Array:
    """|P_i - Q_j|² for every link; infinite where the anchor has fallen out of use."""
    P, Q, degrees = links.embedding(strengths, weights, n_clusters)
    tension = np.empty(strengths.shape)
    for block in blocks(*P.shape):
        for rank, anchors in enumerate(links.anchors[block].T):
            tension[block, rank] = squared_norms(P[block] - Q[anchors])
    tension[degrees[links.anchors] == 0] = np.inf
    return tension


def project_on_simplex(values: Array) -> Array:
    """Each row's nearest non-negative row that sums to 1."""
    # An entry more than 1 below the largest projects to 0 whatever it is, infinities included.
    values = np.maximum(values - values.max(axis=1, keepdims=True), -2)
    ordered = -np.sort(-values, axis=1)
    thresholds = (ordered.cumsum(axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    last = (ordered > thresholds).sum(axis=1, keepdims=True) - 1
    projected: Array = np.maximum(values - np.take_along_axis(thresholds, last, axis=1), 0)
    return projected


class Scales(NamedTuple):
    """The graph at two scales, because each has a weakness that the other lacks.

    The narrow graph follows thin shapes, but a few rows that link only to each other's anchors
    pass for a cluster in it, and two real clusters then have to share a label.
    """

    narrow: Links
    wide: Links  # Twice the anchors per point.

    @classmethod
    def between(cls, rows: Array, anchors: Array, neighbors: int) -> "Scales":
        wider = max(neighbors, min(2 * neighbors, len(anchors) // 2))
        return cls(Links.between(rows, anchors, neighbors), Links.between(rows, anchors, wider))


def embedding_readout(
    scales: Scales, weights: Array, n_clusters: int, rng: np.random.Generator
) -> Labels:
    """k-means on both embeddings side by side; or the components, if there are k or more."""
    narrow, wide = scales
    components = narrow.components(narrow.strengths)
    if components.max() + 1 >= n_clusters:
        return components
    views = (
        unit_rows(
            links.embedding(links.strengths, weights, n_clusters, regularised=links is wide)[0]
        )
        for links in scales
    )
    return k_means(np.hstack(list(views)), weights, n_clusters, rng)


def better_readout(
    scales: Scales, weights: Array, n_clusters: int, max_rounds: int, rng: np.random.Generator
) -> Labels | Constrained:
    """The embedding's groups; or, for classes that barely touch, components that cut no more."""
    narrow, wide = scales
    groups = embedding_readout(scales, weights, n_clusters, rng)
    if narrow.normalised_cut(weights, groups) > 2 * OVERLAPPING_CUT:  # Too far off to be worth it.
        return groups
    found = constrain_rank(narrow, weights, n_clusters, shared_alpha=False, max_rounds=max_rounds)
    if found.components.max() + 1 != n_clusters:
        return groups
    if narrow.normalised_cut(weights, found.components) > OVERLAPPING_CUT:
        return groups
    # A component with few anchors may be cut off merely because its rows' links end inside it.
    fewest = (narrow.support(found.strengths, weights, found.components) > 0).sum(axis=1).min()
    linked, average = narrow.anchors.shape[1], narrow.anchor_count // n_clusters
    if found.rounds and fewest < min(linked, average // linked):  # And tiny beside the others.
        return groups
    judge = narrow if fewest >= wide.anchors.shape[1] else wide
    cut = judge.normalised_cut(weights, groups)
    return found if judge.normalised_cut(weights, found.components) <= cut + 1e-12 else groups
