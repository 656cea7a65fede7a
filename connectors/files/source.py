"""An opened input, and what every reader is given and yields."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

from stream_cluster.base.errors import InputError
from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.connectors.decoding import Item, Layout
from stream_cluster.connectors.decoding.limits import MAX_ROW_BYTES

# A list this long is no vector with a fault, and parsing it could exhaust memory.
MAX_LIST_LENGTH = 1 << 21
_LONG_LINE = 1 << 24
_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True, slots=True, kw_only=True)
class FileOptions:
    """How a file is written. None means "as its name or its content shows"."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None


class Row(NamedTuple):
    place: str  # "line 12"
    items: list[Item]
    text: str | None = None  # As it stood in a text file.


class Source:
    """A file, a folder, or standard input for "-"."""

    def __init__(
        self, path: str | Path, layout: Layout, options: FileOptions, cleanup: ExitStack
    ) -> None:
        self.layout = layout
        self.options = options
        self.path = None if str(path) == "-" else Path(path)
        self.name = "standard input" if self.path is None else str(path)
        self.notes: list[str] = []  # Choices made for the user, who is told of them.
        self.row_count: int | None = None  # Set by readers whose format states it.
        self.has_named_dimensions = False  # Each was a column, and has been judged as one.
        self._cleanup = cleanup
        self._file: IO[bytes] | None = None
        self.size = 0
        if self.path is not None and not self.path.exists():
            raise InputError(f"{self.name} does not exist.")

    @property
    def suffix(self) -> str:
        """In lower case, and without that of the compression."""
        if self.path is None:
            return ""
        name = Path(self.path.name.lower())
        return name.with_suffix("").suffix if name.suffix in _DECOMPRESSORS else name.suffix

    @property
    def fraction_read(self) -> float | None:
        if self._file is None or self._file.closed or not self.size:
            return None
        return self._file.tell() / self.size

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {cause}.")

    def unembedded(self, field: str, otherwise: str) -> InputError:
        words = [str(self.path or "-"), "--text-field", field]
        command = "".join(c if c.isprintable() else "?" for c in shlex.join(words))
        return InputError(
            f"{self.name}: it has text, but no vectors were found. {otherwise}. To embed the text "
            f"and cluster it, run:\n  stream-cluster cluster {command} --embed --report report.html"
        )

    def check_values(self, text: str, count_values: Callable[[str], int], line: int) -> None:
        """Parsed, a number takes up to 30 times the room of its text."""
        if len(text) > MAX_LIST_LENGTH and count_values(text) > MAX_LIST_LENGTH:
            raise self.error(
                f"it has over {MAX_LIST_LENGTH:,} values in a row. The limit for a vector is "
                f"{MAX_DIMENSION:,} numbers",
                line,
            )

    def open(self) -> IO[bytes]:
        if self.path is None:
            return sys.stdin.buffer
        file = self._file = self._cleanup.enter_context(self.path.open("rb"))
        self.size = self.path.stat().st_size if self.path.is_file() else 0
        decompress = _DECOMPRESSORS.get(self.path.suffix.lower())
        return file if decompress is None else self._cleanup.enter_context(decompress(file))

    def open_seekable(self) -> IO[bytes]:
        """For formats whose index is at the end. A pipe is copied to a temporary file."""
        stream = self.open()
        if stream is self._file and self.size:
            return stream
        copy = self.temporary_file()
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        return copy

    def temporary_file(self) -> IO[bytes]:
        return self._cleanup.enter_context(tempfile.TemporaryFile())

    def open_text(self) -> IO[str]:
        """Bytes that do not decode are kept, so that `encoding_fault` can name their line."""
        try:
            encoding = codecs.lookup(self.options.encoding).name
            text = io.TextIOWrapper(
                self.open(),
                encoding="utf-8-sig" if encoding == "utf-8" else encoding,
                errors="surrogateescape",
                newline="",
            )
        except LookupError:
            raise InputError(
                f"--encoding {self.options.encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
            ) from None
        if self.path is None:
            self._cleanup.callback(text.detach)  # Or it would close standard input.
        else:
            self._cleanup.enter_context(text)
        return text

    def lines(
        self, text: IO[str], count_values: Callable[[str], int], head: str = "", first: int = 1
    ) -> Iterator[str]:
        """`head` is what has been read of line `first`. A long line is checked in two steps."""
        for number in count(first):
            line, head = head, ""
            for size in (_LONG_LINE, MAX_ROW_BYTES + 1):
                if not line.endswith(("\n", "\r")):
                    line += text.readline(size)
                    self.check_values(line, count_values, number)
            if len(line) > MAX_ROW_BYTES:
                raise self.error(f"it is over the limit of {MAX_ROW_BYTES >> 20} MiB", number)
            if not line:
                return
            yield line

    def table_lines(self) -> Iterator[str]:
        return self.lines(self.open_text(), lambda line: max(map(line.count, ",;|\t ")))

    def encoding_fault(self, text: str) -> str | None:
        if text.isascii() or not _UNDECODED.search(text):
            return None
        return (
            f"it is not {self.options.encoding} text. Pass --encoding, such as cp1252 or utf-16 "
            "for a file from Windows, or --format for a binary one"
        )
