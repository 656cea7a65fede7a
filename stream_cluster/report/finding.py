"""Find the rows that the live page asks for, as it holds only a sample of a large window."""

import re
import string
import unicodedata
from collections.abc import Sequence
from itertools import chain

import numpy as np

from stream_cluster.base.types import Array, ItemId
from stream_cluster.report.contents import Contents
from stream_cluster.report.data import LONGEST_TEXT, texts_of

_NOT_A_LETTER = re.compile(r"[\W_\u02bc]+")
_ASCII_MARKS = bytes(set(range(128)) - set((string.ascii_letters + string.digits).encode()))


class TextSearch:
    """Narrows a window down to the items that may match; the page's search then decides."""

    def __init__(self) -> None:
        self._by_version: dict[int, str] = {}
        self._texts: list[str] = []  # By row.
        self._sequence: int | None = None
        self._field: str | None = None

    def rows(self, window: Contents, field: str, words: Sequence[str]) -> Array:
        if (window.sequence, field) != (self._sequence, self._field):
            self._read(window, field)
        texts = self._texts
        rows: Sequence[int] = range(len(texts))
        for word in map(_letters, words):
            rows = [row for row in rows if word in texts[row]]
        return np.array(rows, int)

    def _read(self, window: Contents, field: str) -> None:
        known = self._by_version if field == self._field else {}
        versions = window.versions_of(np.arange(len(window.ids))).tolist()
        rows = np.array([row for row, version in enumerate(versions) if version not in known], int)
        new = rows.tolist(), window.ids[rows].tolist(), texts_of(window, rows, field)
        for row, id, text in zip(*new, strict=True):
            known[versions[row]] = _letters(f"{id} {text[: LONGEST_TEXT + 1]}")
        self._texts = [known[version] for version in versions]
        self._by_version = dict(zip(versions, self._texts, strict=True))
        self._sequence, self._field = window.sequence, field


def rows_of_pairs(window: Contents, pairs: Sequence[tuple[ItemId, ItemId]]) -> Array:
    """One pair after another. A pair that has lost an item is left out."""
    wanted = set(chain(*pairs))
    row_of = {id: row for row, id in enumerate(window.ids.tolist()) if id in wanted}
    whole = [pair for pair in pairs if all(id in row_of for id in pair)]
    return np.array([row_of[id] for id in chain(*whole)], int)


def rows_named(window: Contents, ids: Sequence[str]) -> Array:
    """The page knows ids only as text."""
    wanted = set(ids)
    return np.array([row for row, id in enumerate(window.ids.tolist()) if str(id) in wanted], int)


def _letters(text: str) -> str:
    """Drops all that the page's search may overlook: case, accents, spaces and punctuation."""
    if text.isascii():  # Several times as fast.
        return text.encode().translate(None, _ASCII_MARKS).decode().lower()
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKD", text).casefold())
