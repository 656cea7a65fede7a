"""What clusters and themes are called: a person's name, and the keywords that they last had.

Keywords outlive their items, in here and in the history. So each is kept with its *source*, a
digest of the id of an item that said it, and goes wherever it stands when that id is removed.
"""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from xxhash import xxh3_64_intdigest

from stream_cluster.base.results import Event
from stream_cluster.base.types import ItemId


class Captions:
    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.keywords: dict[int, tuple[str, ...]] = {}
        self.sources: dict[str, int] = {}  # By keyword.

    def follow(
        self,
        events: Iterable[Event],
        keywords: Mapping[int, tuple[str, ...]],
        sources: Mapping[str, int],
    ) -> None:
        self.keywords.update(keywords)
        self.sources.update(sources)
        for event in events:
            if event.kind in ("renamed", "merged"):
                self.names.pop(event.cluster, None)
                if event.name is not None:
                    self.names[event.cluster] = event.name

    def keep(self, live: Container[int]) -> None:
        self.names = {id: name for id, name in self.names.items() if id in live}
        self.keywords = {id: words for id, words in self.keywords.items() if id in live}

    def erase(self, ids: Iterable[ItemId]) -> set[str]:
        """Drop the keywords that these items are the source of, and return them."""
        removed = set(map(source_of, ids)) if self.sources else set()
        if removed.isdisjoint(self.sources.values()):
            return set()
        erased = {word for word, source in self.sources.items() if source in removed}
        for word in erased:
            del self.sources[word]
        for id, words in list(self.keywords.items()):
            if not erased.isdisjoint(words):
                self.keywords[id] = without(words, erased)
        return erased

    def trim_sources(self, in_history: set[str]) -> None:
        used = in_history.union(*self.keywords.values())
        self.sources = {word: source for word, source in self.sources.items() if word in used}

    def record(self) -> dict[str, Any]:
        return {
            "names": list(self.names.items()),
            "keywords": list(self.keywords.items()),
            "sources": dict(self.sources),
        }

    def restore(self, record: dict[str, Any]) -> None:
        self.names, self.sources = dict(record.get("names", ())), dict(record.get("sources", ()))
        self.keywords = {id: tuple(words) for id, words in record.get("keywords", ())}


def source_of(id: ItemId) -> int:
    return xxh3_64_intdigest(str(id).encode())


def without(words: tuple[str, ...], erased: set[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word not in erased)
