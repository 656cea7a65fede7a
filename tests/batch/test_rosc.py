import numpy as np
import pytest
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from stream_cluster.base.errors import InputError
from stream_cluster.batch import ROSC
from stream_cluster.batch._robust_spectral import coefficients, similarities
from tests.support import blob, labelled_set


def ami(y, labels):
    return adjusted_mutual_info_score(y, labels, average_method="max")


@pytest.mark.parametrize(("alpha1", "alpha2"), [(1, 0.01), (0.1, 2), (3, 0)])
def test_closed_form_equals_a_dense_solve(alpha1, alpha2):
    rng = np.random.default_rng(0)
    E, reach = rng.normal(size=(150, 6)), rng.integers(20, size=150)
    W = (reach[:, None] == reach) - np.eye(150)
    dense = np.linalg.solve(E @ E.T + (alpha1 + alpha2) * np.eye(150), E @ E.T + alpha2 * W)
    assert np.abs(coefficients(E, reach, alpha1, alpha2) - dense).max() < 1e-11


def test_coil20():
    X, y = labelled_set("small/coil20")
    assert ami(y, ROSC(20).fit_predict(X)) >= 0.90


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("variant", ["stable", "paper"])
def test_syn2_beats_plain_normalised_cuts(variant):
    X, y = labelled_set("small/syn2")
    plain = SpectralClustering(3, affinity="precomputed", random_state=0)
    baseline = ami(y, plain.fit_predict(similarities(X)[0]))
    assert ami(y, ROSC(3, variant=variant).fit_predict(X)) > baseline


def test_small_inputs_are_exact_and_predict_their_own_labels():
    X, y = make_moons(400, noise=0.06, random_state=0)
    model = ROSC(2).fit(X)
    assert model.n_representatives_ == 400
    assert adjusted_rand_score(y, model.labels_) == 1
    assert np.array_equal(model.predict(X), model.labels_)


def test_large_inputs_go_through_representatives():
    X, y = make_moons(12_000, noise=0.06, random_state=0)
    model = ROSC(2, max_points=400).fit(X[:10_000])
    assert model.n_representatives_ <= 400
    assert adjusted_rand_score(y[:10_000], model.labels_) >= 0.99
    assert adjusted_rand_score(y[10_000:], model.predict(X[10_000:])) >= 0.99


def test_fewer_representatives_than_clusters_are_refused():
    with pytest.raises(InputError, match="Raise max_points"):
        ROSC(20, max_points=10).fit(blob(0, 50))


def test_one_chain_does_not_outweigh_large_clusters():
    X, y = make_moons(1000, noise=0.08, random_state=0)
    assert adjusted_rand_score(y, ROSC(2).fit_predict(X)) >= 0.98


def test_scaled_reachability_equals_a_dense_solve():
    rng = np.random.default_rng(0)
    E, reach = rng.normal(size=(150, 6)), rng.integers(20, size=150)
    trust = rng.uniform(0, 10, 20)[reach]
    W = ((reach[:, None] == reach) - np.eye(150)) * trust
    dense = np.linalg.solve(E @ E.T + 1.5 * np.eye(150), E @ E.T + 0.5 * W)
    assert np.abs(coefficients(E, reach, 1, 0.5, trust) - dense).max() < 1e-11
