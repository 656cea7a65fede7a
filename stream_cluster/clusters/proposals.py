"""A plain refresh: FCBG and ROSC propose clusters region by region, and only better ones stay.

A proposal is judged by the method's own score, one *family* at a time: some of today's groups,
and the proposed ones that would replace them.
"""

from typing import Literal

import numpy as np

from stream_cluster.base.settings import Settings
from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto.drawing import redrawn
from stream_cluster.clusters.auto.ladder import STEP
from stream_cluster.clusters.auto.loops import INSIDE, POINTS, SQUARES
from stream_cluster.clusters.auto.loyalty import LOYALTY
from stream_cluster.clusters.auto.network import Network, alone, commonest, renumbered, samples
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Graph
from stream_cluster.compute.arrays import where
from stream_cluster.hierarchy.finch import linked

_SOLVERS: tuple[Literal["fcbg", "rosc"], ...] = ("fcbg", "rosc")


def improved_groups(graph: Graph, groups: Slots, settings: Settings) -> Slots:
    """For a graph without free slots."""
    from stream_cluster.batch._refresh import REPRESENTATIVES, redraw

    smallest, granularity = settings.min_cluster_size, settings.granularity
    survey = Survey(graph, groups, smallest, granularity)
    drawn, prices = redrawn(survey, granularity)
    best, everyone = drawn.copy(), survey.linked_points()
    for points in _regions(survey, everyone.joined(drawn), drawn, smallest, 2 * REPRESENTATIVES):
        vectors = survey.vectors(points)
        network = everyone.only(points)._replace(sums=vectors)
        network.totals[:, SQUARES] = np.einsum("ij,ij->i", vectors, vectors)
        count, price = len(np.unique(drawn[points])), float(np.median(prices[points]))
        for solver in _SOLVERS if count > 1 else ():
            weights, seed = survey.copies[points], settings.random_state or 0
            proposed = redraw(solver, vectors.copy(), weights, count, seed).astype(np.int32)
            proposed = network.moved(proposed, price)  # Their borders are rough.
            adopted = _adopted(network, renumbered(best[points]), proposed, price)
            best[points] = np.where(adopted, best.max() + 1 + proposed, best[points])
    if (best != drawn).any():  # Shapes that a proposal has cut are sewn again.
        survey = Survey(graph, best[survey.point_of], smallest, granularity)
        drawn = redrawn(survey, granularity)[0]
    return np.asarray(drawn[survey.point_of])


def _regions(
    survey: Survey, network: Network, groups: Slots, smallest: int, size: int
) -> list[Slots]:
    """The points of neighbouring clusters, in sets of about this size where they are linked."""
    regions, price = alone(network.nodes), 1.0 / network.totals[:, POINTS].max()
    while price * size**2 > 1 and len(network.targets):
        coarser = network.gathered(regions, price := price / STEP)
        sizes = np.bincount(coarser, network.totals[:, POINTS])
        if sizes @ sizes > size * sizes.sum():
            break
        regions = coarser
    clustered = where((np.bincount(groups, survey.copies) >= smallest)[groups])
    ordered = clustered[np.argsort(regions[groups[clustered]], kind="stable")]
    parts = np.split(ordered, where(np.diff(regions[groups[ordered]])) + 1)
    return [points for points in parts if len(points)]


def _adopted(network: Network, present: Slots, proposed: Slots, price: float) -> Array:
    """Whether each point takes its proposed group."""
    ones, old, new = np.ones(len(present)), present.max() + 1, proposed.max() + 1
    heirs, parents = commonest(present, proposed, ones), commonest(proposed, present, ones)
    families = linked(np.r_[alone(old), parents], old + np.r_[heirs, alone(new)], old + new)
    family = families[present]
    # A point that is proposed for another family's group stays with its own heir.
    proposed[:] = np.where(families[old + proposed] == family, proposed, heirs[present])
    gains = np.zeros(families.max() + 1)
    for sign, groups in ((-1, present), (1, renumbered(proposed))):
        joined = network.joined(groups)
        points = joined.totals[:, POINTS]
        scores = (joined.totals[:, INSIDE] - price * joined.spread * points * (points - 1)) / 2
        gains += sign * np.bincount(family[samples(groups)], scores, len(gains))
    moved = (heirs[present] != proposed) | (parents[proposed] != present)
    return np.asarray(gains > LOYALTY * np.sqrt(np.bincount(family, moved, len(gains))) + 1e-6)[
        family
    ]
