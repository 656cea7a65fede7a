"""Text that is to be embedded, and text where a vector was expected."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from stream_cluster.connectors.decoding.items import BadValueError, excerpt
from stream_cluster.connectors.decoding.paths import fold

_CONTENT_NAME = re.compile(
    r"(.*_)?(text|title|subject|headline|body|content|description|message|comment|summary|review|"
    r"sentence|question|query|prompt|utterance|note|issue|ticket|document)s?"
)
_THREE_WORDS = re.compile(r"([^\W\d]\S* +){2}[^\W\d]|[^\0-\u0dff]{6}")  # Or a spaceless script.


class UnembeddedError(BadValueError):
    def __init__(self, field: str) -> None:
        super().__init__(
            "it has text but no field 'embedding'. Name the vector with --vector-field or, to "
            f"embed the text, pass --text-field {field!r} --embed"
        )
        self.field = field


def names_content(name: object) -> bool:
    return _CONTENT_NAME.fullmatch(fold(name)) is not None


def is_prose(text: str) -> bool:
    return _THREE_WORDS.search(text[:200]) is not None


def longest_text(row: dict[Any, Any], preferred: tuple[str, ...]) -> str | None:
    """The field that a user would most likely want embedded."""
    scores = {path: (fold(path) in map(fold, preferred), len(text)) for path, text in _texts(row)}
    return max(scores, key=scores.__getitem__, default=None)


def _texts(row: dict[Any, Any], depth: int = 0) -> Iterator[tuple[str, str]]:
    for name, value in islice(row.items(), 64):
        if isinstance(value, str) and (names_content(name) or is_prose(value)):
            yield str(name)[:60], value
        elif isinstance(value, dict) and depth < 2:
            yield from ((f"{name!s:.60}.{path}", text) for path, text in _texts(value, depth + 1))


def decode_text(value: Any, field: str) -> str:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise BadValueError(f"its text, in {field!r}, is empty")
    if not isinstance(value, str):
        raise BadValueError(f"its field {field!r} is {excerpt(value)}, not text")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise BadValueError(f"its text, in {field!r}, is not valid Unicode") from None
    return value
