"""Open a checkpoint or a state folder to look at it. Nothing there is locked or changed."""

from pathlib import Path
from typing import Any, NamedTuple

from stream_cluster.base.errors import InputError
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.state.export import find_export
from stream_cluster.state.folder import load_newest


class Saved(NamedTuple):
    checkpoint: Path
    bytes: int
    snapshot: Snapshot
    settings: dict[str, Any]
    items_seen: int
    service: dict[str, Any] | None  # What `run` keeps beside the engine.


def open_saved(source: Path) -> Saved:
    if source.is_file():
        raise InputError(
            f"{source} is a file. Give a folder written by engine.save(), or a service's "
            "--state-dir. To cluster a data file, use `stream-cluster cluster`."
        )
    if find_export(source) is not None:
        raise InputError(
            f"{source} holds an export, not a checkpoint. Give a folder written by "
            "engine.save(), or a service's --state-dir."
        )
    return load_newest(source, _open_checkpoint)


def _open_checkpoint(folder: Path) -> Saved:
    engine, extra = Engine.load_with_extra(folder)
    with engine:
        return Saved(
            checkpoint=folder,
            bytes=_size(folder),
            snapshot=engine.snapshot(),
            settings=engine.get_params(),
            items_seen=engine.n_items_seen_,
            service=extra.get("service"),
        )


def _size(folder: Path) -> int:
    try:
        return sum(file.stat().st_size for file in folder.iterdir())
    except FileNotFoundError:  # A running service has just dropped it.
        return 0
