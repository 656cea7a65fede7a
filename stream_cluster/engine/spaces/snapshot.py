"""Every space at one instant, and their export as one set of tables with a `space` column."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from stream_cluster.engine.engine import Engine
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.report.tables import export_parts
from stream_cluster.state.export import Table, check_format, write_export

if TYPE_CHECKING:
    import pyarrow as pa

_SUMMED = ("items", "clusters", "unclustered")
_GREATEST = ("levels", "theme_layers")
_BLOCK_BYTES = 4 << 20  # Small spaces share a block, which Parquet makes a row group.


class SpacesSnapshot:
    def __init__(self, spaces: dict[str, Snapshot], sequence: int) -> None:
        self.spaces, self.sequence = spaces, sequence

    def __len__(self) -> int:
        return sum(map(len, self.spaces.values()))

    def export(
        self, path: str | os.PathLike[str], *, format: str = "parquet", vectors: bool = False
    ) -> None:
        """Write a snapshot's tables, with the rows of every space."""
        check_format(format)
        snapshots = self.spaces or {"": Engine().snapshot()}  # It has the columns, and no rows.
        parts = {n: export_parts(s.contents(), vectors=vectors) for n, s in snapshots.items()}
        each = [facts for facts, _ in parts.values()]
        facts = {k: v if all(f[k] == v for f in each) else None for k, v in each[0].items()}
        facts |= {name: sum(f[name] for f in each) for name in _SUMMED}
        facts |= {name: max(f[name] for f in each) for name in _GREATEST}
        facts |= {"sequence": self.sequence, "spaces": len(self.spaces)}
        tables = {
            table: _stacked({name: own[table] for name, (_, own) in parts.items()})
            for table in next(iter(parts.values()))[1]
        }
        write_export(path, facts, tables, format)


def _stacked(tables: Mapping[str, Table]) -> Table:
    """A column that a space lacks is null there. One whose type differs among them is text."""
    import pyarrow as pa

    from stream_cluster.state.tables import schema_of

    columns = {"space": "string"}
    for table in sorted(tables.values(), key=lambda table: -len(table.columns)):
        for name, kind in table.columns.items():
            if columns.setdefault(name, kind) != kind:
                columns[name] = "list<string>" if kind.startswith("list") else "string"
    schema = schema_of(columns)

    def widened(space: str, block: pa.RecordBatch) -> pa.RecordBatch:
        own = dict(zip(block.schema.names, block.columns, strict=True))
        own["space"] = pa.repeat(space, len(block))
        cells = [own.get(each.name, pa.nulls(len(block))).cast(each.type) for each in schema]
        return pa.RecordBatch.from_arrays(cells, schema=schema)

    def blocks() -> Iterator[pa.RecordBatch]:
        waiting, size = [], 0
        for space, table in tables.items():
            for block in table.blocks:
                waiting.append(widened(space, block))
                size += block.nbytes
                if size >= _BLOCK_BYTES:
                    yield pa.concat_batches(waiting)
                    waiting, size = [], 0
        if waiting:
            yield pa.concat_batches(waiting)

    return Table(columns, blocks())
