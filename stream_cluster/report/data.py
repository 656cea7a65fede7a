"""Everything the page's script needs, as one JSON value.

It has two parts: the *drawing*, which reads vectors and texts, and the *figures*, which only count.
Items are columns. Their ids are strings, as JavaScript cannot hold every int64.
"""

import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from stream_cluster.base.results import Cluster
from stream_cluster.base.types import NOISE, Array
from stream_cluster.compute.arrays import spread
from stream_cluster.report.contents import Contents
from stream_cluster.report.keywords import KEYWORDS, Vocabulary
from stream_cluster.report.layout import (
    COLOURS,
    Layout,
    Spots,
    area_centres,
    lay_out,
    nearest_clusters,
)
from stream_cluster.report.new_items import count_new_items
from stream_cluster.report.text import beginning, likeliest_field, texts_at
from stream_cluster.report.timeline import timeline

MAX_ITEMS = 100_000
LONGEST_TEXT = 400

_TEXT_BUDGET = 8_000_000  # Characters on a page, exemplars aside.
_FIELD_SAMPLE = 2_000
_GRID = 100_000
_LEAST_FOR_PARTS = 12  # Fewer items are read at a glance.
_LARGEST_PART = 0.7  # Of its cluster; more would say nothing new.


class Drawing(NamedTuple):
    picture: dict[str, Any]  # The map, and the items on it.
    ids: Array  # Of those items.
    clusters: dict[int, dict[str, Any]]  # Each one's disc, exemplars and similar clusters.
    keywords: dict[int, Sequence[str]]  # Of clusters and themes.
    field: str  # That the texts are from.
    texts: list[str]  # Of the items, unclipped.
    vocabulary: Callable[[], Vocabulary]  # Of those texts.


def page_data(contents: Contents, text_field: str | None) -> dict[str, Any]:
    drawing = draw(contents, text_field, MAX_ITEMS, {})
    return drawing.picture | figures(contents, drawing.clusters, drawing.keywords)


def draw(contents: Contents, text_field: str | None, most_items: int, spots: Spots) -> Drawing:
    """Passing the same `spots` each time keeps the clusters where they were on the map."""
    clusters = _largest_first(contents)
    exemplars = _exemplar_rows(contents, clusters)
    rows = _shown_rows(contents.ids, exemplars, most_items)
    field = field_of(contents, text_field)
    texts = texts_of(contents, rows, field)
    vocabulary = cache(lambda: Vocabulary(map(beginning, texts)))

    ids = [cluster.id for cluster in clusters]
    groups = _places_in(ids, contents.labels[rows])
    centroids = np.array([cluster.centroid for cluster in clusters], np.float64)
    centroids = centroids.reshape(len(clusters), contents.dimension or 1)
    layout = _on_grid(lay_out(contents, rows, groups, ids, centroids, spots))
    similar = nearest_clusters(centroids, contents.metric, limit=3)
    exemplar_items = [np.searchsorted(rows, some).tolist() for some in exemplars]
    # A part of a sample is no part of its cluster: it could not be counted or split off.
    is_sample = len(rows) < len(contents.ids)
    parts, part_count = _parts(contents.levels[rows, :0] if is_sample else contents.levels, groups)
    items = item_columns(contents, rows, texts, {item for some in exemplar_items for item in some})

    picture = {
        "made": time.time(),
        "map": "literal" if layout.literal else "vectors" if contents.vectors else "centroids",
        "mapIsSample": is_sample,
        "items": items
        | {"x": layout.points[:, 0].copy(), "y": layout.points[:, 1].copy(), "part": parts},
        "partKeywords": vocabulary().keywords(parts, part_count, limit=3) if part_count else [],
        "areas": _areas(layout, groups, vocabulary),
    }
    drawn = {
        id: {
            "exemplars": exemplar_items[index],
            "similar": [ids[other] for other in similar[index]],
            "x": layout.centres[index, 0],
            "y": layout.centres[index, 1],
            "radius": layout.radii[index],
            "colour": layout.colours[index],
        }
        for index, id in enumerate(ids)
    }
    keywords = _keywords(contents, text_field, groups, clusters, vocabulary)
    return Drawing(picture, contents.ids[rows], drawn, keywords, field, texts, vocabulary)


def figures(
    contents: Contents, drawn: Mapping[int, dict[str, Any]], keywords: Mapping[int, Sequence[str]]
) -> dict[str, Any]:
    """It reads no vector or text. The `drawn` clusters may be of an earlier moment."""
    clusters = _largest_first(contents)
    themes = {theme.id: theme for layer in contents.theme_layers for theme in layer}
    new = count_new_items(contents, [cluster.id for cluster in clusters])

    def caption(one: Cluster) -> dict[str, Any]:
        return {"id": one.id, "name": one.name, "keywords": keywords[one.id]}

    return {
        "span": _span(contents.timestamps),
        "total": len(contents.ids),
        "unclustered": int(np.count_nonzero(contents.labels == NOISE)),
        "numericIds": contents.ids.dtype.kind in "iu",
        "clusters": [
            {
                **caption(cluster),
                "size": cluster.size,
                "themes": [theme for theme in dict.fromkeys(cluster.themes) if theme in themes],
                "firstSeen": cluster.first_seen,
                "lastSeen": cluster.last_seen,
                "trend": new.counts[index],
                **(drawn.get(cluster.id) or _not_drawn(cluster.id)),
            }
            for index, cluster in enumerate(clusters)
        ],
        "themes": [caption(theme) for theme in themes.values()],
        "trend": {"period": new.period, "unclustered": new.counts[NOISE]},
        "timeline": timeline(contents, new),
    }


def encoded(data: dict[str, Any]) -> bytes:
    return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)


def field_of(contents: Contents, text_field: str | None) -> str:
    """It is guessed from the whole window, as a part of it could suggest another."""
    if named := text_field or contents.text_field:
        return named
    rows = np.arange(len(contents.ids))
    sample = [item for item in contents.metadata(spread(rows, _FIELD_SAMPLE)) if item]
    if len(sample) < min(len(rows), _FIELD_SAMPLE) / 10:  # Too few have metadata to go by these.
        sample = [item for item in contents.metadata(rows) if item][-_FIELD_SAMPLE:]
    return likeliest_field(sample)


def texts_of(contents: Contents, rows: Array, field: str) -> list[str]:
    return list(texts_at(contents.metadata(rows), field))


def item_columns(
    contents: Contents, rows: Array, texts: list[str], exemplars: set[int] | None = None
) -> dict[str, Any]:
    """`texts` are those of `rows`, and `exemplars` are places among them."""
    return {
        "id": [str(item) for item in contents.ids[rows].tolist()],
        "text": _clipped(texts, exemplars or set()),
        "time": None if contents.timestamps is None else contents.timestamps[rows].round(3),
        "cluster": contents.labels[rows],
    }


def _largest_first(contents: Contents) -> list[Cluster]:
    return sorted(contents.clusters, key=lambda cluster: (-cluster.size, cluster.id))


def _not_drawn(id: int) -> dict[str, Any]:
    return {"exemplars": [], "similar": [], "colour": id % COLOURS}


def _span(timestamps: Array | None) -> list[float] | None:
    if timestamps is None or not np.isfinite(timestamps).any():
        return None
    return [float(np.nanmin(timestamps)), float(np.nanmax(timestamps))]


def _places_in(ids: list[int], labels: Array) -> Array:
    place = {id: index for index, id in enumerate(ids)}
    return np.array([place.get(label, NOISE) for label in labels.tolist()], int)


def _exemplar_rows(contents: Contents, clusters: Sequence[Cluster]) -> list[list[int]]:
    wanted = {exemplar.id for cluster in clusters for exemplar in cluster.exemplars}
    row_of = {item: row for row, item in enumerate(contents.ids.tolist()) if item in wanted}
    return [
        [row_of[exemplar.id] for exemplar in cluster.exemplars if exemplar.id in row_of]
        for cluster in clusters
    ]


def _shown_rows(ids: Array, exemplars: list[list[int]], most: int) -> Array:
    """Every row, or the exemplars and a sample, in order of arrival."""
    if len(ids) <= most:
        return np.arange(len(ids))
    # By a hash of the id, so that a live map keeps its dots from one update to the next.
    priority = np.array([zlib.crc32(repr(item).encode()) for item in ids.tolist()])
    always = [row for some in exemplars for row in some]
    priority[always] = -1
    return np.sort(np.argsort(priority)[: max(most, len(always))])


def _clipped(texts: list[str], exemplars: set[int]) -> list[str] | None:
    lengths = np.array([len(text) for text in texts], int)
    if not lengths.any():
        return None
    limits = range(LONGEST_TEXT, 0, -10)
    limit = next((n for n in limits if np.minimum(lengths, n).sum() <= _TEXT_BUDGET), limits[-1])
    return [
        text if len(text) <= (n := LONGEST_TEXT if item in exemplars else limit) else text[:n] + "…"
        for item, text in enumerate(texts)
    ]


def _keywords(
    contents: Contents,
    text_field: str | None,
    groups: Array,
    clusters: Sequence[Cluster],
    vocabulary: Callable[[], Vocabulary],
) -> dict[int, Sequence[str]]:
    """By id, for clusters and themes: their own, unless the page is about another field."""
    layers = [clusters, *contents.theme_layers]
    if text_field in (None, contents.text_field) and any(one.keywords for one in clusters):
        return {one.id: one.keywords for layer in layers for one in layer}
    keywords: dict[int, Sequence[str]] = {}
    for depth, layer in enumerate(layers):
        ids = [one.id for one in layer]
        chains = [(cluster.id, *cluster.themes) for cluster in clusters]
        above = [chain[depth] if depth < len(chain) else NOISE for chain in chains]
        places = _places_in(ids, np.array([*above, NOISE]))[groups]
        keywords.update(zip(ids, vocabulary().keywords(places, len(ids), KEYWORDS), strict=True))
    return keywords


def _parts(levels: Array, groups: Array) -> tuple[Array, int]:
    """Each item's part, or -1: a cluster is cut by the coarsest FINCH level that divides it."""
    parts, count = np.full(len(groups), NOISE), 0
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        if len(members) < _LEAST_FOR_PARTS or groups[members[0]] == NOISE:
            continue
        for level in levels[members].T[::-1]:
            _, places, sizes = np.unique(level, return_inverse=True, return_counts=True)
            if sizes.max() <= _LARGEST_PART * len(members):
                parts[members] = count + places
                count += len(sizes)
                break
    return parts, count


def _on_grid(layout: Layout) -> Layout:
    """Whole numbers from 0, which take half the characters. Whole discs fit."""
    reach = layout.radii[:, None] * (not layout.literal)
    drawn = np.concatenate([layout.points, layout.centres - reach, layout.centres + reach])
    corner = drawn.min(axis=0) if len(drawn) else np.zeros(2)
    scale = _GRID / ((drawn - corner).max(initial=0) or 1)
    return layout._replace(
        points=np.rint((layout.points - corner) * scale).astype(np.int64),
        centres=np.rint((layout.centres - corner) * scale).astype(np.int64),
        radii=np.rint(layout.radii * scale).astype(np.int64),
    )


def _areas(
    layout: Layout, groups: Array, vocabulary: Callable[[], Vocabulary]
) -> list[dict[str, Any]]:
    if layout.areas is None:
        return []
    centres = area_centres(layout.centres, layout.areas)
    of_items = np.where(groups == NOISE, NOISE, layout.areas[groups])
    keywords = vocabulary().keywords(of_items, len(centres), limit=2)
    return [
        {"x": x, "y": y, "keywords": words}
        for (x, y), words in zip(centres.tolist(), keywords, strict=True)
    ]
