import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks.batch_methods import random_questions
from stream_cluster.base.errors import InputError
from stream_cluster.batch import ADP, ADPE
from stream_cluster.batch._density_peaks import PeakTree
from tests.support import blob, labelled_set


def truth(y):
    return lambda a, b: y[a] == y[b]


def test_digits_within_100_questions_and_well_above_random_ones():
    X, y = load_digits(return_X_y=True)
    model = ADP(100).fit(X, oracle=truth(y))
    score = adjusted_rand_score(y, model.labels_)
    assert model.n_queries_ == 100 and score >= 0.90
    assert score > adjusted_rand_score(y, random_questions(X, y, 100, seed=0)) + 0.2


@pytest.mark.parametrize("cutoff", [None, 0.22])
def test_fast_update_equals_walking_up_the_tree(cutoff):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 2)), rng.integers(1, 4, 80).astype(float)
    tree = PeakTree(X, weights, cutoff)
    around = np.argsort(np.linalg.norm(X[:, None] - X, axis=2), axis=1)[:, :11]
    pins = {}

    def path_to_pin(point):
        done = point in pins or point == tree.root
        return [point] if done else [point, *path_to_pin(tree.parent[point])]

    for point in rng.permutation(80)[:50]:
        pins[point] = rng.integers(4)
        tree.pin(point, pins[point])
        paths = [path_to_pin(start) for start in range(80)]
        assert tree.labels.tolist() == [pins.get(path[-1], 0) for path in paths]
        probe = rng.integers(80)
        assert tree.reach[probe] == weights[[probe in path for path in paths]].sum()
        shares = np.unique(tree.labels[around[probe]], return_counts=True)[1] / 11
        assert tree.entropy[probe] == pytest.approx(-(shares * np.log(shares)).sum())


@pytest.mark.parametrize("estimator", [ADP, ADPE])
@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_enough_questions_recover_any_labelling_and_none_is_repeated(estimator, variant):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 5)), rng.integers(12, size=60)
    model = estimator(5000, variant=variant, max_comparisons=3).fit(X, oracle=truth(y))
    assert adjusted_rand_score(y, model.labels_) == 1
    assert len({frozenset(query[:2]) for query in model.queries_}) == model.n_queries_ < 5000


@pytest.mark.parametrize("estimator", [ADP, ADPE])
@pytest.mark.parametrize("budget", [0, 1, 7, 30])
def test_the_budget_holds_and_matches_are_kept(estimator, budget):
    X, y = labelled_set("small/seeds")
    calls = []
    model = estimator(budget).fit(X, oracle=lambda a, b: calls.append((a, b)) or y[a] == y[b])
    assert calls == [query[:2] for query in model.queries_] and len(calls) == budget
    assert all(model.labels_[a] == model.labels_[b] for a, b, same in model.queries_ if same)


@pytest.mark.parametrize("estimator", [ADP, ADPE])
@pytest.mark.parametrize("name", ["gene_armstrong_v2", "gene_su"])
def test_gene_sets(estimator, name):
    X, y = labelled_set(f"small/{name}")
    assert adjusted_rand_score(y, estimator(100).fit_predict(X, oracle=truth(y))) > 0.5


@pytest.mark.parametrize("estimator", [ADP, ADPE])
def test_large_inputs_are_grouped_and_the_oracle_sees_real_rows(estimator):
    X = np.repeat(np.concatenate([blob(seed, 300) for seed in range(5)]), 2, axis=0)
    y = np.repeat(range(5), 600)
    model = estimator(40, max_points=100).fit(X, oracle=truth(y))
    assert adjusted_rand_score(y, model.labels_) == 1
    assert np.array_equal(model.predict(blob(3, 5, draw=1)), model.labels_[y == 3][:5])


@pytest.mark.parametrize("estimator", [ADP, ADPE])
@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_constant_data_is_one_cluster_without_a_question(estimator, variant):
    model = estimator(variant=variant).fit(np.ones((20, 3)), oracle=lambda a, b: False)
    assert (model.n_clusters_, model.n_queries_) == (1, 0)


def test_a_misused_oracle_is_refused():
    with pytest.raises(InputError, match="returned 'no'"):
        ADP().fit(blob(0, 20), oracle=lambda a, b: "no")
    with pytest.raises(InputError, match="oracle=same"):
        ADP().fit(blob(0, 20), lambda a, b: True)
