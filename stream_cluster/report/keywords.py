"""The words that set a group of texts apart from the rest.

A term in a share p of the group's texts and q of all texts scores p * log(1 + p / q): it has to
be both common inside and rarer outside.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from stream_cluster.base.types import Array

# scikit-learn's list also drops words that make fine topics.
_TOPICAL = """amount back bill bottom call cry detail empty fill find fire found front full interest
mill move name part serious show side system thick thin top
two three four five six eight nine ten eleven twelve fifteen twenty forty fifty sixty hundred"""
_FILLER = """able did does doing got hello hi im ive dont just know like need thank thanks want tell
make tried trying going help possible http https www com"""
_STOP_WORDS = (ENGLISH_STOP_WORDS - set(_TOPICAL.split())) | set(_FILLER.split())
_PARTICLES = frozenset({"up", "out", "off", "down"})  # As in "top up" and "log out".

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0970-\u0eff])"  # \w omits marks.
_TOKEN = re.compile(rf"{_LETTER}+(?:['-]{_LETTER}+)*[+#]*|[{_UNSPACED}]+|[.,;:!?]")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_CONTRACTION = re.compile(r"n't$|'(m|ve|re|ll|d)$").search

_MAX_WORDS = 120
_MAX_TERM_LENGTH = 40
_PHRASE_BONUS = 1.5
_PHRASE_SHARE = 0.4
_MIN_LIFT = 1.2


class Vocabulary:
    """Which text holds which term; counted once, then read for any grouping."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._words: dict[str, str] = {}
        counter = CountVectorizer(analyzer=self._terms_in, binary=True, dtype=np.int32)
        try:
            self._holds = counter.fit_transform(texts).tocsr()
            self._terms = counter.get_feature_names_out()
        except ValueError:  # Not one term in any text.
            self._holds, self._terms = sparse.csr_matrix((len(texts), 0)), np.empty(0, object)
        self._has_text = np.diff(self._holds.indptr) > 0
        self._texts = max(1, int(self._has_text.sum()))
        self._overall = np.asarray(self._holds.sum(axis=0)).ravel() / self._texts
        self._bonus = np.array([_PHRASE_BONUS if " " in term else 1.0 for term in self._terms])

    def keywords(self, groups: Array, group_count: int, limit: int) -> list[list[str]]:
        """Up to `limit` per group, best first. `groups` has a number from 0, or -1, per text."""
        rows = np.flatnonzero((groups >= 0) & self._has_text)
        members = sparse.csr_matrix(
            (np.ones(len(rows), np.int32), (groups[rows], rows)), (group_count, len(groups))
        )
        counts = (members @ self._holds).tocsr()
        counts.sort_indices()
        return [
            self._best(counts.indices[start:stop], counts.data[start:stop], size, limit)
            for (start, stop), size in zip(
                pairwise(counts.indptr), np.diff(members.indptr), strict=True
            )
        ]

    def _best(self, terms: Array, counts: Array, size: int, limit: int) -> list[str]:
        if not len(terms):
            return []
        share = counts / size
        lift = share / self._overall[terms]
        score = share * np.log1p(lift) * self._bonus[terms]
        telling = counts >= min(2, counts.max())
        if size < self._texts / 2 and (telling & (lift >= _MIN_LIFT)).any():
            telling &= lift >= _MIN_LIFT  # Drops the boilerplate that every text shares.
        ranked = np.flatnonzero(telling)[np.argsort(-score[telling], kind="stable")]

        best = ranked[: 8 * limit]
        return _without_repeats(self._terms[terms[best]], counts[best])[:limit]

    def _terms_in(self, text: str) -> Iterator[str]:
        previous = ""
        for token in _TOKEN.findall(text.lower().replace("\u2019", "'"))[:_MAX_WORDS]:
            if (word := self._words.get(token)) is None:
                word = self._words[token] = _word(token)
            if word and _IS_UNSPACED(word):
                yield from (a + b for a, b in pairwise(word))
                word = ""
            elif word:
                yield word
            if previous and previous != word and (word or token in _PARTICLES):
                yield f"{previous} {word or token}"
            previous = word


def _word(token: str) -> str:
    """The token as a keyword, or "" if it cannot be one."""
    word = token.removesuffix("'s")
    if _IS_UNSPACED(word):
        return word
    if word in _STOP_WORDS or _CONTRACTION(word) or not any(map(str.isalpha, word)):
        return ""
    return word if 2 <= len(word) <= _MAX_TERM_LENGTH else ""


def _without_repeats(terms: Array, counts: Array) -> list[str]:
    """Say each word once. A common phrase takes the place of its words: "cash withdrawal"."""
    chosen: list[tuple[str, int, set[str]]] = []
    for term, count in zip(terms, counts.tolist(), strict=True):
        stems = {_stem(word) for word in term.replace("-", " ").split()}
        same = [place for place, (_, _, said) in enumerate(chosen) if said & stems]
        if not same:
            chosen.append((term, count, stems))
        elif all(chosen[i][2] < stems and count >= _PHRASE_SHARE * chosen[i][1] for i in same):
            chosen[same[0]] = (term, count, stems)
            chosen = [entry for place, entry in enumerate(chosen) if place not in same[1:]]
    return [term for term, _, _ in chosen]


@lru_cache(maxsize=1 << 14)
def _stem(word: str) -> str:
    """Just enough to keep "charge", "charges" and "charged" from filling one list."""
    return re.sub(r"(?<=...)(ing|ie[sd]|ed|es|[sey])$", "", word)
