"""A vector in any of the forms people store it, as finite float32 or a BadValueError."""

import base64
import math
import re
import struct
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.base.types import Array, Floats
from stream_cluster.connectors.decoding.binary import from_bytes, unpack_bits
from stream_cluster.connectors.decoding.fields import from_extended_json
from stream_cluster.connectors.decoding.items import (
    WHOLE_COLUMNS,
    BadValueError,
    excerpt,
    field_list,
)

SPARSE = "the vector is sparse (indices and values); only dense vectors can be clustered"

_FLOAT32 = np.dtype("<f4")
_MAX_TEXT = 64 * MAX_DIMENSION

_CALL = re.compile(
    r"(?:\w+\.)?(?:array|tensor|vector|densevector)\(\s*(\[.*\])[^\]]*\)", re.S | re.I
)
_SCALAR_CALL = re.compile(r"\b(?:np|numpy)\.(?:float|u?int)\d\d?\(([^()]*)\)")
_SPARSE_TEXT = re.compile(r"\{\s*(\d+\s*:|\}/|['\"]indices)|SparseVector|\(\d+,\s*\[")
# A plain number or word is valid base64 too, but was not meant as a vector.
_BASE64 = re.compile(r"(?![0-9]+$|[A-Za-z][a-z_-]+$)[A-Za-z0-9+/_-]{6,}={0,2}")
_DECIMAL_COMMAS = re.compile(r"-?\d+,\d+(,\s+-?\d+,\d+)+")
_CLOSERS = {"[": "]", "{": "}", "(": ")"}


def decode_vector(value: Any, dtype: str = "float32", dimension: int | None = None) -> Floats:
    """`dtype` says what a vector's bytes hold; `dimension` is the length required."""
    if type(value) is list:
        vector = _from_list(value)
    elif isinstance(value, bytes):
        vector = _from_array(from_bytes(value, dtype, dimension))
    elif isinstance(value, str):
        vector = _from_text(value, dtype, dimension)
    elif isinstance(value, np.ndarray):
        if dtype == "bfloat16" and value.ndim == 1 and value.dtype.str in ("|V2", "<u2", "<i2"):
            value = from_bytes(value.tobytes(), dtype, dimension)  # numpy has no such type.
        vector = _from_array(value)
    elif isinstance(value, dict):
        vector = _from_object(value)
    elif value is None:
        raise BadValueError("the vector is null")
    else:
        raise BadValueError(f"the vector is {excerpt(value)}, not a list of numbers")

    _check_length(len(vector))
    if dtype == "bits":
        _check_length(len(vector) * 8)
        vector = unpack_bits(vector)
    if dimension is not None and len(vector) != dimension:
        raise BadValueError(f"the vector has {len(vector)} numbers, but --dimension is {dimension}")
    # The sum of squares is the quickest way to clear an ordinary vector.
    if not math.isfinite(np.vdot(vector, vector)) and not np.isfinite(vector).all():
        at = int(np.argmin(np.isfinite(vector)))
        what = "NaN" if np.isnan(vector[at]) else "infinite, or too large for float32"
        raise BadValueError(f"number {at + 1} of the vector is {what}")
    return vector


def looks_like_vector(text: str) -> bool:
    """Whether a table's cell was meant as a whole vector, even a damaged one."""
    start = (
        r"\s*[\w.]{0,20}[\[({]{1,3}\s*(np\.\w+\(|['\"])?[-+]?(\.?\d|nan|inf)[\w.+-]*[)'\"]?[,;\s]"
    )
    if re.match(start, text) and text.rstrip().endswith(("]", ")", "}")):
        return True
    return re.match(r"\s*(-?\d*\.\d+(e[-+]?\d+)?[,;\s]+){2}-?\d", text) is not None


def _check_length(length: int) -> None:
    if length == 0:
        raise BadValueError("the vector is empty")
    if length > MAX_DIMENSION:
        raise BadValueError(f"the vector has {length:,} numbers; the limit is {MAX_DIMENSION:,}")


@lru_cache(maxsize=16)
def _packer(length: int) -> struct.Struct:
    return struct.Struct(f"<{length}f")


def _from_list(numbers: list[Any]) -> Floats:
    if len(numbers) == 1 and type(numbers[0]) is list:
        numbers = numbers[0]
    _check_length(len(numbers))
    try:
        packed = _packer(len(numbers)).pack(*numbers)  # Three times as fast as np.array.
    except (struct.error, OverflowError, TypeError, ValueError):
        return _from_mixed_list(numbers)
    # true and false pack as 1.0 and 0.0, whose low bytes are zero; other vectors skip the scan.
    low_bytes = packed[::4]
    at = low_bytes.find(0)
    while at >= 0:
        if type(numbers[at]) is bool:
            return _from_mixed_list(numbers)
        at = low_bytes.find(0, at + 1)
    return np.frombuffer(packed, _FLOAT32)


def _from_mixed_list(entries: list[Any]) -> Floats:
    numbers = []
    for at, entry in enumerate(map(from_extended_json, entries), 1):
        if isinstance(entry, list):
            raise BadValueError(
                f"the vector is a list of {len(entries)} lists. If each is an item, add [*] to "
                "its path, as in --vector-field 'embeddings[*]'"
            )
        try:
            if isinstance(entry, bool | bytes) or (isinstance(entry, str) and "_" in entry):
                raise ValueError
            numbers.append(float(entry.replace("\u2212", "-") if type(entry) is str else entry))
        except (TypeError, ValueError, OverflowError):
            raise BadValueError(
                f"number {at} of the vector is {excerpt(entry)}, which is not a number"
            ) from None
    return _from_array(np.array(numbers))


def _from_array(array: Array) -> Floats:
    if array.dtype == _FLOAT32 and array.ndim == 1:
        return array
    if array.dtype.str == "|V2":
        raise BadValueError("the vector has untyped 2-byte numbers. Try --vector-dtype bfloat16")
    if array.ndim != 1 or array.dtype.kind not in "fiu":
        raise BadValueError(f"the vector is an array of {array.dtype} with shape {array.shape}")
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(np.float32)


def _from_object(fields: dict[Any, Any]) -> Floats:
    if fields.get("indices") is not None:
        raise BadValueError(SPARSE)
    if isinstance(fields.get("values"), list):  # Gemini, and Spark ML's dense vectors.
        return _from_list(fields["values"])
    if isinstance(fields.get("0"), list):
        raise BadValueError(WHOLE_COLUMNS)
    raise BadValueError(
        f"the vector is an object ({field_list(fields)}), not a list of numbers. "
        "Give --vector-field the whole path"
    )


def _from_text(text: str, dtype: str, dimension: int | None) -> Floats:
    if len(text) > _MAX_TEXT:
        raise BadValueError(
            f"the vector's text has {len(text):,} characters, too many for the limit of "
            f"{MAX_DIMENSION:,} numbers"
        )
    text = text.strip()
    if text.startswith("["):
        try:
            return _from_list(orjson.loads(text))
        except orjson.JSONDecodeError:
            return _from_printed(text)
    if _BASE64.fullmatch(text):
        try:
            raw = base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
        except ValueError:
            raise BadValueError(f"the vector {excerpt(text)} is not valid base64") from None
        return _from_array(from_bytes(raw, dtype, dimension))
    return _from_printed(text)


def _from_printed(text: str) -> Floats:
    """What Python, numpy, torch and Postgres print. It is parsed, never evaluated."""
    if _SPARSE_TEXT.match(text):
        raise BadValueError(SPARSE)
    if not text:
        raise BadValueError("the vector is empty")
    call = _CALL.fullmatch(text)
    body = _SCALAR_CALL.sub(r"\1", call[1] if call else text)
    bracketed = body[:1] in _CLOSERS
    if bracketed and ("..." in body or "\u2026" in body):
        raise BadValueError(
            "the vector has '...' in place of most of its numbers: it was printed in short, so "
            "the data was lost when it was saved. Save it again with .tolist(), or as Parquet"
        )
    for _ in range(2):  # A batch of one has two pairs of brackets.
        if body[:1] in _CLOSERS:
            if not body.endswith(_CLOSERS[body[0]]):
                raise BadValueError(f"the vector is cut off: it ends in {excerpt(text[-20:])}")
            body = body[1:-1].strip()
    if _DECIMAL_COMMAS.fullmatch(body):
        raise BadValueError(
            f"the vector {excerpt(text)} seems to use commas both inside and between its "
            "numbers. Write them with decimal points"
        )
    if ";" in body:
        entries = body.replace(",", ".").split(";")
    else:
        entries = body.removesuffix(",").split("," if "," in body else None)
    _check_length(len(entries))
    if not bracketed and (len(entries) == 1 or not re.match(r"[-+\u2212]?\.?\d", body)):
        raise BadValueError(f"the vector is {excerpt(text)}, not a list of numbers")
    return _from_mixed_list([entry.strip().strip("'\"") for entry in entries])
