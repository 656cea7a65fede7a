"""An engine as named arrays and metadata, and back.

Only live items and the lessons' examples are written, so nothing of a removed item remains.

The hnswlib index is not stored but rebuilt on load: its file would keep removed vectors, and is
neither portable nor safe to read.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from stream_cluster.base.conversions import objects
from stream_cluster.base.errors import CheckpointError, InputError, StreamClusterError
from stream_cluster.base.settings import EMBEDDED, Settings
from stream_cluster.base.types import Array, ItemId
from stream_cluster.clusters.corrections import Corrections
from stream_cluster.clusters.history import History
from stream_cluster.clusters.partition import Partition
from stream_cluster.clusters.views import FrozenGraph
from stream_cluster.compute.arrays import spans
from stream_cluster.compute.workers import serial_blas
from stream_cluster.engine.capture_vectors import stored_vectors, vector_arrays
from stream_cluster.engine.core import Core
from stream_cluster.neighbors.links import LinkArrays
from stream_cluster.state.checkpoint import Blocks, write_checkpoint
from stream_cluster.window import Window

FORMAT = 2
_ROWS_AT_ONCE = 1 << 14  # Short enough for other threads to get their turn.

Arrays = dict[str, Array | Blocks]


class Capture:
    """A consistent copy, quick to take, that can be written while the engine goes on."""

    def __init__(self, core: Core, extra: dict[str, Any]) -> None:
        window, partition, rows = core.window, core.partition, core.window.items.rows()
        self._graph = graph = FrozenGraph(core.live, rows, 1, whole=True)
        self._ids, self._metadata = window.items.ids[rows], window.items.metadata[rows]
        self._times = window.items.times[rows]
        self._labels, self._groups = partition.labels[graph.slots], partition.groups[graph.slots]
        self._history, self._shards = core.memory.history, core.settings.shards
        self._meta: dict[str, Any] = {
            "engine_format": FORMAT,
            "settings": {k: v for k, v in asdict(core.settings).items() if k not in EMBEDDED},
            "sequence": core.sequence,
            "typical_distance": core.typical_distance,
            "clock": window.clock,
            "advanced": window.advanced,
            "id_kind": window.id_kind,
            "dimension": window.dimension,
            "items_seen": window.items_seen,
            "partition": partition.record(),
            "captions": core.memory.captions.record(),
            "corrections": core.corrections.record(),
            "extra": extra,
        }

    def write(self, path: str | os.PathLike[str]) -> None:
        write_checkpoint(path, *self.contents())

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        graph = self._graph
        arrays: Arrays = {
            **vector_arrays(graph.stored, graph.size, self._shards),
            "keys": graph.keys,
            "neighbors": graph.neighbors,
            "distances": graph.distances,
            "reach": graph.reach,
            "horizon": graph.horizon,
            "labels": self._labels,
            "groups": self._groups,
            "item_points": graph.item_points,
            "times": self._times,
            **_ragged("metadata", self._metadata),
        }
        arrays |= _ragged("ids", self._ids) if self._ids.dtype == object else {"ids": self._ids}
        return {**self._meta, "history": self._history.record()}, arrays

    def questions(self, count: int) -> list[tuple[ItemId, ItemId]]:
        """Choosing them is slow, so it is done on this copy, and keeps no caller waiting."""
        graph, meta, window = self._graph, self._meta, Window(None, None)
        if graph.size == 0:
            return []
        window.id_kind = meta["id_kind"]
        window.restore(self._ids, graph.item_points, graph.keys, self._times, self._metadata)
        partition = Partition(window, meta["partition"]["smallest"])
        partition.restore(meta["partition"], self._labels, self._groups)
        corrections = Corrections(window, partition)
        corrections.restore(meta["corrections"])
        return corrections.questions(graph, count)

    def in_memory(self) -> tuple[dict[str, Any], dict[str, Array]]:
        meta, arrays = self.contents()
        return meta, {name: _whole(array) for name, array in arrays.items()}


def restore(
    meta: dict[str, Any], arrays: Mapping[str, Array], overrides: dict[str, Any]
) -> tuple[Core, dict[str, Any]]:
    """The engine's core, and the `extra` it was captured with."""
    if "spaces_format" in meta:
        raise InputError(
            "This checkpoint holds spaces. Open it with Spaces.load(path), and take one as "
            "spaces[name]."
        )
    if not isinstance(version := meta.get("engine_format"), int) or version > FORMAT:
        raise CheckpointError(
            f"This checkpoint has engine format {version}, and this release reads up to {FORMAT}. "
            "Upgrade stream-cluster to open it."
        )
    try:
        core = Core(Settings.checked(meta["settings"] | EMBEDDED | overrides))
        with serial_blas():
            _fill(core, meta, arrays)
        if core.settings.granularity != meta["settings"]["granularity"]:
            core.live.unsettle()
    except StreamClusterError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise CheckpointError(
            f"This checkpoint does not hold a whole engine ({error!r}). Use an earlier one."
        ) from error
    return core, meta["extra"]


def _fill(core: Core, meta: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    window = core.window
    core.sequence, core.typical_distance = meta["sequence"], meta["typical_distance"]
    window.clock, window.id_kind = meta["clock"], meta["id_kind"]
    window.dimension, window.items_seen = meta["dimension"], meta["items_seen"]
    window.advanced = meta.get("advanced", window.advanced)
    if window.id_kind == "str":
        ids = objects([text.decode() for text in _split("ids", arrays)])
    else:
        ids = np.array(arrays["ids"], np.int64)
    metadata = objects([packed or None for packed in _split("metadata", arrays)])
    points, keys = np.array(arrays["item_points"], np.int32), np.array(arrays["keys"], np.int64)
    links = LinkArrays(*(arrays[name] for name in LinkArrays._fields))
    vectors = stored_vectors(arrays, window.dimension or 1)
    # Compiled code trusts these as positions in memory.
    if len(points) and not (
        0 <= points.min() <= points.max() < len(keys) == len(vectors)
        and -1 <= links.neighbors.min() <= links.neighbors.max() < len(keys)
    ):
        raise ValueError("links point outside the window")
    window.restore(ids, points, keys, arrays["times"], metadata)
    core.partition.restore(meta["partition"], arrays["labels"], arrays["groups"])
    core.memory.restore(History.from_record(meta["history"]))
    core.memory.captions.restore(meta.get("captions", {}))
    core.corrections.restore(meta["corrections"])
    if window.dimension is not None:
        core.live = live = core.new_graph(window.dimension)
        ranks = window.points.oldest_copy
        live.graph.restore(links, vectors, ranks)
        live.first_level.update(
            np.arange(len(keys), dtype=np.int32), live.graph.links.arrays, ranks
        )


def _ragged(name: str, values: Array) -> Arrays:
    """Byte strings end to end, and where each ends. Text is UTF-8, and None is empty."""

    def encoded(span: slice) -> list[bytes]:
        return [v.encode() if isinstance(v, str) else v or b"" for v in values[span]]

    blocks, ends = list(spans(len(values), _ROWS_AT_ONCE)), np.empty(len(values), np.int64)
    for span in blocks:
        ends[span] = list(map(len, encoded(span)))

    def parts() -> Iterator[Array]:
        return (np.frombuffer(b"".join(encoded(span)), np.uint8) for span in blocks)

    return {name: Blocks(np.uint8, (int(ends.sum()),), parts), f"{name}_ends": ends.cumsum()}


def _split(name: str, arrays: Mapping[str, Array]) -> Iterator[bytes]:
    data, ends = arrays[name].tobytes(), arrays[f"{name}_ends"].tolist()
    return (data[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _whole(array: Array | Blocks) -> Array:
    if not isinstance(array, Blocks):
        return array
    return np.concatenate([np.empty((0, *array.shape[1:]), array.dtype), *array.parts()])
