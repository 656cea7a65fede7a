"""An event time as Unix seconds. A time with no zone is UTC, wherever we run."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from dateutil import parser

from stream_cluster.base.errors import InputError
from stream_cluster.base.limits import LATEST_TIME
from stream_cluster.connectors.decoding.fields import from_extended_json
from stream_cluster.connectors.decoding.items import BadValueError, excerpt

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
_DAY_OF_1970 = {"days": 0, "excel": 25_569}
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_YYYYMMDD = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_ZONED_OFFSET = re.compile(r"\b(?:GMT|UTC)(?=[-+]\d)")


def check_time_format(time_format: str | None) -> None:
    if time_format is None or time_format in _PER_SECOND or time_format in _DAY_OF_1970:
        return
    try:
        if "%" not in time_format:
            raise ValueError
        datetime.strptime(datetime.now(UTC).strftime(time_format), time_format)
    except (ValueError, re.error):
        raise InputError(
            f"--time-format {time_format!r} is not s, ms, us, ns, days, excel or a strptime "
            "pattern such as '%d/%m/%Y %H:%M'."
        ) from None


def decode_time(
    value: Any, time_format: str | None = None, *, from_database: bool = False
) -> float:
    """Kafka Connect writes a database's dates as days since 1970, with nothing to mark them."""
    if isinstance(value, dict) and "$date" in value:  # MongoDB
        value, time_format = value["$date"], "ms"
    value = from_extended_json(value)
    if from_database and not time_format and type(value) is int and abs(value) < LATEST_TIME / _DAY:
        raise BadValueError(
            f"the time {value} could be a date, in days since 1970. Pass --time-format days or s"
        )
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
    if unit in _DAY_OF_1970:
        return round((number - _DAY_OF_1970[unit]) * _DAY, 3)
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
    if not text:
        raise BadValueError("the time is empty")
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if len(text) <= 100 and (moment := _parse_spelled_date(text)):
        return moment
    raise BadValueError(
        f"the time {excerpt(text)} is not a whole date with a four-digit year. "
        "Use ISO 8601, or say how it is written, as in --time-format '%d.%m.%y %H:%M'"
    )


def _parse_spelled_date(text: str) -> datetime | None:
    """Read it both ways, and with different fill-ins: a guess shows up as a disagreement."""

    def zone(name: str | None, offset: int | None) -> int | None:
        if name is not None and offset is None:
            raise BadValueError(
                f"the time {excerpt(text)} names the zone {name}, which is not unique. "
                "Use an offset such as -05:00"
            )
        return offset

    # dateutil reads GMT+2 the POSIX way, as two hours behind; people mean two ahead.
    read = partial(parser.parse, _ZONED_OFFSET.sub("", text), tzinfos=zone)
    try:
        moment: datetime = read(default=datetime(2000, 1, 1))
        if str(moment.year) not in text or moment != read(default=datetime(2004, 3, 2)):
            return None  # The century, year, month or day is missing.
        is_ambiguous = not re.match(r"\d{4}", text) and moment != read(dayfirst=True)
    except BadValueError:
        raise
    except (ValueError, ArithmeticError):
        return None
    if is_ambiguous:
        mark = next((sign for sign in "/.-" if sign in text[:3]), "/")
        clock = ["", " %H:%M", " %H:%M:%S"][min(text.count(":"), 2)]
        clock += ".%f" if re.search(r":\d\d\.\d", text) else ""
        raise BadValueError(
            f"the time {excerpt(text)} could have the day or the month first. Pass --time-format "
            f"'%d{mark}%m{mark}%Y{clock}' or '%m{mark}%d{mark}%Y{clock}'"
        )
    return moment
