"""The ADP and ADPE estimators."""

from collections.abc import Callable
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Array, Labels, Metric
from stream_cluster.batch import _checks
from stream_cluster.batch._centroids import representatives, without_gaps
from stream_cluster.batch._density_peaks import PeakTree, likely_centres
from stream_cluster.batch._interview import Interview, vote
from stream_cluster.batch._space import Frame, blocks, distinct_rows, nearest, squared_norms

Oracle: TypeAlias = Callable[[int, int], bool]
Variant: TypeAlias = Literal["robust", "paper"]

CUTOFF = 0.22
ENSEMBLE_CUTOFFS = (0.15, 0.30)
ENSEMBLE_FEATURES = (0.6, 0.8)


class ADP(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Active clustering on density peaks: finds the clusters by asking about pairs of rows.

    Parameters
    ----------
    max_queries : int
        The oracle is called at most this often.
    variant : {"robust", "paper"}
        "paper" uses a Gaussian density and always asks about the most uncertain point. "robust"
        takes density from the nearest neighbours, and asks in turn about the point with the most
        at stake and about the likeliest new peak.
    max_comparisons : int or None
        Known clusters that a point is compared with, nearest first, before it founds a new one.
        None compares with all, so finding C clusters costs at least C(C-1)/2 questions.
    max_points : int
        Above this many distinct rows, k-means groups them first and each group takes one label.
    metric : {"euclidean", "cosine"}
    random_state : int, numpy generator or None

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    queries_ : list of (int, int, bool)
        The rows asked about and the answer, in order.
    n_queries_ : int
    """

    def __init__(
        self,
        max_queries: int = 100,
        *,
        variant: Variant = "robust",
        max_comparisons: int | None = 8,
        max_points: int = 5000,
        metric: Metric = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.max_queries = max_queries
        self.variant = variant
        self.max_comparisons = max_comparisons
        self.max_points = max_points
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, oracle: Oracle | None = None) -> Self:
        """Cluster `X`, calling `oracle(i, j)` to learn whether rows i and j belong together.

        `y` is ignored. Without an oracle, the clusters are a guess from the densities alone.
        """
        self._check_settings()
        if callable(y) or not (oracle is None or callable(oracle)):
            raise InputError("Pass a function same(i, j) -> bool by name: fit(X, oracle=same).")
        rng = _checks.generator(self.random_state)
        given = _checks.checked_rows(self, X, fitting=True)
        frame = Frame.around(given, cosine=self.metric == "cosine")
        rows, copies = distinct_rows(frame.place(given))
        weights = np.bincount(copies).astype(np.float64)
        points, owners = representatives(rows, weights, self.max_points, rng)
        trees = self._grow_trees(points, np.bincount(owners, weights), rng)

        queries = []
        if oracle is None:
            labels = _guess(trees)
        else:
            shown = np.unique(copies, return_index=True)[1][_most_central(rows, points, owners)]
            interview = Interview(
                points,
                trees,
                lambda a, b: _answer(oracle, int(shown[a]), int(shown[b])),
                budget=self.max_queries,
                comparisons=self.max_comparisons,
                robust=self.variant == "robust",
            )
            labels = interview.run()
            queries = [(int(shown[a]), int(shown[b]), same) for a, b, same in interview.answers]

        self._frame, self._points, self._point_labels = frame, points, without_gaps(labels)
        self.labels_ = self._point_labels[owners][copies]
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.queries_, self.n_queries_ = queries, len(queries)
        return self

    def predict(self, X: Any) -> Labels:
        """The cluster of each row's nearest fitted point. Asks nothing."""
        check_is_fitted(self, "labels_")
        rows = self._frame.place(_checks.checked_rows(self, X, fitting=False))
        return self._point_labels[nearest(rows, self._points)[0][:, 0]]

    def _check_settings(self) -> None:
        _checks.check_count("max_queries", self.max_queries, least=0)
        _checks.check_count("max_comparisons", self.max_comparisons, optional=True)
        _checks.check_count("max_points", self.max_points)
        _checks.check_choice("variant", self.variant, ("robust", "paper"))
        _checks.check_choice("metric", self.metric, _checks.METRICS)

    def _grow_trees(
        self, points: Array, weights: Array, rng: np.random.Generator
    ) -> list[PeakTree]:
        return [PeakTree(points, weights, CUTOFF if self.variant == "paper" else None)]


class ADPE(ADP):
    """An ensemble of ADP trees, each on a random 60 to 80% of the features, sharing one budget.

    It also asks where the trees disagree, and ends with a vote weighted by their certainty.
    `n_estimators` is the number of trees; everything else is as for `ADP`.
    """

    def __init__(
        self,
        max_queries: int = 100,
        *,
        n_estimators: int = 10,
        variant: Variant = "robust",
        max_comparisons: int | None = 8,
        max_points: int = 5000,
        metric: Metric = "euclidean",
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            max_queries,
            variant=variant,
            max_comparisons=max_comparisons,
            max_points=max_points,
            metric=metric,
            random_state=random_state,
        )
        self.n_estimators = n_estimators

    def _check_settings(self) -> None:
        super()._check_settings()
        _checks.check_count("n_estimators", self.n_estimators)

    def _grow_trees(
        self, points: Array, weights: Array, rng: np.random.Generator
    ) -> list[PeakTree]:
        trees, width = [], points.shape[1]
        for _ in range(self.n_estimators):
            # Rounded up, or two features would always become one.
            count = int(np.ceil(rng.uniform(*ENSEMBLE_FEATURES) * width))
            features = rng.choice(width, count, replace=False)
            cutoff = rng.uniform(*ENSEMBLE_CUTOFFS) if self.variant == "paper" else None
            trees.append(PeakTree(points[:, features], weights, cutoff))
        return trees


def _answer(oracle: Oracle, a: int, b: int) -> bool:
    same: Any = oracle(a, b)
    if not isinstance(same, int | np.integer | np.bool_) or same not in (0, 1):
        raise InputError(f"oracle({a}, {b}) returned {same!r}; it must return True or False.")
    return bool(same)


def _most_central(rows: Array, points: Array, owners: Labels) -> Labels:
    """For each point, the row of its group that lies nearest to it."""
    offsets = [squared_norms(rows[b] - points[owners[b]]) for b in blocks(*rows.shape)]
    order = np.argsort(np.concatenate(offsets), kind="stable")
    return order[np.unique(owners[order], return_index=True)[1]]


def _guess(trees: list[PeakTree]) -> Labels:
    centres = likely_centres(np.mean([tree.gamma for tree in trees], axis=0))
    for tree in trees:
        for label, centre in enumerate(centres.tolist()):
            tree.pin(centre, label)
    return vote(trees, len(centres))
