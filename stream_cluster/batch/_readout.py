"""From a graph or its spectrum to exactly k groups."""

import numpy as np
from sklearn.cluster import kmeans_plusplus

from stream_cluster.base.types import Array, Labels
from stream_cluster.batch._centroids import lloyd, without_gaps
from stream_cluster.batch._space import nearest, squared_norms, unit_rows
from stream_cluster.compute.cancelling import stop_if_cancelled
from stream_cluster.compute.workers import serial_blas
from stream_cluster.hierarchy.finch import cut

RESTARTS = 10
CENTRES_TRIED = 1000  # Starts differ less as k grows, and each costs more.
ITERATIONS = 50
RESTART_SAMPLE = 4000


def top_eigenpairs(symmetric: Array, count: int) -> tuple[Array, Array]:
    """Dense, because Lanczos misses the repeated eigenvalues of a disconnected graph.

    SciPy could compute the subset in half the time, but it holds the GIL throughout, which would
    stall ingest during a background refresh.
    """
    stop_if_cancelled()
    with serial_blas():  # Its threads meet so often that one busy core slows it tenfold.
        values, vectors = np.linalg.eigh(symmetric)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def spectral_rows(affinity: Array, count: int) -> Array:
    """Unit rows of the top eigenvectors of D^(-1/2) A D^(-1/2)."""
    scale = 1 / np.sqrt(np.maximum(affinity.sum(axis=1), 1e-300))
    return unit_rows(top_eigenpairs(affinity * scale[:, None] * scale, count)[1])


def k_means(embedding: Array, weights: Array, count: int, rng: np.random.Generator) -> Labels:
    """The lowest inertia of several starts; on many rows, the starts compete on a sample.

    scikit-learn's KMeans is avoided because it changes the whole process's BLAS thread count while
    it runs, and this may be a background thread.
    """
    embedding = embedding.astype(np.float32, copy=False)
    sample, sample_weights = embedding, weights
    size = max(RESTART_SAMPLE, 20 * count)
    if len(embedding) > size:
        chosen = rng.choice(len(embedding), size, replace=False)
        sample, sample_weights = embedding[chosen], weights[chosen]
    precise = sample.astype(np.float64)  # kmeans_plusplus would convert it once per centre.

    def attempt() -> Array:
        seeds = kmeans_plusplus(
            precise,
            min(count, len(sample)),
            sample_weight=sample_weights,
            random_state=int(rng.integers(2**31)),
        )[1]
        return lloyd(sample, sample_weights, sample[seeds], ITERATIONS)

    centres = min(
        (attempt() for _ in range(min(RESTARTS, max(2, CENTRES_TRIED // count)))),
        key=lambda centres: float(nearest(sample, centres)[1][:, 0] @ sample_weights),
    )
    if sample is not embedding:
        centres = lloyd(embedding, weights, centres, 10)
    return nearest(embedding, centres)[0][:, 0]


def exactly(count: int, rows: Array, groups: Array) -> Labels:
    """Merge the closest groups or split the widest until `count` remain; number by first row."""
    labels = without_gaps(groups)
    if labels.max() >= count:
        labels = without_gaps(cut(rows, labels[:, None], count, "euclidean"))
    elif labels.max() + 1 < count:
        _split_widest(rows, labels, count)
    first_rows = np.unique(labels, return_index=True)[1]
    numbered: Labels = without_gaps(first_rows)[labels]
    return numbered


def _split_widest(rows: Array, labels: Labels, count: int) -> None:
    def offsets(members: Array) -> Array:
        group = rows[members]
        centred: Array = group - group.mean(axis=0)
        return centred

    def scatter(label: int) -> float:
        members = np.flatnonzero(labels == label)
        return float(squared_norms(offsets(members)).sum()) if len(members) > 1 else -1.0

    scatters = [scatter(label) for label in range(labels.max() + 1)]
    while len(scatters) < count:
        stop_if_cancelled()
        widest = int(np.argmax(scatters))
        members = np.flatnonzero(labels == widest)
        centred = offsets(members)
        leaving = centred @ centred[squared_norms(centred).argmax()] > 0
        if leaving.all() or not leaving.any():  # Rows that differ only below rounding.
            leaving = np.arange(len(members)) == 0
        labels[members[leaving]] = len(scatters)
        scatters[widest] = scatter(widest)
        scatters.append(scatter(len(scatters)))
