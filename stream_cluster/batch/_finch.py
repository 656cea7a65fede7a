"""The FINCH estimator. The reference variant is the live engine's own code."""

import warnings
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import silhouette_score

from stream_cluster.base.types import Array, Floats, Labels, Metric
from stream_cluster.batch import _checks
from stream_cluster.batch._space import distinct_rows
from stream_cluster.hierarchy.finch import (
    components,
    cut,
    exact_levels,
    group_means,
    linked,
)
from stream_cluster.neighbors.exact import first_neighbors

LARGEST_VALUE = 1e15  # Squares and their sums must fit float32.
SILHOUETTE_ROWS = 3000


class FINCH(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A hierarchy from first-neighbour links (Sarfraz, Sharma and Stiefelhagen, 2019).

    Parameters
    ----------
    metric : {"cosine", "euclidean"}
        Under cosine, a zero row is at distance 1 from every row.
    n_clusters : int or None
        Merge a level's closest clusters until this many remain. None takes the level with the
        best silhouette.
    variant : {"reference", "paper"}
        "reference" matches the authors' Python package. "paper" matches their MATLAB code, which
        drops links longer than the longest of the first level.

    Attributes
    ----------
    levels_ : ndarray of shape (n_samples, levels)
        Finest first; each level numbers its clusters by their first row.
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    """

    def __init__(
        self,
        *,
        metric: Metric = "cosine",
        n_clusters: int | None = None,
        variant: Literal["reference", "paper"] = "reference",
    ) -> None:
        self.metric = metric
        self.n_clusters = n_clusters
        self.variant = variant

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`, as float32 and by exact search; `y` is ignored."""
        _checks.check_choice("metric", self.metric, _checks.METRICS)
        _checks.check_choice("variant", self.variant, ("reference", "paper"))
        _checks.check_count("n_clusters", self.n_clusters, optional=True)
        given = _checks.checked_rows(self, X, fitting=True)
        largest = np.maximum(given.max(axis=1), -given.min(axis=1))
        _checks.refuse_rows(largest > LARGEST_VALUE, f"has a value beyond {LARGEST_VALUE:g}")
        rows = np.require(given, np.float32, ["C", "A", "W"])

        levels = (exact_levels if self.variant == "reference" else _paper_levels)(rows, self.metric)
        if self.n_clusters is None:
            self.labels_ = _clearest_level(rows, levels, self.metric)
        else:
            self.labels_ = _cut_exactly(rows, levels, self.n_clusters, self.metric)
        self.levels_ = levels
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self


def _cut_exactly(rows: Floats, levels: Labels, n_clusters: int, metric: Metric) -> Labels:
    finest = int(levels[:, 0].max()) + 1
    if n_clusters > finest:
        distinct, copies = distinct_rows(rows)
        _checks.check_enough_rows(n_clusters, len(rows), len(distinct))
        warnings.warn(
            f"n_clusters={n_clusters} is finer than FINCH's first level, which has {finest}. "
            "The clusters were merged from single rows instead.",
            stacklevel=3,
        )
        levels = copies[:, None]
    return cut(rows, levels, n_clusters, metric)


def _clearest_level(rows: Floats, levels: Labels, metric: Metric) -> Labels:
    sample = np.random.default_rng(0).permutation(len(rows))[:SILHOUETTE_ROWS]

    def silhouette(level: Labels) -> float:
        if not 1 < len(np.unique(level[sample])) < len(sample):
            return -1.0
        return float(silhouette_score(rows[sample], level[sample], metric=metric))

    return np.array(max(levels.T, key=silhouette))


def _paper_levels(rows: Floats, metric: Metric) -> Labels:
    first = first_neighbors(rows, metric)
    levels = [components(first)]
    longest = max(
        (_lengths(distinct_rows(rows[star])[0], metric).max(initial=0) for star in _stars(first)),
        default=0,
    )
    while (count := int(levels[-1].max()) + 1) > 1:
        groups = _short_link_components(group_means(rows, levels[-1]), metric, longest)
        if groups.max() + 1 in (1, count):
            break
        levels.append(groups[levels[-1]])
    return np.stack(levels, axis=1, dtype=np.int64)


def _stars(first: Array) -> Iterator[Labels]:
    """A row with the rows whose first neighbour it is: the paper links every pair of those."""
    order = np.argsort(first, kind="stable")
    hubs, starts = np.unique(first[order], return_index=True)
    for hub, followers in zip(hubs, np.split(order, starts[1:]), strict=True):
        if hub >= 0:
            yield np.append(followers, hub)


def _lengths(rows: Array, metric: Metric) -> Floats:
    return np.asarray(np.nan_to_num(pdist(rows, metric), nan=1.0), np.float32)


def _short_link_components(means: Floats, metric: Metric, longest: float) -> Array:
    links = []
    for star in _stars(first_neighbors(means, metric)):
        pairs = star[np.array(np.triu_indices(len(star), 1))]
        links.append(pairs[:, _lengths(means[star], metric) <= longest])
    one, other = np.concatenate(links, axis=1)
    return linked(one, other, len(means))
