"""A person's examples and answers say at what scale that person thinks.

A rung should keep together the pairs that belong together, and no others. The pairs that do not
belong show only the taught topics running into each other. So a rung is also charged for the size
of their groups, which shows them running into topics that nobody taught.
"""

from collections.abc import Callable

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Hints

_MOSTLY = 0.75
_ENOUGH_PAIRS = 100  # Pairs share their items, so more of them say little more.


def further(
    survey: Survey, rungs: list[Slots], more: Callable[[], list[Slots]], hints: Hints | None
) -> list[Slots]:
    """Add `more`, coarser rungs, up to the one that the hints favour, if they ask for any."""
    if hints is None or not hints.same.any():
        return rungs
    one, other = rungs[-1][survey.atom_of[_points(survey, hints)[:, hints.same]]]
    if np.mean(one == other) >= _MOSTLY:
        return rungs
    longer = rungs + more()
    factors = guidance(survey, longer, hints)
    assert factors is not None
    is_clear = factors[: len(rungs)].max() < 1 - _MOSTLY
    return longer[: factors.argmax() + 1] if is_clear else rungs


def _points(survey: Survey, hints: Hints) -> Array:
    return np.asarray(survey.point_of[np.searchsorted(survey.live, [hints.one, hints.other])])


def guidance(survey: Survey, rungs: list[Slots], hints: Hints | None) -> Array | None:
    """A factor on each rung's score, by how well it agrees with the pairs that were judged."""
    if hints is None or not len(hints.same):
        return None
    points = _points(survey, hints)
    one, other = ends = survey.atom_of[points]
    together = np.array([groups[one] == groups[other] for groups in rungs])
    right, wanted = (together & hints.same).sum(axis=1), hints.same.sum()
    f1 = (2 * right + 1) / (together.sum(axis=1) + wanted + 1)
    atoms = np.bincount(survey.atom_of, survey.copies)
    judged = np.bincount(ends.ravel(), minlength=len(atoms))
    sizes = np.array([np.sum(np.bincount(groups, atoms)[groups] * judged) for groups in rungs])
    agreement = (np.log(f1) + np.log((right + 0.5) / np.sqrt(sizes))) / 2

    # It is good to about one over the root of half the pairs that belong together, and speaks for
    # the window as far as it has seen it: fully, from half of it on.
    seen = np.isin(survey.present, survey.present[points]).mean()
    trust = np.sqrt(min(wanted, _ENOUGH_PAIRS) / 2) * min(2 * seen, 1)
    return np.asarray(np.exp(trust * (agreement - agreement.max())))
