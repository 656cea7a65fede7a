"""Keywords for a few of the window's items, at a cost that ingest can bear."""

from collections import Counter
from itertools import chain

import numpy as np

from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import Quote
from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.captions import source_of
from stream_cluster.report.keywords import KEYWORDS, best_terms, terms_in
from stream_cluster.report.text import likeliest_field, texts_at
from stream_cluster.window import Window

SAMPLE = 16  # Items read for one cluster.

_READ_CHARACTERS = 400
_BACKGROUND = 400  # Items that stand for the window.
_BACKGROUND_LASTS = 10_000  # Arrivals, at most.


class Wording:
    """Rows are the item log's. The background only ranks words, so none of its own is given out."""

    def __init__(self, window: Window, text_field: str | None) -> None:
        self._window, self._given = window, text_field
        self._field = text_field
        self._background: Counter[str] = Counter()
        self._texts = self._due = 0

    def has_text(self) -> bool:
        """Call it before the others, in each change."""
        window, items = self._window, self._window.items
        if not self._texts:
            packed = items.metadata[max(0, items.end - SAMPLE) : items.end]
            newest = list(map(unpack_metadata, packed))
            if any(map(terms_in, texts_at(newest, self._given or likeliest_field(newest)))):
                self._due = 0
        if window.items_seen >= self._due:
            metadata = self._metadata(spread(items.rows(), _BACKGROUND))
            self._field = self._given or likeliest_field(metadata)
            said = [terms for terms in self._terms(metadata) if terms]
            self._background, self._texts = Counter(chain.from_iterable(said)), len(said)
            self._due = window.items_seen + min(window.items_seen, _BACKGROUND_LASTS)
        return self._texts > 0

    def keywords(self, rows: Slots) -> dict[str, int]:
        """Best first, each with its source."""
        said = self._terms(self._metadata(rows))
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
        texts = texts_at(self._metadata(rows), self._field or "")
        best = int(np.argmax([len(terms_in(text).intersection(keywords)) for text in texts]))
        text = texts[best]
        if len(text) > _READ_CHARACTERS:
            text = text[: _READ_CHARACTERS - 1] + "…"
        return Quote(self._window.items.ids[rows].tolist()[best], text or None)

    def _metadata(self, rows: Slots) -> list[object]:
        return list(map(unpack_metadata, self._window.items.metadata[rows]))

    def _terms(self, metadata: list[object]) -> list[set[str]]:
        return [terms_in(_beginning(text)) for text in texts_at(metadata, self._field or "")]


def spread(rows: Array, most: int) -> Array:
    """Up to `most` of them, evenly apart, with the last among them."""
    if len(rows) <= most:
        return rows
    return np.asarray(rows[np.arange(1, most + 1) * len(rows) // most - 1])


def _beginning(text: str) -> str:
    """Whole words only, where there are spaces."""
    if len(text) <= _READ_CHARACTERS:
        return text
    return text[:_READ_CHARACTERS].rpartition(" ")[0] or text[:_READ_CHARACTERS]
