"""A ladder of partitions from fine to coarse: the same search at an ever lower price."""

from stream_cluster.base.types import Slots
from stream_cluster.clusters.auto.loops import POINTS
from stream_cluster.clusters.auto.network import alone, samples
from stream_cluster.clusters.auto.survey import ATOM_PRICE, Survey
from stream_cluster.compute.arrays import weighted_median

STEP = (
    1.7  # From one rung's price to the next. Groups grow by about a third, which scores can tell.
)


def climb(survey: Survey) -> tuple[list[Slots], float]:
    """Partitions of the atoms, and the first one's price. A rung that joins nothing is repeated."""
    atoms, points = survey.atoms, survey.atoms.totals[:, POINTS]
    # Dearer rungs would only repeat most of the atoms.
    first = weighted_median(survey.atom_prices, points, default=ATOM_PRICE) * STEP**2.5
    first = min(first, survey.atom_prices.max()) / max(
        weighted_median(atoms.spread, points > 1, default=1.0), 1e-9
    )
    pieces, piece_of, groups = atoms, alone(atoms.nodes), alone(atoms.nodes)
    rungs, price, whole = [groups], first, atoms
    while (price := price / STEP) > ATOM_PRICE / points.sum() and len(whole.targets):
        coarser = whole.gathered(alone(whole.nodes), price)
        if coarser.max() + 1 == whole.nodes:
            rungs.append(rungs[-1])
            continue
        if pieces.nodes > STEP**4 * whole.nodes:  # Pieces this small no longer matter singly.
            larger = pieces.gathered(alone(pieces.nodes), price * STEP**3, within=groups)
            pieces, piece_of = pieces.joined(larger), larger[piece_of]
            groups = groups[samples(larger)]
        groups = pieces.moved(coarser[groups], price)
        whole = pieces.joined(groups)
        rungs.append(groups[piece_of])
    return rungs, first
