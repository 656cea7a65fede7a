"""Stop work on a background thread, at the next point where it asks."""

import threading
from contextvars import ContextVar

cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class Cancelled(BaseException):
    """Not an `Exception`, so that no handler on the way takes it for a failure."""


def stop_if_cancelled() -> None:
    """Call it in every long loop. It does nothing on a thread that set no `cancellation`."""
    if (event := cancellation.get()) is not None and event.is_set():
        raise Cancelled
