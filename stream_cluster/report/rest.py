"""Hold work to a share of the time: after it comes a rest of many times its CPU time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Rest:
    def __init__(self, factor: int, *, adds_up: bool = False) -> None:
        """Work that is done during a rest starts it anew, or lengthens it if it `adds_up`."""
        self._factor, self._adds_up, self._until = factor, adds_up, 0.0

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._until

    @property
    def owed(self) -> float:
        """The seconds of work that have yet to be rested for."""
        return max(0.0, self._until - time.monotonic()) / self._factor

    @contextmanager
    def earned(self) -> Iterator[None]:
        started = time.thread_time()
        try:
            yield
        finally:
            work = time.thread_time() - started + (self.owed if self._adds_up else 0)
            self._until = time.monotonic() + self._factor * work
