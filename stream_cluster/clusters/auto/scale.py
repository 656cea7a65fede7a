"""How close "related" is, measured on the window itself.

All distances in this package are half the squared Euclidean one, which is what cosine distance is
on unit vectors. The mean of such distances between two sets needs only their sums.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters.method import Surveyable
from stream_cluster.compute.arrays import spread

SAMPLE = 1024  # Points that stand for the window. A mean over them is good to about 3%.

# What counts as nothing: the odds that an unrelated item has a neighbour all the same, and the
# share of the typical distance between near-copies. Rounding to 8 bits stays under it.
NEGLIGIBLE = 0.001

# A window has a background only if this share of it is clearly closer than chance to something.
STRUCTURED = 0.03


class Scale(NamedTuple):
    centre: Floats
    typical: float  # The mean distance between two points.
    chance: float  # The share of that at which the nearest of as many random directions would be.
    unrelated: float  # From here on, a neighbour is no evidence of a topic.
    copy: float  # Up to here, two points are one.
    even: bool  # Next to nothing is closer than chance, as in one blob or in few dimensions.
    cosine: bool

    @classmethod
    def of(cls, graph: Surveyable, slots: Slots, nearest: Floats) -> "Scale":
        """`nearest` holds each one's distance to its first neighbour."""
        cosine, vectors = graph.metric == "cosine", graph.vectors(spread(slots, SAMPLE))
        unit = max(float(np.abs(vectors).max()), 1e-30)  # Keeps squares within float32.
        vectors /= np.float32(unit)
        squares = _squares(vectors - np.median(spread(vectors, 15), axis=0))
        usual = squares * NEGLIGIBLE <= np.quantile(squares, 1 - STRUCTURED)  # No wild values.
        centre = vectors[usual].mean(axis=0, dtype=np.float64).astype(np.float32)
        typical = unit**2 * float(_squares(vectors[usual] - centre).sum()) / max(usual.sum() - 1, 1)
        chance = _chance(NEGLIGIBLE / len(slots), len(centre))

        close = half_squared(spread(nearest, SAMPLE), cosine) < chance * chance * typical
        even = bool(close.mean() < STRUCTURED)
        # In few dimensions chance explains any distance, but half the typical one is still near.
        unrelated = max(chance, 0.5) * typical
        if even:  # The cloud may be one topic, and only angles have a scale of their own.
            faint = _chance(STRUCTURED / len(slots), len(centre)) * typical  # Or of faint topics.
            unrelated = max(unrelated, faint, 0.5) if cosine else math.inf
        rounding = (2 * unit * float(np.finfo(np.float32).eps)) ** 2 * float(centre @ centre)
        copy = max(NEGLIGIBLE * chance * typical, rounding)
        return cls(
            centre * np.float32(unit),
            max(typical, rounding, 1e-60),
            chance,
            unrelated,
            copy,
            even,
            cosine,
        )


def half_squared(distances: Floats, cosine: bool) -> Array:
    wide = distances.astype(np.float64)
    return wide if cosine else wide * wide / 2


def _chance(odds: float, dimension: int) -> float:
    """The cosine distance that two random directions come within at about these odds."""
    return 1 - math.sqrt(1 - odds ** (2 / dimension))


def _squares(vectors: Floats) -> Array:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors), np.float64)
