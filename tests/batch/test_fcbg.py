import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from stream_cluster.base.errors import InputError
from stream_cluster.batch import FCBG
from stream_cluster.batch._bipartite import project_on_simplex
from tests.support import blob, labelled_set


@pytest.mark.parametrize("variant", ["auto", "embedding", "stable", "paper"])
def test_moons(variant):
    X, y = make_moons(2000, noise=0.06, random_state=0)
    assert adjusted_rand_score(y, FCBG(2, variant=variant).fit_predict(X)) >= 0.99


@pytest.mark.parametrize(("rows", "noise"), [(100, 0.05), (2000, 0.1)])
def test_the_default_handles_few_or_touching_moons(rows, noise):
    X, y = make_moons(rows, noise=noise, random_state=1)
    assert adjusted_rand_score(y, FCBG(2).fit_predict(X)) >= 0.98


def test_digits_fitted_and_held_out():
    X, y = load_digits(return_X_y=True)
    assert adjusted_rand_score(y, FCBG(10).fit_predict(X)) >= 0.75
    assert adjusted_rand_score(y[1::2], FCBG(10).fit(X[::2]).predict(X[1::2])) >= 0.7


def test_palm25():
    X, y = labelled_set("small/palm25")
    assert adjusted_rand_score(y, FCBG(100).fit_predict(X)) >= 0.70


def test_banking77_is_no_worse_than_k_means():
    X, y = (array[::4] for array in labelled_set("banking77"))
    baseline = adjusted_rand_score(y, KMeans(77, n_init=1, random_state=0).fit_predict(X))
    assert adjusted_rand_score(y, FCBG(77).fit_predict(X)) >= baseline


@pytest.mark.parametrize("variant", ["stable", "paper"])
def test_converged_labels_are_the_graphs_components(variant):
    model = FCBG(10, variant=variant).fit(load_digits().data)
    Z = model.graph_
    components = connected_components(sparse.block_array([[None, Z], [Z.T, None]]))[1]
    assert model.converged_ and model.n_iter_ > 1
    assert adjusted_rand_score(components[: Z.shape[0]], model.labels_) == 1
    assert Z.min() >= 0 and Z.sum(axis=1) == pytest.approx(1)


def test_running_out_of_rounds_is_reported():
    X, y = load_digits(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="not 10.*max_iter"):
        model = FCBG(10, variant="stable", max_iter=1).fit(X)
    assert model.converged_ is False
    assert adjusted_rand_score(y, model.labels_) > 0.7


def test_too_many_components_are_reported():
    X = np.concatenate([blob(seed, 50) for seed in range(4)])
    with pytest.warns(ConvergenceWarning, match="4 components, not 2"):
        assert FCBG(2, variant="stable").fit(X).converged_ is False


def test_too_few_anchors_are_refused():
    with pytest.raises(InputError, match="n_anchors=3 must exceed n_clusters=3"):
        FCBG(3, n_anchors=3).fit(blob(0, 20))


def test_simplex_projection_equals_root_finding():
    values = np.random.default_rng(0).normal(size=(100, 5)) * np.logspace(-2, 2, 100)[:, None]
    values[::3, 2] = -np.inf
    for row, projected in zip(values, project_on_simplex(values), strict=True):
        level = brentq(lambda t, row=row: np.maximum(row - t, 0).sum() - 1, -1e3, 1e3)
        assert projected == pytest.approx(np.maximum(row - level, 0), abs=1e-9)


def test_noisy_images_are_no_worse_than_k_means():
    X, y = (array[::2] for array in labelled_set("small/coil20"))
    X = X + np.random.default_rng(0).normal(0, 2 * np.sqrt(X.var(axis=0).mean()), X.shape)

    def score(model):
        runs = (model.set_params(random_state=seed).fit_predict(X) for seed in range(3))
        return np.mean([adjusted_rand_score(y, labels) for labels in runs])

    assert score(FCBG(20)) >= score(KMeans(20, n_init=1))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_stray_rows_do_not_pass_for_a_cluster(seed):
    X, _ = labelled_set("small/seeds")  # Three classes of 70.
    assert np.bincount(FCBG(3, random_state=seed).fit_predict(X)).min() >= 35
