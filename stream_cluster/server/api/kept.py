"""Something per space that is kept between requests, for as long as it is used."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from stream_cluster.base.space_names import SpaceName

T = TypeVar("T")

UNUSED_SECONDS = 120.0

_MOST_IDLE = 32
_IN_USE_SECONDS = 30.0  # Several of a page's polls.


class Life(NamedTuple):
    """How far a space has come. One that was dropped and came back counts its items anew."""

    era: Hashable  # Of the whole service. In another, cluster ids start over.
    items_seen: int

    def continues(self, earlier: "Life") -> bool:
        return self.era == earlier.era and self.items_seen >= earlier.items_seen


class Kept(Generic[T]):
    def __init__(self, is_busy: Callable[[T], bool]) -> None:
        self._is_busy, self._lock = is_busy, threading.Lock()
        self._kept: dict[SpaceName, tuple[T, Life, float]] = {}  # Least recently used first.

    def use(self, space: SpaceName, life: Life, make: Callable[[], T]) -> T:
        """Calls must come in the order in which their `life` was read."""
        with self._lock:
            kept = self._kept.pop(space, None)
            value = kept[0] if kept and life.continues(kept[1]) else make()
            self._kept[space] = value, life, time.monotonic()
            if len(self._kept) > _MOST_IDLE:
                for name in self._idle_for(_IN_USE_SECONDS)[:-_MOST_IDLE]:
                    del self._kept[name]
            return value

    def forget(self, space: SpaceName) -> None:
        with self._lock:
            self._kept.pop(space, None)

    def forget_unused(self) -> None:
        with self._lock:
            for name in self._idle_for(UNUSED_SECONDS):
                del self._kept[name]

    def _idle_for(self, seconds: float) -> list[SpaceName]:
        since, idle = time.monotonic() - seconds, []
        for name, (value, _, used) in self._kept.items():
            if used > since:
                break
            if not self._is_busy(value):
                idle.append(name)
        return idle
