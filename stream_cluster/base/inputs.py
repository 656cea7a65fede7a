"""Turn what callers pass into plain arrays, or refuse it before anything changes."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, ValuesView
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import msgpack
import numpy as np

from stream_cluster.base import limits
from stream_cluster.base.conversions import kernel_ready, objects
from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Array, Floats, Metric

_INT64 = np.iinfo(np.int64)
_NOT_A_DIMENSION = re.compile(
    r"(.*[_ ])?id|index|labels?|target|cluster|unnamed: 0|__index_level_\d+__", re.IGNORECASE
)


def _refuse(row: int, fault: str) -> InputError:
    return InputError(f"Row {row} was refused: {fault}. Nothing was changed.")


def as_vectors(X: Any, metric: Metric, dimension: int | None) -> Floats:
    """A C-ordered, writeable float32 matrix. It may be the caller's own, so never write to it."""
    table = _as_table(X)
    if table.ndim == 1 and len(table) == 0:
        table = table.reshape(0, dimension or 0)
    if table.ndim != 2:
        raise InputError(
            f"X has shape {table.shape}; expected (rows, {dimension or 'dimensions'}). "
            "Reshape your data: for one embedding, pass [vector] or vector[None, :]."
        )
    rows, width = table.shape
    if rows and not 1 <= width <= limits.MAX_DIMENSION:
        raise InputError(
            f"X has {width} feature(s) (shape={table.shape}) while a minimum of 1 is required, "
            f"and at most {limits.MAX_DIMENSION:,}. Pass one embedding per row."
        )
    if rows and dimension is not None and width != dimension:
        raise InputError(
            f"X has {width} features, but Engine is expecting {dimension} features as input "
            "(row 0 on has the wrong dimension). Use the original embedding model, or start a "
            "new engine for the new one."
        )
    if table is not X:
        _check_no_id_column(column_names(X), table)
    vectors = table
    if table.dtype != np.float32 or not table.flags.carray:
        with np.errstate(over="ignore"):  # Overflow gives infinity, which is refused by row below.
            vectors = kernel_ready(table)
    for row, fault in vector_faults(vectors, metric).items():
        raise _refuse(row, fault)
    return vectors


def column_names(X: Any) -> list[str] | None:
    """Those of an Arrow, pandas or polars table with several columns, all named with text."""
    if len(getattr(X, "shape", ())) != 2 or X.shape[1] < 2:
        return None
    names = list(X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def _check_no_id_column(names: list[str] | None, table: Array) -> None:
    for name, column in zip(names or (), table.T, strict=False):
        if _NOT_A_DIMENSION.fullmatch(name) and len(column) and (column == column // 1).all():
            raise InputError(
                f"X's column {name!r} looks like an id or a label, and would become a dimension. "
                "Drop it, and give it as ids= or metadata=. If it is a dimension, rename it."
            )


def _as_table(X: Any) -> Array:
    if type(X) is np.ndarray and X.dtype.kind == "f":
        return X
    if hasattr(X, "toarray"):
        raise InputError("X is sparse, and embeddings must be dense. Pass X.toarray().")
    if isinstance(X, Mapping):
        raise InputError("X is a dict. If it maps ids to vectors, pass X.values(), ids=X.keys().")
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise InputError("X has masked values. Drop their rows, or fill them in with X.filled().")
    if isinstance(X, Iterator | ValuesView):
        X = list(X)
    try:
        table = np.asarray(X)
    except ValueError:
        table = objects(list(X))
    if table.dtype == object and table.ndim == 2 and table.shape[1] == 1:
        table = table[:, 0] if len(table) and np.ndim(table[0, 0]) else table  # A column of lists.
    if table.dtype == object and table.ndim > 0:
        return _stack_rows(table)
    if table.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    if table.dtype.kind not in "biuf":
        raise InputError(
            f"X holds {table.dtype} values, not numbers. Pass embeddings: embed text first, and "
            "give ids and other columns as ids= and metadata=."
        )
    return table


def _stack_rows(table: Array) -> Array:
    rows: list[Array] = []
    for number, values in enumerate(table):
        if values is None:
            raise _refuse(number, "it has no vector")
        try:
            row = np.asarray(values.tolist() if isinstance(values, np.ndarray) else values)
        except ValueError:
            raise _refuse(
                number,
                "it holds a list beside other values, not only numbers; pass the column of "
                "embeddings alone, and the others as ids= and metadata=",
            ) from None
        if row.dtype.kind not in "biuf":
            raise _refuse(number, "it holds something other than numbers, such as text or nulls")
        if rows and row.shape != rows[0].shape:
            raise _refuse(number, f"it has {row.size} dimensions, but row 0 has {rows[0].size}")
        rows.append(row)
    return np.array(rows)


def vector_faults(X: Floats, metric: Metric) -> dict[int, str]:
    """Why each unusable row of a float32 matrix is so."""
    squares = np.einsum("ij,ij->i", X, X)
    least = limits.MIN_COSINE_NORM**2 if metric == "cosine" else 0.0
    usable = (squares >= least) & (squares <= limits.MAX_NORM**2)
    return {int(row): _vector_fault(X[row], squares[row]) for row in (~usable).nonzero()[0]}


def _vector_fault(vector: Floats, square: float) -> str:
    if np.isnan(vector).any():
        return f"its vector has NaN at position {np.isnan(vector).argmax()}; drop or re-embed it"
    if np.isinf(vector).any():
        return (
            "its vector has infinity, or a value too large for float32, at position "
            f"{np.isinf(vector).argmax()}; drop or re-embed it"
        )
    if square > 1:
        return f"its vector is longer than {limits.MAX_NORM:g}; scale the data down"
    return "it is a zero vector, which has no direction under cosine; drop it or use euclidean"


def _as_column(name: str, values: Any, rows: int | None) -> Array:
    """One entry per row. Lists become objects, so that numpy cannot retype their values."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(
            f"{name} must be a list with one entry per item, not a single "
            f"{type(values).__name__}. For one item, pass [value]."
        )
    if rows is not None and rows > 1 and isinstance(values, set | frozenset):
        raise InputError(f"{name} is a set, which has no order. Pass a list, in the order of X.")
    column = np.asarray(values) if hasattr(values, "__array__") else objects(list(values))
    if column.ndim != 1:
        raise InputError(f"{name} has shape {column.shape}; pass a flat list, one entry per item.")
    if rows is not None and len(column) != rows:
        raise InputError(f"X has {rows} rows but {name} has {len(column)}; pass one per row.")
    return column


def _check_each(values: Iterable[Any], fault_of: Callable[[Any], str | None]) -> None:
    for row, value in enumerate(values):
        if fault := fault_of(value):
            raise _refuse(row, fault)


def as_ids(ids: Any, rows: int | None) -> Array:
    """A new array of int64, or of objects holding str."""
    column = _as_column("ids", ids, rows)
    if column.dtype.kind == "i" or len(column) == 0:
        return column.astype(np.int64)
    if column.dtype.kind in "mM":  # `tolist` would turn nanoseconds into integers.
        raise _refuse(0, "its id is a time; use integers or strings")
    if column.dtype.kind == "f" and np.isnan(column).any():  # A null among integers.
        raise _refuse(int(np.isnan(column).argmax()), "its id is missing")
    values = column.tolist()
    _check_each(values, id_fault)
    textual = isinstance(values[0], str)
    for row, value in enumerate(values):
        if isinstance(value, str) != textual:
            raise _refuse(row, "ids mix integers and strings; use one kind")
    return objects([str(value) for value in values]) if textual else np.array(values, np.int64)


def as_name(given: Any) -> str:
    """One line of text, without the spaces around it."""
    name = given.strip() if isinstance(given, str) else ""
    if not 0 < len(name) <= limits.MAX_NAME_CHARACTERS or any(
        unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") for char in name
    ):
        raise InputError(
            f"The name {reprlib.repr(given)} is not valid: use one line of text, of 1 to "
            f"{limits.MAX_NAME_CHARACTERS} characters and with no control codes."
        )
    return str(name)


def id_fault(value: Any) -> str | None:
    if isinstance(value, str):
        try:
            size = len(value.encode())
        except UnicodeEncodeError:
            return "its id is not valid Unicode text"
        too_long = size > limits.MAX_ID_BYTES
        return f"its id is longer than {limits.MAX_ID_BYTES:,} bytes" if too_long else None
    if isinstance(value, bool) or not isinstance(value, int | Integral):
        return f"its id is a {type(value).__name__}; use integers or strings"
    if not _INT64.min <= int(value) <= _INT64.max:
        return "its id does not fit in int64; pass the ids as strings"
    return None


def as_times(timestamps: Any, rows: int) -> Array:
    """Unix seconds as float64."""
    column = _as_column("timestamps", timestamps, rows)
    if column.dtype.kind == "M":
        seconds = _datetime64_seconds(column)
    elif column.dtype.kind in "iuf":
        seconds = column.astype(np.float64)
    else:
        seconds = np.array([as_seconds(value) for value in column], np.float64)
    if not (np.abs(seconds) <= limits.LATEST_TIME).all():
        _check_each(seconds.tolist(), time_fault)
    return seconds


def _datetime64_seconds(values: Any) -> Array:
    return np.asarray((values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def as_seconds(value: Any) -> float:
    """NaN for what is not a time. A datetime without a zone is UTC, as in numpy and pandas."""
    if isinstance(value, np.datetime64):
        return float(_datetime64_seconds(value))
    if isinstance(value, datetime) and value == value:  # pandas' NaT is a datetime.
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if type(value) is date:
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            return float(value)
    return math.nan


def time_fault(seconds: float) -> str | None:
    if not math.isfinite(seconds):
        return "its time is missing or is not a time; use Unix seconds or datetimes"
    if seconds > limits.LATEST_TIME:
        return (
            f"its time, {seconds:.0f}, is past the year 2200 and so probably in milliseconds; "
            "divide by 1000 to get Unix seconds"
        )
    if seconds < -limits.LATEST_TIME:
        return f"its time, {seconds:.0f}, is before the year 1740; use Unix seconds or datetimes"
    return None


def as_metadata(metadata: Any, rows: int) -> Array:
    """Each row's value packed, so that it can be saved and later edits do not reach it."""
    if hasattr(metadata, "to_pylist"):  # Arrow
        metadata = metadata.to_pylist()
    elif hasattr(metadata, "to_dicts"):  # polars
        metadata = metadata.to_dicts()
    elif hasattr(metadata, "columns"):  # pandas
        metadata = metadata.to_dict("records")
    packed = np.empty(rows, object)
    for row, value in enumerate(_as_column("metadata", metadata, rows)):
        try:
            packed[row] = _pack(value)
        except ValueError as error:
            raise _refuse(row, str(error)) from None
    return packed


def metadata_fault(value: Any) -> str | None:
    try:
        _pack(value)
    except ValueError as error:
        return str(error)
    return None


def _pack(value: Any) -> bytes | None:
    if value is None:
        return None
    try:
        packed: bytes = msgpack.packb(value, default=_plain)
        unpack_metadata(packed)  # Tuples as keys pack, but do not come back.
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"its metadata cannot be stored ({error}); use text, numbers, lists and dicts"
        ) from None
    if len(packed) > limits.MAX_METADATA_BYTES:
        raise ValueError(
            f"its metadata is larger than {limits.MAX_METADATA_BYTES:,} bytes; keep a reference"
        )
    return packed


def _plain(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.datetime64 | Decimal | UUID):
        return str(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds an unsupported {type(value).__name__}")


def unpack_metadata(packed: bytes | None) -> Any:
    return None if packed is None else msgpack.unpackb(packed, strict_map_key=False)
