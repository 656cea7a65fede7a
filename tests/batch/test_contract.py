"""What all five estimators promise: scikit-learn's contract, and awkward input."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from stream_cluster.base.errors import InputError
from stream_cluster.batch import ADP, ADPE, FCBG, FINCH, ROSC
from tests.support import blob

pytestmark = [
    pytest.mark.filterwarnings("ignore:FCBG did not converge"),
    pytest.mark.filterwarnings("ignore:n_clusters=.* is finer"),
]

ALL = [FINCH, FCBG, ROSC, ADP, ADPE]
GIVEN_K = [
    *[(FINCH, variant) for variant in ("reference", "paper")],
    *[(FCBG, variant) for variant in ("auto", "embedding", "stable", "paper")],
    *[(ROSC, variant) for variant in ("stable", "paper", "ncut")],
]
given_k = pytest.mark.parametrize(("estimator", "variant"), GIVEN_K)


def blobs(count, size):
    X = np.concatenate([blob(seed, size) for seed in range(count)])
    return X, np.repeat(np.arange(count), size)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ALL)
def test_scikit_learn_checks_pass(estimator):
    results = check_estimator(estimator())
    assert sum(result["status"] == "passed" for result in results) > 40


@given_k
def test_every_count_up_to_the_distinct_rows_is_met(estimator, variant):
    X = np.tile(blobs(3, 10)[0], (2, 1))
    for k in (1, 2, 3, 4, 11, 29, 30):
        labels = estimator(n_clusters=k, variant=variant).fit_predict(X)
        assert sorted(set(labels)) == list(range(k))
        assert np.array_equal(labels[:30], labels[30:])
    with pytest.raises(InputError, match="1 to 30 clusters"):
        estimator(n_clusters=31, variant=variant).fit(X)


@given_k
@pytest.mark.parametrize("rows", [1, 40])
def test_constant_data_is_one_cluster(estimator, variant, rows):
    X = np.ones((rows, 3))
    assert not estimator(n_clusters=1, variant=variant).fit_predict(X).any()
    with pytest.raises(InputError, match="only 1 distinct row"):
        estimator(n_clusters=2, variant=variant).fit(X)


@given_k
@pytest.mark.parametrize("k", [2, 6])
def test_pieces_of_a_disconnected_graph_stay_whole(estimator, variant, k):
    X, y = blobs(6, 40)
    labels = estimator(n_clusters=k, variant=variant).fit_predict(X)
    assert len(set(labels)) == k
    assert len(set(zip(y, labels, strict=True))) == 6


@pytest.mark.parametrize("estimator", [FCBG, ROSC])
@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_units_and_origin_do_not_matter(estimator, scale, shift):
    X, y = blobs(3, 40)
    labels = estimator(3).fit_predict(X.astype(np.float64) * scale + shift)
    assert adjusted_rand_score(y, labels) == 1


@pytest.mark.parametrize("estimator", [FCBG, ROSC])
def test_cosine_ignores_length_and_refuses_a_zero_row(estimator):
    X, y = blobs(3, 40)
    X *= np.random.default_rng(0).lognormal(0, 2, (120, 1))
    assert adjusted_rand_score(y, estimator(3, metric="cosine").fit_predict(X)) == 1
    X[7] = 0
    with pytest.raises(InputError, match="Row 7 of X is all zeros"):
        estimator(3, metric="cosine").fit(X)


@pytest.mark.parametrize("estimator", ALL)
def test_bad_data_raises_our_error(estimator):
    X = blobs(2, 10)[0]
    broken = X.copy()
    broken[13, 2] = np.inf
    with pytest.raises(InputError, match="Row 13"):
        estimator().fit(broken)
    for bad in (X[0], X[:0], [["a", "b"]], [[1, 2], [3]], sparse.csr_array(X), None):
        with pytest.raises(InputError):
            estimator().fit(bad)


@pytest.mark.parametrize("estimator", ALL)
@pytest.mark.parametrize("value", [-1, "many", float("nan")])
def test_every_bad_setting_is_named(estimator, value):
    for name in estimator().get_params():
        with pytest.raises(InputError, match=name):
            estimator(**{name: value}).fit(blobs(2, 10)[0])
