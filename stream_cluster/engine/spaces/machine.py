"""How much memory the spaces on one machine may take."""

import socket
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_PROCESS_BYTES = 512 << 20  # The interpreter, its libraries, and a batch on its way.
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# By the controller's name in _OWN_GROUPS, which is empty in version 2.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


class Machine(NamedTuple):
    name: str
    memory: int  # In bytes; in a container, its limit.
    processes: int = 1  # That hold spaces.

    def room(self, max_memory: int | None) -> int:
        """By default half is left free, for redraws, checkpoints, exports and rebuilds."""
        if max_memory is not None:
            return min(max_memory, self.memory)
        return max(self.memory // 8, (self.memory - self.processes * _PROCESS_BYTES) // 2)


def this_machine() -> Machine:
    return Machine(socket.gethostname(), min([psutil.virtual_memory().total, *_group_limits()]))


def _group_limits() -> list[int]:
    """Those of this process's control group and of the groups above it."""
    limits = []
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in _LIMIT_FILES else ():
            with suppress(OSError, ValueError):  # It is not mounted here, or says "max".
                file = _GROUPS / controller / folder / _LIMIT_FILES[controller]
                limits.append(int(file.read_text()))
    return limits
