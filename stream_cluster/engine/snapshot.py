"""The window at one moment."""

import os
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from stream_cluster.base.conversions import objects
from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import Cluster, Lesson, read_only
from stream_cluster.base.types import NOISE, Array, Floats, Labels, Metric
from stream_cluster.clusters.views import FrozenGraph
from stream_cluster.compute.once import once
from stream_cluster.engine.core import Core
from stream_cluster.engine.descriptions import Descriptions, Items
from stream_cluster.report.contents import Contents
from stream_cluster.report.printing import cluster_lines, counted, snapshot_html, theme_lines
from stream_cluster.report.tables import export_contents, items_table, trends_table
from stream_cluster.report.window_keywords import WindowTexts
from stream_cluster.state.export import check_format

if TYPE_CHECKING:
    import pyarrow


class Snapshot:
    """Immutable, with rows in arrival order. What is costly is built when first asked for."""

    sequence: int
    metric: Metric
    dimension: int | None  # None before the first item.
    ids: Array
    labels: Labels
    lessons: tuple[Lesson, ...]
    timestamps: Array | None  # NaN for an item that had none; None if none had.

    def __init__(self, core: Core) -> None:
        items, rows = core.window.items, core.window.items.rows()
        times = items.times[rows]
        self._graph = FrozenGraph(core.live, rows, core.workers.count, whole=False)
        self._packed_metadata = items.metadata[rows]
        self._first_seen = dict(core.partition.first_seen)
        self._themes = dict(core.partition.themes)
        self._history = core.memory.history
        self._names, self._text_field = dict(core.memory.captions.names), core.settings.text_field
        self.__dict__.update(
            sequence=core.sequence,
            metric=core.settings.metric,
            dimension=core.window.dimension,
            lessons=core.corrections.lessons(),
            ids=read_only(items.ids[rows]),
            labels=read_only(core.partition.labels[items.slots[rows]]),
            timestamps=None if np.isnan(times).all() else read_only(times),
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            self.__delattr__(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A snapshot is immutable: {name} cannot be changed.")

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def vectors(self) -> Floats:
        """float32 as given. Built anew on each access, so keep the result."""
        return read_only(self._take(slice(None)))

    @once
    def metadata(self) -> Array:
        return read_only(objects([unpack_metadata(packed) for packed in self._packed_metadata]))

    @once
    def first_neighbors(self) -> Labels:
        """The row of the nearest other distinct vector (its oldest copy), or -1."""
        graph = self._graph
        return read_only(np.append(self._oldest_copies, -1)[graph.first[graph.item_points]])

    @once
    def levels(self) -> Labels:
        """(rows, levels): the FINCH hierarchy, finest first. These numbers are not stable ids."""
        levels, points = self._graph.levels(), self._graph.item_points
        return read_only(levels if len(levels) == len(points) else levels[points])

    @once
    def themes(self) -> Labels:
        """(rows, 0 to 4): stable ids above the labels, finest first; -1 where the label is."""
        clusters, places = np.unique(self.labels, return_inverse=True)
        table = np.full((len(clusters), max(map(len, self._themes.values()), default=0)), NOISE)
        for row, cluster in zip(table, clusters.tolist(), strict=True):
            themes = self._themes.get(cluster, ())
            row[: len(themes)] = themes
        return read_only(table[places])

    @once
    def clusters(self) -> tuple[Cluster, ...]:
        """In order of id."""
        return self._descriptions.clusters

    @once
    def theme_layers(self) -> tuple[tuple[Cluster, ...], ...]:
        """The themes, each described as a `Cluster`: finest layer first, in order of id."""
        return tuple(map(self._descriptions.themes, range(self.themes.shape[1]), self.themes.T))

    def trends(self, every: timedelta | float | None = None) -> "pyarrow.Table":
        """`cluster`, `period`, `arrivals`. `every` is a timedelta or seconds; items if none has a
        time. None picks a round length."""
        return trends_table(self.labels, self.timestamps, every)

    def export(
        self, path: str | os.PathLike[str], *, format: str = "parquet", vectors: bool = False
    ) -> None:
        """Write a folder with a manifest and tables: "parquet", "jsonl" or "csv"."""
        check_format(format)
        export_contents(self.contents(), path, format=format, vectors=vectors)

    def to_arrow(self, *, vectors: bool = False) -> "pyarrow.Table":
        """The items as the table that `export` writes."""
        return items_table(self.contents(), vectors=vectors)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        text_field: str | None = None,
        title: str | None = None,
    ) -> None:
        """Write one self-contained HTML page."""
        from stream_cluster.report.page import write_page  # It loads scikit-learn.

        write_page(self.contents(), path, text_field=text_field, title=title)

    def contents(self, *, levels: bool = True) -> Contents:
        """Internal: what tables and the report read. FINCH's levels are costly, and optional."""
        return Contents(
            sequence=self.sequence,
            ids=self.ids,
            labels=self.labels,
            themes=self.themes,
            levels=self.levels if levels else np.empty((len(self), 0), np.int32),
            timestamps=self.timestamps,
            metadata=lambda rows: map(unpack_metadata, self._packed_metadata[rows]),
            vectors=self._take,
            metric=self.metric,
            dimension=self.dimension,
            clusters=self.clusters,
            theme_layers=self.theme_layers,
            events=self._history.events,
            samples=self._history.samples,
            text_field=self._text_field,
        )

    def summary(self) -> str:
        return (
            f"{counted(len(self), 'item')}, {counted(len(self.clusters), 'cluster')}, "
            f"{np.count_nonzero(self.labels < 0):,} in no cluster (sequence {self.sequence})"
        )

    def __repr__(self) -> str:
        lines = cluster_lines(self.clusters, text_field=self._text_field)
        return "\n".join([f"Snapshot: {self.summary()}", *lines, *theme_lines(self._theme_counts)])

    def _repr_html_(self) -> str:
        return snapshot_html(self.summary(), self.clusters, self._theme_counts, self._text_field)

    @property
    def _theme_counts(self) -> list[int]:
        return [len(set(layer)) for layer in zip(*self._themes.values(), strict=False)]

    def _take(self, rows: Array | slice) -> Floats:
        points = self._graph.item_points[rows]
        return self._graph.stored.take(points).reshape(len(points), self.dimension or 0)

    @once
    def _oldest_copies(self) -> Labels:
        """Each point's first row."""
        return np.unique(self._graph.item_points, return_index=True)[1]

    @once
    def _descriptions(self) -> Descriptions:
        texts = WindowTexts(self._packed_metadata, self.labels, self._text_field)
        items = Items(self.ids, self.labels, self.timestamps, self._packed_metadata)
        return Descriptions(self._graph, items, texts, self._first_seen, self._themes, self._names)
