"""CSV and its relatives, with a vector per cell or one number per column."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from typing import TypeVar

import numpy as np

from stream_cluster.base.limits import MAX_DIMENSION
from stream_cluster.base.types import Array
from stream_cluster.connectors.decoding import Item, RecordDecoder
from stream_cluster.connectors.decoding.items import BadValueError, excerpt, fault
from stream_cluster.connectors.decoding.limits import MAX_ROW_BYTES
from stream_cluster.connectors.decoding.paths import first_named, fold
from stream_cluster.connectors.files import csv_layout
from stream_cluster.connectors.files.columns import Column, plan_table
from stream_cluster.connectors.files.csv_layout import Line
from stream_cluster.connectors.files.source import Row, Source
from stream_cluster.connectors.files.word2vec_reader import is_word2vec, read_word2vec

T = TypeVar("T")

_MAX_COLUMNS = MAX_DIMENSION + 1_000
_SAMPLE_ROWS = 1_000
_SAMPLE_CHARACTERS = 2 << 20
_SNIFFED_CHARACTERS = 200_000
_TOTALS = ("total", "totals", "grand_total", "sum", "average", "mean")
_SPREADSHEET_DAYS = (25_569, 73_051)  # The years 1970 to 2099.


def read_csv(source: Source) -> Iterator[Row]:
    text = source.table_lines()
    head = _take(text, len, _SNIFFED_CHARACTERS, fewest=2)
    if is_word2vec(head):
        yield from read_word2vec(source, chain(head, text))
        return
    header_line, delimiter = csv_layout.find_text_header(source, head)
    delimiter = delimiter or csv_layout.find_delimiter(source, "".join(head))
    lines = _parse(source, chain(head, text), delimiter)
    sample = _take(lines, lambda line: len(line.text), _SAMPLE_CHARACTERS, fewest=20)
    header_at = csv_layout.find_header(source, sample, header_line) if sample else None
    if header_at is None:
        header = None
        while sample and sample[0].text.startswith("#"):  # np.savetxt's comments
            del sample[0]
    else:
        header, sample = sample[header_at], sample[header_at + 1 :]
        if header.fault:
            raise source.error(header.fault, header.number)
        if header_at:
            source.notes.append(f"The header is line {header.number}; what is above is ignored.")
    if not sample:
        return

    table = _Table(source, header, sample)
    for line, following in pairwise(chain(sample, lines, [None])):
        assert line is not None
        if header is None or line.cells != header.cells:  # Files joined with cat repeat it.
            items = table.decode(line, is_last=following is None)
            yield Row(f"line {line.number}", items, line.text)


def _take(rows: Iterator[T], size_of: Callable[[T], int], size: int, fewest: int) -> list[T]:
    """About `size` characters' worth, or up to ten times that to have `fewest` rows."""
    taken, total = [], 0
    for row in islice(rows, _SAMPLE_ROWS):
        taken.append(row)
        total += size_of(row)
        if total > (size if len(taken) >= fewest else 10 * size):
            break
    return taken


def _parse(source: Source, lines: Iterable[str], delimiter: str) -> Iterator[Line]:
    """The records that are not empty."""
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            consumed.append(line)
            yield line

    csv.field_size_limit(MAX_ROW_BYTES // 4)  # The parser holds a character in four bytes.
    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    while True:
        try:
            cells, problem = next(reader), None
        except StopIteration:
            return
        except csv.Error as error:
            cells = []
            problem = (
                f"a quote is not closed, or one inside a field is not doubled ({error}, on line "
                f"{number + len(consumed) - 1})"
            )
        if len(cells) > _MAX_COLUMNS:
            problem = f"it has {len(cells):,} fields; the limit for a vector is {MAX_DIMENSION:,}"
            cells = []
        text = "".join(consumed)
        if problem or any(map(str.strip, cells)):
            yield Line(number, cells, text, source.encoding_fault(text) or problem)
        number += len(consumed)
        consumed.clear()


class _Table:
    """Decodes the rows below one header."""

    def __init__(self, source: Source, header: Line | None, sample: list[Line]) -> None:
        if header is None:
            widths = sorted(len(line.cells) for line in sample)
            self._names = [str(at) for at in range(widths[len(widths) // 2])]
            source.notes.append("The file has no header, so its columns are named 0, 1, 2, ...")
        else:
            self._names = [cell.strip() or f"Unnamed: {at}" for at, cell in enumerate(header.cells)]
        # A separator at the end of each line adds a column that nothing is in.
        self._width = len(self._names)
        while self._width > 1 and self._is_padding(self._width - 1, header, sample):
            self._width -= 1
        del self._names[self._width :]

        sound = [line for line in sample if not self._shape_fault(line)]
        if not sound:
            raise source.error(str(self._shape_fault(sample[0])), sample[0].number)
        columns = csv_layout.describe_columns(self._names, [line.cells for line in sound])
        self._plan = plan_table(source, columns)
        self._decoder = RecordDecoder(self._plan.layout)
        self._others = sorted(set(range(self._width)) - set(self._plan.dimensions))
        numbers = [(line.number, line.cells[at]) for line in sound for at in self._plan.dimensions]
        self._decimal = csv_layout.find_decimal_mark(source, numbers)
        _check_not_spreadsheet_days(source, columns)

    @staticmethod
    def _is_padding(at: int, header: Line | None, sample: list[Line]) -> bool:
        lines = sample if header is None else [header, *sample]
        return not any(at < len(line.cells) and line.cells[at].strip() for line in lines)

    def _shape_fault(self, line: Line) -> str | None:
        count = len(line.cells)
        if line.fault or count == self._width:
            return line.fault
        if count > self._width and not any(map(str.strip, line.cells[self._width :])):
            return None
        hint = "Put vectors and text that hold the separator in quotes, or check --delimiter"
        return (
            f"it has {count} field{'s' * (count != 1)} where the table has {self._width}. "
            f"{hint if count > self._width else f'It starts with {excerpt(line.text.strip())}'}"
        )

    def decode(self, line: Line, *, is_last: bool) -> list[Item]:
        if reason := self._shape_fault(line):
            return [fault(reason)]
        fields = {self._names[at]: line.cells[at] for at in self._plan.fields}
        if not self._plan.dimensions:
            return self._decoder.decode(fields)
        if is_last and self._others and fold(line.cells[self._others[0]].strip(": ")) in _TOTALS:
            return [fault("it is a row of totals, not an item. Remove it")]
        try:
            return [self._decoder.decode_row(self._vector(line.cells), fields)]
        except BadValueError as error:
            return [fault(str(error))]

    def _vector(self, cells: list[str]) -> Array:
        numbers = [cells[at] for at in self._plan.dimensions]
        if self._decimal == "." and "_" not in "".join(numbers):  # Python reads 1_0 as ten.
            with suppress(ValueError):
                if np.isfinite(vector := np.array(list(map(float, numbers)))).all():
                    return vector
        return np.array([self._number(cells[at], self._names[at]) for at in self._plan.dimensions])

    def _number(self, cell: str, column: str) -> float:
        foreign_mark = "," if self._decimal == "." else "."
        with suppress(ValueError):
            number = float(cell.replace(",", ".").replace("\u2212", "-"))
            if math.isfinite(number) and foreign_mark not in cell and "_" not in cell:
                return number
        if not cell.strip():
            raise BadValueError(f"column {column!r} is empty")
        advice = ""
        if re.search(rf"\d[{foreign_mark}'\s]\d", cell):
            advice = (
                f" with the decimal mark {self._decimal!r}. Save numbers without thousands "
                "separators, or pass --decimal"
            )
        raise BadValueError(
            f"column {column!r} holds {excerpt(cell)}, which is not a number{advice}"
        )


def _check_not_spreadsheet_days(source: Source, columns: list[Column]) -> None:
    layout = source.layout
    if layout.time_field is None or layout.time_format is not None:
        return
    by_name = {column.name: column for column in columns}
    name = first_named(by_name, [layout.time_field])
    times = () if name is None else by_name[name].numbers
    if times and all(_SPREADSHEET_DAYS[0] <= time < _SPREADSHEET_DAYS[1] for time in times):
        raise source.error(
            f"times such as {times[0]:g} in column {name!r} could be a spreadsheet's day numbers "
            "or seconds. Pass --time-format excel or --time-format s"
        )
