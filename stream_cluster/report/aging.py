"""What is still true of a drawing, which the live page shows for minutes while items change.

Of an item that has left or changed, only the dot stays: its id, text, time and words go.
"""

import secrets
from collections.abc import Iterable, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from stream_cluster.base.types import Array
from stream_cluster.report.contents import Contents
from stream_cluster.report.data import Drawing, figures, texts_of


class AgingDrawing:
    def __init__(self, drawing: Drawing, sequence: int | None) -> None:
        self.sequence = sequence  # None: nothing is drawn yet.
        self.name = "" if sequence is None else secrets.token_hex(8)
        self.field = drawing.field if any(drawing.texts) else None
        # Keywords travel with the figures, as an open page fetches the picture only once.
        self.picture = dict(drawing.picture)
        self._parts, self._areas = self.picture.pop("partKeywords"), self.picture.pop("areas")
        self._discs, self._keywords = drawing.clusters, drawing.keywords

        self._places = {id: place for place, id in enumerate(drawing.ids.tolist())}
        self._shown = _digests(drawing.texts, self.picture["items"]["time"])
        self._checked = np.zeros(len(drawing.ids), np.int64)  # Versions known to show the same.
        self._stands = np.ones(len(drawing.ids), bool)
        self._edited = np.zeros(len(drawing.ids), bool)
        self._field = drawing.field

        of_areas = (area["keywords"] for area in self._areas)
        self._words = list(set(chain(*self._parts, *of_areas, *self._keywords.values())))
        self._sayers = drawing.vocabulary().holders(self._words)

    def figures(self, window: Contents) -> dict[str, Any]:
        """`window` must be no older than the drawing, or than the last one given."""
        now = self._follow(window)
        topics = list(chain(window.clusters, *window.theme_layers))
        said = self._said_by(self._stands)
        retracted = self._said_by(self._edited) - said
        # The engine erases a removed item's words, so its own can stand in for items that expired.
        allowed = said.union(*(topic.keywords for topic in topics)) - retracted

        def kept(words: Iterable[str]) -> list[str]:
            return [word for word in words if word in allowed]

        keywords = {
            topic.id: kept(self._keywords.get(topic.id, ())) or kept(topic.keywords)
            for topic in topics
        }
        data = figures(window, self._discs, keywords)
        for cluster in data["clusters"]:
            cluster["exemplars"] = [at for at in cluster["exemplars"] if now[at] == cluster["id"]]
        return data | {
            "clustersNow": now,
            "partKeywords": [[word for word in part if word in said] for part in self._parts],
            "areas": [area | {"keywords": kept(area["keywords"])} for area in self._areas],
        }

    def _follow(self, window: Contents) -> list[int | None]:
        """Each drawn item's cluster; None for one that has left or changed."""
        known, ids = self._places, window.ids.tolist()
        rows = np.array([row for row, id in enumerate(ids) if id in known], int)
        places = np.array([known[ids[row]] for row in rows.tolist()], int)
        rows, places = rows[self._stands[places]], places[self._stands[places]]

        versions = window.versions_of(rows)
        is_new = versions != self._checked[places]
        self._checked[places] = versions
        times = None if window.timestamps is None else window.timestamps[rows[is_new]].round(3)
        shown = _digests(texts_of(window, rows[is_new], self._field), times)
        self._edited[places[is_new]] = shown != self._shown[places[is_new]]

        stands, labels = np.zeros_like(self._stands), np.zeros(len(self._stands), np.int64)
        stands[places], labels[places] = ~self._edited[places], window.labels[rows]
        if (stands != self._stands).any():
            self._stands = stands
            self.picture = self.picture | {"items": _only(stands, self.picture["items"])}
        pairs = zip(labels.tolist(), stands.tolist(), strict=True)
        return [label if is_there else None for label, is_there in pairs]

    def _said_by(self, items: Array) -> set[str]:
        return set(compress(self._words, (self._sayers @ items.astype(np.int32)).tolist()))


def _digests(texts: Sequence[str], times: Array | None) -> Array:
    known = np.full(len(texts), np.nan) if times is None else times
    known = np.where(np.isnan(known), np.inf, known)  # No two NaN have the same hash.
    return np.fromiter(map(hash, zip(texts, known.tolist(), strict=True)), np.int64, len(texts))


def _only(stands: Array, items: dict[str, Any]) -> dict[str, Any]:
    """A copy, as a reply that is being written may hold the columns."""
    items = dict(items)
    for name in ("id", "text"):
        if items[name]:
            pairs = zip(items[name], stands.tolist(), strict=True)
            items[name] = [value if is_there else "" for value, is_there in pairs]
    if items["time"] is not None:
        items["time"] = np.where(stands, items["time"], np.nan)
    return items
