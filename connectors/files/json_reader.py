"""JSON Lines, and JSON documents of any size whose top level is a list of records."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.connectors.decoding import Item, RecordDecoder
from stream_cluster.connectors.decoding.items import BadValueError, fault
from stream_cluster.connectors.decoding.limits import MAX_ROW_BYTES
from stream_cluster.connectors.decoding.parsers import explain_json_error, parse_json
from stream_cluster.connectors.files.source import Row, Source

_CHUNK = 1 << 16
_NOT_BLANK = re.compile(r"\S")
_LIST_OF_RECORDS = re.compile(r"\s*\[\s*[\[{\]]")
_LONE_BRACKET = re.compile(r"\s*[\[{]\s*$")
_LONG_LIST = re.compile(rf'[\["][^\[\]{{}}"]{{{2 * MAX_DIMENSION},}}')
# What follows each delete in a dump of a change feed's topic.
_TOMBSTONES = (None, {"schema": None, "payload": None})


def read_json(source: Source) -> Iterator[Row]:
    """People name either kind .json or .jsonl, so the first line decides."""
    decoder = RecordDecoder(source.layout)
    text = source.open_text()
    head, line = "", 0
    while not head.strip():
        head, line = text.readline(_CHUNK), line + 1
        if not head:
            return
    is_open_ended = source.options.format == "json" and head.rstrip().endswith((",", "[", "{"))
    if is_open_ended or _LIST_OF_RECORDS.match(head) or _LONE_BRACKET.match(head):
        records = _Document(source, text, head, line).records()
        yield from (Row(place, decoder.decode(record)) for place, record in records)
        return
    yield from _read_lines(source, decoder, source.lines(text, _count_listed, head, line), line)


def _count_listed(text: str) -> int:
    """The values in lists that are too long to be vectors."""
    return sum(text.count(",", *found.span()) for found in _LONG_LIST.finditer(text))


def _read_lines(
    source: Source, decoder: RecordDecoder, lines: Iterator[str], first: int
) -> Iterator[Row]:
    items: list[Item] = []
    for number, line in enumerate(lines, first):
        if line.isspace():
            continue
        try:
            # Files joined with cat keep their byte-order marks.
            record = parse_json(line.removeprefix("\ufeff"))
            if items and items[-1].action == "delete" and record in _TOMBSTONES:
                continue
            items = decoder.decode(record)
        except BadValueError as error:
            reason = source.encoding_fault(line) or str(error)
            if number == first and not line.lstrip().startswith(("{", "[")):
                reason += ". If the input is not JSON Lines, pass --format"
            items = [fault(reason)]
        yield Row(f"line {number}", items, line)


class _Document:
    """Parses one record at a time from a buffer that holds little more than that record.

    Not ijson, which refuses a whole file for one NaN, as Python writes a missing value.
    """

    def __init__(self, source: Source, text: IO[str], head: str, line: int) -> None:
        self._source, self._text = source, text
        self._buffer, self._at = head, 0
        self._line = line  # Of the character at `_at`.
        self._parser = json.JSONDecoder()

    def records(self) -> Iterator[tuple[str, Any]]:
        while first := self._peek():
            self._fill(_CHUNK)
            if first == "[" and _LIST_OF_RECORDS.match(self._buffer, self._at):
                yield from self._elements()
            else:
                yield f"line {self._line}", self._value()

    def _elements(self) -> Iterator[tuple[str, Any]]:
        self._move_to(self._at + 1)
        number = 0
        while self._peek() != "]":
            number += 1
            yield f"line {self._line}, record {number}", self._value()
            if self._peek() == ",":
                self._move_to(self._at + 1)
            elif self._peek() != "]":
                raise self._syntax_error(self._at, "expected a comma")
        self._move_to(self._at + 1)

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._parser.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_at_end = error.pos > len(self._buffer) - 32 or "Unterminated" in error.msg
                held = len(self._buffer) - self._at
                if is_at_end and held > MAX_ROW_BYTES:
                    raise self._error(
                        f"the record is larger than the limit of {MAX_ROW_BYTES >> 20} MiB. "
                        "Save the file as JSON Lines, or as one list of records"
                    ) from None
                if not is_at_end or not self._fill(min(4 * held + _CHUNK, MAX_ROW_BYTES + 1)):
                    raise self._syntax_error(error.pos, error.msg) from None
            except RecursionError:
                raise self._syntax_error(self._at, "recursion") from None
            except ValueError:
                raise self._error("a number has thousands of digits") from None
            else:
                if reason := self._source.encoding_fault(self._buffer[self._at : end]):
                    raise self._error(reason)
                self._move_to(end)
                return value

    def _peek(self) -> str:
        """Move to the next character that is not blank, and give it; "" at the end."""
        while (found := _NOT_BLANK.search(self._buffer, self._at)) is None:
            self._move_to(len(self._buffer))
            if not self._fill(_CHUNK):
                return ""
        self._move_to(found.start())
        return found[0]

    def _fill(self, wanted: int) -> bool:
        """Hold `wanted` characters from here on. False if nothing was added."""
        held = len(self._buffer) - self._at
        more = self._text.read(max(wanted - held, _CHUNK)) if held < wanted else ""
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
            self._source.check_values(self._buffer, _count_listed, self._line)
        return bool(more)

    def _move_to(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._at, position)
        self._at = position

    def _syntax_error(self, position: int, message: str) -> InputError:
        self._move_to(position)
        return self._error(explain_json_error(self._buffer, position, message))

    def _error(self, cause: str) -> InputError:
        return self._source.error(cause, self._line)
