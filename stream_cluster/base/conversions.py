"""Values as the arrays that every layer expects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_cluster.base.types import Array, Floats


def kernel_ready(vectors: Array) -> Floats:
    """As float32 in the one layout that kernels are compiled for; a copy only if need be."""
    return np.require(vectors, np.float32, ["C", "A", "W", "E"])


def objects(values: Sequence[Any]) -> Array:
    """One entry per value, even where the values are lists."""
    return np.fromiter(values, dtype=object, count=len(values))
