"""The result files of `cluster`: every row's label, and the rows set aside."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

import orjson

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import ItemId
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.files.source import Row
from stream_cluster.state.spreadsheet import spreadsheet_safe

Chunks: TypeAlias = Iterable[list[tuple[Any, ...]]]

_COLUMNS = ("space", "id", "cluster")
_SPLITS = re.compile(r"[,;\t\r]")  # A spreadsheet may split at these, and start a formula there.
_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet")
_NOT_WRITTEN = ("npy", "npz", "xlsx", "xls", "html", "pkl", "gz", "bz2", "xz", "zip")
_REASONS_SHOWN = 3


def labels_format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in _NOT_WRITTEN:
        raise InputError(
            f"Labels cannot be written as .{suffix}. End the name in .{', .'.join(_FORMATS)}."
        )
    return {"ndjson": "jsonl", "pq": "parquet"}.get(suffix, suffix if suffix in _FORMATS else "csv")


def write_labels(
    stream: IO[bytes],
    format: str,
    chunks: Chunks,
    *,
    spaced: bool,
    categories: Mapping[tuple[SpaceName, int], str] | None = None,
) -> None:
    names = [*_COLUMNS] if spaced else [*_COLUMNS[1:]]
    if categories is not None:
        names.append("name")
        chunks = ([(*row, categories.get((row[0], row[2]))) for row in chunk] for chunk in chunks)
    if not spaced:
        chunks = ([row[1:] for row in chunk] for chunk in chunks)
    if format == "parquet":
        _write_parquet(stream, names, chunks)
    elif format in ("json", "jsonl"):
        _write_json(stream, names, chunks, as_list=format == "json")
    else:
        _write_csv(stream, names, chunks, "\t" if format == "tsv" else ",")


def _write_csv(stream: IO[bytes], names: Sequence[str], chunks: Chunks, delimiter: str) -> None:
    stream.write(f"{delimiter.join(names)}\n".encode())
    for chunk in chunks:
        text = io.StringIO()
        plain = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        quoted = csv.writer(
            text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
        )
        for row in chunk:
            is_risky = any(isinstance(cell, str) and _SPLITS.search(cell) for cell in row)
            cells = [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
            (quoted if is_risky else plain).writerow(cells)
        stream.write(text.getvalue().encode())


def _write_json(stream: IO[bytes], names: Sequence[str], chunks: Chunks, *, as_list: bool) -> None:
    lead, between, end = (b"[\n", b",\n", b"\n]\n") if as_list else (b"", b"\n", b"\n")
    for chunk in chunks:
        records = (orjson.dumps(dict(zip(names, row, strict=True))) for row in chunk)
        stream.write(lead + between.join(records))
        lead = between
    stream.write(end)


def _write_parquet(stream: IO[bytes], names: Sequence[str], chunks: Chunks) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = None
    try:
        for chunk in chunks:
            columns = zip(names, zip(*chunk, strict=True), strict=True)
            table = pa.table(
                {n: pa.array(c, "string" if n == "name" else None) for n, c in columns}
            )
            writer = writer or pq.ParquetWriter(stream, table.schema)
            writer.write_table(table)
    finally:
        if writer is not None:
            writer.close()


class Rejects:
    """Counts the rows that --skip-bad sets aside, and lists them as JSON Lines in `stream`."""

    def __init__(self, stream: IO[bytes] | None) -> None:
        self._stream = stream
        self.count = 0
        self.first: list[str] = []
        self._last_row: Row | None = None

    def add(self, row: Row, item: Item, reason: str) -> None:
        self.count += 1
        if len(self.first) < _REASONS_SHOWN:
            self.first.append(f"{row.place}: {reason}")
        if self._stream is None:
            return
        # A row with many bad items is written out once.
        text = None if row is self._last_row else row.text
        self._last_row = row
        entry = {"place": row.place, "id": item.id, "reason": reason, "text": text}
        entry |= {} if item.space is None else {"space": item.space}
        entry = {name: _encodable(value) for name, value in entry.items()}
        self._stream.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))


def _encodable(value: ItemId | None) -> ItemId | None:
    """Bytes that were not text are shown as escapes."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
