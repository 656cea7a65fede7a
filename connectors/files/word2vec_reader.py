"""word2vec, fastText and GloVe text: a word and its numbers on each line, with no quoting."""

import re
from collections.abc import Iterator
from itertools import chain

from stream_cluster.connectors.decoding import RecordDecoder
from stream_cluster.connectors.decoding.items import fault
from stream_cluster.connectors.files.source import Row, Source

_COUNTS = re.compile(r"(\d{1,12}) (\d{1,9})\s*")
_ENDS_IN_NUMBER = re.compile(r" -?\d+\.\d\S*$")


def is_word2vec(head: list[str]) -> bool:
    """Whether the first line counts the words and their numbers, and the next ones agree."""
    counts = _COUNTS.fullmatch(head[0]) if head else None
    widths = (line.rstrip().count(" ") for line in head[1:20])
    return counts is not None and int(counts[2]) > 1 and int(counts[2]) in widths


def read_word2vec(source: Source, lines: Iterator[str] | None = None) -> Iterator[Row]:
    lines = lines or source.table_lines()
    decoder = RecordDecoder(source.layout)
    first = next(lines, "")
    counts = _COUNTS.fullmatch(first)
    length = int(counts[2]) if counts else first.rstrip().count(" ")
    rows = 0
    for number, line in enumerate(lines, 2) if counts else enumerate(chain([first], lines), 1):
        if not line.strip():
            continue
        word, *numbers = line.rstrip().rsplit(" ", length)  # A few words have spaces in them.
        if reason := source.encoding_fault(line):
            item = fault(reason)
        elif len(numbers) < length or _ENDS_IN_NUMBER.search(word):
            item = fault(f"it has {len(line.split()) - 1} numbers after its word, not {length}")
        else:
            item = decoder.decode_row(numbers, dict.fromkeys(("id", "word", "0"), word))
        rows += 1
        yield Row(f"line {number}", [item], line)
    if counts and rows < int(counts[1]):
        raise source.error(
            f"it is cut off: line 1 counts {int(counts[1]):,} words, but {rows:,} follow. If that "
            "is meant, correct the count"
        )
