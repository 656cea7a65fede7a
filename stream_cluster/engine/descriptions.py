"""A snapshot's clusters and themes, each as a `Cluster`."""

import math
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import Cluster, Exemplar, read_only
from stream_cluster.base.types import Array, Floats, Labels
from stream_cluster.clusters.views import FrozenGraph
from stream_cluster.compute.arrays import block_rows, spans
from stream_cluster.report.window_keywords import LayerKeywords, WindowTexts

_EXEMPLARS = 5


class Items(NamedTuple):
    ids: Array
    labels: Labels
    timestamps: Array | None
    packed_metadata: Array


class Descriptions:
    def __init__(
        self,
        graph: FrozenGraph,
        items: Items,
        texts: WindowTexts,
        first_seen: dict[int, float],
        themes: dict[int, tuple[int, ...]],
        names: dict[int, str],
    ) -> None:
        self._graph, self._items, self._texts = graph, items, texts
        self._first_seen, self._themes, self._names = first_seen, themes, names
        self._central: dict[int, Array] = {}  # The rows of each cluster's exemplars.
        order = np.argsort(items.labels, kind="stable")
        ids, starts = np.unique(items.labels[order], return_index=True)
        members = zip(ids.tolist(), np.split(order, starts[1:]), strict=False)
        words = LayerKeywords(texts, items.labels)
        self.clusters = tuple(self._cluster(id, rows, words) for id, rows in members if id >= 0)

    def themes(self, layer: int, of_items: Labels) -> tuple[Cluster, ...]:
        """From their clusters' descriptions, so that a layer does not read every vector again."""
        parts, words = defaultdict(list), LayerKeywords(self._texts, of_items)
        for cluster in self.clusters:
            if layer < len(cluster.themes):
                parts[cluster.themes[layer]].append(cluster)
        return tuple(self._theme(id, parts[id], layer, words) for id in sorted(parts))

    def _cluster(self, id: int, rows: Array, words: LayerKeywords) -> Cluster:
        graph, dimension = self._graph, self._graph.stored.dimension
        points, first, copies = np.unique(
            graph.item_points[rows], return_index=True, return_counts=True
        )
        blocks = list(spans(len(points), block_rows(dimension)))
        total, vectors = np.zeros(dimension), np.empty((0, 0), np.float32)
        for block in blocks:
            vectors = graph.vectors(points[block])
            total += np.einsum("i,ij->j", copies[block], vectors, dtype=np.float64)
        centroid, gaps = (total / len(rows)).astype(np.float32), np.empty(len(points))
        for block in blocks:
            some = vectors if len(blocks) == 1 else graph.vectors(points[block])
            gaps[block] = _squared_gaps(some, centroid)
        self._central[id] = rows[first[np.argsort(gaps, kind="stable")[:_EXEMPLARS]]]

        times = np.empty(0) if self._items.timestamps is None else self._items.timestamps[rows]
        times = times[~np.isnan(times)]
        first_seen = float(times.min(initial=self._first_seen.get(id, math.inf)))
        return Cluster(
            id=id,
            size=len(rows),
            centroid=read_only(centroid),
            exemplars=self._exemplars(self._central[id]),
            first_seen=first_seen if math.isfinite(first_seen) else None,
            last_seen=float(times.max()) if len(times) else None,
            themes=self._themes.get(id, ()),
            name=self._names.get(id),
            keywords=partial(words.of, id),
        )

    def _theme(self, id: int, parts: list[Cluster], layer: int, words: LayerKeywords) -> Cluster:
        sizes = [part.size for part in parts]
        centroid = np.average([part.centroid for part in parts], 0, sizes).astype(np.float32)
        rows = np.concatenate([self._central[part.id] for part in parts])
        gaps = _squared_gaps(self._graph.vectors(self._graph.item_points[rows]), centroid)
        return Cluster(
            id=id,
            size=sum(sizes),
            centroid=read_only(centroid),
            exemplars=self._exemplars(rows[np.argsort(gaps, kind="stable")[:_EXEMPLARS]]),
            first_seen=min((p.first_seen for p in parts if p.first_seen is not None), default=None),
            last_seen=max((p.last_seen for p in parts if p.last_seen is not None), default=None),
            themes=parts[0].themes[layer + 1 :],
            name=self._names.get(id),
            keywords=partial(words.of, id),
        )

    def _exemplars(self, rows: Array) -> tuple[Exemplar, ...]:
        metadata = map(unpack_metadata, self._items.packed_metadata[rows])
        return tuple(map(Exemplar, self._items.ids[rows].tolist(), metadata))


def _squared_gaps(vectors: Floats, centroid: Floats) -> Array:
    offsets = vectors - centroid
    return np.asarray(np.einsum("ij,ij->i", offsets, offsets))
