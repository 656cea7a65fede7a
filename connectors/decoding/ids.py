"""Which item a record or a message's key names.

A change feed's key is the row's primary key, which need not be the item's id. A delete never
takes one for the other: where the id cannot be known, it is a fault.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from stream_cluster.connectors.decoding.fields import decode_id
from stream_cluster.connectors.decoding.items import BadValueError, Item, field_list
from stream_cluster.connectors.decoding.parsers import parse_json
from stream_cluster.connectors.decoding.paths import MISSING, FieldPath, first_named

ID_NAMES = ("id", "_id", "custom_id", "uuid")
NOT_THE_KEY = (
    "it deletes a row by its key, which is not the item's id. Check --key-format, make the key's "
    "column the --id-field, or have deletes carry the whole row (PostgreSQL: REPLICA IDENTITY "
    "FULL; MongoDB: a capture.mode with pre-images)"
)

_NIL_UUID = "00000000-0000-0000-0000-000000000000"
_EXTENDED_JSON = re.compile(r'\{\s*"\$.*\}|".*"', re.S)


class Key:
    """A message's key. One in an undeclared format does no harm until the id is sought in it."""

    __slots__ = ("fault", "value")

    def __init__(self, parse: Callable[[bytes], Any], data: bytes) -> None:
        self.value: Any = None
        self.fault: str | None = None
        try:
            self.value = parse(data)
        except BadValueError as error:
            self.fault = f"its id is in its key, but {error}"
        if isinstance(self.value, dict) and self.value.keys() == {"schema", "payload"}:
            self.value = self.value["payload"]


def is_filler(value: Any) -> bool:
    """Whether Debezium may have put this in a deleted row's column that was not logged."""
    if isinstance(value, UUID):
        return not value.int
    return isinstance(value, str | int | float | list | None) and (not value or value == _NIL_UUID)


class IdFinder:
    def __init__(self, path: FieldPath | None) -> None:
        self._path = path

    def in_record(self, scopes: list[Any], position: int = 0) -> Any:
        if self._path is not None:
            return self._path.find(scopes, position)
        for scope in scopes:
            if isinstance(scope, dict) and (name := first_named(scope, ID_NAMES)) is not None:
                return scope[name]
        return MISSING

    def name_upsert(self, item: Item, scopes: list[Any], key: Key | None, position: int) -> None:
        value = self.in_record(scopes, position)
        if value is not MISSING and value is not None:
            item.id = decode_id(value)
            if key is not None:
                item.key_differs = self._differs(key, str(item.id), scopes[0])
        elif key is not None:
            self._name_by_key(item, key)
        elif value is None:
            raise BadValueError("the id is null")
        elif self._path is not None:
            self._path.require(scopes, position)

    def name_delete(self, item: Item, scopes: list[Any], key: Key | None, is_whole: bool) -> None:
        """`scopes` hold the deleted row, which `is_whole` or may have only its primary key."""
        value = self.in_record(scopes)
        is_doubtful = value is None or (is_filler(value) and not is_whole)
        if value is not MISSING and not is_doubtful:
            item.id = decode_id(value)
        elif key is not None and (key.value is not None or not is_doubtful):
            self._name_by_key(item, key, by_name=is_doubtful or self._path is not None)
            is_bare = not isinstance(key.value, dict)  # Then only the row can say what it names.
            if is_bare and is_doubtful and value is not None and str(item.id) != str(value):
                raise BadValueError(NOT_THE_KEY)
        elif not is_doubtful:
            raise BadValueError("it deletes an item, but has no id or key to say which")
        elif value is not None and _is_blank(scopes[0]):  # Then its primary key is 0 too.
            item.id = decode_id(value)
        else:
            raise BadValueError(NOT_THE_KEY)

    def _differs(self, key: Key, id: str, row: dict[Any, Any]) -> bool | None:
        if isinstance(key.value, dict):
            named = Item("nothing")
            with suppress(BadValueError):
                self._name_by_key(named, key)
                return str(named.id) != id
        elif key.value is not None:
            if (text := str(key.value)) == id:
                return False
            if text == f'"{id}"' or text.endswith(f"={id}}}"):  # JSON, or Connect's Struct{id=8}.
                return True
            if any(type(value) in (str, int) and str(value) == text for value in row.values()):
                return True
        return None

    def _name_by_key(self, item: Item, key: Key, *, by_name: bool = False) -> None:
        """With `by_name`, a column of a Kafka Connect key counts only if named as the id is."""
        if key.fault is not None:
            raise BadValueError(key.fault)
        value = columns = key.value
        item.by_key, item.id_from_key = True, isinstance(value, str)
        if isinstance(columns, dict):
            if columns.keys() == {"id"} and isinstance(text := columns["id"], str):
                # MongoDB's connector writes a document's `_id` like this, as JSON in a string.
                item.id_from_key = not _EXTENDED_JSON.fullmatch(text)
                columns = {"id": text if item.id_from_key else parse_json(text)}
            value = self._in_key(columns)
            if value is MISSING and by_name:
                raise BadValueError(NOT_THE_KEY)
            if value is MISSING and len(columns) != 1:
                raise BadValueError(
                    f"its key has no id ({field_list(columns)}). Name it with --id-field"
                )
            if value is MISSING:
                (value,) = columns.values()
        item.id = decode_id(value)

    def _in_key(self, columns: dict[Any, Any]) -> Any:
        value = self.in_record([columns])
        if value is MISSING and self._path is not None:  # `after.no` is the key's `no`.
            last = self._path.text.rpartition(".")[2]
            name = first_named(columns, (last, "id") if last == "_id" else (last,))
            return MISSING if name is None else columns[name]
        return value


def _is_blank(row: Any) -> bool:
    return isinstance(row, dict) and all(
        is_filler(value) or str(name).startswith("__") for name, value in row.items()
    )
