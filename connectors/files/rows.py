"""A file's rows, whatever its format, with an id on every item and the bad ones marked."""

import gzip
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.decoding import Item, Layout
from stream_cluster.connectors.decoding.embedding import embedder_for
from stream_cluster.connectors.decoding.items import excerpt, fault
from stream_cluster.connectors.decoding.records import NO_MODEL
from stream_cluster.connectors.files.binary_readers import read_msgpack, read_raw
from stream_cluster.connectors.files.csv_reader import read_csv
from stream_cluster.connectors.files.json_reader import read_json
from stream_cluster.connectors.files.numpy_readers import read_npy, read_npz
from stream_cluster.connectors.files.source import FileOptions, Row, Source
from stream_cluster.connectors.files.word2vec_reader import read_word2vec

T = TypeVar("T")


def _read_table(source: Source) -> Iterator[Row]:
    from stream_cluster.connectors.files.arrow_reader import read_table  # Imports pyarrow.

    return read_table(source)


_READERS: dict[str, Callable[[Source], Iterator[Row]]] = {
    "jsonl": read_json,
    "json": read_json,
    "csv": read_csv,
    "word2vec": read_word2vec,
    "parquet": _read_table,
    "arrow": _read_table,
    "npy": read_npy,
    "npz": read_npz,
    "msgpack": read_msgpack,
    "float32": read_raw,
}
_OTHER_SUFFIXES = {
    "ndjson": "jsonl",
    "tsv": "csv",
    "txt": "csv",
    "vec": "word2vec",
    "pq": "parquet",
    "feather": "arrow",
    "mpk": "msgpack",
    "f32": "float32",
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
_VOTING_ITEMS = 200
_ROWS_TO_JUDGE = 10
_ROWS_EMBEDDED_AT_ONCE = 256


@contextmanager
def open_rows(path: str | Path, layout: Layout, options: FileOptions) -> Iterator["Rows"]:
    """Stream the rows of a file, or of standard input for "-"."""
    with ExitStack() as cleanup:
        source = Source(path, layout, options, cleanup)
        format = _format_of(source)
        source.options = replace(options, format=format)
        model_field = layout.model_field != NO_MODEL and layout.model_field
        named = [layout.vector_field, layout.id_field, layout.time_field, model_field]
        if layout.embed_field is not None and format in ("npy", "npz", "float32", "word2vec"):
            raise source.error("it holds vectors already. Leave out --embed")
        named += (layout.space_field, layout.label_field, *layout.keep)
        if format in ("npy", "float32") and any(named):
            raise source.error(
                "it holds only vectors, so --keep and the --*-field flags have nothing to name. "
                "Save ids and text beside them with np.savez(path, X=X, id=ids, text=texts)"
            )
        yield Rows(source, _READERS[format](source))


def _format_of(source: Source) -> str:
    declared = source.options.format
    if source.path is not None and source.path.is_dir():
        return "parquet"
    if declared is None and source.path is None:
        return "jsonl"
    suffix = source.suffix.removeprefix(".")
    format = declared or _OTHER_SUFFIXES.get(suffix, suffix)
    if format in _READERS:
        return format
    if suffix in ("pkl", "pickle", "pt", "pth", "joblib"):
        raise source.error("a pickle could run code when read. Save it as .npy or Parquet")
    if suffix in ("xlsx", "xls", "ods"):
        raise source.error("workbooks are not read. Save the sheet as CSV")
    raise source.error(f"its format is unknown. Pass --format with one of {', '.join(_READERS)}")


class Rows:
    """Iterable once. Items that differ from the rest in length, id kind or model are faults."""

    def __init__(self, source: Source, rows: Iterator[Row]) -> None:
        self._source = source
        self._rows = rows
        self.count = 0  # Of the rows read so far.
        self.name = source.name
        self.notes = source.notes
        self.skipped = 0
        self.space: str | None = None  # Set it to pass over the items of all other spaces.
        self.on_progress: Callable[[], None] = lambda: None
        self._bytes_embedded = 0
        rest = self._explained()
        self._all = chain(list(islice(rest, 1)), rest)  # A file that is no use is refused at once.

    @property
    def fraction(self) -> float | None:
        """How much has been read, if that is known."""
        count = self._source.row_count
        if count:
            return self.count / count
        read = self._source.fraction_read
        if read and self._bytes_embedded:  # A small file is read whole long before it is embedded.
            return min(read, self._bytes_embedded / self._source.size)
        return read

    def __iter__(self) -> Iterator[Row]:
        rows = self._all if self.space is None else filter(self._narrow, self._all)
        return rows if self._source.layout.embed_field is None else self._embedded(rows)

    def _narrow(self, row: Row) -> bool:
        row.items[:] = [item for item in row.items if item.space in (self.space, None)]
        return bool(row.items)

    def _embedded(self, rows: Iterator[Row]) -> Iterator[Row]:
        embedder = embedder_for(self._source.layout)
        while embedder is not None and (chunk := list(islice(rows, _ROWS_EMBEDDED_AT_ONCE))):
            embedder.fill(item for row in chunk for item in row.items)
            self._bytes_embedded += sum(
                len((row.text or "").encode(errors="replace")) for row in chunk
            )
            yield from chunk
            self.on_progress()

    def _explained(self) -> Iterator[Row]:
        try:
            yield from self._checked()
        except UnicodeError:
            raise self._source.error(
                f"its text is not {self._source.options.encoding}. Check --encoding"
            ) from None
        except _DAMAGE as error:
            raise self._source.error(f"it is damaged, cut off or misnamed ({error})") from None

    def _checked(self) -> Iterator[Row]:
        # The first rows vote, so that one bad first row does not condemn all the good ones.
        head: list[Row] = []
        voters: list[Item] = []
        faults = 0
        for row in self._rows:
            head.append(row)
            voters += (item for item in row.items if item.action == "upsert")
            faults += row.items[0].action == "fault"  # Oversize rows must not pile up here.
            if max(len(head), len(voters)) >= _VOTING_ITEMS or faults > len(voters) + 10:
                break
        fields = [item.unembedded for row in head for item in row.items]
        if not voters and (field := _majority(filter(None, fields))):
            raise self._source.unembedded(field, "If a field holds them, pass --vector-field")
        agreement = _Agreement(voters)
        if self._source.layout.dimension is None and not self._source.has_named_dimensions:
            _refuse_whole_ends(self._source, voters)
        unseen = set(self._source.layout.keep)
        position = 0
        for row in chain(head, self._rows):
            self.count += 1
            for at, item in enumerate(row.items):
                if item.action not in ("fault", "nothing") and (reason := agreement.fault(item)):
                    row.items[at] = fault(reason, item.id, item.space)
                elif item.action == "upsert" and item.id is None:
                    item.id = position
                if unseen and item.metadata:
                    unseen -= {name for name, value in item.metadata.items() if value is not None}
                position += 1
            yield row
        if agreement.id_kind == "none":
            self.notes.insert(0, "The ids are row numbers, from 0.")
        self.notes.extend(f"No row has a value for --keep {name!r}." for name in sorted(unseen))

    def bad_row(self, row: Row, reason: str | None) -> InputError:
        return InputError(
            f"{self.name}, {row.place}: {reason}. To set bad rows aside, pass --skip-bad."
        )

    def check(self) -> None:
        """Raise for the first bad row, without embedding any."""
        for row in self._all:
            for item in row.items:
                if item.action == "fault":
                    raise self.bad_row(row, item.reason)

    def good_items(self, skip_bad: bool = False) -> Iterator[Item]:
        """Upserts and deletions. A bad one raises, or with `skip_bad` counts in `skipped`."""
        for row in self:
            for item in row.items:
                if item.action == "fault":
                    if not skip_bad:
                        raise self.bad_row(row, item.reason)
                    self.skipped += 1
                elif item.action != "nothing":
                    yield item


def _refuse_whole_ends(source: Source, items: list[Item]) -> None:
    """np.c_[ids, X, y] hides ids and labels in the vector, where only their values show them."""
    vectors = [item.vector for item in items if item.vector is not None and len(item.vector) > 2]
    if len(vectors) < _ROWS_TO_JUDGE:
        return
    first, middle, last = np.array([vector[[0, len(vector) // 2, -1]] for vector in vectors]).T
    is_continuous = len(set(middle[middle % 1 > 0])) > len(middle) / 2
    for place, numbers, rest in (("first", first, "1:"), ("last", last, ":-1")):
        if is_continuous and not (numbers % 1).any() and len(set(numbers)) > 1:
            raise source.error(
                f"the {place} number of each vector is whole, unlike others, so it may be an id or "
                f"a label. Save the vectors without it, as X[:, {rest}], or pass --dimension "
                f"{len(vectors[-1])} if it is a dimension"
            )


def _id_kind(item: Item) -> str:
    return "none" if item.id is None else "text" if isinstance(item.id, str) else "an integer"


def _majority(values: Iterable[T]) -> T | None:
    return next((value for value, _ in Counter(values).most_common(1)), None)


class _Agreement:
    """What all items of one file must share. What the vote left open, the next item settles."""

    def __init__(self, voters: list[Item]) -> None:
        self.id_kind = _majority(map(_id_kind, voters))
        self._length = _majority(len(item.vector) for item in voters if item.vector is not None)
        self._model = _majority(item.model for item in voters if item.model is not None)

    def fault(self, item: Item) -> str | None:
        kind = _id_kind(item)
        self.id_kind = self.id_kind or kind
        if kind != self.id_kind:
            if kind == "none":
                return "it has no id, but the other rows do"
            if self.id_kind == "none":
                return "it has an id, but the other rows have none"
            return f"its id {excerpt(item.id)} is {kind}, but each other row's is {self.id_kind}"
        self._model = self._model or item.model
        if item.model is not None and item.model != self._model:
            return (
                f"it was embedded by the model {item.model!r}, but the other rows by "
                f"{self._model!r}. If that field is not the embedding model, pass "
                "--model-field none"
            )
        if item.vector is not None:
            self._length = self._length or len(item.vector)
            if len(item.vector) != self._length:
                return (
                    f"its vector has {len(item.vector)} numbers, but the other rows have "
                    f"{self._length}"
                )
        return None
