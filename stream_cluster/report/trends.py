"""Arrivals per cluster and period, under today's clusters, so that a split is never growth."""

import math
import reprlib
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Array, Labels

MOST_PERIODS = 1_000_000

_MICRO = 1_000_000
_WEEK = 7 * 86_400
_FIRST_MONDAY = 4 * 86_400
_LONGEST = 200 * 365 * 86_400
_USUAL_SECONDS = (1, 10, 60, 600, 3_600, 86_400, _WEEK)
_USUAL_PERIODS = 200  # At most, when the length is ours to choose.
_UNDATED = np.iinfo(np.int64).min  # As numpy spells NaT.


class Trends(NamedTuple):
    """Columns in order of cluster, then period. No row has 0 arrivals."""

    every: float  # Seconds; items on a stream without times.
    clusters: Labels
    periods: Array  # Each one's start: a datetime64, or without times its first row.
    arrivals: Array


def count_trends(labels: Labels, timestamps: Array | None, every: Any = None) -> Trends:
    length: float
    if timestamps is None and (len(labels) or every is None):
        length = _items(every, len(labels))
        starts = np.arange(len(labels)) // length * length
    else:
        length, starts = _period_starts(np.empty(0) if timestamps is None else timestamps, every)
    order = np.lexsort((starts.view(np.int64), labels))
    labels, starts = labels[order], starts[order]
    is_first = np.ones(len(labels), bool)
    is_first[1:] = (np.diff(labels) != 0) | (np.diff(starts.view(np.int64)) != 0)
    firsts = np.flatnonzero(is_first)
    return Trends(length, labels[firsts], starts[firsts], np.diff(firsts, append=len(labels)))


def _items(every: Any, count: int) -> int:
    if every is None:
        return int(10 ** math.ceil(math.log10(max(10, count / _USUAL_PERIODS))))
    is_whole = isinstance(every, Integral) and not isinstance(every, bool | np.timedelta64)
    if not (is_whole and 1 <= every < 2**63):
        raise InputError(
            f"every={reprlib.repr(every)} is not valid: these items have no times, so a period is "
            "a number of items. Give a whole number from 1, or ingest with timestamps=."
        )
    return int(every)


def _period_starts(times: Array, every: Any) -> tuple[float, Array]:
    dated = ~np.isnan(times)
    known = times[dated]
    if every is None:
        span = np.ptp(np.percentile(known, [1, 99], method="nearest"))  # Without the strays.
        seconds: float = next((s for s in _USUAL_SECONDS if span <= s * _USUAL_PERIODS), _WEEK)
    else:
        seconds = _seconds(every)
        if len(known) and (periods := np.ptp(known) / seconds) > MOST_PERIODS:
            raise InputError(
                f"every={every!r} makes {periods:,.0f} periods of these items' times, and the "
                f"limit is {MOST_PERIODS:,}. Give a longer one, such as timedelta(hours=1)."
            )
    step, origin = round(seconds * _MICRO), 0 if seconds % _WEEK else _FIRST_MONDAY * _MICRO
    starts = np.full(len(times), _UNDATED)
    starts[dated] = (np.rint(known * _MICRO).astype(np.int64) - origin) // step * step + origin
    return seconds, starts.view("datetime64[us]")


def _seconds(every: Any) -> float:
    seconds = every
    if isinstance(every, timedelta):
        seconds = every.total_seconds()
    elif isinstance(every, np.timedelta64):  # Months and years have no one length.
        is_fixed = np.datetime_data(every.dtype)[0] not in ("M", "Y", "generic")
        seconds = every / np.timedelta64(1, "s") if is_fixed else None
    is_number = isinstance(seconds, Real) and not isinstance(seconds, bool)
    if not (is_number and 1 / _MICRO <= seconds <= _LONGEST):
        raise InputError(
            f"every={reprlib.repr(every)} is not valid: use a timedelta or a number of seconds, "
            "from a microsecond to 200 years."
        )
    return float(seconds)
