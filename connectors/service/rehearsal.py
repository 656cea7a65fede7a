"""A standby decides nothing, so without a rehearsal it would load those kernels at a takeover."""

from typing import Any

import numpy as np

from stream_cluster.compute.cancelling import stop_if_cancelled
from stream_cluster.engine.engine import Engine

_TOPICS, _DIMENSION, _WINDOW = 30, 64, 1000
_BATCHES = (600, 400, 100, 100, 100, 10)


def rehearse(settings: dict[str, Any]) -> None:
    """Cluster a little made-up data, and throw it away."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(_TOPICS, _DIMENSION))
    with Engine(window=_WINDOW, index="hnsw", metric=settings["metric"], n_jobs=2) as engine:
        for rows in _BATCHES:
            stop_if_cancelled()
            noise = 0.3 * rng.normal(size=(rows, _DIMENSION))
            engine.ingest(centres[rng.integers(_TOPICS, size=rows)] + noise)
            engine.internal.settle()
