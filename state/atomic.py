"""Write a folder so that a crash leaves the old one or the new one, never a mixture.

Order: fill a hidden folder beside the target, fsync it, swap it in, fsync the parent, delete the
old one. A crash before the swap leaves only the hidden folder, which the next write removes.
"""

import ctypes
import errno
import glob
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from stream_cluster.base.errors import CheckpointError

try:
    from fcntl import LOCK_EX, LOCK_NB, flock
except ImportError:  # Windows, where folders go unlocked, as they do on NFS.
    flock = None  # type: ignore[assignment]

T = TypeVar("T")

_PARTIAL = ".partial-"
_AT_FDCWD = -100
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS.


@contextmanager
def atomic_folder(
    path: str | os.PathLike[str], *, kind: str, replaceable: Callable[[Path], bool]
) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` if the block ends without an error.

    A folder that already holds something is replaced only if `replaceable` recognises it as an
    earlier `kind` ("checkpoint", "export"). OSErrors become CheckpointErrors.
    """
    target = Path(path).resolve()
    try:
        refuse_foreign(target, kind, replaceable)
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_partial_folders(target.parent, target.name)
        with _partial_folder(target) as partial:
            yield partial
            for entry in (*partial.rglob("*"), partial):
                sync(entry)
            refuse_foreign(target, kind, replaceable)
            _swap_in(partial, target)
    except OSError as error:
        raise CheckpointError(
            f"Cannot write the {kind} {path}: {error.strerror or error}. Check the free space "
            f"and permissions there; any earlier {kind} is still whole."
        ) from error


def surviving_folder(path: str | os.PathLike[str]) -> Path:
    """`path`, or its old contents if a crash fell between the two renames of `_swap_in`."""
    folder = Path(path)
    if not folder.exists() and (aside := _set_aside(folder.resolve())).is_dir():
        return aside
    return folder


def read_whole(path: str | os.PathLike[str], read: Callable[[Path], T]) -> T:
    """`read` a folder without a lock, and again if it failed because a writer came between."""
    while True:
        before = _version(path)
        try:
            return read(surviving_folder(path))
        except (CheckpointError, OSError):
            if _version(path) == before:
                raise


def _version(path: str | os.PathLike[str]) -> object:
    with suppress(OSError):
        folder = surviving_folder(path)
        status = folder.stat()
        return status.st_ino, status.st_ctime_ns, sorted(folder.iterdir())
    return None


def remove_folder(folder: Path) -> None:
    """Delete a folder so that it is never seen half gone under its own name."""
    doomed = _partial_name(folder)
    folder.rename(doomed)
    shutil.rmtree(doomed, ignore_errors=True)


def remove_partial_folders(parent: Path, name: str | None = None) -> None:
    """Delete what crashed writers left; a live writer holds a lock on its folder."""
    for partial in parent.glob(f".{'*' if name is None else glob.escape(name)}{_PARTIAL}*"):
        with suppress(OSError), locked(partial):
            shutil.rmtree(partial)


def sync(path: Path) -> None:
    """Force a file, or a folder's list of names, to the disk."""
    if os.name == "nt" and path.is_dir():  # It cannot be opened there.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def refuse_foreign(target: Path, kind: str, replaceable: Callable[[Path], bool]) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise CheckpointError(
            f"{target} is a file, and the {kind} is a folder. Choose another path, or delete it."
        )
    if any(target.iterdir()) and not replaceable(target):
        raise CheckpointError(
            f"{target} holds files that belong to no earlier {kind}, and writing would replace "
            "the whole folder. Choose a new or empty folder."
        )


@contextmanager
def _partial_folder(target: Path) -> Iterator[Path]:
    partial = _partial_name(target)
    partial.mkdir()
    try:
        with locked(partial):
            yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Raises BlockingIOError if it is locked already. A forked child shares the lock."""
    if flock is None:
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            flock(descriptor, LOCK_EX | LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):  # Any other: NFS cannot lock a folder.
                raise
        yield
    finally:
        os.close(descriptor)


def _partial_name(target: Path) -> Path:
    return target.with_name(f".{target.name}{_PARTIAL}{secrets.token_hex(4)}")


def _set_aside(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def _swap_in(partial: Path, target: Path) -> None:
    aside = _set_aside(target)
    if not target.exists():
        partial.rename(target)
    elif not _exchange(partial, target):
        shutil.rmtree(aside, ignore_errors=True)
        target.rename(aside)
        try:
            partial.rename(target)
        except OSError:
            aside.rename(target)
            raise
    sync(target.parent)
    shutil.rmtree(aside, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system and the file system can."""
    libc = ctypes.CDLL(None if os.name == "posix" else "msvcrt")
    one, other = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return bool(libc.renamex_np(one, other, _EXCHANGE) == 0)
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _EXCHANGE) == 0)
    return False
