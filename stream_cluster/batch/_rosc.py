"""The ROSC estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Labels, Metric
from stream_cluster.batch import _checks, _robust_spectral
from stream_cluster.batch._centroids import representatives
from stream_cluster.batch._readout import exactly
from stream_cluster.batch._space import Frame, distinct_rows, nearest


class ROSC(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Robust spectral clustering on multi-scale data (Li, Kao, Luo and Ester, 2018).

    Parameters
    ----------
    n_clusters : int
        At most the number of distinct rows.
    variant : {"stable", "paper", "ncut"}
        "paper" starts from power iterations on the full similarity matrix, and varies with the
        seed. "stable" starts from exact eigenvectors of the 10-neighbour graph, divides
        reachability by cluster size, and drops negative coefficients. "ncut" stops at those
        eigenvectors: plain normalised cuts.
    n_neighbors : int
        K of the mutual-neighbour graph that defines who is reachable from whom.
    alpha1, alpha2 : float
        Weights of the penalties on the coefficients' size and on their distance from reachability.
    max_points : int
        Exact up to this many distinct rows. Above it, this many weighted k-means centroids stand
        for the rows. Memory grows with its square and time with its cube.
    metric : {"euclidean", "cosine"}
    random_state : int, numpy generator or None

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Every value from 0 to `n_clusters` - 1 occurs.
    n_representatives_ : int
        The points that were clustered: the distinct rows, or their centroids.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        variant: _robust_spectral.Variant = "stable",
        n_neighbors: int = 4,
        alpha1: float = 1.0,
        alpha2: float = 0.01,
        max_points: int = 3000,
        metric: Metric = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.variant = variant
        self.n_neighbors = n_neighbors
        self.alpha1 = alpha1
        self.alpha2 = alpha2
        self.max_points = max_points
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`; `y` is ignored."""
        settings = self._checked_settings()
        rng = _checks.generator(self.random_state)
        given = _checks.checked_rows(self, X, fitting=True)
        frame = Frame.around(given, cosine=self.metric == "cosine")
        rows, copies = distinct_rows(frame.place(given))
        _checks.check_enough_rows(self.n_clusters, len(given), len(rows))
        weights = np.bincount(copies).astype(np.float64)

        points, owners = representatives(rows, weights, self.max_points, rng)
        if len(points) < self.n_clusters:
            raise InputError(
                f"n_clusters={self.n_clusters}, but the rows were reduced to {len(points)} "
                f"representatives. Raise max_points={self.max_points} well above n_clusters."
            )
        masses = np.bincount(owners, weights)
        groups = _robust_spectral.cluster(points, masses, self.n_clusters, settings, rng)
        self._point_labels = exactly(self.n_clusters, points, groups)
        self._frame, self._points = frame, points
        self.labels_ = self._point_labels[owners][copies]
        self.n_representatives_ = len(points)
        return self

    def predict(self, X: Any) -> Labels:
        """The cluster of each row's nearest representative."""
        check_is_fitted(self, "labels_")
        rows = self._frame.place(_checks.checked_rows(self, X, fitting=False))
        return self._point_labels[nearest(rows, self._points)[0][:, 0]]

    def _checked_settings(self) -> _robust_spectral.Settings:
        for name in ("n_clusters", "n_neighbors", "max_points"):
            _checks.check_count(name, getattr(self, name))
        _checks.check_number("alpha1", self.alpha1)
        _checks.check_number("alpha2", self.alpha2, zero=True)
        _checks.check_choice("variant", self.variant, ("stable", "paper", "ncut"))
        _checks.check_choice("metric", self.metric, _checks.METRICS)
        return _robust_spectral.Settings(self.variant, self.n_neighbors, self.alpha1, self.alpha2)
