"""How firmly points hold to the cluster that they are in."""

import numpy as np

from stream_cluster.base.types import Array
from stream_cluster.clusters.method import Graph

# The share of its vote that a point must gain to move. Less gives clusters that move more.
LOYALTY = 0.2

# A window that is filling has to find its scale. Once items leave as others come, what looks
# better is mostly chance, unless it is made of new items. Old ones then hold this much more firmly.
SETTLING = 16.0


def maturity(graph: Graph) -> float:
    """The factor on the loyalty of the oldest points."""
    return 1 + SETTLING * min(4 * graph.turnovers, 1.0)


def firmness(graph: Graph) -> Array:
    """The factor on each slot's loyalty."""
    ranks = graph.ranks
    newest = ranks.max()
    ages = (newest - ranks) / max(newest - ranks[ranks >= 0].min(), 1)
    return np.asarray(1 + (maturity(graph) - 1) * np.sqrt(np.minimum(ages, 1)))
