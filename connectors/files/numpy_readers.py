"""`.npy` and `.npz`, a block of rows at a time. Nothing is ever unpickled."""

import math
import shutil
import zipfile
from collections.abc import Iterator
from itertools import chain
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from stream_cluster.base.errors import InputError
from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.base.types import Array
from stream_cluster.connectors.decoding import RecordDecoder
from stream_cluster.connectors.decoding.ids import ID_NAMES
from stream_cluster.connectors.decoding.limits import MAX_ROW_BYTES
from stream_cluster.connectors.decoding.paths import first_named
from stream_cluster.connectors.decoding.records import NO_MODEL, VECTOR_NAMES
from stream_cluster.connectors.files.source import Row, Source

_BLOCK_BYTES = 1 << 20


class _StoredArray:
    """The header of one array, and its rows on request."""

    def __init__(self, source: Source, stream: IO[bytes], label: str) -> None:
        self._source, self._stream, self._label = source, stream, label
        try:
            major, _ = npy.read_magic(stream)
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read_header(stream)
            if min(self.shape, default=0) < 0:
                raise ValueError
        except (ValueError, SyntaxError, TypeError, TokenError):
            raise self._error("is not in numpy's .npy format, or is damaged") from None

    @property
    def holds_numbers(self) -> bool:
        return self.dtype.kind in "fiu" or self.dtype.str[1:] == "V2"  # bfloat16 is saved untyped.

    def vectors(self) -> Iterator[Array]:
        """(d,) is one vector and (n, 1, d) is n. What is not a table of numbers is refused."""
        self._refuse_objects("np.stack(rows).astype('float32')")
        if not self.holds_numbers:
            raise self._error(f"holds {self.dtype}, not plain numbers")
        if len(self.shape) == 1:
            self.shape = (1, *self.shape) if self.shape[0] else (0, 1)
        elif len(self.shape) == 3 and self.shape[1] == 1:
            self.shape = (self.shape[0], self.shape[2])
        if len(self.shape) != 2 or not 1 <= self.shape[1] <= MAX_DIMENSION:
            raise self._error(
                f"has shape {self.shape}; expected one vector per row, "
                f"of 1 to {MAX_DIMENSION:,} numbers"
            )
        return chain.from_iterable(self._blocks())

    def values(self, rows: int) -> Iterator[Any]:
        self._refuse_objects("np.array(values, dtype=str)")
        if rows == 1 and not self.shape:
            self.shape = (1,)
        if self.shape[:1] != (rows,):
            raise self._error(f"has shape {self.shape}, but there are {rows:,} vectors")
        for block in self._blocks():
            if block.dtype.kind == "S":
                block = np.strings.decode(block, errors="surrogateescape")
            yield from (block.astype("M8[us]") if block.dtype.kind == "M" else block).tolist()

    def _error(self, cause: str) -> InputError:
        return self._source.error(f"{self._label} {cause}")

    def _refuse_objects(self, remedy: str) -> None:
        if self.dtype.hasobject:
            raise self._error(
                f"holds pickled Python objects, which could run code when read. Save it as {remedy}"
            )

    def _blocks(self) -> Iterator[Array]:
        rows, *rest = self.shape
        row_bytes = self.dtype.itemsize * math.prod(rest)
        if not 0 < row_bytes <= MAX_ROW_BYTES:
            raise self._error(f"has rows of {row_bytes:,} bytes")
        step = max(1, _BLOCK_BYTES // row_bytes)
        by_column = self._map_columns(rows * row_bytes) if self._is_fortran and rows else None
        for start in range(0, rows, step):
            if by_column is not None:
                yield np.array(by_column[start : start + step], order="C")
                continue
            size = min(step, rows - start) * row_bytes
            raw = self._stream.read(size)
            self._check_complete(start * row_bytes + len(raw), start * row_bytes + size)
            yield np.frombuffer(raw, self.dtype).reshape(-1, *rest)

    def _map_columns(self, size: int) -> Array:
        """pandas' `.values` is stored column by column, so one row lies all over the file."""
        copy = self._source.temporary_file()
        shutil.copyfileobj(self._stream, copy)
        copy.flush()
        self._check_complete(copy.tell(), size)
        return np.memmap(copy, self.dtype, "r", shape=self.shape, order="F")

    def _check_complete(self, found: int, expected: int) -> None:
        if found < expected:
            raise self._error(f"of shape {self.shape} is cut off after {found:,} bytes")


def read_npy(source: Source) -> Iterator[Row]:
    stream = source.open()
    array = _StoredArray(source, stream, "the array")
    yield from _rows(source, array, {})
    if stream.read(1):
        raise source.error(
            "more data follows the array, as when np.save is called repeatedly on one file. "
            "Join the arrays with np.concatenate first"
        )


def read_npz(source: Source) -> Iterator[Row]:
    layout = source.layout
    with zipfile.ZipFile(source.open_seekable()) as archive:
        members = {name[:-4]: name for name in archive.namelist() if name.endswith(".npy")}

        def array(name: str) -> _StoredArray:
            found = first_named(members, [name])
            if found is None:
                raise source.error(f"it has no array {name!r}; it has {', '.join(members)}")
            try:
                return _StoredArray(source, archive.open(members[found]), f"the array {found!r}")
            except RuntimeError as error:  # Encrypted, or compressed in an unknown way.
                raise zipfile.BadZipFile(error) from None

        if {"indices", "indptr"} <= members.keys():
            raise source.error("it holds a sparse matrix; only dense vectors can be clustered")
        vector_name = layout.vector_field or first_named(members, ("X", *VECTOR_NAMES))
        if vector_name is None:
            tables = {name: array(name) for name in members}
            matrices = [n for n, a in tables.items() if len(a.shape) == 2 and a.holds_numbers]
            matrices = matrices or list(members)
            if len(matrices) != 1:
                raise source.error(
                    f"it has no array X. Pass --vector-field with one of: {', '.join(members)}"
                )
            vector_name = matrices[0]

        model_name = None if layout.model_field == NO_MODEL else layout.model_field
        named = [layout.id_field, layout.time_field, layout.space_field, model_name]
        names = filter(None, [*named, layout.label_field, *layout.keep])
        columns = {name: array(name) for name in names}
        if layout.id_field is None and (found := first_named(members, (*ID_NAMES, "ids"))):
            columns["id"] = array(found)
        vectors = array(vector_name)
        for usual in (layout.text_names, () if layout.model_field else ("model",)):
            if found := first_named(members, usual):
                text = array(found)
                fits = text.dtype.kind in "US" and text.shape == vectors.shape[:1]
                if fits or (layout.model and usual == ("model",)):
                    columns.setdefault(found, text)
        yield from _rows(source, vectors, columns)


def _rows(source: Source, array: _StoredArray, columns: dict[str, _StoredArray]) -> Iterator[Row]:
    decoder = RecordDecoder(source.layout)
    vectors = array.vectors()
    source.row_count = array.shape[0]
    values = {name: column.values(source.row_count) for name, column in columns.items()}
    for row, vector in enumerate(vectors):
        fields = {name: next(column) for name, column in values.items()}
        yield Row(f"row {row}", [decoder.decode_row(vector, fields)])
