"""What a report or a table is about, whether it comes from a snapshot or from an export."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson

from stream_cluster.base.results import Cluster, Event, Exemplar
from stream_cluster.base.types import Array, Floats, Labels
from stream_cluster.state.atomic import read_whole
from stream_cluster.state.export import read_exported_table, read_manifest
from stream_cluster.state.spreadsheet import spreadsheet_safe

Sample: TypeAlias = tuple[int, float | None, Array, Array]  # Items seen, clock, ids, sizes.

_SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Contents:
    sequence: int
    ids: Array
    labels: Labels
    levels: Array
    timestamps: Array | None
    metadata: Callable[[Array], Iterable[Any]]  # Of some rows.
    vectors: Callable[[Array], Floats] | None  # Of some rows; an export may have none.
    metric: str
    dimension: int | None
    clusters: Sequence[Cluster]
    themes: Labels = field(default_factory=lambda: np.empty((0, 0), np.int64))  # Row by layer.
    theme_layers: Sequence[Sequence[Cluster]] = ()  # Finest first.
    events: Sequence[tuple[int, int, Event]] = ()  # Sequence, items seen, event.
    samples: Sequence[Sample] = ()
    text_field: str | None = None  # That the clusters' keywords are from; None if it was found.
    versions: Callable[[Array], Iterable[Hashable]] | None = None  # A quick stand-in for metadata.

    def versions_of(self, rows: Array) -> Array:
        """A number for each, which changes with its id, metadata or time."""
        metadata = self.versions(rows) if self.versions else map(repr, self.metadata(rows))
        times = np.zeros(len(rows)) if self.timestamps is None else self.timestamps[rows]
        items = zip(self.ids[rows].tolist(), metadata, times.view(np.int64).tolist(), strict=True)
        return np.fromiter(map(hash, items), np.int64, len(rows))


def no_contents() -> Contents:
    nothing = np.empty(0, np.int64)
    return Contents(
        sequence=0,
        ids=nothing,
        labels=nothing,
        levels=np.empty((0, 0), np.int32),
        timestamps=None,
        metadata=lambda _: (),
        vectors=None,
        metric="cosine",
        dimension=None,
        clusters=(),
    )


def from_export(folder: Path) -> Contents:
    return read_whole(folder, _read_export)


def _read_export(folder: Path) -> Contents:
    manifest = read_manifest(folder)
    items = read_exported_table(folder, manifest, "items")
    levels = np.empty((len(items), manifest["levels"]), np.int32)
    for level in range(manifest["levels"]):
        levels[:, level] = items[f"level_{level}"].to_numpy()
    themes = np.empty((len(items), manifest.get("theme_layers", 0)), np.int64)
    for layer in range(themes.shape[1]):
        themes[:, layer] = items[f"theme_{layer}"].to_numpy()
    times = items["time"].to_numpy()
    texts = items["metadata"].to_numpy()
    vectors = items["embedding"].to_numpy() if manifest["vectors"] else None
    return Contents(
        sequence=manifest["sequence"],
        ids=items["id"].to_numpy(),
        labels=items["cluster"].to_numpy(),
        levels=levels,
        timestamps=None if np.isnat(times).all() else (times - np.datetime64(0, "s")) / _SECOND,
        metadata=lambda rows: [text and orjson.loads(text) for text in texts[rows]],
        vectors=None if vectors is None else lambda rows: np.stack(vectors[rows].tolist()),
        metric=manifest["metric"],
        dimension=manifest["dimension"],
        clusters=exported_clusters(folder, manifest),
        themes=themes,
        theme_layers=exported_themes(folder, manifest),
    )


def exported_clusters(folder: Path, manifest: dict[str, Any]) -> list[Cluster]:
    rows = read_exported_table(folder, manifest, "clusters").to_pylist()
    return [_cluster(row, manifest["format"]) for row in rows]


def exported_themes(folder: Path, manifest: dict[str, Any]) -> list[list[Cluster]]:
    layers: list[list[Cluster]] = [[] for _ in range(manifest.get("theme_layers", 0))]
    for row in read_exported_table(folder, manifest, "themes").to_pylist() if layers else ():
        layers[row["layer"]].append(_cluster(row, manifest["format"]))
    return layers


def _cluster(row: dict[str, Any], format: str) -> Cluster:
    """The first release wrote no name, keywords or themes."""
    name = row.get("name") or None
    if name and format == "csv" and spreadsheet_safe(name[1:]) == name:
        name = name[1:]
    return Cluster(
        id=row["id"],
        size=row["size"],
        centroid=np.array(row["centroid"], np.float32),
        exemplars=tuple(Exemplar(item, None) for item in row["exemplars"]),
        first_seen=row["first_seen"] and row["first_seen"].timestamp(),
        last_seen=row["last_seen"] and row["last_seen"].timestamp(),
        themes=tuple(row.get("themes", ())),
        name=name,
        keywords=tuple(row.get("keywords", ())),
    )
