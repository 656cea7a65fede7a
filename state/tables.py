"""An export's tables as Parquet, JSON Lines or CSV.

Parquet keeps the Arrow types. The text formats spell a time in ISO 8601 and a list in JSON.
"""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from stream_cluster.state.spreadsheet import spreadsheet_safe

TYPES = {
    "int32": pa.int32(),
    "int64": pa.int64(),
    "string": pa.string(),
    "json": pa.string(),
    "timestamp": pa.timestamp("us", tz="UTC"),
    "list<int64>": pa.list_(pa.int64()),
    "list<string>": pa.list_(pa.string()),
    "list<float32>": pa.list_(pa.float32()),
}


def schema_of(columns: Mapping[str, str]) -> pa.Schema:
    return pa.schema({name: TYPES[kind] for name, kind in columns.items()})


def write_table(
    path: Path, format: str, columns: Mapping[str, str], blocks: Iterable[pa.RecordBatch]
) -> int:
    """Returns the number of rows."""
    write = {"parquet": _write_parquet, "jsonl": _write_json_lines, "csv": _write_csv}[format]
    return write(path, columns, blocks)


def read_table(path: Path, format: str, columns: Mapping[str, str]) -> pa.Table:
    """A table that `write_table` wrote. From CSV, text keeps its guarding apostrophe."""
    if format == "parquet":
        return pq.ParquetFile(path).read()
    rows = _json_lines_rows(path, columns) if format == "jsonl" else _csv_rows(path, columns)
    spelled = {name: "string" if kind == "timestamp" else kind for name, kind in columns.items()}
    blocks, block = [], []
    for row in rows:
        block.append(row)
        if len(block) == 1024:  # As Python lists, vectors take eight times their size.
            blocks.append(pa.Table.from_pylist(block, schema_of(spelled)))
            block = []
    blocks.append(pa.Table.from_pylist(block, schema_of(spelled)))
    return pa.concat_tables(blocks).cast(schema_of(columns))


def _write_parquet(path: Path, columns: Mapping[str, str], blocks: Iterable[pa.RecordBatch]) -> int:
    rows = 0
    repetitive = [name for name, kind in columns.items() if kind in ("int32", "int64")]
    with pq.ParquetWriter(path, schema_of(columns), use_dictionary=repetitive) as writer:
        for block in blocks:
            writer.write_batch(block)
            rows += block.num_rows
    return rows


def _write_json_lines(
    path: Path, columns: Mapping[str, str], blocks: Iterable[pa.RecordBatch]
) -> int:
    rows = 0
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    with path.open("wb") as file:
        for block in blocks:
            cells = [_json_cells(block[name], kind) for name, kind in columns.items()]
            for row in zip(*cells, strict=True):
                file.write(orjson.dumps(dict(zip(columns, row, strict=True)), option=options))
            rows += block.num_rows
    return rows


def _write_csv(path: Path, columns: Mapping[str, str], blocks: Iterable[pa.RecordBatch]) -> int:
    rows = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for block in blocks:
            cells = [_csv_cells(block[name], kind) for name, kind in columns.items()]
            for row in zip(*cells, strict=True):  # Not writerows, which would keep the GIL.
                writer.writerow(row)
            rows += block.num_rows
    return rows


def _json_cells(column: pa.Array, kind: str) -> list[Any]:
    if kind == "json":
        return [None if text is None else orjson.Fragment(text) for text in column.to_pylist()]
    return _plain_cells(column, kind)


def _csv_cells(column: pa.Array, kind: str) -> list[Any]:
    cells = _plain_cells(column, kind)
    if kind.startswith("list"):
        return [orjson.dumps(cell, option=orjson.OPT_SERIALIZE_NUMPY).decode() for cell in cells]
    if kind in ("string", "json"):
        return [cell and spreadsheet_safe(cell) for cell in cells]
    return cells


def _plain_cells(column: pa.Array, kind: str) -> list[Any]:
    if kind == "list<float32>":  # As arrays, which orjson spells in float32's few digits.
        return list(column.to_numpy(zero_copy_only=False))
    if kind == "timestamp":
        texts = np.datetime_as_string(column.to_numpy(zero_copy_only=False), timezone="UTC")
        return [None if text == "NaT" else text for text in texts.tolist()]
    return list(column.to_pylist())


def _json_lines_rows(path: Path, columns: Mapping[str, str]) -> Iterable[dict[str, Any]]:
    nested = [name for name, kind in columns.items() if kind == "json"]
    # Not orjson, which reads deeper nesting than it writes.
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    with path.open("rb") as file:
        for line in file:
            row = orjson.loads(line)
            yield row | {n: encode(row[n]) for n in nested if row[n] is not None}


def _csv_rows(path: Path, columns: Mapping[str, str]) -> Iterable[dict[str, Any]]:
    import pyarrow.csv

    def cell(text: str, kind: str) -> Any:
        if kind == "string":
            return text
        if kind in ("json", "timestamp"):
            return text.removeprefix("'") or None
        return orjson.loads(text)

    with pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=1 << 24),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
    ) as reader:
        for block in reader:
            for row in block.to_pylist():
                yield {name: cell(row[name], kind) for name, kind in columns.items()}
