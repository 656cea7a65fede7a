"""How far apart the window's points are in general: all that the method reads from vectors."""

import math

import numpy as np

from stream_cluster.clusters.method import Graph
from stream_cluster.compute.arrays import where

_SAMPLE = 512
_STALE_SHARE = 1 / 8


class Extent:
    def __init__(self) -> None:
        self.distance = 0.0  # Typical, between two points drawn at random.
        self.dimension = 1
        self._changes = math.inf

    def follow(self, graph: Graph, changes: int) -> None:
        """Measure again once enough of the window has changed."""
        self._changes += changes
        if graph.size == 0 or self._changes < _STALE_SHARE * graph.size:
            return
        points = where(graph.weights > 0)
        sample = graph.vectors(points[:: -(-len(points) // _SAMPLE)].copy())
        variance = float(sample.var(axis=0, dtype=np.float64).sum())
        self.distance = variance if graph.metric == "cosine" else math.sqrt(2 * variance)
        self.dimension, self._changes = sample.shape[1], 0
