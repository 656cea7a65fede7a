"""The live page's side in the service: its shell, and its data at a bounded cost.

The figures (alerts, names, sizes, trends) come from a *glance*: contents whose clusters have no
centroid or exemplars, which are quick to take. Only the drawing needs a snapshot. However many
pages are open, each is built once for all, and then rests many times as long as that took.
"""

import re
import secrets
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import orjson

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.base.types import Array, ItemId
from stream_cluster.report.contents import Contents, no_contents
from stream_cluster.report.data import (
    LONGEST_TEXT,
    MAX_ITEMS,
    Drawing,
    draw,
    encoded,
    figures,
    item_columns,
    texts_of,
)
from stream_cluster.report.layout import Spots
from stream_cluster.report.page import render

Source: TypeAlias = Callable[[], Contents]

MOST_ITEMS = 10_000  # On the map; the page asks for the others as it needs them.
WAITED_FOR_ITEMS = 2_000  # A larger window is drawn in the background.

_FIGURES_REST, _DRAWING_REST = 24, 49  # Times what building it took.
_QUOTE_CHARACTERS = 200
_NOT_A_LETTER = re.compile(r"[\W_\u02bc]+")


def live_shell(title: str | None = None) -> tuple[str, str]:
    """The page, which holds no data, and the Content-Security-Policy header to send with it."""
    return render(title or "Live clusters", None)


class _Rest:
    def __init__(self, factor: int) -> None:
        self._factor, self._until = factor, 0.0

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self._until

    @contextmanager
    def earned(self) -> Iterator[None]:
        started = time.thread_time()
        try:
            yield
        finally:
            self._until = time.monotonic() + self._factor * (time.thread_time() - started)


class _Drawn(NamedTuple):
    sequence: int | None  # None: nothing is drawn yet.
    name: str
    drawing: Drawing


class News(NamedTuple):
    sequence: int
    etag: str
    figures: bytes
    drawn: _Drawn
    gone: list[int]  # The drawn items that have left the window.

    def body(self, known_drawing: str | None) -> bytes:
        """JSON. The drawing is left out if the page has it."""
        reply: dict[str, Any] = {"figures": orjson.Fragment(self.figures)}
        if known_drawing != self.drawn.name:
            picture = self.drawn.drawing.picture
            items = dict(picture["items"])
            for name in ("id", "text"):  # Of an item that has left, only its dot stays.
                items[name] = items[name] and list(items[name])
                for row in self.gone if items[name] else ():
                    items[name][row] = ""
            reply["drawing"] = picture | {"items": items, "name": self.drawn.name}
        return encoded(reply)


class LivePage:
    """One space's. It keeps no contents, which would keep vectors that have left the window."""

    def __init__(self, glance: Source, contents: Source, text_field: str | None = None) -> None:
        self._glance, self._contents, self._text_field = glance, contents, text_field
        self._lock, self._spots = threading.Lock(), Spots()
        self._drawn = _Drawn(None, "", draw(no_contents(), None, MOST_ITEMS, {}))
        self._drawer: threading.Thread | None = None
        self._news: News | None = None
        self._drawing_rest, self._figures_rest = _Rest(_DRAWING_REST), _Rest(_FIGURES_REST)
        self._searchable: dict[ItemId, str] = {}

    def news(self, sequence: int, items: int, *, fresh: bool = False) -> News:
        """Given the engine's present state. They may be of an earlier one, unless `fresh`."""
        with self._lock:
            if self._drawn.sequence != sequence and not (self._drawer and self._drawer.is_alive()):
                if items <= WAITED_FOR_ITEMS and (fresh or self._drawing_rest.is_over):
                    self._draw()
                elif self._drawing_rest.is_over:
                    self._drawer = threading.Thread(target=self._try_to_draw, daemon=True)
                    self._drawer.start()
            last, drawn = self._news, self._drawn
            is_stale = last is None or last.drawn is not drawn
            if last is not None and last.sequence != sequence:
                is_stale |= fresh or self._figures_rest.is_over
            if last is None or is_stale:
                with self._figures_rest.earned():
                    last = self._news = self._counted(self._glance(), drawn)
            return last

    def items(self, cluster: int | None = None, words: Sequence[str] = ()) -> bytes:
        """A cluster's items, or all that may match `words`; the page's search then decides."""
        window = self._glance()
        if cluster is not None:
            rows = np.flatnonzero(window.labels == cluster)
        else:
            rows, texts = np.arange(len(window.ids)), self._letters_of(window)
            for word in map(_letters, words):
                rows = rows[np.array([word in texts[row] for row in rows.tolist()], bool)]
        return self._columns(window, rows[-MAX_ITEMS:])

    def pairs(self, pairs: Sequence[tuple[ItemId, ItemId]]) -> bytes:
        """The pairs' items, one pair after another. A pair that has lost an item is left out."""
        window, wanted = self._glance(), set(chain(*pairs))
        row_of = {id: row for row, id in enumerate(window.ids.tolist()) if id in wanted}
        whole = [pair for pair in pairs if all(id in row_of for id in pair)]
        return self._columns(window, np.array([row_of[id] for id in chain(*whole)], int))

    def _columns(self, window: Contents, rows: Array) -> bytes:
        return encoded(item_columns(window, rows, texts_of(window, rows, self._text_field)))

    def _try_to_draw(self) -> None:
        with suppress(StreamClusterError):  # Requests meet the same, and report it.
            self._draw()

    def _draw(self) -> None:
        is_first = self._drawn.sequence is None
        with self._drawing_rest.earned():
            contents = self._contents()
            drawing = draw(contents, self._text_field, MOST_ITEMS, self._spots)
        if is_first and len(contents.ids) <= WAITED_FOR_ITEMS:  # Its time went on imports.
            self._drawing_rest = _Rest(_DRAWING_REST)
        self._drawn = _Drawn(contents.sequence, secrets.token_hex(8), drawing)
        self._searchable = {}  # Its items may have been edited or removed.

    def _counted(self, window: Contents, drawn: _Drawn) -> News:
        data, now = figures(window, drawn.drawing), _clusters_now(window, drawn.drawing.ids)
        for cluster in data["clusters"]:
            cluster["exemplars"] = [at for at in cluster["exemplars"] if now[at] == cluster["id"]]
        bare = {cluster["id"]: cluster for cluster in data["clusters"] if not cluster["exemplars"]}
        rows = np.flatnonzero(np.isin(window.labels, list(bare)))[::-1]
        ids, newest = np.unique(window.labels[rows], return_index=True)
        quotes = texts_of(window, rows[newest], self._text_field)
        for id, quote in zip(ids.tolist(), quotes, strict=True):
            bare[id]["quote"] = quote[:_QUOTE_CHARACTERS]
        data["clustersNow"] = now
        gone = [row for row, cluster in enumerate(now) if cluster is None]
        return News(window.sequence, f'"{secrets.token_hex(8)}"', encoded(data), drawn, gone)

    def _letters_of(self, window: Contents) -> list[str]:
        if len(self._searchable) > 2 * len(window.ids):
            self._searchable = {}
        known, ids = self._searchable, window.ids.tolist()
        rows = [row for row, id in enumerate(ids) if id not in known]
        texts = texts_of(window, np.array(rows, int), self._text_field)
        for row, text in zip(rows, texts, strict=True):
            known[ids[row]] = _letters(f"{ids[row]} {text[: LONGEST_TEXT + 1]}")
        return [known[id] for id in ids]


def _clusters_now(window: Contents, ids: Array) -> list[int | None]:
    """Of these items; None for one that has left."""
    now: dict[ItemId, int | None] = dict.fromkeys(ids.tolist())
    rows = [row for row, id in enumerate(window.ids.tolist()) if id in now]
    now.update(zip(window.ids[rows].tolist(), window.labels[rows].tolist(), strict=True))
    return list(now.values())


def _letters(text: str) -> str:
    """Drops all that the page's search may overlook: case, accents, spaces and punctuation."""
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKD", text).casefold())
