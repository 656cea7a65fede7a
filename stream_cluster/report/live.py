"""The live page's side in the service: its shell, and its data at a bounded cost.

The figures (alerts, names, sizes, trends) and the lists of items come from a *glance*: contents
whose clusters have no centroid or exemplars, which are quick to take. Only the drawing needs a
snapshot. However many pages are open, each of the three rests many times as long as it works.
"""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import orjson

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.base.types import Array, ItemId
from stream_cluster.report.aging import AgingDrawing
from stream_cluster.report.contents import Contents, no_contents
from stream_cluster.report.data import MAX_ITEMS, draw, encoded, field_of, item_columns, texts_of
from stream_cluster.report.finding import TextSearch, rows_named, rows_of_pairs
from stream_cluster.report.layout import Spots
from stream_cluster.report.page import render
from stream_cluster.report.rest import Rest

Source: TypeAlias = Callable[[], Contents]

MOST_ITEMS = 10_000  # On the map; the page asks for the others as it needs them.
MOST_LISTED = 5_000  # Of an open cluster or a search.
WAITED_FOR_ITEMS = 2_000  # A larger window is drawn in the background.

# Times what the work took: 1.5%, 1% and 1% of a core. It holds the GIL, so ingest loses twice that.
_FIGURES_REST, _DRAWING_REST, _LISTS_REST = 65, 99, 99
# Seconds of work that lists may be ahead of their rest. Updates leave most of it to clicks.
_CREDIT, _CREDIT_FOR_UPDATES = 1.5, 0.4
_QUOTE_CHARACTERS = 200


def live_shell(title: str | None = None) -> tuple[str, str]:
    """The page, which holds no data, and the Content-Security-Policy header to send with it."""
    return render(title or "Live clusters", None)


@cache
def _nothing_drawn() -> AgingDrawing:
    """Not made with a page, under the engine's lock, as even this drawing loads libraries."""
    return AgingDrawing(draw(no_contents(), None, MOST_ITEMS, {}), None)


class News(NamedTuple):
    sequence: int
    etag: str
    figures: bytes
    drawing_name: str
    picture: dict[str, Any]

    def body(self, known_drawing: str | None) -> bytes:
        """JSON. The drawing is left out if the page has it."""
        reply: dict[str, Any] = {"figures": orjson.Fragment(self.figures)}
        if known_drawing != self.drawing_name:
            reply["drawing"] = self.picture | {"name": self.drawing_name}
        return encoded(reply)


class LivePage:
    """One space's. It keeps no snapshot, which would keep vectors that have left the window."""

    def __init__(
        self,
        glance: Source,
        contents: Source,
        text_field: str | None = None,
        drawers: threading.Semaphore | None = None,
    ) -> None:
        """Pages that share `drawers` draw on no more threads than it allows."""
        self._glance, self._contents, self._text_field = glance, contents, text_field
        self._drawers = drawers or threading.Semaphore()
        self._lock, self._spots = threading.Lock(), Spots()
        self._last_drawn: AgingDrawing | None = None
        self._drawer: threading.Thread | None = None
        self._news: News | None = None
        self._window: Contents | None = None  # The last glance.
        self._drawing_rest, self._figures_rest = Rest(_DRAWING_REST), Rest(_FIGURES_REST)
        self._lists_lock, self._lists_rest = threading.Lock(), Rest(_LISTS_REST, adds_up=True)
        self._search = TextSearch()

    @property
    def is_drawing(self) -> bool:
        return self._drawer is not None and self._drawer.is_alive()

    def news(self, sequence: int, items: int, *, fresh: bool = False) -> News:
        """Given the engine's present state. They may be of an earlier one, unless `fresh`."""
        with self._lock:
            if not self.is_drawing and self._drawn.sequence != sequence:
                if items <= WAITED_FOR_ITEMS and (fresh or self._drawing_rest.is_over):
                    self._draw()
                elif self._drawing_rest.is_over and self._drawers.acquire(blocking=False):
                    self._drawer = threading.Thread(target=self._draw_aside, daemon=True)
                    self._drawer.start()
            last, drawn = self._news, self._drawn
            is_stale = last is None or last.drawing_name != drawn.name
            if last is not None and last.sequence != sequence:
                is_stale |= fresh or self._figures_rest.is_over
            if last is None or is_stale:
                with self._figures_rest.earned():
                    last = self._news = self._counted(self._look(), drawn)
            return last

    def items(
        self,
        cluster: int | None = None,
        words: Sequence[str] = (),
        ids: Sequence[str] = (),
        *,
        whole: bool = False,
        again: bool = False,
    ) -> bytes | None:
        """The newest items of a cluster, of these ids, or of all that may match `words`.

        `whole` is for a download. `again` updates a list that the page has, after new figures.
        None while lists must rest.
        """

        def find(window: Contents, field: str) -> Array:
            if cluster is not None:
                return np.flatnonzero(window.labels == cluster)
            return rows_named(window, ids) if ids else self._search.rows(window, field, words)

        return self._list(find, MAX_ITEMS if whole and cluster is not None else MOST_LISTED, again)

    def pairs(self, pairs: Sequence[tuple[ItemId, ItemId]], *, again: bool = False) -> bytes | None:
        """As `items`: those of each pair that still has both."""
        return self._list(lambda window, _: rows_of_pairs(window, pairs), 2 * MOST_LISTED, again)

    def _list(self, find: Callable[[Contents, str], Array], most: int, again: bool) -> bytes | None:
        with self._lists_lock:
            if self._lists_rest.owed > (_CREDIT_FOR_UPDATES if again else _CREDIT):
                return None
            with self._lists_rest.earned():
                window = self._window if again and self._window else self._look()
                field = self._field(window, self._drawn)
                found = find(window, field)
                rows = found[-most:]
                columns = item_columns(window, rows, texts_of(window, rows, field))
                return encoded(columns | {"cut": len(rows) < len(found)})

    @property
    def _drawn(self) -> AgingDrawing:
        return self._last_drawn or _nothing_drawn()

    def _look(self) -> Contents:
        window = self._glance()
        if self._window is None or window.sequence >= self._window.sequence:
            self._window = window
        return window

    def _field(self, window: Contents, drawn: AgingDrawing) -> str:
        return field_of(window, self._text_field) if drawn.field is None else drawn.field

    def _draw_aside(self) -> None:
        try:
            with suppress(StreamClusterError):  # Requests meet the same, and report it.
                self._draw()
        finally:
            self._drawers.release()

    def _draw(self) -> None:
        is_first = self._drawn.sequence is None
        with self._drawing_rest.earned():
            contents = self._contents()
            drawing = draw(contents, self._text_field, MOST_ITEMS, self._spots)
            drawn = AgingDrawing(drawing, contents.sequence)
        if is_first and len(contents.ids) <= WAITED_FOR_ITEMS:  # Its time went on imports.
            self._drawing_rest = Rest(_DRAWING_REST)
        self._last_drawn = drawn
        self._search = TextSearch()  # If nobody searches again, it would keep removed texts.

    def _counted(self, window: Contents, drawn: AgingDrawing) -> News:
        data = drawn.figures(window)
        bare = {cluster["id"]: cluster for cluster in data["clusters"] if not cluster["exemplars"]}
        rows = np.flatnonzero(np.isin(window.labels, list(bare)))[::-1]
        ids, newest = np.unique(window.labels[rows], return_index=True)
        quotes = texts_of(window, rows[newest], self._field(window, drawn)) if bare else []
        for id, quote in zip(ids.tolist(), quotes, strict=True):
            bare[id]["quote"] = quote[:_QUOTE_CHARACTERS]
        etag = f'"{secrets.token_hex(8)}"'
        return News(window.sequence, etag, encoded(data), drawn.name, drawn.picture)
