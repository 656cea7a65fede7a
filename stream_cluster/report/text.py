"""Find each item's text in its metadata."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from stream_cluster.base.errors import InputError

USUAL_FIELDS = (
    "text",
    "title",
    "subject",
    "headline",
    "message",
    "content",
    "body",
    "sentence",
    "description",
)
BEGINNING = 400  # Characters.
_READ_CHARACTERS = 2000
_SAMPLE = 2000


def item_texts(metadata: Sequence[Any], field: str | None) -> list[str]:
    """One line per item, empty where it has none. Metadata that is a string is the text."""
    present = [item for item in metadata if isinstance(item, dict)]
    sample = present[:: max(1, len(present) // _SAMPLE)]
    values = list(_values(metadata, likeliest_field(sample) if field is None else field))
    if field is not None and values and all(value is None for value in values):
        known = ", ".join(repr(name) for name, _ in _words_by_field(sample).most_common(10))
        advice = f"Choose one of {known}." if known else "Check its name, and that it is kept."
        raise InputError(f"No item has the text field {field!r}. {advice}")
    return [_line(value) for value in values]


def texts_at(metadata: Iterable[Any], field: str) -> Iterator[str]:
    """As `item_texts`, where a field that no item has is no mistake."""
    return map(_line, _values(metadata, field))


def beginning(text: str) -> str:
    """What a cluster's keywords are read from: whole words, where there are spaces."""
    if len(text) <= BEGINNING:
        return text
    return text[:BEGINNING].rpartition(" ")[0] or text[:BEGINNING]


def _values(metadata: Iterable[Any], path: str) -> Iterator[Any]:
    return (item if isinstance(item, str) else _at(item, path) for item in metadata)


def likeliest_field(metadata: Iterable[Any]) -> str:
    words = _words_by_field(metadata)
    by_name = {path.rpartition(".")[2].lower(): path for path, _ in words.most_common()[::-1]}
    usual = (by_name[name] for name in USUAL_FIELDS if name in by_name)
    return next(usual, None) or max(words, key=words.__getitem__, default="")


def _words_by_field(metadata: Iterable[Any]) -> Counter[str]:
    words: Counter[str] = Counter()
    for item in metadata:
        for path, text in _strings(item, "") if isinstance(item, dict) else ():
            words[path] += len(text[:_READ_CHARACTERS].split())
    return words


def _strings(item: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in item.items():
        if isinstance(value, str):
            yield f"{prefix}{key}", value
        elif isinstance(value, dict):
            yield from _strings(value, f"{prefix}{key}.")


def _at(item: Any, path: str) -> Any:
    """A key may itself hold dots: --keep stores doc.title under that very name."""
    if not isinstance(item, dict):
        return None
    if path in item:
        return item[path]
    for key, value in item.items():
        if path.startswith(f"{key}."):
            return _at(value, path.removeprefix(f"{key}."))
    return None


def _line(value: Any) -> str:
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return "" if value is None else " ".join(str(value)[:_READ_CHARACTERS].split())
