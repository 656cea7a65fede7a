"""Keywords for a few of the window's items, at a cost that ingest can bear."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import Quote
from stream_cluster.base.types import Slots
from stream_cluster.clusters.captions import source_of
from stream_cluster.compute.arrays import spread
from stream_cluster.report.keywords import KEYWORDS, best_terms, terms_in
from stream_cluster.report.text import BEGINNING, beginning, likeliest_field, texts_at
from stream_cluster.window import Window

SAMPLE = 16  # Items read for one cluster.

_BACKGROUND = 400  # Items that stand for the window.
_BACKGROUND_LASTS = 10_000  # Arrivals; or half a window's worth, as drawing it scans them all.


class Wording:
    """Rows are the item log's. The background only ranks words, so none of its own is given out."""

    def __init__(self, window: Window, text_field: str | None) -> None:
        self._window, self._given = window, text_field
        self._field = text_field
        self._background: Counter[str] = Counter()
        self._texts = self._due = 0

    def has_text(self, arrived: int) -> bool:
        """Call it before the others, in each change, with the number of items just stored."""
        window, items = self._window, self._window.items
        if arrived and not self._texts:
            packed = items.metadata[items.end - min(arrived, SAMPLE) : items.end]
            newest = list(map(unpack_metadata, filter(None, packed)))
            if newest and any(
                map(terms_in, texts_at(newest, self._given or likeliest_field(newest)))
            ):
                self._due = 0
        if window.items_seen >= self._due:
            rows = items.rows()
            rows = spread(rows[items.metadata[rows].astype(bool)], _BACKGROUND)
            self._field = self._given or likeliest_field(self._metadata(rows))
            said = [terms for terms in self._terms(rows) if terms]
            self._background, self._texts = Counter(chain.from_iterable(said)), len(said)
            lasts = max(_BACKGROUND_LASTS, len(items) // 2)
            self._due = window.items_seen + min(3 * window.items_seen, lasts)
        return self._texts > 0

    def keywords(self, rows: Slots) -> dict[str, int]:
        """Best first, each with its source."""
        said = self._terms(rows)
        counts, size = Counter(chain.from_iterable(said)), sum(map(bool, said))
        least = min(2, size)  # What is remembered should be of the topic, not of one item.
        terms = sorted(term for term, count in counts.items() if count >= least)
        inside = np.array([counts[term] for term in terms], int)
        outside = np.array([self._background[term] for term in terms], int)
        texts = self._texts + size
        best = best_terms(terms, inside, (inside + outside) / max(1, texts), size, texts, KEYWORDS)
        items = list(zip(self._window.items.ids[rows].tolist(), said, strict=True))
        return {word: source_of(next(id for id, own in items if word in own)) for word in best}

    def exemplar(self, rows: Slots, keywords: tuple[str, ...]) -> Quote:
        """The first of the items that say most of the keywords."""
        texts = list(texts_at(self._metadata(rows), self._field or ""))
        best = int(np.argmax([len(terms_in(text).intersection(keywords)) for text in texts]))
        text = texts[best]
        if len(text) > BEGINNING:
            text = text[: BEGINNING - 1] + "…"
        return Quote(self._window.items.ids[rows].tolist()[best], text or None)

    def _metadata(self, rows: Slots) -> Iterator[object]:
        return map(unpack_metadata, self._window.items.metadata[rows])

    def _terms(self, rows: Slots) -> list[set[str]]:
        texts = texts_at(self._metadata(rows), self._field or "")
        return [terms_in(beginning(text)) for text in texts]
