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


def with_tuples(value: Any) -> Any:
    """A value as it was before msgpack turned its tuples into lists."""
    if isinstance(value, dict):
        return {key: with_tuples(member) for key, member in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value
