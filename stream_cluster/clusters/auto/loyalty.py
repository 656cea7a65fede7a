"""How firmly points hold to the cluster that they are in.

A window that is filling has to find its scale, and one whose topics come and go has to follow
them. But where the same topics keep arriving as others of their kind leave, whatever looks better
than today's clusters is chance, unless it is made of new items.
"""

import numpy as np

from stream_cluster.base.types import Floats, Slots
from stream_cluster.clusters.auto.scale import STRUCTURED
from stream_cluster.clusters.method import Surveyable
from stream_cluster.compute.arrays import spans

LOYALTY = 0.2  # The share of its vote that a point must gain to move.
STEADY = 16.0  # In a steady stream, the oldest points hold this much more firmly.


def firmness(graph: Surveyable, live: Slots, neighbors: Slots) -> Floats:
    """The factor on the loyalty of each `live` point, given their lists."""
    turned_over = min(4 * graph.turnovers, 1.0)
    if turned_over <= 0:
        return np.ones(len(live), np.float32)
    ages = np.full(len(graph.ranks) + 1, 0.5, np.float32)  # Ends in padding.
    ages[live[np.argsort(-graph.ranks[live])]] = (np.arange(len(live)) + 0.5) / len(live)
    # In a steady stream a point's age says nothing of its neighbours'.
    centred = ages - 0.5
    products = (
        float(np.sum(centred[live[span]] * centred[neighbors[span]].mean(axis=1)))
        for span in spans(len(live), 1 << 15)
    )
    correlation = 12 * sum(products) / len(live)
    steadiness = min(max(1 - (correlation - 0.5 / len(live) ** 0.5) / STRUCTURED, 0), 1)
    return np.asarray(1 + STEADY * turned_over * steadiness * np.sqrt(ages[live]))
