"""Let other threads read a service's engines, and see only what is committed.

The engines run ahead of the commit. So a reader reads at once, and then holds its result back
until the batches that it may have seen are committed. The service never waits for that.

The service's side of the rule: it holds the engines' lock from a batch's first change until
`progress.batch` counts that batch.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias, TypeVar

from stream_cluster.base.errors import InputError, StreamClusterError
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.state import ServiceState

T = TypeVar("T")

_PATIENCE_SECONDS = 10.0
_ATTENDED_SECONDS = 5.0


class UnavailableError(StreamClusterError):
    """The service cannot answer just now. The same request may succeed later."""


class Committed:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._state: ServiceState | None = None
        self._batch = 0
        self._last_read = -math.inf

    def show(self, state: ServiceState | None) -> None:
        """A state that is all committed; or None, before one is closed or cannot be trusted."""
        with self._changed:
            self._state, self._batch = state, state.progress.batch if state else 0
            self._changed.notify_all()

    def advance(self, batch: int) -> None:
        """This batch is committed. Any thread may say so."""
        with self._changed:
            self._batch = batch
            self._changed.notify_all()

    @property
    def has_readers(self) -> bool:
        """Whether batches should be short, as a reader waits for the one under way."""
        return time.monotonic() < self._last_read + _ATTENDED_SECONDS

    def read(self, look: Callable[[ServiceState], T], *, urgent: bool = False) -> T:
        """What `look` returns or refuses, once that is committed. It must change nothing."""
        if urgent:
            self._last_read = time.monotonic()
        if (state := self._state) is None:
            raise UnavailableError("The service is starting, recovering or stopping. Try again.")
        try:
            found = look(state)
        except InputError:
            self._await(state)
            raise
        except StreamClusterError as error:
            raise UnavailableError("The service is recovering. Try again.") from error
        self._await(state)
        return found

    def _await(self, state: ServiceState) -> None:
        is_emptied = state.emptied  # Read first: it is cleared as the batch is counted.
        seen = state.progress.batch + is_emptied
        with self._changed:
            settled = self._changed.wait_for(
                lambda: self._state is not state or self._batch >= seen, _PATIENCE_SECONDS
            )
            if not settled or self._state is not state:
                raise UnavailableError("The newest changes are not committed yet. Try again.")


# Returns once the message is on the corrections topic, or raises `UnavailableError`.
SendCorrection: TypeAlias = Callable[[bytes], None]
# Answers requests for the length of a block. Without a corrections topic, it is given None.
Frontend: TypeAlias = Callable[
    [Committed, Monitor, SendCorrection | None], AbstractContextManager[object]
]
