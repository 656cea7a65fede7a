"""A service's state folder: one writer, and its two newest checkpoints.

    lock                      held while a service runs
    checkpoint-000000000042/  numbered in the order written

The older checkpoint is the fallback, so it goes only once a newer one is safely on the disk.
"""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from stream_cluster.base.errors import CheckpointError
from stream_cluster.state.atomic import read_whole, remove_folder, remove_partial_folders
from stream_cluster.state.checkpoint import looks_like_checkpoint

T = TypeVar("T")

_CHECKPOINT = re.compile(r"checkpoint-(\d{12})")
_log = logging.getLogger(__name__)


def checkpoints_in(folder: Path) -> list[Path]:
    """A state folder's checkpoints, newest first."""
    found = (entry for entry in folder.iterdir() if _CHECKPOINT.fullmatch(entry.name))
    return sorted(found, reverse=True)


def load_newest(path: str | os.PathLike[str], load: Callable[[Path], T]) -> T:
    """`load` a checkpoint, or the newest sound checkpoint of a state folder.

    It takes no lock, so it works beside a running service or a save.
    """

    def newest(folder: Path) -> T:
        if looks_like_checkpoint(folder):
            return load(folder)
        if candidates := checkpoints_in(folder):
            return _load_first_sound(candidates, load)
        raise CheckpointError(
            f"{path} holds no checkpoint. Give a folder written by engine.save(), or the "
            "--state-dir of a service."
        )

    try:
        return read_whole(path, newest)
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise CheckpointError(
            f"Cannot open {path}: {error.strerror}. Give a checkpoint or a state folder."
        ) from error


def _load_first_sound(candidates: list[Path], load: Callable[[Path], T]) -> T:
    faults: list[str] = []
    for candidate in candidates:
        try:
            loaded = load(candidate)
        except CheckpointError as error:
            faults.append(str(error))
            continue
        for fault in faults:
            _log.warning("Falling back to %s. %s", candidate.name, fault)
        return loaded
    raise CheckpointError(" ".join(faults))


class StateFolder:
    """The writer's view of a state folder, locked from construction until `close`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._lock = FileLock(self.path / "lock", blocking=False, thread_local=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if looks_like_checkpoint(self.path):
                raise CheckpointError(
                    f"{path} is a single checkpoint, not a state folder. Give the folder that "
                    "holds checkpoint-* folders, or a new one."
                )
            self._lock.acquire()
        except Timeout:
            raise CheckpointError(
                f"Another process is using the state folder {path}. Stop it, or give this one "
                "a folder of its own."
            ) from None
        except OSError as error:
            raise CheckpointError(
                f"Cannot use {path} as a state folder: {error.strerror or error}."
            ) from error
        remove_partial_folders(self.path)

    def checkpoints(self) -> list[Path]:
        return checkpoints_in(self.path)

    def add(self, write: Callable[[Path], None], *, fallback: Path | None) -> Path:
        """Write the next checkpoint, then drop all the others but `fallback`.

        The caller names the fallback because the newest on disk may be one that failed to load.
        """
        earlier = self.checkpoints()
        number = int(earlier[0].name.removeprefix("checkpoint-")) + 1 if earlier else 0
        path = self.path / f"checkpoint-{number:012d}"
        write(path)
        for old in earlier:
            if old != fallback:
                try:
                    remove_folder(old)
                except OSError as error:
                    _log.warning("Cannot delete the old checkpoint %s: %s", old, error)
        return path

    def close(self) -> None:
        self._lock.release()
