"""A checkpoint: metadata and named arrays in a folder, every byte under a checksum.

`checkpoint.msgpack` is the magic line, a msgpack manifest, and the XXH3-64 of both. That envelope
never changes, so any release can tell a newer format from a damaged file. Each array is a file of
raw little-endian values in C order. Nothing in a checkpoint is ever executed.
"""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import xxhash
from numpy.typing import DTypeLike

from stream_cluster.base.errors import CheckpointError
from stream_cluster.base.types import Array
from stream_cluster.state.atomic import atomic_folder, refuse_foreign, surviving_folder

FORMAT = 1
MANIFEST = "checkpoint.msgpack"

_MAGIC = b"stream-cluster checkpoint\n"
_CHECKSUM_BYTES = 8
_PIECE_BYTES = 4 << 20
_ARRAY_FILE = re.compile(r"\d+-[\w.-]*\.array", re.ASCII)
_PLAIN_KINDS = "biufSU"


@dataclass(frozen=True, slots=True)
class Blocks:
    """An array too large to build: `parts()` yields its rows, in order, a block at a time."""

    dtype: DTypeLike
    shape: tuple[int, ...]
    parts: Callable[[], Iterable[Array]]


def write_checkpoint(
    path: str | os.PathLike[str], meta: dict[str, Any], arrays: Mapping[str, Array | Blocks]
) -> None:
    """Write the folder `path` atomically, replacing an earlier checkpoint but nothing else."""
    with atomic_folder(path, kind="checkpoint", replaceable=_holds_only_our_files) as folder:
        entries = {}
        for number, (name, array) in enumerate(arrays.items()):
            plain_name = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
            entries[name] = _write_array(folder / f"{number}-{plain_name}.array", array)
        manifest = {"format": FORMAT, "meta": meta, "arrays": entries}
        content = _MAGIC + msgpack.packb(manifest, default=_plain_number)
        (folder / MANIFEST).write_bytes(content + xxhash.xxh3_64_digest(content))


def check_target(path: str | os.PathLike[str]) -> None:
    """Refuse now a path that `write_checkpoint` would refuse to replace."""
    refuse_foreign(Path(path).resolve(), "checkpoint", _holds_only_our_files)


def read_checkpoint(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The metadata and the arrays, memory-mapped read-only and verified."""
    folder = surviving_folder(path)
    manifest = _read_manifest(folder)
    arrays = {}
    for name, entry in manifest["arrays"].items():
        try:
            arrays[name] = _read_array(folder, entry)
        except (KeyError, TypeError, ValueError) as error:
            raise _damaged(folder, f"the manifest's entry for {name!r} is malformed") from error
    # Only now, with every file held open, so that a save meanwhile cannot take one away.
    for name, entry in manifest["arrays"].items():
        if xxhash.xxh3_64_digest(arrays[name].reshape(-1).view(np.uint8).data) != entry.get("xxh3"):
            raise _damaged(folder, f"{entry['file']} does not match its checksum")
    return manifest["meta"], arrays


def looks_like_checkpoint(folder: Path) -> bool:
    """True also for a damaged one, so that reading it can say what is wrong."""
    return folder.is_dir() and any(_is_our_file(entry.name) for entry in folder.iterdir())


def _is_our_file(name: str) -> bool:
    return name == MANIFEST or _ARRAY_FILE.fullmatch(name) is not None


def _holds_only_our_files(folder: Path) -> bool:
    return all(_is_our_file(entry.name) for entry in folder.iterdir())


def _plain_number(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"A checkpoint's metadata cannot hold {type(value).__name__}.")


def _write_array(file: Path, array: Array | Blocks) -> dict[str, Any]:
    dtype = np.dtype(array.dtype).newbyteorder("<")
    if dtype.kind not in _PLAIN_KINDS:
        raise TypeError(f"A checkpoint cannot hold an array of {dtype}.")
    checksum = xxhash.xxh3_64()
    with file.open("wb") as stream:
        for part in array.parts() if isinstance(array, Blocks) else [array]:
            for piece in _pieces(part, dtype):
                checksum.update(piece)
                stream.write(piece)
        written = stream.tell()
    shape = [int(length) for length in array.shape]
    if written != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"The parts of {file.name} hold {written} bytes, not {shape} of {dtype}.")
    return {"file": file.name, "dtype": dtype.str, "shape": shape, "xxh3": checksum.digest()}


def _pieces(part: Array, dtype: np.dtype[Any]) -> Iterator[memoryview]:
    """Small contiguous pieces, so that a strided or converted array is never copied whole."""
    rows = np.atleast_1d(part)
    if rows.size == 0:
        return
    step = max(1, _PIECE_BYTES // (rows.size // len(rows) * dtype.itemsize))
    for start in range(0, len(rows), step):
        piece = np.ascontiguousarray(rows[start : start + step], dtype)
        yield piece.reshape(-1).view(np.uint8).data


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        if not looks_like_checkpoint(folder):
            what = "holds no checkpoint" if folder.exists() else "does not exist"
            raise CheckpointError(f"{folder} {what}. Give a folder written by engine.save().")
        stored = (folder / MANIFEST).read_bytes()
    except OSError as error:
        raise _unreadable(folder, MANIFEST, error) from error
    content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
    if not content.startswith(_MAGIC) or xxhash.xxh3_64_digest(content) != checksum:
        raise _damaged(folder, f"{MANIFEST} does not match its checksum")
    try:
        manifest: dict[str, Any] = msgpack.unpackb(content[len(_MAGIC) :], strict_map_key=False)
        if manifest["format"] > FORMAT:
            raise CheckpointError(
                f"The checkpoint {folder} has format {manifest['format']}, newer than this "
                f"release can read ({FORMAT}). Upgrade stream-cluster."
            )
        if not (isinstance(manifest["meta"], dict) and isinstance(manifest["arrays"], dict)):
            raise TypeError("meta and arrays must be maps")
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(folder, f"{MANIFEST} is malformed") from error
    return manifest


def _read_array(folder: Path, entry: dict[str, Any]) -> Array:
    name, dtype, shape = entry["file"], np.dtype(entry["dtype"]), tuple(entry["shape"])
    if not _ARRAY_FILE.fullmatch(name) or dtype.kind not in _PLAIN_KINDS:
        raise ValueError("not a plain array inside the folder")
    expected = math.prod(shape) * dtype.itemsize
    try:
        with (folder / name).open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if size != expected:
                raise _damaged(folder, f"{name} has {size} bytes instead of {expected}")
            if size == 0:  # An empty file cannot be mapped.
                return np.frombuffer(b"", dtype).reshape(shape)
            return np.asarray(np.memmap(stream, dtype, mode="r")).reshape(shape)
    except OSError as error:
        raise _unreadable(folder, name, error) from error


def _unreadable(folder: Path, name: str, error: OSError) -> CheckpointError:
    if isinstance(error, FileNotFoundError):
        return _damaged(folder, f"{name} is missing")
    return CheckpointError(f"Cannot read {folder / name}: {error.strerror or error}.")


def _damaged(folder: Path, fault: str) -> CheckpointError:
    return CheckpointError(
        f"The checkpoint {folder} is damaged: {fault}. Use an earlier checkpoint or a backup."
    )
