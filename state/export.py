"""An export: a folder of tables and a manifest, which appears whole or not at all.

Tables arrive as blocks of rows and leave as they arrive, so memory does not follow their length.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.state.atomic import (
    atomic_folder,
    remove_folder,
    remove_partial_folders,
    surviving_folder,
)

if TYPE_CHECKING:
    import pyarrow as pa

FORMATS = ("parquet", "jsonl", "csv")
VERSION = 1

_MANIFEST = "manifest.json"
_KIND = "stream-cluster export"
_MAX_MANIFEST_BYTES = 1 << 20
_SERIES_NAME = re.compile(r"export-([0-9]{8,})")


class Table(NamedTuple):
    """`columns` maps each name to a type of `tables.TYPES`, in the blocks' order."""

    columns: Mapping[str, str]
    blocks: Iterable[pa.RecordBatch]


def check_format(format: object) -> None:
    if not isinstance(format, str) or format not in FORMATS:
        raise InputError(f"The export format is {format!r}; choose parquet, jsonl or csv.")


def write_export(
    path: str | os.PathLike[str], facts: Mapping[str, Any], tables: Mapping[str, Table], format: str
) -> None:
    """Replace an earlier export at `path`, but no folder that holds anything else."""
    from stream_cluster.state.tables import write_table

    check_format(format)
    with atomic_folder(path, kind="export", replaceable=_holds_only_an_export) as folder:
        listed = {}
        for name, table in tables.items():
            file = folder / f"{name}.{format}"
            listed[name] = {
                "file": file.name,
                "rows": write_table(file, format, table.columns, table.blocks),
                "bytes": file.stat().st_size,
                "sha256": _sha256(file),
                "columns": dict(table.columns),
            }
        manifest = {
            "kind": _KIND,
            "version": VERSION,
            "format": format,
            "created": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            **facts,
            "tables": listed,
        }
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        (folder / _MANIFEST).write_bytes(orjson.dumps(manifest, option=options))


def find_export(path: str | os.PathLike[str]) -> Path | None:
    """`path` if it is an export, the newest one in it if it is a schedule's folder, else None."""
    folder = surviving_folder(path)
    if _manifest(folder) is not None:
        return folder
    return next((f for _, f in reversed(_series(folder)) if _manifest(f) is not None), None)


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest, once every file is seen to match it."""
    manifest = _manifest(folder)
    if manifest is None:
        raise CheckpointError(f"{folder} is not an export: it has no readable {_MANIFEST}.")
    if manifest.get("version") != VERSION:
        raise CheckpointError(
            f"{folder} is an export of version {manifest.get('version')!r}, and this release "
            f"reads version {VERSION}. Upgrade stream-cluster."
        )
    try:
        for table in manifest["tables"].values():
            file = folder / Path(table["file"]).name
            if _sha256(file) != table["sha256"]:
                raise CheckpointError(f"{file} was changed or damaged. Export it again.")
    except (OSError, KeyError, TypeError, AttributeError) as error:
        raise CheckpointError(f"{folder} is incomplete ({error}). Export it again.") from error
    return manifest


def read_exported_table(folder: Path, manifest: Mapping[str, Any], name: str) -> pa.Table:
    from stream_cluster.state.tables import read_table

    table = manifest["tables"][name]
    return read_table(folder / Path(table["file"]).name, manifest["format"], table["columns"])


def next_in_series(parent: Path) -> Path:
    newest = max((number for number, _ in _series(parent)), default=0)
    return parent / f"export-{newest + 1:08d}"


def trim_series(parent: Path, keep: int) -> None:
    """Delete all but the newest `keep`; one that somebody added files to is theirs, and stays."""
    remove_partial_folders(parent)
    for _, folder in _series(parent)[:-keep]:
        if not folder.is_symlink() and _holds_only_an_export(folder):
            remove_folder(folder)


def _series(parent: Path) -> list[tuple[int, Path]]:
    matches = ((_SERIES_NAME.fullmatch(entry.name), entry) for entry in parent.glob("export-*"))
    return sorted((int(match[1]), entry) for match, entry in matches if match)


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        with (folder / _MANIFEST).open("rb") as file:
            manifest = orjson.loads(file.read(_MAX_MANIFEST_BYTES))
    except (OSError, orjson.JSONDecodeError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("kind") == _KIND else None


def _holds_only_an_export(folder: Path) -> bool:
    manifest = _manifest(folder)
    if manifest is None or not isinstance(manifest.get("tables"), dict):
        return False
    ours = {f"{name}.{manifest.get('format')}" for name in manifest["tables"]}
    return {entry.name for entry in folder.iterdir()} <= ours | {_MANIFEST, ".DS_Store"}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
