"""An item's id, model name and kept fields."""

import base64
import math
import re
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import as_name, id_fault
from stream_cluster.base.limits import MAX_NAME_CHARACTERS
from stream_cluster.base.types import ItemId
from stream_cluster.connectors.decoding.items import WHOLE_COLUMNS, BadValueError, excerpt
from stream_cluster.connectors.decoding.limits import MAX_MODEL_LENGTH, MAX_NESTING


def from_extended_json(value: Any) -> Any:
    """MongoDB's spelling of an id or a number, as the plain value."""
    match value:
        case {"$oid": str(text)} | {"$uuid": str(text)}:
            return text
        case {"$binary": str(text)} | {"$binary": {"base64": str(text)}}:
            return text
        case {"$numberLong": str(text)} | {"$numberInt": str(text)}:
            return int(text) if re.fullmatch(r"-?[0-9]{1,19}", text) else value
        case {"$numberDouble": str(text)}:
            with suppress(ValueError):
                return float(text)
    return value


def decode_id(value: Any) -> ItemId:
    """Text stays text and an integer stays an integer; nothing is rounded to become one."""
    if type(value) is dict:
        value = from_extended_json(value)
    if type(value) is not str and type(value) is not int:
        value = _plain_id(value)
    if value == "":
        raise BadValueError("the id is empty")
    if reason := id_fault(value):
        raise BadValueError(reason)
    return value  # type: ignore[no-any-return]


def decode_category(value: Any) -> str | None:
    """None for an item without one: blank, null, NaN, or -1 as scikit-learn marks it."""
    value = from_extended_json(value)
    if isinstance(value, float) and (math.isnan(value) or value.is_integer()):
        value = None if math.isnan(value) else int(value)  # pandas' whole numbers, among gaps.
    if value is not None and not isinstance(value, str | int):
        raise BadValueError(f"its label is {excerpt(value)}, not text or a whole number")
    text = "" if value is None else str(value).strip()
    if re.fullmatch(r"-?[0-9]+\.0", text):  # The same in CSV.
        text = text.removesuffix(".0")
    if text in ("", "-1"):
        return None
    try:
        return as_name(text)
    except InputError:
        raise BadValueError(
            f"its label {excerpt(value)} is not one line of up to {MAX_NAME_CHARACTERS} characters"
        ) from None


def _plain_id(value: Any) -> ItemId:
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, dict) and "0" in value:
        raise BadValueError(WHOLE_COLUMNS)
    if isinstance(value, float) and math.isfinite(value):
        raise BadValueError(
            f"the id {value!r} is a floating-point number or too large for int64, and may have "
            "lost digits. Save ids as integers or as text"
        )
    raise BadValueError(f"the id is {excerpt(value)}, not text or an integer")


def is_model_name(text: str) -> bool:
    return len(text) <= MAX_MODEL_LENGTH and text.isprintable()


def decode_model(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise BadValueError(f"the model's name is {excerpt(value)}, not text")
    name = str(value)
    if not is_model_name(name):
        raise BadValueError(f"the model's name {excerpt(name)} is too long or not printable")
    return name


def plain_value(value: Any, depth: int = 0) -> Any:
    """A kept field as JSON can hold it, so that every export and message can write it."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple | dict):
        if depth == MAX_NESTING:
            raise BadValueError(f"a kept field is nested more than {MAX_NESTING} levels deep")
        if isinstance(value, dict):
            return {str(key): plain_value(entry, depth + 1) for key, entry in value.items()}
        return [plain_value(entry, depth + 1) for entry in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if hasattr(value, "tolist"):
        return plain_value(value.tolist(), depth)
    return str(value)
