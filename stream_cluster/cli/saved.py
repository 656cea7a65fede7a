"""Open a checkpoint or a state folder to look at it. Nothing there is locked or changed."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.engine.spaces.engines import Engines, load_engines
from stream_cluster.engine.spaces.packing import holds_spaces
from stream_cluster.state.checkpoint import read_checkpoint
from stream_cluster.state.export import find_export
from stream_cluster.state.folder import load_newest

_NAMES_SHOWN = 8


class Saved(NamedTuple):
    checkpoint: Path
    bytes: int
    snapshot: Snapshot
    settings: dict[str, Any]
    items_seen: int
    service: dict[str, Any] | None  # What `run` keeps beside the engine.


class SpaceNeededError(InputError):
    """The source holds spaces, and none of them was named."""


def open_saved(source: Path, space: str | None = None, text_field: str | None = None) -> Saved:
    settings = {} if text_field is None else {"text_field": text_field}

    def open_checkpoint(folder: Path) -> Saved:
        engines, extra = load_engines(folder, only=[space], **settings)
        with closing(engines):
            engine = engines.get(space)
            if engine is None:
                meta, _ = read_checkpoint(folder)
                raise _no_such_space(source, space, meta["spaces"] if holds_spaces(meta) else None)
            return Saved(
                checkpoint=folder,
                bytes=folder_size(folder),
                snapshot=engine.snapshot(),
                settings=engine.get_params(),
                items_seen=engine.n_items_seen_,
                service=extra.get("service"),
            )

    _check_source(source)
    return load_newest(source, open_checkpoint)


def open_engines(source: Path) -> tuple[Path, Engines, dict[str, Any]]:
    """The checkpoint that was read, all that it holds, and its `extra`."""
    _check_source(source)
    return load_newest(source, lambda folder: (folder, *load_engines(folder)))


def chosen_engine(engines: Engines, space: str | None, source: Path) -> Engine:
    engine = engines.get(space)
    if engine is None:
        raise _no_such_space(source, space, engines.names() if engines.spaced else None)
    return engine


def folder_size(folder: Path) -> int:
    try:
        return sum(file.stat().st_size for file in folder.iterdir())
    except FileNotFoundError:  # A running service has just dropped it.
        return 0


def _check_source(source: Path) -> None:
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


def _no_such_space(
    source: Path, space: str | None, names: Sequence[SpaceName] | None
) -> InputError:
    if names is None:
        return InputError(f"{source} has no spaces. Leave out --space.")
    listed = ", ".join(map(repr, names[:_NAMES_SHOWN])) or "none"
    listed += f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    if space is None:
        return SpaceNeededError(f"{source} holds spaces. Name one with --space; it has {listed}.")
    return InputError(f"{source} has no space {space!r}. It has {listed}.")
