"""The rows of Parquet, Arrow and Delta Lake tables."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from stream_cluster.connectors.decoding import RecordDecoder
from stream_cluster.connectors.decoding.paths import fold
from stream_cluster.connectors.decoding.vectors import SPARSE, looks_like_vector
from stream_cluster.connectors.files.arrow_parts import Part, open_parts
from stream_cluster.connectors.files.columns import Column, TablePlan, describe_text, plan_table
from stream_cluster.connectors.files.source import Row, Source

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def read_table(source: Source) -> Iterator[Row]:
    try:
        names: list[str] = []
        for part in open_parts(source):
            if repeated := [name for name, n in Counter(part.schema.names).items() if n > 1]:
                raise source.error(f"two columns are named {repeated[0]!r}. Rename one")
            if not names and (columns := _describe_part(part)):
                names, plan = [column.name for column in columns], plan_table(source, columns)
                if "indices" in names and fold(plan.layout.vector_field) == "values":
                    raise source.error(SPARSE)
                decoder = RecordDecoder(plan.layout)
            if names:
                yield from _read_part(source, part, names, plan, decoder)
    except (pa.ArrowException, OSError, OverflowError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        kind = "Arrow" if source.options.format == "arrow" else "Parquet"
        detail = str(error).strip().partition("\n")[0].rstrip(".")
        raise source.error(f"it is not {kind}, or is damaged or cut off ({detail})") from None


def _read_part(
    source: Source, part: Part, names: list[str], plan: TablePlan, decoder: RecordDecoder
) -> Iterator[Row]:
    fields, dimensions = [names[at] for at in plan.fields], [names[at] for at in plan.dimensions]
    wanted = dict.fromkeys(fields + dimensions)
    stored = set(part.schema.names)
    vector_field = fold(plan.layout.vector_field)
    numbers = count()
    for batch in part.batches([name for name in wanted if name in stored]):
        for name in wanted.keys() - stored:
            if name not in part.partition:
                raise source.error(f"{part.label}unlike the files before it, has no {name!r}")
            batch = batch.append_column(name, pa.array([part.partition[name]] * batch.num_rows))
        values = {n: (_vectors if fold(n) == vector_field else _values)(batch[n]) for n in fields}
        if dimensions:
            matrix = np.column_stack([_floats(batch[name]) for name in dimensions])
        for at in range(batch.num_rows):
            row = {name: column[at] for name, column in values.items()}
            items = [decoder.decode_row(matrix[at], row)] if dimensions else decoder.decode(row)
            yield Row(f"{part.label}row {next(numbers)}", items)


def _describe_part(part: Part) -> list[Column]:
    """Nothing if it has no rows. Only numbers and text are sampled: a list's type says enough."""
    plain = [field.name for field in part.schema if _is_number(field.type) or _is_text(field.type)]
    sample = next((batch for batch in part.batches(plain) if batch.num_rows), None) if plain else {}
    if sample is None:
        return []
    columns = []
    for name, kind in zip(part.schema.names, part.schema.types, strict=True):
        kind = getattr(kind, "storage_type", kind)  # Tensor columns are lists underneath.
        if _is_number(kind):
            numbers = _floats(sample[name])
            columns.append(Column(name, "number", numbers[np.isfinite(numbers)].tolist()))
        elif _is_text(kind):
            cells = [cell for cell in sample[name][:50].to_pylist() if cell]
            columns.append(describe_text(name, cells, looks_like_vector))
        elif _is_vector(kind):
            columns.append(Column(name, "vector"))
        else:
            is_content = pa.types.is_nested(kind) or kind in _BYTES
            columns.append(Column(name, "content" if is_content else "other"))
    stored = set(part.schema.names)
    return columns + [Column(name, "other") for name in part.partition if name not in stored]


def _is_number(kind: Any) -> bool:
    return any(f(kind) for f in (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal))


def _is_text(kind: Any) -> bool:
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXTS


def _is_vector(kind: Any) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("values") >= 0:  # Spark ML's vectors.
        kind = kind.field("values").type
    return isinstance(kind, _LISTS) and _is_number(kind.value_type)


def _floats(column: Any) -> Any:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _vectors(column: Any) -> list[Any]:
    """Each row's numbers as a view of one array, without a Python object per number."""
    column = getattr(column, "storage", column)
    kind = column.type
    if not isinstance(kind, _LISTS) or not _is_number(kind.value_type):
        return _values(column)
    numbers = column.flatten()
    flat = _floats(numbers) if pa.types.is_decimal(numbers.type) else numbers.to_numpy(False)
    ends = np.cumsum(column.value_lengths().fill_null(0).to_numpy(), dtype=np.int64).tolist()
    spans = zip(pairwise([0, *ends]), column.is_valid().to_pylist(), strict=True)
    return [flat[start:end] if is_valid else None for (start, end), is_valid in spans]


def _values(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_timestamp(kind):  # Python's datetime has no nanoseconds.
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    return list(column.to_pylist())
