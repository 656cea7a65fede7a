"""Paths into a record: `doc.embedding`, `data[0].embedding`, `data[*].embedding`."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Final

import orjson

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.decoding.items import BadValueError, field_list

MISSING: Final = object()
_EACH: Final = "[*]"
_STEP = re.compile(r"\.?([^.\[\]]+)|\.?\[(\d{1,9}|[*i]?)\]")
_SEPARATORS = re.compile(r"[\s_-]+")


@lru_cache(maxsize=4096)
def _fold_short(name: str) -> str:
    return _SEPARATORS.sub("_", name.strip().casefold())


def fold(name: object) -> str:
    """A field's name without what people vary: `Ticket ID` and `ticket_id` fold alike."""
    return _fold_short(name) if isinstance(name, str) and len(name) <= 200 else ""


def first_named(record: dict[Any, Any], names: Iterable[str]) -> str | None:
    """The key of `record` for the first of `names` that it has, however it is spelled."""
    folded = None
    for name in names:
        if name in record:
            return name
        if folded is None:
            folded = {fold(key): key for key in reversed(record)}
        if (key := folded.get(fold(name))) is not None:
            return str(key)
    return None


class FieldPath:
    """A parsed path. A field whose own name is the whole path, dots and all, comes first."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._steps = _parse(text.removeprefix("$.")) or [text]
        if self._steps.count(_EACH) > 1:
            raise InputError(f"The path {text!r} has [*] more than once. Use it for one list only.")
        self.repeats = _EACH in self._steps
        self._without: frozenset[Any] = frozenset()  # The fields of a record that lacks it.

    @property
    def root(self) -> str:
        """The top-level field that the path goes through."""
        return self._steps[0]

    def find(self, scopes: Sequence[Any], position: int = 0) -> Any:
        """The value in the first of `scopes` that has it, or MISSING. `position` fills [*]."""
        return self.locate(scopes, position)[1]

    def require(self, scopes: Sequence[Any], position: int) -> Any:
        value = self.find(scopes, position)
        if value is MISSING:
            fields = field_list(scopes[0]) if scopes else "it is a bare vector"
            raise BadValueError(f"it has no field {self.text!r} ({fields})")
        return value

    def locate(self, scopes: Sequence[Any], position: int = 0) -> tuple[Any, Any]:
        """The object that holds the value, and the value."""
        for scope in scopes:
            is_object = type(scope) is dict
            if is_object and self.text in scope:
                return scope, scope[self.text]
            if is_object and scope.keys() == self._without:  # Folding every name is slow.
                continue
            holder, value = _walk(scope, self._steps, position)
            if is_object and value is MISSING and len(self._steps) == 1:
                self._without = frozenset(scope)
            if value is MISSING and len(self._steps) > 1:
                holder, value = _walk(scope, [self.text], position)
            if value is not MISSING:
                return holder, value
        return None, MISSING

    def elements(self, scopes: Sequence[Any]) -> list[Any] | None:
        """The list that [*] runs over."""
        steps = self._steps[: self._steps.index(_EACH)]
        values = (_walk(scope, steps, 0)[1] for scope in scopes)
        return next((value for value in values if isinstance(value, list)), None)


def _parse(text: str) -> list[str] | None:
    """None if `text` is no path. It may still be a column's name, such as `mass [kg]`."""
    steps, at = [], 0
    while at < len(text):
        match = _STEP.match(text, at)
        if match is None:
            return None
        name, index = match.groups()
        steps.append(name or (index if index.isdigit() else _EACH))
        at = match.end()
    return steps


def _walk(value: Any, steps: Sequence[str], position: int) -> tuple[Any, Any]:
    holder = None
    for step in steps:
        holder = parse_embedded_object(value)
        if isinstance(holder, dict):
            key = first_named(holder, (step,))
            if key is None:
                return None, MISSING
            value = holder[key]
        elif isinstance(holder, list) and (step == _EACH or (step.isdecimal() and len(step) < 10)):
            index = position if step == _EACH else int(step)
            if index >= len(holder):
                return None, MISSING
            value = holder[index]
        else:
            return None, MISSING
    return holder, value


def parse_embedded_object(value: Any) -> Any:
    """Databases and CSV files hand over a JSON column as text."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError:
            return value
    return value
