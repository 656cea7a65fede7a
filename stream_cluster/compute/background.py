"""One piece of work on a thread of its own, which can be called off."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

from stream_cluster.compute.cancelling import Cancelled, cancellation

T = TypeVar("T")

_running: dict[threading.Thread, threading.Event] = {}


class Background(Generic[T]):
    """It is called off when nobody holds it any more, and when the program ends."""

    def __init__(self, run: Callable[[], T], name: str) -> None:
        self._outcome: Future[T] = Future()
        self._cancel, self._process = threading.Event(), os.getpid()
        self._thread = threading.Thread(
            target=_work, args=(run, self._outcome, self._cancel), name=name, daemon=True
        )
        _running[self._thread] = self._cancel
        weakref.finalize(self, self._cancel.set)
        self._thread.start()

    @property
    def is_lost(self) -> bool:
        """Its thread stayed behind at a fork."""
        return self._process != os.getpid()

    @property
    def is_done(self) -> bool:
        return not self.is_lost and self._outcome.done()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def result(self) -> T:
        """Waits for it, and raises what it raised."""
        return self._outcome.result()

    def cancel(self) -> None:
        if not self.is_lost:
            self._cancel.set()

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self.cancel()
        self.wait()


def _work(run: Callable[[], T], outcome: Future[T], cancel: threading.Event) -> None:
    cancellation.set(cancel)
    try:
        with suppress(Cancelled):
            outcome.set_result(run())
    except Exception as error:
        outcome.set_exception(error)
    finally:
        del _running[threading.current_thread()]


@atexit.register
def _stop_all() -> None:
    """Compiled code must not outlive the memory that it reads."""
    for thread, cancel in _running.copy().items():
        cancel.set()
        thread.join()
