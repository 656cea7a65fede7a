"""What decoding takes and gives: where things are in a record, and the items found there."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, TypeAlias

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Floats, ItemId

Action: TypeAlias = Literal["upsert", "keep_vector", "delete", "nothing", "fault"]

WHOLE_COLUMNS = "the JSON holds whole columns. Save it with to_json(orient='records', lines=True)"

_DECIMAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class BadValueError(InputError):
    """One value cannot be decoded. It becomes a fault, and the other items go on."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """Where things are in a record. A path of None means "under one of the usual names"."""

    vector_field: str | None = None
    id_field: str | None = None
    time_field: str | None = None
    time_format: str | None = None
    keep: tuple[str, ...] = ()
    text_names: tuple[str, ...] = ()  # The first of these that a record has is kept too.
    vector_dtype: str = "float32"  # Of base64 and binary vectors.
    dimension: int | None = None
    model: str | None = None
    model_field: str | None = None
    label_field: str | None = None
    space_field: str | None = None
    space_header: str | None = None  # For messages in which `space_field` finds nothing.
    embed_field: str | None = None  # The path of a text, to take the place of the vector.
    embed_model: str | None = None  # A name or a folder. `model` is what the items are tagged with.

    @property
    def spaced(self) -> bool:
        return self.space_field is not None or self.space_header is not None


@dataclass(slots=True)  # Not frozen, which would cost a microsecond per message.
class Item:
    """One thing that a message or a row asks for.

    upsert       Store `vector` (finite float32) under `id`, which is None if none was given.
                 Until an `Embedder` has filled it in, the item may have `text` instead.
    keep_vector  Replace the time and metadata of `id`; its vector did not change.
    delete       Remove `id`.
    nothing      A change feed's heartbeat or the like.
    fault        It cannot be used, for `reason`. `id` is set if it was readable.
    """

    action: Action
    id: ItemId | None = None
    vector: Floats | None = None
    text: str | None = None
    time: float | None = None
    metadata: dict[str, Any] | None = None
    model: str | None = None
    category: str | None = None  # What the item is an example of.
    reason: str | None = None
    space: str | None = None  # With spaces, None only in a fault or in "nothing".
    unembedded: str | None = None  # In a fault: a field with text, where a vector was sought.
    id_from_key: bool = False  # A key's text cannot say whether 7 or "7" is meant.
    by_key: bool = False  # The id is from the key, on trust that this stream's keys are ids.
    key_differs: bool | None = None  # Whether its key is another column than its id, if known.
    ends_row: bool = False  # A change feed's delete, which a tombstone may follow.
    partial: bool = False  # `metadata` leaves out kept fields that did not change.

    def id_as(self, kind: str | None) -> ItemId | None:
        """The id for an engine whose ids are of `kind`: the key "7" names the integer 7."""
        if kind == "int" and self.id_from_key and _DECIMAL_INTEGER.fullmatch(str(self.id)):
            number = int(str(self.id))
            if -(2**63) <= number < 2**63:
                return number
        return self.id


def fault(reason: str, id: ItemId | None = None, space: str | None = None) -> Item:
    return Item("fault", id, reason=reason, space=space)


def field_list(row: dict[Any, Any]) -> str:
    names = ", ".join(excerpt(name, 24) for name in islice(row, 8))
    return f"it has {names or 'none'}{', ...' if len(row) > 8 else ''}"


def excerpt(value: object, width: int = 40) -> str:
    """A value as an error message shows it: quoted, on one line and short."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    text = repr(value[: width + 1] if isinstance(value, str | bytes) else value)
    return text if len(text) <= width + 2 else text[:width] + "\u2026"
