"""Redraw the window's groups, starting from what they are."""

import math

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto import joins
from stream_cluster.clusters.auto.hints import further, guidance
from stream_cluster.clusters.auto.judge import Judge
from stream_cluster.clusters.auto.ladder import STEP, climb
from stream_cluster.clusters.auto.loops import POINTS, SQUARES
from stream_cluster.clusters.auto.loyalty import LOYALTY
from stream_cluster.clusters.auto.network import Network, alone, commonest, renumbered, samples
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Hints

# Groups may join by distance alone, up to this share of the distance that chance gives.
PULL = 0.7


def redrawn(
    survey: Survey, granularity: float, hints: Hints | None = None, known: Array | None = None
) -> tuple[Slots, Array]:
    """For each point, its group and the price that it was drawn at.

    The prices are chosen anew unless some are `known`: by point, and 0 for the others.
    """
    atoms, atom_of = survey.atoms, survey.atom_of
    if not survey.related.any():
        return atom_of, np.zeros(len(atom_of))
    judge, present = Judge(survey), survey.present[samples(atom_of)]
    if known is not None and known.any():
        price = _by_group(survey.present, known)[present]
    else:
        rungs, first = climb(survey)
        shift = math.log(granularity**2, STEP)
        heights = judge.heights(rungs, shift, guidance(survey, rungs, hints))
        price = first * STEP ** np.clip(shift - heights, -100, 100)

    parts = improved(atoms, present, price, LOYALTY)
    network = atoms.joined(parts)
    before = commonest(parts, present, atoms.totals[:, POINTS])
    shapes = joins.sewn(network, before, granularity, survey.scale.even)[parts]
    groups = _close_ones_joined(survey, judge, shapes, granularity, hints)

    totals = survey.points.totals.copy()
    # A stand-in for the points' vectors: each is as far from others as is usual in its part.
    totals[:, SQUARES] = np.maximum(network.spread[parts[atom_of]], survey.nearest)
    fine = survey.points._replace(totals=totals).moved(parts[atom_of], price[atom_of], 0.0, LOYALTY)
    return commonest(fine, groups[atom_of])[fine], price[atom_of]


def _by_group(groups: Slots, prices: Array) -> Array:
    """The geometric mean of each group's known prices, or else of the window's."""
    known = prices > 0
    logs = np.log(prices[known], dtype=np.float64)
    counts = np.bincount(groups, known)
    sums = np.bincount(groups[known], logs, len(counts))
    return np.asarray(np.exp(np.where(counts > 0, sums / np.maximum(counts, 1), logs.mean())))


def improved(network: Network, groups: Slots, price: Array, loyalty: float) -> Slots:
    """One round of Leiden: move ever smaller pieces of the groups, and join whole ones."""
    for fineness in (1.0, STEP**2):
        pieces = network.gathered(alone(network.nodes), price * fineness, within=groups)
        member = samples(pieces)
        groups = network.joined(pieces).moved(groups[member], price[member], 0.0, loyalty)[pieces]
        groups = network.gathered(groups, price, 0.0, loyalty)
    return network.moved(groups, price, 0.0, loyalty)


def _close_ones_joined(
    survey: Survey, judge: Judge, groups: Slots, granularity: float, hints: Hints | None
) -> Slots:
    def pulled(pulls: list[float]) -> list[Slots]:
        nodes = np.unique(groups[survey.atom_of[survey.related]])
        return joins.pulled(survey.atoms, groups, nodes, pulls)

    # Curves pass close to each other without being one, and their votes already link them.
    most = PULL * survey.scale.chance * (1 - survey.thinness) ** 2 / max(granularity, 1)
    rungs = [groups, *pulled([most * share for share in (0.25, 0.5, 0.75, 1)])]
    # A person may think in wider topics than that, up to nearly unrelated ones.
    rungs = further(survey, rungs, lambda: pulled(np.linspace(most, 0.9, 7)[1:].tolist()), hints)
    if rungs[-1] is not groups:
        chosen = judge.best_within(rungs, guidance(survey, rungs, hints))
        groups = renumbered(chosen * len(groups) + np.array(rungs)[chosen, alone(len(groups))])
    if granularity < 1:  # No price joins what no vote links. At 0.01 this reaches past it all.
        (groups,) = pulled([(1 - granularity) ** 2 * -math.log10(granularity)])
    return groups
