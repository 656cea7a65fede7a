"""What `spaces[name]` gives for an engine that lives on an actor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from stream_cluster.engine.engine import Engine
from stream_cluster.engine.internal import Internal

Run = Callable[[Callable[[Engine, Any], Any], Any], Any]  # Calls a function where the engine is.


@dataclass(frozen=True, slots=True)
class _Itself:
    """In place of the engine as a result, which would carry its whole window."""


class StandIn:
    """Forwards the calls and attributes of an engine, or of its `internal`."""

    _run: Run
    _path: tuple[str, ...]

    def __init__(self, run: Run, path: tuple[str, ...] = ()) -> None:
        vars(self).update(_run=run, _path=path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        path = (*self._path, name)
        if path == ("internal",):
            return StandIn(self._run, path)
        if callable(getattr(Internal if self._path else Engine, name, None)):
            return partial(self._call, path)
        return self._run(_read, path)

    def __setattr__(self, name: str, value: Any) -> None:
        self.set_params(**{name: value})

    def __repr__(self) -> str:
        return f"<{self._call(('__repr__',))} on an actor>"

    def _call(self, path: tuple[str, ...], /, *arguments: Any, **named: Any) -> Any:
        result = self._run(_invoke, (path, arguments, named))
        return self if isinstance(result, _Itself) else result


def _read(engine: Engine, path: tuple[str, ...]) -> Any:
    return reduce(getattr, path, engine)


def _invoke(engine: Engine, call: tuple[tuple[str, ...], tuple[Any, ...], dict[str, Any]]) -> Any:
    path, arguments, named = call
    result = _read(engine, path)(*arguments, **named)
    return _Itself() if result is engine else result
