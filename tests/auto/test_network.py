"""The network's kernels against dense matrices."""

import itertools

import numpy as np
import pytest

from stream_cluster.clusters.auto.loops import COLUMNS, INSIDE, POINTS, SETTLED, SQUARES
from stream_cluster.clusters.auto.nearest import nearest_rows
from stream_cluster.clusters.auto.network import Network, alone, commonest, renumbered

every_seed = pytest.mark.parametrize("seed", range(6))


class Dense:
    """Random points and lists, with a vote and a distance for every pair."""

    def __init__(self, seed, count=40):
        self.rng = rng = np.random.default_rng(seed)
        X = (rng.normal(size=(count, 5)) + 2 * np.eye(5)[rng.integers(5, size=count)]).astype("f4")
        self.distances = np.square(X[:, None] - X).sum(axis=2, dtype=float) / 2
        neighbors = self.distances.argsort(axis=1)[:, 1:7].astype(np.int32)
        votes = (rng.random(neighbors.shape) * (rng.random(neighbors.shape) < 0.8)).astype("f4")
        cast = np.zeros((count, count))
        np.put_along_axis(cast, neighbors, votes, axis=1)
        self.votes = (cast + cast.T) / 2
        totals = np.zeros((count, COLUMNS))
        totals[:, [POINTS, SETTLED]], totals[:, SQUARES] = 1, np.square(X).sum(axis=1)
        self.network = Network.of(neighbors.copy(), votes, totals, X).both_ways()

    def groups(self, count):
        return renumbered(self.rng.integers(count, size=len(self.votes), dtype=np.int32))

    def score(self, groups, price, pull=0.0):
        together = np.triu(groups[:, None] == groups, 1)
        return (self.votes - price * (self.distances - pull))[together].sum()


def matrix(network):
    votes = np.zeros((network.nodes, network.nodes))
    np.add.at(votes, (network.sources, network.targets), network.votes)
    return votes


@every_seed
def test_joining_sums_votes_and_keeps_mean_distances(seed):
    dense = Dense(seed)
    fine = dense.groups(15)
    coarse = renumbered(alone(fine.max() + 1) % 6)
    network, member = dense.network.joined(fine).joined(coarse), np.eye(6)[coarse[fine]]
    votes, sizes = member.T @ dense.votes @ member, member.sum(axis=0)
    distances = member.T @ dense.distances @ member
    one, other = (side.astype(np.int32) for side in np.triu_indices(6, 1))

    assert network.totals[:, POINTS].tolist() == sizes.tolist()
    assert not matrix(network).diagonal().any()
    assert matrix(network) + np.diag(network.totals[:, INSIDE]) == pytest.approx(votes, abs=1e-4)
    pairs = np.maximum(sizes * (sizes - 1), 1)
    assert network.spread == pytest.approx(distances.diagonal() / pairs, abs=1e-4)
    means = distances / np.outer(sizes, sizes)
    assert network.distances(one, other) == pytest.approx(means[one, other], abs=1e-4)


@every_seed
def test_a_subset_keeps_the_edges_between_its_nodes(seed):
    dense = Dense(seed)
    nodes = dense.rng.permutation(alone(40))[: 7 * seed]
    subset = dense.network.only(nodes)
    assert matrix(subset) == pytest.approx(dense.votes[np.ix_(nodes, nodes)])
    assert (subset.sums == dense.network.sums[nodes]).all()


@every_seed
@pytest.mark.parametrize(("price", "pull"), [(0.003, 0.0), (0.03, 0.0), (0.02, 3.0)])
def test_moves_gain_until_no_single_one_would(seed, price, pull):
    dense = Dense(seed)
    groups = dense.groups(8)
    for _ in range(10):
        before, groups = groups, dense.network.moved(groups, price, pull)
        assert dense.score(groups, price, pull) >= dense.score(before, price, pull) - 1e-4
    for node in range(40):
        for group in {*groups[dense.votes[node] > 0], -1}:
            other = np.where(alone(40) == node, group, groups)
            assert dense.score(other, price, pull) <= dense.score(groups, price, pull) + 1e-4


@every_seed
def test_gathering_ends_when_no_two_groups_gain_by_joining(seed):
    dense, price = Dense(seed), 0.01
    groups = dense.network.gathered(alone(40), price)
    assert 1 < groups.max() + 1 < 40
    for one, other in itertools.combinations(range(groups.max() + 1), 2):
        joined = np.where(groups == one, other, groups)
        assert dense.score(joined, price) <= dense.score(groups, price) + 1e-4


@every_seed
def test_borders_and_loyalty_hold(seed):
    dense = Dense(seed)
    sides = dense.groups(3)
    groups = dense.network.gathered(alone(40), 1e-4, within=sides)
    assert len(set(zip(groups, sides, strict=True))) == groups.max() + 1 < 40
    assert (dense.network.moved(sides, 0.01, loyalty=1e3) == sides).all()


@every_seed
def test_the_commonest_value_has_most_weight(seed):
    rng = np.random.default_rng(seed)
    groups, values, weights = alone(200) % 9, rng.integers(5, size=200), rng.random(200)
    tally = np.zeros((9, 5))
    np.add.at(tally, (groups, values), weights)
    assert commonest(groups, values, weights).tolist() == tally.argmax(axis=1).tolist()


@pytest.mark.parametrize("block", [1, 1000])
@pytest.mark.parametrize("count", [1, 2, 17, 65, 200])
def test_nearest_rows_are_the_nearest(count, block, monkeypatch):
    monkeypatch.setattr("stream_cluster.clusters.auto.nearest.block_rows", lambda _: block)
    X = np.random.default_rng(count).normal(size=(count, 6)).astype(np.float32)
    rows = alone(count)[::2]
    expected = np.square(X[rows, None] - X).sum(axis=2).argsort(axis=1)[:, 1:17]
    assert np.sort(nearest_rows(X.__getitem__, count, rows)).tolist() == np.sort(expected).tolist()
