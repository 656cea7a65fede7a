"""What the first rows of a CSV file show: separator, header, column kinds and decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.decoding.ids import ID_NAMES
from stream_cluster.connectors.decoding.paths import FieldPath, fold
from stream_cluster.connectors.decoding.records import VECTOR_NAMES
from stream_cluster.connectors.decoding.texts import is_prose
from stream_cluster.connectors.decoding.vectors import looks_like_vector
from stream_cluster.connectors.files.columns import Column, describe_text
from stream_cluster.connectors.files.source import Source

_DELIMITERS = "\t;|, "  # Commas and spaces come last, as they also occur inside numbers.
_NO_DELIMITER = "\x1f"  # It is in no text: a single column is not to be split at its commas.
_TEXT_DELIMITERS = f"{_NO_DELIMITER}\t;|,"
_SHORTEST_STRETCH = 40  # Characters. Fewer in a row may be a date or an amount beside a text.
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_PACKED_VECTOR = re.compile(
    r'"\{""(?:[^"]|"")*+"|'
    r"(\b\w+\()?\[(?=[^\[\]]*?\d)[^\[\]]*+\]([^\n()\[]*\))?|\{[-+\d.,eE]+\}|"
    r"\(-?\d+\.\d[-+\d.eE]*(, ?[-+\d.eE]+)+\)|[A-Za-z0-9+/]{40,}=*"
)
_STRETCH_OF_NUMBERS = re.compile(r"[-+\d.,;|\t eE\u2212]+")
# Loose on purpose: a column of numbers spelled oddly must be refused, not passed over as text.
_NUMBER_LIKE = re.compile(r"[-+\u2212(\[{$]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-%)\]}]*")
_BASE64_VECTOR = re.compile(r"(?=.*[A-Z])(?=.*[a-z])(?=.*[+/=])[A-Za-z0-9+/]{22,}={0,2}")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_MISSING_VALUES = ("", "nan", "na", "n/a", "#n/a", "null", "none", "\\n", "inf", "-inf", "[]")
_ROWS_TO_CLASSIFY = 50


class Line(NamedTuple):
    """One CSV record, which a quoted line break can spread over several lines."""

    number: int
    cells: list[str]
    text: str
    fault: str | None = None


def find_delimiter(source: Source, head: str) -> str:
    given = source.options.delimiter
    if given is not None:
        delimiter = _DELIMITER_NAMES.get(given, given)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise InputError(f"--delimiter {given!r} is not one character, 'tab' or 'space'.")
        return delimiter
    # Titles, free text and the commas inside a vector would all mislead the sniffer, so it is
    # shown only the stretch of a row where the numbers are.
    unpacked = _PACKED_VECTOR.sub("0" * 100, head).replace('"', "")
    stretches = _STRETCH_OF_NUMBERS.findall(unpacked)
    numbers = max(stretches, key=lambda text: len(text.strip(_DELIMITERS + "-")), default="")
    if len(numbers) < _SHORTEST_STRETCH and (delimiter := _delimiter_of_prose(head)):
        return delimiter
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(numbers[:300], _DELIMITERS).delimiter
    except csv.Error:  # A single column, which is not to be split at its vectors' commas.
        return "\t" if numbers.startswith("0" * 100) else ","


def _delimiter_of_prose(head: str) -> str:
    """The one that gives a table with a column of sentences, or "" if none does."""
    for delimiter in (*_TEXT_DELIMITERS[1:], _NO_DELIMITER):
        rows: list[list[str]] = []
        with suppress(csv.Error):
            reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
            rows.extend(islice(filter(None, reader), _ROWS_TO_CLASSIFY))
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        table = [row for row in rows if len(row) == width]
        if (width > 1 or delimiter == _NO_DELIMITER) and len(table) >= 0.75 * len(rows):
            columns = zip(*table, strict=True)
            if any(2 * sum(map(is_prose, column)) >= len(table) for column in columns):
                return delimiter
    return ""


def find_text_header(source: Source, head: list[str]) -> tuple[int | None, str | None]:
    """The header's line and the separator, where a text is embedded and no numbers show them."""
    field, options = source.layout.embed_field, source.options
    if field is None or options.header_line == 0:
        return options.header_line, None
    names = (fold(field), fold(FieldPath(field).root))
    delimiters = _TEXT_DELIMITERS if options.delimiter is None else find_delimiter(source, "")
    lines = list(enumerate(head[:_ROWS_TO_CLASSIFY], 1))
    lines = [(n, line) for n, line in lines if line.strip() and options.header_line in (None, n)]
    for number, line in lines:
        for delimiter in delimiters:
            if _has_known_name(_cells(line, delimiter), names):
                return number, delimiter
    return options.header_line, None


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def find_header(source: Source, sample: list[Line], wanted: int | None) -> int | None:
    """The position in `sample` of the row that names the columns, or None if none does."""
    if wanted == 0:
        return None
    if wanted is not None:
        for at, line in enumerate(sample):
            if line.number == wanted:
                return at
        raise source.error(f"--header-line is {wanted}, but no row starts on that line")

    head = sample[:_ROWS_TO_CLASSIFY]
    if len(head) > 1 and head[0].cells in (["0"], ["", "0"]) and _is_vector(head[1].cells[-1]):
        return 0  # A pandas series without a name.
    is_bare = all(len(line.cells) == 1 and not _is_vector(line.cells[0]) for line in head)
    if is_bare and is_prose(head[0].text):
        return None  # One text per line.
    values = [_count_values(line.cells) for line in head]
    typical = sorted(values)[len(values) * 3 // 4]
    first_data = next((at for at, count in enumerate(values) if count > typical / 2), len(head))
    if 0 < first_data < len(head) and _lacks_values(head[first_data - 1], head[first_data]):
        first_data -= 1
    widths = Counter(len(line.cells) for line in head[first_data:] or head)
    width = widths.most_common(1)[0][0]
    scores = {at: _header_score(line.cells, width) for at, line in enumerate(head[:first_data])}
    best = max(scores, key=scores.__getitem__, default=None)
    if best is not None and scores[best] > 0:
        return best
    if above := [line for line in head[:first_data] if not line.text.startswith("#")]:
        if bad := next((line for line in above if line.fault), None):
            raise source.error(str(bad.fault), bad.number)
        raise source.error(
            f"line {above[-1].number} has {len(above[-1].cells)} field(s), but the rows "
            f"below it have {width}, so it cannot be their header. Check --delimiter and that "
            "each vector is in quotes. If the line is a title, remove it"
        )
    return None


def _lacks_values(line: Line, below: Line) -> bool:
    """Whether `line` is a row with its vector missing, which would pass for a header."""
    if len(line.cells) != len(below.cells) or _counts_columns(line.cells):
        return False
    if _has_known_name(line.cells, (*ID_NAMES, *VECTOR_NAMES)):
        return False
    is_part = _is_vector if any(map(_is_vector, below.cells)) else _is_value
    pairs = zip(line.cells, below.cells, strict=True)
    cells = [cell.strip().lower() for cell, value in pairs if is_part(value)]
    if len(line.cells) > 2 and not any(line.cells[1:]):  # A title that a spreadsheet padded.
        return False
    return all(cell in _MISSING_VALUES or _is_value(cell) for cell in cells) and any(
        cell in _MISSING_VALUES for cell in cells
    )


def _is_value(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell.strip())) or _is_vector(cell)


def _is_vector(cell: str) -> bool:
    return looks_like_vector(cell) or bool(_BASE64_VECTOR.fullmatch(cell))


def _counts_columns(cells: Sequence[str]) -> bool:
    """pandas names unnamed columns 0, 1, 2, ..."""
    values = [cell.strip() for cell in cells if _is_value(cell)]
    runs = ([str(start + at) for at in range(len(values))] for start in (0, 1))
    return len(values) > 1 and any(values in (run, run[::-1]) for run in runs)


def _count_values(cells: Sequence[str]) -> int:
    if _counts_columns(cells) or _has_known_name(cells, ("id", "embedding")):
        return 0
    return sum(map(_is_value, cells))


def _has_known_name(cells: Sequence[str], names: Sequence[str]) -> bool:
    return any(fold(cell) in names for cell in cells)


def _header_score(cells: list[str], width: int) -> int:
    """A header beats the title, group names or units beside it by naming every column."""
    is_known = _has_known_name(cells, (*ID_NAMES, *VECTOR_NAMES)) or _counts_columns(cells)
    names = len({cell.strip() for cell in cells} - {""})
    if not (abs(len(cells) - width) <= 1 and names >= width / 2) and not (is_known and names > 1):
        return 0
    return names + width * is_known


def describe_columns(names: list[str], rows: list[list[str]]) -> list[Column]:
    columns = []
    for at, name in enumerate(names):
        cells = [cell for row in rows if at < len(row) and (cell := row[at].strip())]
        head = cells[:_ROWS_TO_CLASSIFY]
        if sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in head) * 2 >= len(head) > 0 and (
            not any(map(looks_like_vector, head[:3]))
        ):
            columns.append(Column(name, "number", _numbers(cells)))
        else:
            columns.append(describe_text(name, head, _is_vector))
    return columns


def _numbers(cells: list[str]) -> list[float]:
    """Enough of a column to tell whether it is whole or counts up: up to its first fraction."""
    numbers = []
    for cell in cells:
        try:
            number = float(cell.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            continue
        if number - number == 0:
            numbers.append(number)
            if not number.is_integer():
                break
    return numbers or [0.5]  # None is readable, which its rows will be refused for.


def find_decimal_mark(source: Source, cells: list[tuple[int, str]]) -> str:
    """`cells` are the vector's numbers in the first rows, each with its line."""
    if source.options.decimal is not None:
        return source.options.decimal
    with_comma = [(line, cell) for line, cell in cells if "," in cell]
    with_point = sum("." in cell and "," not in cell for _, cell in cells)
    if len(with_comma) <= with_point:
        return "."
    if not all(_THOUSANDS.fullmatch(cell.strip()) for _, cell in with_comma):
        return ","
    if with_point or any("." in cell for _, cell in with_comma):
        return "."
    line, cell = with_comma[0]
    raise source.error(
        f"the comma in {cell!r} could mark decimals or thousands. Pass --decimal , if it marks "
        "decimals; otherwise save the numbers without it",
        line,
    )
