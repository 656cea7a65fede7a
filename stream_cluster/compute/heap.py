"""Give freed memory back to the system.

glibc keeps the gaps that growing arrays, checkpoints and exports leave in its heap, and each thread
has a heap of its own. With a large window they add up to hundreds of megabytes.
"""

import ctypes
import sys

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_free_memory() -> None:
    if _trim is not None:
        _trim(ctypes.c_size_t(0))


class PeriodicRelease:
    """Released pages cost a fault when they are used again, so this is not done on every change."""

    def __init__(self, every: int) -> None:
        self._every, self._changes = every, 0

    def count(self, changes: int) -> None:
        self._changes += changes
        if self._changes >= self._every:
            self._changes = 0
            release_free_memory()
