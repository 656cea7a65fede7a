"""A checkpoint's vectors: one array, or one per shard. Either loads into any engine."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from stream_cluster.base.types import Array, Floats
from stream_cluster.compute.arrays import block_rows, spans, where
from stream_cluster.neighbors.space import FrozenVectors
from stream_cluster.state.checkpoint import Blocks


def vector_arrays(vectors: FrozenVectors, size: int, shards: int | None) -> dict[str, Any]:
    """Nothing is fetched until it is written, and then a block at a time."""
    owners: Array | None = getattr(vectors, "owners", None)
    if shards is None or owners is None:
        return {"vectors": _blocks(vectors, size, None)}
    arrays: dict[str, Any] = {"point_shards": owners}
    for shard in range(shards):
        rows = where(owners == shard)
        arrays[f"vectors.{shard}"] = _blocks(vectors, len(rows), rows)
    return arrays


def stored_vectors(arrays: Mapping[str, Array], dimension: int) -> Floats:
    """The vectors by point, still on disk. Take their length or index their rows, no more."""
    if "vectors" in arrays:
        return _checked(arrays["vectors"], len(arrays["keys"]), dimension)
    return cast(Floats, _Interleaved(arrays, dimension))


class _Interleaved:
    def __init__(self, arrays: Mapping[str, Array], dimension: int) -> None:
        self._owners = arrays["point_shards"]
        self.shape = (len(self._owners), dimension)
        self._within = np.empty(len(self._owners), np.int32)
        self._parts: dict[int, Floats] = {}
        for shard in np.unique(self._owners).tolist():
            rows = where(self._owners == shard)
            self._within[rows] = np.arange(len(rows))
            self._parts[shard] = _checked(arrays[f"vectors.{shard}"], len(rows), dimension)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array | slice) -> Floats:
        owners, within = self._owners[rows], self._within[rows]
        vectors = np.empty((len(owners), self.shape[1]), np.float32)
        for shard, part in self._parts.items():
            vectors[owners == shard] = part[within[owners == shard]]
        return vectors


def _blocks(vectors: FrozenVectors, count: int, rows: Array | None) -> Blocks:
    cuts = list(spans(count, block_rows(vectors.dimension)))
    return Blocks(
        np.float32,
        (count, vectors.dimension),
        lambda: (vectors.take(cut if rows is None else rows[cut]) for cut in cuts),
    )


def _checked(vectors: Array, count: int, dimension: int) -> Floats:
    if vectors.shape != (count, dimension):
        raise ValueError(f"vectors of shape {vectors.shape} instead of {(count, dimension)}")
    return vectors
