"""Which space an item is in. Where that cannot be known it is a fault, never a guess."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import space_name
from stream_cluster.connectors.decoding.envelopes import is_placeholder
from stream_cluster.connectors.decoding.fields import from_extended_json
from stream_cluster.connectors.decoding.ids import Key, is_filler
from stream_cluster.connectors.decoding.items import BadValueError, Item, Layout, excerpt
from stream_cluster.connectors.decoding.paths import MISSING, FieldPath, first_named

Headers = Sequence[tuple[str, bytes]]


class SpaceFinder:
    def __init__(self, layout: Layout) -> None:
        self.path = None if layout.space_field is None else FieldPath(layout.space_field)
        self._header = layout.space_header

    def in_record(
        self, scopes: list[Any], key: Key | None, position: int = 0, *, is_whole: bool = True
    ) -> str | None:
        """A deleted row that is not whole may hold fillers, but its key's columns are true."""
        if self.path is None:
            return None
        value = self.path.find(scopes, position)
        is_unknown = value is MISSING or value is None or is_placeholder(value)
        if is_unknown or (not is_whole and is_filler(value)):
            columns = key.value if key is not None and isinstance(key.value, dict) else {}
            column = first_named(columns, (self.path.text.rpartition(".")[2],))
            value = None if column is None else columns[column]
        return None if value is None or value == "" else _name(value)

    def complete(self, items: list[Item], headers: Headers, default: str | None) -> None:
        """Give the header's space, or else `default`, to items that lack one, or refuse them."""
        for item in items:
            if item.space is None and item.action != "nothing":
                try:
                    item.space = self._in_headers(headers) or default
                    reason = None if item.space else self._why_none(item)
                except BadValueError as error:
                    reason = str(error)
                if reason and item.action != "fault":
                    item.action, item.reason, item.vector = "fault", reason, None

    def _in_headers(self, headers: Headers) -> str | None:
        values = {value for name, value in headers if name == self._header and value}
        if len(values) > 1:
            raise BadValueError(f"it has several headers {self._header!r}, with different spaces")
        try:
            return _name(values.pop().decode()) if values else None
        except UnicodeDecodeError:
            raise BadValueError(f"its header {self._header!r} is not UTF-8 text") from None

    def _why_none(self, item: Item) -> str:
        places = [] if self.path is None else [f"field {self.path.text!r}"]
        places += [] if self._header is None else [f"header {self._header!r}"]
        reason = f"it has no space: its {' or its '.join(places)} must name one"
        if item.action == "delete" and self._header is None:
            reason += (
                ". A delete needs it too: in its row (PostgreSQL: REPLICA IDENTITY FULL), in a "
                "column of its key, or in a header named with --space-header"
            )
        return reason


def _name(value: Any) -> str:
    value = from_extended_json(value)
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        value = int(value)
    if isinstance(value, float | dict | list | bool):
        raise BadValueError(f"its space is {excerpt(value)}, not text or an integer")
    try:
        return space_name(value)
    except InputError as error:
        raise BadValueError(str(error)) from None
