"""A person's examples and answers say at what scale that person thinks."""

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Hints

POWER = 1.0
MIX = 0.5


def guidance(survey: Survey, rungs: list[Slots], hints: Hints | None) -> Array | None:
    """A factor on each rung's score, by how well it agrees with the pairs that were judged."""
    if hints is None or not len(hints.same):
        return None
    one, other = (
        survey.cell_of[survey.point_of[np.searchsorted(survey.live, slots)]]
        for slots in (hints.one, hints.other)
    )
    together = np.array([groups[one] == groups[other] for groups in rungs])
    right, wanted = (together & hints.same).sum(axis=1), hints.same.sum()
    agreement = (2 * right + 1) / (together.sum(axis=1) + wanted + 1)  # The pairs' F1.
    ends = np.concatenate([one, other])
    w = np.bincount(survey.cell_of, survey.copies)
    q = np.array([np.bincount(g, w)[g[ends]].mean() for g in rungs])
    agreement = agreement ** (1 - MIX) * ((right + 0.5) / np.sqrt(q)) ** MIX
    # It is good to about one over the root of the pairs that belong together.
    return np.asarray((agreement / agreement.max()) ** (POWER * np.sqrt(min(wanted, 100))))
