"""The FCBG estimator."""

import warnings
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Array, Labels, Metric
from stream_cluster.batch import _bipartite, _checks
from stream_cluster.batch._centroids import centroids
from stream_cluster.batch._readout import exactly
from stream_cluster.batch._space import Frame, distinct_rows


class FCBG(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Fast clustering on a bipartite graph of points and anchors (Nie, Wang and Wang, 2019).

    Parameters
    ----------
    n_clusters : int
        At most the number of distinct rows.
    variant : {"auto", "embedding", "stable", "paper"}
        "paper" uses random anchors and one regulariser, and reweights the graph until it has
        exactly `n_clusters` components. "stable" does so with k-means anchors and a regulariser
        per row. "embedding" uses k-means anchors and runs k-means on the graph's spectral
        embedding, which suits overlapping classes such as text. "auto" takes "stable" where
        the classes barely touch and its cut is no worse, and "embedding" otherwise.
    n_anchors : int or None
        More than `n_clusters`. None chooses from the number of rows and of clusters.
    n_neighbors : int
        Anchors linked to each point. The embedding also draws on a graph with twice as many.
    max_iter : int
        Rounds allowed to the rank constraint.
    metric : {"euclidean", "cosine"}
    random_state : int, numpy generator or None

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Every value from 0 to `n_clusters` - 1 occurs.
    converged_ : bool or None
        True: the labels are the components of `graph_`. False: the rank constraint could not be
        met, which also raises a ConvergenceWarning. None: the variant used the embedding instead.
    n_iter_ : int
        Graphs examined, the initial one included.
    graph_ : sparse array of shape (n_samples, anchors)
        The final point-anchor weights; each row sums to 1.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        variant: Literal["auto", "embedding", "stable", "paper"] = "auto",
        n_anchors: int | None = None,
        n_neighbors: int = _bipartite.NEIGHBORS,
        max_iter: int = _bipartite.MAX_ROUNDS,
        metric: Metric = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.variant = variant
        self.n_anchors = n_anchors
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`; `y` is ignored."""
        self._check_settings()
        rng = _checks.generator(self.random_state)
        given = _checks.checked_rows(self, X, fitting=True)
        frame = Frame.around(given, cosine=self.metric == "cosine")
        rows, copies = distinct_rows(frame.place(given))
        _checks.check_enough_rows(self.n_clusters, len(given), len(rows))
        weights = np.bincount(copies).astype(np.float64)

        anchors = self._choose_anchors(rows, weights, rng)
        scales = _bipartite.Scales.between(rows, anchors, self.n_neighbors)
        links = scales.narrow
        groups, strengths = self._read_groups(scales, weights, rng)
        labels = exactly(self.n_clusters, rows, groups)

        self.labels_ = labels[copies]
        self.graph_ = links.matrix(strengths)[copies]
        support = links.support(strengths, weights, labels)
        used = support.any(axis=0)
        self._frame, self._anchors = frame, anchors[used]
        self._anchor_labels = support.argmax(axis=0)[used]
        return self

    def predict(self, X: Any) -> Labels:
        """The cluster whose anchors each row links to most strongly."""
        check_is_fitted(self, "labels_")
        rows = self._frame.place(_checks.checked_rows(self, X, fitting=False))
        links = _bipartite.Links.between(rows, self._anchors, self.n_neighbors)
        votes = self._anchor_labels[links.anchors]
        totals = [(links.strengths * (votes == vote[:, None])).sum(axis=1) for vote in votes.T]
        winners: Labels = votes[np.arange(len(rows)), np.argmax(totals, axis=0)]
        return winners

    def _check_settings(self) -> None:
        for name in ("n_clusters", "n_neighbors", "max_iter"):
            _checks.check_count(name, getattr(self, name))
        _checks.check_count("n_anchors", self.n_anchors, optional=True)
        _checks.check_choice("variant", self.variant, ("auto", "embedding", "stable", "paper"))
        _checks.check_choice("metric", self.metric, _checks.METRICS)
        if self.n_anchors is not None and self.n_anchors <= self.n_clusters:
            raise InputError(
                f"n_anchors={self.n_anchors} must exceed n_clusters={self.n_clusters}. "
                "Raise it, or pass None for the default."
            )

    def _choose_anchors(self, rows: Array, weights: Array, rng: np.random.Generator) -> Array:
        count = self.n_anchors or _bipartite.default_anchor_count(len(rows), self.n_clusters)
        if self.variant == "paper":
            return rows[rng.choice(len(rows), min(count, len(rows)), replace=False)]
        return centroids(rows, weights, count, rng)

    def _read_groups(
        self, scales: _bipartite.Scales, weights: Array, rng: np.random.Generator
    ) -> tuple[Labels, Array]:
        links = scales.narrow
        found: Labels | _bipartite.Constrained
        if self.variant == "embedding":
            found = _bipartite.embedding_readout(scales, weights, self.n_clusters, rng)
        elif self.variant == "auto":
            found = _bipartite.better_readout(scales, weights, self.n_clusters, self.max_iter, rng)
        else:
            shared = self.variant == "paper"
            found = _bipartite.constrain_rank(
                links, weights, self.n_clusters, shared_alpha=shared, max_rounds=self.max_iter
            )
        self.converged_: bool | None = None
        self.n_iter_ = 1
        if not isinstance(found, _bipartite.Constrained):
            return found, links.strengths
        count = found.components.max() + 1
        self.converged_, self.n_iter_ = bool(count == self.n_clusters), 1 + found.rounds
        if self.converged_:
            return found.components, found.strengths
        remedy = (
            "The labels come from k-means on its spectral embedding; try a higher max_iter."
            if found.rounds
            else "The closest were merged; a higher n_neighbors would connect them."
        )
        warnings.warn(
            f"FCBG did not converge: its graph has {count} components, not {self.n_clusters}. "
            + remedy,
            ConvergenceWarning,
            stacklevel=3,
        )
        return _bipartite.embedding_readout(scales, weights, self.n_clusters, rng), links.strengths
