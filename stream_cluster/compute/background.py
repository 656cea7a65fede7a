"""One piece of work on a thread of its own, which can be called off."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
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
        weakref.finalize(self, self._cancel.set)
        if threading.main_thread().is_alive():
            _running[self._thread] = self._cancel
            self._thread.start()
        else:  # The program is ending, and nothing would stop another thread in time.
            copy_context().run(self._thread.run)

    @property
    def is_lost(self) -> bool:
        """It was called off, or its thread stayed behind at a fork."""
        return self._process != os.getpid() or self._cancel.is_set()

    @property
    def is_done(self) -> bool:
        return not self.is_lost and self._outcome.done()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def result(self) -> T:
        """Once it is done, and once only, as it may be large. Raises what the work raised."""
        outcome, self._outcome = self._outcome, Future()
        return outcome.result(timeout=0)

    def cancel(self) -> None:
        if not self.is_lost:  # After a fork, its lock may be held by nobody.
            self._cancel.set()

    def wait(self) -> None:
        if self.is_running:
            self._thread.join()

    def close(self) -> None:
        self.cancel()
        self.wait()
        self._outcome = Future()


def _work(run: Callable[[], T], outcome: Future[T], cancel: threading.Event) -> None:
    cancellation.set(cancel)
    try:
        with suppress(Cancelled):
            outcome.set_result(run())
    except Exception as error:
        outcome.set_exception(error)
    finally:
        _running.pop(threading.current_thread(), None)


@atexit.register
def _stop_all() -> None:
    """Compiled code must not outlive the memory that it reads."""
    for thread, cancel in _running.copy().items():
        cancel.set()
        thread.join()
