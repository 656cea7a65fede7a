"""The live page's side in the service: its shell, and its data at a bounded cost.

However many pages are open, the data is built once for all, and only after a rest of `_REST`
times what the last build took. So it takes a fixed small share of a core from ingest. An
alert may cut every second rest short, which at worst doubles that share.
"""

import re
import secrets
import threading
import time
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np

from stream_cluster.base.types import ItemId
from stream_cluster.report.contents import Contents
from stream_cluster.report.data import (
    LONGEST_TEXT,
    MAX_ITEMS,
    encoded,
    item_columns,
    page_data,
    texts_of,
)
from stream_cluster.report.layout import Spots
from stream_cluster.report.page import render

Source: TypeAlias = Callable[[], Contents]

MOST_ITEMS = 10_000  # On the page; it asks for the others as it needs them.

_REST = 24
_NOT_A_LETTER = re.compile(r"[\W_\u02bc]+")


def live_shell(title: str | None = None) -> tuple[str, str]:
    """The page, which holds no data, and the Content-Security-Policy header to send with it."""
    return render(title or "Live clusters", None)


@dataclass(frozen=True)
class _Build:
    version: Hashable
    etag: str
    body: bytes
    window: Contents  # Only its ids, labels and times.
    texts: list[str]

    @cached_property
    def searchable(self) -> list[str]:
        ids = self.window.ids.tolist()
        return [_letters(f"{id} {text}") for id, text in zip(ids, self.texts, strict=True)]


class LivePage:
    """One space's. `version` changes whenever `source` would give other contents."""

    def __init__(self, text_field: str | None = None) -> None:
        self._text_field = text_field
        self._lock = threading.Lock()
        self._spots: Spots = {}
        self._build: _Build | None = None
        self._rests_until = 0.0
        self._last_alert: Hashable = None
        self._was_hurried = False

    def data(
        self, version: Hashable, source: Source, *, fresh: bool = False, last_alert: Hashable = None
    ) -> tuple[str, bytes]:
        """An ETag and JSON. They may be of an earlier version, unless `fresh`.

        `last_alert` is anything that changes with each alert.
        """
        with self._lock:
            hurried = last_alert != self._last_alert and not self._was_hurried
            before = self._build
            build = self._current(version, source, fresh or hurried)
            if build is not before:
                self._last_alert, self._was_hurried = last_alert, hurried and before is not None
        return build.etag, build.body

    def items(
        self,
        version: Hashable,
        source: Source,
        cluster: int | None = None,
        words: Sequence[str] = (),
    ) -> bytes:
        """A cluster's items, or all that may match `words`; the page's search then decides."""
        with self._lock:
            build = self._current(version, source, fresh=False)
        started = time.thread_time()
        if cluster is not None:
            rows = np.flatnonzero(build.window.labels == cluster)
        else:
            wanted = [_letters(word) for word in words]
            rows = np.flatnonzero([all(w in text for w in wanted) for text in build.searchable])
        rows = rows[-MAX_ITEMS:]
        body = encoded(item_columns(build.window, rows, [build.texts[row] for row in rows]))
        with self._lock:
            # Only one rest is owed at a time, or typing would hold updates back for long.
            rested = time.monotonic() + _REST * (time.thread_time() - started)
            self._rests_until = max(self._rests_until, rested)
        return body

    def questions(self, source: Source, pairs: Sequence[tuple[ItemId, ItemId]]) -> bytes:
        """The pairs' items, one pair after another. A pair that has lost an item is left out."""
        contents, wanted = source(), set(chain(*pairs))
        row_of = {id: row for row, id in enumerate(contents.ids.tolist()) if id in wanted}
        whole = [pair for pair in pairs if all(id in row_of for id in pair)]
        rows = np.array([row_of[id] for id in chain(*whole)], int)
        return encoded(item_columns(contents, rows, texts_of(contents, rows, self._text_field)))

    def _current(self, version: Hashable, source: Source, fresh: bool) -> _Build:
        last = self._build
        resting = time.monotonic() < self._rests_until and not fresh
        if last and (last.version == version or resting):
            return last
        started = time.thread_time()
        self._build = self._built(version, source())
        if last:  # The first build also loads libraries, which says nothing of the next.
            self._rests_until = time.monotonic() + _REST * (time.thread_time() - started)
        return self._build

    def _built(self, version: Hashable, contents: Contents) -> _Build:
        data = page_data(contents, self._text_field, most_items=MOST_ITEMS, spots=self._spots)
        texts = texts_of(contents, np.arange(len(contents.ids)), self._text_field)
        return _Build(
            version,
            f'"{secrets.token_hex(8)}"',
            encoded(data),
            # Keeping the snapshot would keep its vectors long after they have left the window.
            replace(contents, metadata=lambda _: (), vectors=None, clusters=(), theme_layers=()),
            [text[: LONGEST_TEXT + 1] for text in texts],
        )


def _letters(text: str) -> str:
    """Drops all that the page's search may overlook: case, accents, spaces and punctuation."""
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKD", text).casefold())
