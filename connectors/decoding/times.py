"""An event time as Unix seconds. A time with no zone is UTC, wherever we run."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.limits import LATEST_TIME
from stream_cluster.connectors.decoding.items import BadValueError, excerpt

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SPREADSHEET_DAY_OF_1970 = 25569
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_YYYYMMDD = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_ZONED_OFFSET = re.compile(r"\b(?:GMT|UTC)(?=[-+]\d)")


def check_time_format(time_format: str | None) -> None:
    if time_format is None or time_format in _PER_SECOND or time_format == "excel":
        return
    try:
        if "%" not in time_format:
            raise ValueError
        datetime.strptime(datetime.now(UTC).strftime(time_format), time_format)
    except (ValueError, re.error):
        raise InputError(
            f"--time-format {time_format!r} is not s, ms, us, ns, excel or a strptime pattern "
            "such as '%d/%m/%Y %H:%M'."
        ) from None


def decode_time(value: Any, time_format: str | None = None) -> float:
    if isinstance(value, date):
        seconds = _from_date(value)
    elif isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise BadValueError(f"the time is {excerpt(value)}, not a number or a date")
    elif time_format is not None and "%" in time_format:
        try:
            seconds = _from_date(datetime.strptime(str(value).strip()[:100], time_format))
        except ValueError:
            raise BadValueError(
                f"the time {excerpt(value)} does not match --time-format {time_format!r}"
            ) from None
    elif isinstance(value, str) and not _NUMBER.fullmatch(value.strip()):
        seconds = _from_date(_parse_date(value.strip()))
    else:
        seconds = _from_number(value, time_format)
    if not abs(seconds) <= LATEST_TIME:
        raise BadValueError(f"the time {excerpt(value)} is not between the years 1740 and 2200")
    return seconds


def _from_date(moment: date) -> float:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _from_number(value: str | int | float | Decimal, unit: str | None) -> float:
    try:
        number = float(value)
    except (OverflowError, ValueError):
        raise BadValueError("the time is too large a number") from None
    if unit == "excel":
        return round((number - _SPREADSHEET_DAY_OF_1970) * 86400, 3)
    if unit is not None:
        return number / _PER_SECOND[unit]
    if LATEST_TIME < number < LATEST_TIME * 10**9:
        unit = next(name for name, scale in _PER_SECOND.items() if number <= LATEST_TIME * scale)
        name = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}[unit]
        raise BadValueError(
            f"the time {excerpt(value)} is past the year 2200, so it is probably in {name}. "
            f"Pass --time-format {unit}"
        )
    if 1e7 < number < 1e8 and _YYYYMMDD.fullmatch(str(value).strip()):
        raise BadValueError(
            f"the time {excerpt(value)} could be a date or Unix seconds. "
            "Pass --time-format '%Y%m%d' or --time-format s"
        )
    return number


def _parse_date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if not text:
        raise BadValueError("the time is empty")
    try:
        if len(text) > 100 or not re.search(r"\d{4}", text):
            raise ValueError
        return _parse_spelled_date(text)
    except BadValueError:
        raise
    except (ValueError, ArithmeticError):
        raise BadValueError(
            f"the time {excerpt(text)} is not a whole date with a four-digit year. "
            "Use ISO 8601, or say how it is written, as in --time-format '%d.%m.%y %H:%M'"
        ) from None


def _parse_spelled_date(text: str) -> datetime:
    """Read it both ways, and with different fill-ins: a guess shows up as a disagreement."""
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        if name is not None and offset is None:
            raise BadValueError(
                f"the time {excerpt(text)} names the zone {name}, which is not unique. "
                "Use an offset such as -05:00"
            )
        return offset

    # dateutil reads GMT+2 the POSIX way, as two hours behind; people mean two ahead.
    plain = _ZONED_OFFSET.sub("", text)

    def read(fill: datetime, *, day_first: bool = False) -> datetime:
        parsed: datetime = parser.parse(plain, default=fill, dayfirst=day_first, tzinfos=zone)
        return parsed

    moment = read(datetime(2000, 1, 1))
    if moment != read(datetime(2004, 3, 2)):
        raise ValueError("the year, month or day is missing")
    if not re.match(r"\d{4}", text) and moment != read(datetime(2000, 1, 1), day_first=True):
        mark = next((sign for sign in "/.-" if sign in text[:3]), "/")
        clock = ["", " %H:%M", " %H:%M:%S"][min(text.count(":"), 2)]
        clock += ".%f" if re.search(r":\d\d\.\d", text) else ""
        raise BadValueError(
            f"the time {excerpt(text)} could have the day or the month first. Pass --time-format "
            f"'%d{mark}%m{mark}%Y{clock}' or '%m{mark}%d{mark}%Y{clock}'"
        )
    return moment
