"""ROSC's mathematics, on a few thousand points at most: every matrix here is dense.

ROSC rewrites each point's spectral coordinates as a combination of the others'. The coefficients Z
are pulled towards W, which says who is reachable from whom through mutual neighbours, and Z is
then clustered in place of the similarities S.
"""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from stream_cluster.base.types import Array, Labels
from stream_cluster.batch._readout import k_means, spectral_rows
from stream_cluster.batch._space import squared_distances, take_smallest, unit_rows

Variant: TypeAlias = Literal["stable", "paper", "ncut"]

SCALE_NEIGHBOR = 7
SPARSE_NEIGHBORS = 10
POWER_ROUNDS = 1000
EVEN_TRUST = 100  # At the default alphas, reachability then pulls as hard as the coordinates.


@dataclass(frozen=True, slots=True)
class Settings:
    variant: Variant = "stable"
    neighbors: int = 4
    alpha1: float = 1.0
    alpha2: float = 0.01


def cluster(
    points: Array, weights: Array, n_clusters: int, settings: Settings, rng: np.random.Generator
) -> Labels:
    """About `n_clusters` groups: more if the graph falls into more pieces than that."""
    if n_clusters == 1 or len(points) <= n_clusters:
        return np.arange(len(points)) % n_clusters
    S, close = similarities(points)
    reach = mutual_components(S, settings.neighbors)
    if settings.variant == "paper":
        coordinates = whitened(pseudo_eigenvectors(S, n_clusters, rng))
    else:
        S *= close
        count, pieces = connected_components(sparse.csr_array(S > 1e-12), directed=False)
        if count >= n_clusters:  # The top eigenvectors would be an arbitrary choice among them.
            return np.asarray(pieces, np.int64)
        # Weights matter here too: centroids spread evenly, which would hide a sparse bridge.
        coordinates = spectral_rows(S * weights[:, None] * weights, n_clusters)
    if settings.variant != "ncut":
        Z = _affinities(coordinates, reach, settings)
        coordinates = spectral_rows((Z + Z.T) / 2 * weights[:, None] * weights, n_clusters)
    return k_means(coordinates, weights, n_clusters, rng)


def _affinities(E: Array, reach: Labels, settings: Settings) -> Array:
    alpha1, alpha2 = settings.alpha1, settings.alpha2
    if settings.variant == "paper":
        return np.abs(coefficients(E, reach, alpha1, alpha2))
    # The coordinates give each pair of a cluster about 1 / its size, but W gives every reachable
    # pair the same, so one stray chain would outweigh them in large clusters. Scale W likewise.
    trust = EVEN_TRUST / np.maximum(np.bincount(reach), len(E) / E.shape[1])
    # A negative coefficient marks points on opposite sides, which |Z| would count as alike.
    return np.maximum(coefficients(E, reach, alpha1, alpha2, trust[reach]), 0)


def similarities(points: Array) -> tuple[Array, Array]:
    """The locally scaled Gaussian S, and the pairs in which either is near the other."""
    points = points.astype(np.float64)
    squared = squared_distances(points, points)
    np.fill_diagonal(squared, np.inf)
    found, near = take_smallest(squared.copy(), min(SPARSE_NEIGHBORS, len(points) - 1))
    scales = np.sqrt(near[:, :SCALE_NEIGHBOR][:, -1])
    scales = np.maximum(scales, scales[scales > 0].min(initial=1.0))
    return np.exp(-squared / scales[:, None] / scales), _marked(found) | _marked(found).T


def _marked(columns: Labels) -> Array:
    marks = np.zeros((len(columns), len(columns)), bool)
    np.put_along_axis(marks, columns, True, axis=1)
    return marks


def mutual_components(S: Array, neighbors: int) -> Labels:
    """Components of the graph that joins points which are among each other's most similar."""
    lists = _marked(take_smallest(-S, min(neighbors, len(S) - 1))[0]) & (S > 0)
    components = connected_components(sparse.csr_array(lists & lists.T), directed=False)[1]
    return np.asarray(components, np.int64)


def pseudo_eigenvectors(S: Array, count: int, rng: np.random.Generator) -> Array:
    """Power iterations from random starts, each stopped once it no longer accelerates."""
    walk = S / np.maximum(S.sum(axis=1, keepdims=True), 1e-300)
    vectors = rng.random((len(S), count))
    speeds = np.zeros_like(vectors)
    tolerances = np.arange(1, count + 1) * math.ceil(math.log(count)) * 1e-5 / len(S)
    running = np.arange(count)
    for _ in range(POWER_ROUNDS):
        moved = walk @ vectors[:, running]
        moved /= np.maximum(moved.sum(axis=0), 1e-300)
        speed = np.abs(moved - vectors[:, running])
        settled = np.abs(speed - speeds[:, running]).max(axis=0) <= tolerances[running]
        vectors[:, running], speeds[:, running] = moved, speed
        running = running[~settled]
        if not len(running):
            break
    return vectors


def whitened(vectors: Array) -> Array:
    U, singular, Vt = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    kept = singular > 1e-10 * singular[0]
    return unit_rows(U[:, kept] @ Vt[kept])


def coefficients(
    E: Array, reach: Labels, alpha1: float, alpha2: float, trust: Array | float = 1.0
) -> Array:
    """Z = (EE' + aI)⁻¹ (EE' + alpha2 W) with a = alpha1 + alpha2, by a k x k solve.

    Woodbury's identity gives Z = bW + E (E'E + aI)⁻¹ (E - bWE)', where b = alpha2 / a. Row i of WE
    is the sum of E over i's component, less E_i. `trust` scales W, equally within a component.
    """
    a = alpha1 + alpha2
    b = np.reshape(trust * alpha2 / a, (-1, 1))
    sums = np.zeros((reach.max() + 1, E.shape[1]))
    np.add.at(sums, reach, E)
    Z: Array = E @ np.linalg.solve(E.T @ E + a * np.eye(E.shape[1]), (E - b * (sums[reach] - E)).T)
    W = reach[:, None] == reach
    np.fill_diagonal(W, False)
    np.add(Z, b, out=Z, where=W)
    return Z
