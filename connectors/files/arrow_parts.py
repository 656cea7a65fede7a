"""Parquet and Arrow files as record batches, with only the columns that are asked for."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.connectors.files.folders import DataFile, data_files
from stream_cluster.connectors.files.source import MAX_LIST_LENGTH, Source

BATCH_ROWS = 1_000


class Part(NamedTuple):
    label: str
    schema: Any
    batches: Callable[[list[str]], Iterator[Any]]
    partition: dict[str, Any]


def open_parts(source: Source) -> list[Part]:
    if source.path is None or not source.path.is_dir():
        return [_part(source, "", source.open_seekable(), DataFile(Path(), {}))]
    files = data_files(source, source.path)
    return [_part(source, f"{file.name}, ", source.path / file.name, file) for file in files]


def _part(source: Source, label: str, file: Path | IO[bytes], about: DataFile) -> Part:
    if source.options.format == "arrow" or about.name.suffix in (".arrow", ".feather"):
        schema = next(_arrow_contents(file))
        return Part(label, schema, partial(_arrow_batches, file), about.partition)
    with pq.ParquetFile(file) as parquet:
        source.row_count = (source.row_count or 0) + parquet.metadata.num_rows
        batches = partial(_parquet_batches, source, file, about.live)
        return Part(label, parquet.schema_arrow, batches, about.partition)


def _arrow_contents(file: Path | IO[bytes]) -> Iterator[Any]:
    """The schema, then the batches. Hugging Face writes the stream form, Feather the file form."""
    stream = pa.OSFile(str(file)) if isinstance(file, Path) else file
    stream.seek(0)
    is_file_form = stream.read(6) == b"ARROW1"
    stream.seek(0)
    reader = pa.ipc.open_file(stream) if is_file_form else pa.ipc.open_stream(stream)
    yield reader.schema
    yield from map(reader.get_batch, range(reader.num_record_batches)) if is_file_form else reader


def _arrow_batches(file: Path | IO[bytes], names: list[str]) -> Iterator[Any]:
    contents = _arrow_contents(file)
    next(contents)
    for batch in contents:
        batch.validate(full=True)  # Arrow trusts a file's offsets, and damaged ones would crash it.
        for start in range(0, batch.num_rows, BATCH_ROWS):
            yield batch.select(names).slice(start, BATCH_ROWS)


def _parquet_batches(
    source: Source, file: Path | IO[bytes], live: Any, names: list[str]
) -> Iterator[Any]:
    # Without these two, a whole row group of the column is held in memory.
    with pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20) as parquet:
        size = min(BATCH_ROWS, max(1, MAX_LIST_LENGTH // _numbers_per_row(source, parquet, names)))
        rows = 0
        for batch in parquet.iter_batches(size, columns=names, use_threads=False):
            yield batch if live is None else batch.filter(live[rows : rows + batch.num_rows])
            rows += batch.num_rows
        if rows != parquet.metadata.num_rows:
            raise pa.ArrowInvalid(
                f"it should have {parquet.metadata.num_rows:,} rows, not {rows:,}"
            )


def _numbers_per_row(source: Source, parquet: Any, names: list[str]) -> int:
    """A row is read whole or not at all, so an oversize list must be told from the footer."""
    most = 1
    for at, leaf in enumerate(parquet.schema):
        owners = (name for name in names if leaf.path.startswith(f"{name}."))
        if not leaf.max_repetition_level or (name := next(owners, None)) is None:
            continue
        is_flat = leaf.max_repetition_level == 1
        is_vector = is_flat and leaf.physical_type in ("FLOAT", "DOUBLE")
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            values, rows = group.column(at).num_values, max(1, group.num_rows)
            excess, longest = (
                values - MAX_LIST_LENGTH,
                MAX_DIMENSION if is_flat else MAX_LIST_LENGTH,
            )
            if is_vector and 4 * MAX_LIST_LENGTH < excess <= rows * longest:
                # Among many rows, one huge list leaves the mean low. The first rows show it up.
                first = next(parquet.iter_batches(8, [number], [name], use_threads=False))[0]
                lists = [cell for cell in first.to_pylist() if isinstance(cell, list)]
                longest = 2 * max(map(len, lists), default=0) or longest
            if excess > rows * longest:
                raise source.error(
                    f"column {name!r} has {values:,} numbers in {rows:,} row(s), so a list is far "
                    f"too long. The limit for a vector is {MAX_DIMENSION:,}"
                )
            most = max(most, values // rows)
    return most
