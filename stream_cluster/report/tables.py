"""Contents as tables: in memory for `to_arrow`, and block by block for an export."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from stream_cluster.base.results import Cluster
from stream_cluster.base.types import NOISE, Array, Floats, Labels
from stream_cluster.compute.arrays import spans
from stream_cluster.report.contents import Contents
from stream_cluster.report.trends import Trends, count_trends
from stream_cluster.state.export import Table, write_export

if TYPE_CHECKING:
    import pyarrow as pa

# A block bounds both the memory an export takes and the time one call can hold the GIL.
_BLOCK_ROWS = 16_384
_BLOCK_BYTES = 8 << 20


def export_contents(
    contents: Contents, path: str | os.PathLike[str], *, format: str, vectors: bool
) -> None:
    write_export(path, *export_parts(contents, vectors=vectors), format)


def export_parts(contents: Contents, *, vectors: bool) -> tuple[dict[str, Any], dict[str, Table]]:
    """The manifest's facts, and the tables, whose blocks are made as they are written."""
    trends = count_trends(contents.labels, contents.timestamps)
    facts = {
        "sequence": int(contents.sequence),
        "metric": contents.metric,
        "dimension": contents.dimension,
        "items": len(contents.ids),
        "clusters": len(contents.clusters),
        "unclustered": int(np.count_nonzero(contents.labels == NOISE)),
        "levels": contents.levels.shape[1],
        "theme_layers": len(contents.theme_layers),
        "trends_every": trends.every,
        "vectors": bool(vectors),
    }
    themes = [theme for layer in contents.theme_layers for theme in layer]
    layers = [number for number, layer in enumerate(contents.theme_layers) for _ in layer]
    tables = {
        "items": _items(contents, vectors),
        "clusters": _clusters(contents, contents.clusters, None),
        "themes": _clusters(contents, themes, layers),
        "trends": _trends(trends),
    }
    return facts, tables


def items_table(contents: Contents, *, vectors: bool = False) -> pa.Table:
    return _whole(_items(contents, vectors))


def trends_table(labels: Labels, timestamps: Array | None, every: Any) -> pa.Table:
    return _whole(_trends(count_trends(labels, timestamps, every)))


def _whole(table: Table) -> pa.Table:
    import pyarrow as pa

    from stream_cluster.state.tables import schema_of

    return pa.Table.from_batches(table.blocks, schema_of(table.columns))


def _items(contents: Contents, vectors: bool) -> Table:
    columns = {
        "id": _id_type(contents),
        "cluster": "int64",
        **{f"level_{level}": "int32" for level in range(contents.levels.shape[1])},
        **{f"theme_{layer}": "int64" for layer in range(contents.themes.shape[1])},
        "time": "timestamp",
        "metadata": "json",
        **({"embedding": "list<float32>"} if vectors else {}),
    }

    def blocks() -> Iterator[pa.RecordBatch]:
        start, times = 0, contents.timestamps
        row_bytes = 4 * (contents.dimension or 0) if vectors else 0
        while start < len(contents.ids):
            metadata = _encoded_metadata(contents, start, row_bytes)
            rows = slice(start, start + len(metadata))
            cells = [
                contents.ids[rows],
                contents.labels[rows],
                *contents.levels[rows].T,
                *contents.themes[rows].T,
                _timestamps([None] * len(metadata) if times is None else times[rows]),
                metadata,
            ]
            if vectors and contents.vectors:
                cells.append(_lists(contents.vectors(np.arange(start, rows.stop))))
            yield _block(columns, cells)
            start = rows.stop

    return Table(columns, blocks())


def _clusters(contents: Contents, clusters: Sequence[Cluster], layers: list[int] | None) -> Table:
    """Themes are given with their `layers`."""
    columns = {
        "id": "int64",
        "size": "int64",
        "first_seen": "timestamp",
        "last_seen": "timestamp",
        "exemplars": f"list<{_id_type(contents)}>",
        "centroid": "list<float32>",
        "name": "string",
        "keywords": "list<string>",
        "themes": "list<int64>",
        **({} if layers is None else {"layer": "int32"}),
    }

    def blocks() -> Iterator[pa.RecordBatch]:
        for start in range(0, len(clusters), 1024):
            some = clusters[start : start + 1024]
            cells = [
                [cluster.id for cluster in some],
                [cluster.size for cluster in some],
                _timestamps([cluster.first_seen for cluster in some]),
                _timestamps([cluster.last_seen for cluster in some]),
                [[exemplar.id for exemplar in cluster.exemplars] for cluster in some],
                _lists(np.stack([cluster.centroid for cluster in some])),
                [cluster.name for cluster in some],
                [cluster.keywords for cluster in some],
                [cluster.themes for cluster in some],
                *([] if layers is None else [layers[start : start + 1024]]),
            ]
            yield _block(columns, cells)

    return Table(columns, blocks())


def _trends(trends: Trends) -> Table:
    period = "timestamp" if trends.periods.dtype.kind == "M" else "int64"
    columns = {"cluster": "int64", "period": period, "arrivals": "int64"}
    cells = trends.clusters, trends.periods, trends.arrivals
    blocks = spans(len(trends.clusters), _BLOCK_ROWS)
    return Table(columns, (_block(columns, [cell[rows] for cell in cells]) for rows in blocks))


def _id_type(contents: Contents) -> str:
    return "int64" if contents.ids.dtype.kind == "i" else "string"


def _encoded_metadata(contents: Contents, start: int, row_bytes: int) -> list[bytes | None]:
    """The JSON of as many rows from `start` as make one block."""
    encoded: list[bytes | None] = []
    size = 0
    for value in contents.metadata(np.arange(start, min(start + _BLOCK_ROWS, len(contents.ids)))):
        # Copied, because orjson's bytes keep a buffer far longer than a short text.
        text = None if value is None else bytes(memoryview(metadata_json(value)))
        encoded.append(text)
        size += row_bytes + len(text or b"")
        if size >= _BLOCK_BYTES:
            break
    return encoded


def metadata_json(value: Any) -> bytes:
    """Metadata may hold what JSON cannot: bytes become base64, and every key becomes text."""
    try:
        return orjson.dumps(value)
    except TypeError:
        pass
    if isinstance(value, dict):
        members = zip(map(_json_key, value), map(metadata_json, value.values()), strict=True)
        return b"{" + b",".join(map(b":".join, members)) + b"}"
    if isinstance(value, list | tuple):
        return b"[" + b",".join(map(metadata_json, value)) + b"]"
    return orjson.dumps(
        base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
    )


def _json_key(key: Any) -> bytes:
    spelled = metadata_json(key)
    return spelled if spelled.startswith(b'"') else orjson.dumps(spelled.decode())


def _block(columns: dict[str, str], cells: Sequence[Any]) -> pa.RecordBatch:
    import pyarrow as pa

    from stream_cluster.state.tables import schema_of

    return pa.RecordBatch.from_arrays(cells, schema=schema_of(columns))


def _timestamps(seconds: Array | Sequence[float | None]) -> pa.Array:
    import pyarrow as pa

    microseconds = np.rint(np.asarray(seconds, np.float64) * 1e6)
    missing = np.isnan(microseconds)
    whole = np.where(missing, 0, microseconds).astype(np.int64)
    return pa.array(whole, pa.timestamp("us", tz="UTC"), mask=missing)


def _lists(rows: Floats) -> pa.Array:
    import pyarrow as pa

    offsets = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(rows.ravel(), pa.float32()))
