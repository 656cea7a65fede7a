"""The words that set a group of texts apart from the rest.

A term in a share p of the group's texts and q of all texts scores p * log(1 + p / q): it has to
be both common inside and rarer outside.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
from scipy import sparse

from stream_cluster.base.conversions import objects
from stream_cluster.base.types import Array
from stream_cluster.report.stop_words import STOP_WORDS

KEYWORDS = 6  # Of a cluster.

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

    def __init__(self, texts: Iterable[str]) -> None:
        numbers: dict[str, int] = {}
        said = [[numbers.setdefault(t, len(numbers)) for t in terms_in(text)] for text in texts]
        self._terms = objects(sorted(numbers))  # In order, which settles ties.
        places = np.argsort([numbers[term] for term in self._terms])
        columns = places[np.fromiter(chain.from_iterable(said), np.int64)]
        ends = np.cumsum([0, *map(len, said)])
        self._holds = sparse.csr_matrix(
            (np.ones(len(columns), np.int32), columns, ends), (len(said), len(numbers))
        )
        self._has_text = np.diff(self._holds.indptr) > 0
        self._texts = max(1, int(self._has_text.sum()))
        self._overall = np.asarray(self._holds.sum(axis=0)).ravel() / self._texts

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

    def holders(self, terms: Sequence[str]) -> sparse.csr_matrix:
        """A row for each of these terms, with a 1 for each text that holds it."""
        column_of = {term: column for column, term in enumerate(self._terms.tolist())}
        rows = [row for row, term in enumerate(terms) if term in column_of]
        columns = [column_of[terms[row]] for row in rows]
        chosen = sparse.csr_matrix(
            (np.ones(len(rows), np.int32), (rows, columns)), (len(terms), len(column_of))
        )
        return (chosen @ self._holds.T).tocsr()

    def _best(self, terms: Array, counts: Array, size: int, limit: int) -> list[str]:
        shared = counts >= min(2, counts.max(initial=0))
        terms, counts = terms[shared], counts[shared]
        return best_terms(
            self._terms[terms].tolist(), counts, self._overall[terms], size, self._texts, limit
        )


def best_terms(
    terms: list[str], counts: Array, overall: Array, size: int, texts: int, limit: int
) -> list[str]:
    """`counts` of a group's `size` texts hold each term, and the share `overall` of all `texts`."""
    if not terms:
        return []
    share = counts / size
    lift = share / overall
    score = share * np.log1p(lift) * [_PHRASE_BONUS if " " in term else 1.0 for term in terms]
    ranked = np.argsort(-score, kind="stable")
    if size < texts / 2 and (lift >= _MIN_LIFT).any():
        ranked = ranked[lift[ranked] >= _MIN_LIFT]  # Drops the boilerplate that every text shares.
    best = ranked[: 8 * limit]
    return _without_repeats([terms[place] for place in best.tolist()], counts[best])[:limit]


def terms_in(text: str) -> set[str]:
    """Its words, and the phrases of two."""
    terms, previous = set[str](), ""
    for token in _TOKEN.findall(text.lower().replace("\u2019", "'"))[:_MAX_WORDS]:
        word = _word(token)
        if word >= "\u3040" and _IS_UNSPACED(word):
            terms.update(a + b for a, b in pairwise(word))
            word = ""
        elif word:
            terms.add(word)
        if previous and previous != word and (word or token in _PARTICLES):
            terms.add(f"{previous} {word or token}")
        previous = word
    return terms


def _word(token: str) -> str:
    """The token as a keyword, or "" if it cannot be one."""
    if not (token.isascii() and token.isalpha()):  # Most are, and need none of this.
        token = token.removesuffix("'s")
        if _IS_UNSPACED(token):
            return token
        if _CONTRACTION(token) or not any(map(str.isalpha, token)):
            return ""
    return token if 2 <= len(token) <= _MAX_TERM_LENGTH and token not in STOP_WORDS else ""


def _without_repeats(terms: list[str], counts: Array) -> list[str]:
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


@lru_cache(maxsize=1 << 11)
def _stem(word: str) -> str:
    """Just enough to keep "charge", "charges" and "charged" from filling one list."""
    return re.sub(r"(?<=...)(ing|ie[sd]|ed|es|[sey])$", "", word)
