"""Keep threads, signals and forks from cutting into a change."""

import _signal  # type: ignore[import-not-found]  # Its wrapper takes a tenth of a small batch's time.
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from weakref import WeakSet

from numba.core.compiler_lock import global_compiler_lock

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_deferring = False


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Run the handler of a Ctrl-C or SIGTERM after the block; that of a second one, at once."""
    global _deferring
    # No other thread runs handlers. Nested blocks are many with spaces, and a swap is slow.
    if _deferring or threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers: dict[int, Callable[..., Any]] = {}
    caught: list[int] = []

    def note(number: int, frame: Any) -> None:
        if caught:
            handlers[number](number, frame)
        else:
            caught.append(number)

    try:
        _deferring = True
        for number in _STOP_SIGNALS:
            if callable(handler := _signal.getsignal(number)):
                handlers[number] = handler
                _signal.signal(number, note)
        yield
    finally:
        _deferring = False
        for each, handler in handlers.items():
            if _signal.getsignal(each) is note:
                _signal.signal(each, handler)
        if caught:
            handlers[caught[0]](caught[0], None)


class FairLock:
    """Re-entrant. A fork waits for it, so the child finds it free and what it guards whole."""

    def __init__(self) -> None:
        self._lock, self._queue = threading.RLock(), threading.RLock()
        with _registry:
            _locks.add(self)

    def __call__(self) -> AbstractContextManager[Any]:
        # Without a queue, a thread in a tight loop takes the lock back before a waiter wakes.
        if not self._lock._is_owned():  # type: ignore[attr-defined]  # As `Condition` asks it.
            with self._queue, self._lock:
                pass
        return self._lock

    def clear_queue(self) -> None:
        self._queue = threading.RLock()


_locks: WeakSet[FairLock] = WeakSet()
_registry = threading.RLock()
_held = ExitStack()


def _hold_all() -> None:
    _held.enter_context(_registry)
    for lock in list(_locks):
        _held.enter_context(lock())
    # A redraw may be loading a kernel. This comes last, as a change may wait for that redraw.
    _held.enter_context(global_compiler_lock)


def _release_all() -> None:
    _held.pop_all().close()


def _release_in_child() -> None:
    for lock in _locks:
        lock.clear_queue()  # Those who waited in it stayed behind.
    _release_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_all, after_in_parent=_release_all, after_in_child=_release_in_child
    )
