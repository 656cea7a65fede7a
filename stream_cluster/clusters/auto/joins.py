"""Two reasons to join groups that the votes alone keep apart."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto.loops import INSIDE, POINTS, SPAN
from stream_cluster.clusters.auto.nearest import nearest_rows
from stream_cluster.clusters.auto.network import Network, alone, renumbered, samples
from stream_cluster.compute.arrays import where
from stream_cluster.neighbors.found import LIST_LENGTH

# A border is a seam if this share of the votes cross it that would cross a cut through an even
# cloud. Cuts through blobs measure over 0.4, and narrow necks between them less.
SEAM = 0.35

# A long shape has chance gaps. Evidence counts this much more for each side that is sewn from
# pieces itself, and again if the two were one group before.
LENIENCE = 1.55


def sewn(network: Network, present: Slots, strictness: float, even: bool) -> Slots:
    """Join the nodes that are only pieces of one shape, plainest seam first."""
    groups = alone(network.nodes)
    while len(network.targets):
        one, other, before = network.sources, network.targets, present[samples(groups)]
        pieced = (np.bincount(groups) > 1).astype(np.int64)
        reasons = (before[one] == before[other]) + pieced[one] + pieced[other]
        evidence = _evenness(network, one, other, even) * LENIENCE**reasons
        seams = where(evidence > SEAM * strictness)
        if not len(seams):
            break
        seams = seams[np.argsort(evidence[seams], kind="stable")]
        mate = alone(network.nodes)
        mate[one[seams]] = other[seams]
        mutual = mate[mate] == alone(network.nodes)
        mutual[one[seams[-1]]] = mutual[other[seams[-1]]] = True  # Rounding may break the tie.
        mate[other[seams[-1]]] = one[seams[-1]]
        pairs = renumbered(np.where(mutual, np.minimum(mate, alone(len(mate))), alone(len(mate))))
        network, groups = network.joined(pairs), pairs[groups]
    return groups


def _evenness(network: Network, one: Slots, other: Slots, even: bool) -> Array:
    """Votes across each border, as a share of those that an even cloud would send.

    Where neighbours' positions correlate by r, a plane through the middle parts acos(r) / pi of
    them. Pairs too small to fill their own lists leak for want of anything nearer, so count less.
    """
    points, inside, spread = network.totals[:, POINTS], network.totals[:, INSIDE], network.spread
    volume = inside + np.bincount(one, network.votes, network.nodes)
    size, pairs = points[one] + points[other], 2 * points[one] * points[other]
    within = spread * points * (points - 1)
    width = (within[one] + within[other] + pairs * network.distances(one, other)) / (size**2 - size)
    length = (network.totals[one, SPAN] + network.totals[other, SPAN]) / (
        volume[one] + volume[other]
    )
    correlation = np.clip(1 - length**2 / np.maximum(width, 1e-30), 0, 1 - 1e-12)
    # A cut off the middle parts fewer, but less so the nearer neighbours are.
    expected = (2 * pairs / size**2) ** (1 - correlation / 2) * np.arccos(correlation) / np.pi
    # No side sends over more than most of its own votes.
    expected = np.minimum(expected, 1.5 * np.minimum(points[one], points[other]) / size)
    crossing = 2 * network.votes / (inside[one] + inside[other] + 2 * network.votes)
    # Where there are topics, only a densely sampled surface can be told from a thin sample of them.
    trust = size / (size + LIST_LENGTH) * (1 if even else correlation**2)
    return np.asarray(crossing / expected * trust)


def by_distance(network: Network, nodes: Slots, votes: Callable[[Slots, Slots], Array]) -> Network:
    """With edges between the nearest of `nodes` too: a tight group's lists never lead out of it."""
    if len(nodes) < 2:
        return network
    means = (network.sums[nodes] / network.totals[nodes, POINTS, None]).astype(np.float32)
    found = nodes[nearest_rows(means.__getitem__, len(nodes), alone(len(nodes)))]
    one, other = np.repeat(nodes, found.shape[1]), found.ravel()
    cast = votes(one, other).astype(np.float32)
    one, other, cast = one[cast > 0], other[cast > 0], cast[cast > 0]
    sources = np.concatenate([network.sources, one, other])
    order = np.argsort(sources, kind="stable")
    return network._replace(
        start=np.append(0, np.bincount(sources, minlength=network.nodes).cumsum()),
        targets=np.concatenate([network.targets, other, one])[order],
        votes=np.concatenate([network.votes, cast, cast])[order],
    )


def pulled(atoms: Network, groups: Slots, nodes: Slots, pulls: list[float]) -> list[Slots]:
    """For each pull in turn, join those groups among `nodes` that are nearer than it on average."""
    network, rungs, near = atoms.joined(groups), [], None
    for pull in pulls:
        while True:
            if near is None:
                bare = network._replace(
                    start=network.start * 0, targets=network.targets[:0], votes=network.votes[:0]
                )
                tight = nodes[network.spread[nodes] < pulls[-1] * 2]
                near = by_distance(bare, tight, partial(_if_within, bare, pulls[-1]))
            coarser = near.gathered(alone(near.nodes), 1.0, pull)
            if coarser.max() + 1 == near.nodes:
                break
            network, near = network.joined(coarser), None
            groups, nodes = coarser[groups], np.unique(coarser[nodes])
        rungs.append(groups)
    return rungs


def _if_within(network: Network, limit: float, one: Slots, other: Slots) -> Array:
    """An edge, with a vote too small to count."""
    return np.where(network.distances(one, other) < limit, 1e-30, 0.0)
