"""How firmly points hold to the cluster that they are in.

A window that is filling has to find its scale, and one whose topics come and go has to follow
them. But where the same topics keep arriving as others of their kind leave, whatever looks better
than today's clusters is chance, unless it is made of new items.
"""

import numpy as np

from stream_cluster.base.types import Array
from stream_cluster.clusters.auto.scale import STRUCTURED
from stream_cluster.clusters.method import Graph
from stream_cluster.compute.arrays import where

LOYALTY = 0.2  # The share of its vote that a point must gain to move.
STEADY = 16.0  # In a steady stream, the oldest points hold this much more firmly.


def firmness(graph: Graph) -> Array:
    """The factor on each slot's loyalty."""
    turned_over = min(4 * graph.turnovers, 1.0)
    if turned_over <= 0:
        return np.ones(len(graph.ranks))
    live, ages = where(graph.ranks >= 0), np.full(len(graph.ranks) + 1, 0.5)  # Ends in padding.
    ages[live[np.argsort(-graph.ranks[live])]] = (np.arange(len(live)) + 0.5) / len(live)
    # In a steady stream a point's age says nothing of its neighbours'.
    centred = ages - 0.5
    correlation = 12 * np.mean(centred[live] * centred[graph.neighbors[live]].mean(axis=1))
    steadiness = np.clip(1 - (correlation - 0.5 / len(live) ** 0.5) / STRUCTURED, 0, 1)
    return np.asarray(1 + STEADY * turned_over * steadiness * np.sqrt(ages[:-1]))
