"""An attribute that is built when it is first read."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")

_building: dict[tuple[int, int, str], Any] = {}  # Locks, by process, object and attribute.


class once(Generic[T]):
    """Python 3.11's `cached_property` has one lock for all objects, which a fork can leave held."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build, self.__doc__ = build, build.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return cast(T, self)
        name, built = self._build.__name__, vars(instance)
        key = os.getpid(), id(instance), name
        with _building.setdefault(key, threading.Lock()):
            try:
                if name not in built:
                    built[name] = self._build(instance)
            finally:
                _building.pop(key, None)
        return cast(T, built[name])
