"""Any number of captured engines in one checkpoint of three files.

An engine is the length of its header, the header, and its arrays, each padded to 8 bytes. The
header holds the capture's metadata and the arrays' types and shapes, whatever those are.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import msgpack
import numpy as np

from stream_cluster.base.errors import CheckpointError
from stream_cluster.base.types import Array
from stream_cluster.engine.capture import Capture
from stream_cluster.state.checkpoint import Blocks, write_checkpoint

FORMAT = 1
_WORD = 8
_PLAIN_KINDS = "biufSU"


def packed(capture: Capture) -> Iterator[Array]:
    """One engine's bytes, a block at a time."""
    meta, arrays = capture.contents()
    types = {name: np.dtype(array.dtype).newbyteorder("<") for name, array in arrays.items()}
    entries = [(name, types[name].str, array.shape) for name, array in arrays.items()]
    header = msgpack.packb([meta, entries], default=lambda number: number.item())
    padding = bytes(-len(header) % _WORD)
    yield np.frombuffer(len(header).to_bytes(_WORD, "little") + header + padding, np.uint8)
    for name, array in arrays.items():
        for part in array.parts() if isinstance(array, Blocks) else [array]:
            yield np.ascontiguousarray(part, types[name]).reshape(-1).view(np.uint8)
        if missing := -math.prod(array.shape) * types[name].itemsize % _WORD:
            yield np.zeros(missing, np.uint8)


def unpacked(data: Array) -> tuple[dict[str, Any], dict[str, Array]]:
    """What `restore` takes. The arrays are views of `data`."""
    try:
        end = _WORD + int.from_bytes(data[:_WORD].tobytes(), "little")
        meta, entries = msgpack.unpackb(data[_WORD:end].tobytes(), strict_map_key=False)
        arrays = {}
        for name, type_name, shape in entries:
            start, dtype = end + -end % _WORD, np.dtype(type_name)
            if dtype.kind not in _PLAIN_KINDS:
                raise ValueError(f"{name} is not a plain array")
            end = start + math.prod(shape) * dtype.itemsize
            arrays[name] = data[start:end].view(dtype).reshape(shape)
    except (TypeError, ValueError) as error:
        raise _not_whole(error) from error
    return meta, arrays


@dataclass(frozen=True, slots=True)
class SpacesCapture:
    """A consistent copy of every space, which can be written while they go on."""

    meta: dict[str, Any]
    engines: Callable[[], Iterable[Iterable[Array]]]  # Packed, in the order of `meta["spaces"]`.

    def write(self, path: str | os.PathLike[str]) -> None:
        size, ends = [0], np.zeros(len(self.meta["spaces"]), np.int64)

        def parts() -> Iterator[Array]:
            for number, engine in enumerate(self.engines()):
                for part in engine:
                    size[0] += len(part)
                    yield part
                ends[number] = size[0]

        # The writer takes the arrays in order, and reads a shape only after the parts.
        engines = Blocks(np.uint8, cast(tuple[int], size), parts)
        meta = {"spaces_format": FORMAT, **self.meta}
        write_checkpoint(path, meta, {"engines": engines, "engine_ends": ends})


def holds_spaces(meta: Mapping[str, Any]) -> bool:
    return "spaces_format" in meta


def stored_engines(meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Each space's packed engine, still on disk."""
    if not isinstance(version := meta["spaces_format"], int) or version > FORMAT:
        raise CheckpointError(
            f"This checkpoint has spaces format {version}, and this release reads up to {FORMAT}. "
            "Upgrade stream-cluster to open it."
        )
    try:
        ends = arrays["engine_ends"].tolist()
        places = zip(meta["spaces"], [0, *ends][:-1], ends, strict=True)
        return {name: arrays["engines"][start:end] for name, start, end in places}
    except (KeyError, TypeError, ValueError) as error:
        raise _not_whole(error) from error


def _not_whole(error: Exception) -> CheckpointError:
    return CheckpointError(
        f"This checkpoint does not hold whole spaces ({error!r}). Use an earlier one."
    )
