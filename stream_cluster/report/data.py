"""Everything the page's script needs, as one JSON value.

Per-item and per-group values are columns. Clusters are referred to by their position in
`clusters`, largest first, and item ids are strings, as JavaScript cannot hold every int64.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_cluster.base.results import Cluster
from stream_cluster.base.types import NOISE, Array
from stream_cluster.report.contents import Contents
from stream_cluster.report.keywords import Vocabulary
from stream_cluster.report.layout import Layout, area_centres, lay_out, nearest_clusters
from stream_cluster.report.text import item_texts
from stream_cluster.report.timeline import timeline

MAX_ITEMS = 100_000

_TEXT_BUDGET = 8_000_000  # Characters on a page, exemplars aside.
_LONGEST_TEXT = 400
_GRID = 100_000
_GROUPS_WITH_KEYWORDS = 10_000


def page_data(contents: Contents, text_field: str | None) -> dict[str, Any]:
    clusters = sorted(contents.clusters, key=lambda cluster: (-cluster.size, cluster.id))
    exemplars = _exemplar_rows(contents, clusters)
    rows = _shown_rows(len(contents.ids), exemplars)
    texts = item_texts(list(contents.metadata(rows)), text_field)
    vocabulary = Vocabulary(texts)

    position = {cluster.id: index for index, cluster in enumerate(clusters)}
    groups = np.array([position.get(label, NOISE) for label in contents.labels[rows].tolist()], int)
    centroids = np.array([cluster.centroid for cluster in clusters], np.float64)
    centroids = centroids.reshape(len(clusters), contents.dimension or 1)
    layout = _on_grid(lay_out(contents, rows, groups, centroids))
    keywords = vocabulary.keywords(groups, len(clusters), limit=6)
    similar = nearest_clusters(centroids, contents.metric, limit=3)
    exemplar_items = [np.searchsorted(rows, some).tolist() for some in exemplars]

    return {
        "total": len(contents.ids),
        "unclustered": int(np.count_nonzero(contents.labels == NOISE)),
        "map": "literal" if layout.literal else "vectors" if contents.vectors else "centroids",
        "items": {
            "id": [str(item) for item in contents.ids[rows].tolist()],
            "text": _clipped(texts, {item for some in exemplar_items for item in some}),
            "cluster": groups,
            "x": layout.points[:, 0].copy(),
            "y": layout.points[:, 1].copy(),
        },
        "clusters": [
            {
                "id": cluster.id,
                "size": cluster.size,
                "keywords": keywords[index],
                "exemplars": exemplar_items[index],
                "similar": similar[index],
                "firstSeen": cluster.first_seen,
                "lastSeen": cluster.last_seen,
                "x": layout.centres[index, 0],
                "y": layout.centres[index, 1],
                "radius": layout.radii[index],
                "colour": layout.colours[index],
            }
            for index, cluster in enumerate(clusters)
        ],
        "areas": _areas(layout, groups, vocabulary),
        "levels": _levels(contents.levels, rows, vocabulary),
        "timeline": timeline(contents),
    }


def _exemplar_rows(contents: Contents, clusters: Sequence[Cluster]) -> list[list[int]]:
    wanted = {exemplar.id for cluster in clusters for exemplar in cluster.exemplars}
    row_of = {item: row for row, item in enumerate(contents.ids.tolist()) if item in wanted}
    return [
        [row_of[exemplar.id] for exemplar in cluster.exemplars if exemplar.id in row_of]
        for cluster in clusters
    ]


def _shown_rows(total: int, exemplars: list[list[int]]) -> Array:
    """Every row, or the exemplars and a random sample, in order of arrival."""
    if total <= MAX_ITEMS:
        return np.arange(total)
    priority = np.random.default_rng(0).random(total)
    always = [row for some in exemplars for row in some]
    priority[always] = -1
    return np.sort(np.argsort(priority)[: max(MAX_ITEMS, len(always))])


def _clipped(texts: list[str], exemplars: set[int]) -> list[str] | None:
    lengths = np.array([len(text) for text in texts], int)
    if not lengths.any():
        return None
    limits = range(_LONGEST_TEXT, 0, -10)
    limit = next((n for n in limits if np.minimum(lengths, n).sum() <= _TEXT_BUDGET), limits[-1])
    return [
        text
        if len(text) <= (n := _LONGEST_TEXT if item in exemplars else limit)
        else text[:n] + "…"
        for item, text in enumerate(texts)
    ]


def _on_grid(layout: Layout) -> Layout:
    """Whole numbers from 0, which take half the characters."""
    corner = layout.points.min(axis=0) if len(layout.points) else np.zeros(2)
    scale = _GRID / ((layout.points - corner).max(initial=0) or 1)
    return layout._replace(
        points=np.rint((layout.points - corner) * scale).astype(np.int64),
        centres=np.rint((layout.centres - corner) * scale).astype(np.int64),
        radii=np.rint(layout.radii * scale).astype(np.int64),
    )


def _areas(layout: Layout, groups: Array, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    if layout.areas is None:
        return []
    centres = area_centres(layout.centres, layout.areas)
    of_items = np.where(groups == NOISE, NOISE, layout.areas[groups])
    keywords = vocabulary.keywords(of_items, len(centres), limit=2)
    return [
        {"x": x, "y": y, "keywords": words}
        for (x, y), words in zip(centres.tolist(), keywords, strict=True)
    ]


def _levels(levels: Array, rows: Array, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """Finest first. `groupOf` places each group of the level below, or each item, in this one."""
    described = []
    below = np.arange(len(rows))  # One item of each group below.
    for column in levels.T if len(rows) else ():
        numbers, first, groups = np.unique(column[rows], return_index=True, return_inverse=True)
        sizes = np.bincount(column)
        named = len(numbers) <= _GROUPS_WITH_KEYWORDS
        described.append(
            {
                "count": int(np.count_nonzero(sizes)),
                "number": numbers,
                "size": sizes[numbers],
                "groupOf": groups[below],
                "keywords": vocabulary.keywords(groups, len(numbers), limit=3) if named else None,
            }
        )
        below = first
    return described
