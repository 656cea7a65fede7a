"""The page's trend: each cluster's new items per period, counted back from the newest item.

Items count under the cluster that holds them now, so a split or a merge is never growth.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import NOISE, Array
from stream_cluster.report.contents import Contents

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_SPANS = {
    1: "second",
    10: "10 seconds",
    _MINUTE: "minute",
    5 * _MINUTE: "5 minutes",
    15 * _MINUTE: "15 minutes",
    _HOUR: "hour",
    6 * _HOUR: "6 hours",
    _DAY: "24 hours",
    7 * _DAY: "7 days",
    30 * _DAY: "30 days",
    365 * _DAY: "year",
}
_COUNTS = {
    n: f"{n:,} items" if n > 1 else "item"
    for n in (digit * 10**power for power in range(9) for digit in (1, 2, 5))
}
_LEAST_PERIODS, _MOST_PERIODS = 5, 14  # Enough to show a shape, and few enough for a phone.


class NewItems(NamedTuple):
    period: str  # As it reads after "the last".
    length: int  # Of the period, in seconds or else in items.
    newest_time: float | None  # None if the period is in items.
    counts: Array  # A row per cluster and a last for no cluster; a column per period, oldest first.


def count_new_items(contents: Contents, ids: list[int]) -> NewItems:
    labels, times = contents.labels, contents.timestamps
    known = np.zeros(len(labels), bool) if times is None else np.isfinite(times)
    ages, reach, newest = np.arange(len(labels))[::-1], float(len(labels)), None
    if times is not None and known.any() and 2 * known.sum() >= len(labels):
        seconds = times[known].max() - times[known]
        span = float(np.quantile(seconds, 0.99, method="lower"))  # A few stragglers aside.
        if span >= _LEAST_PERIODS:
            labels, ages, reach, newest = labels[known], seconds, span, float(times[known].max())
    periods = _COUNTS if newest is None else _SPANS
    length = max((n for n in periods if n * _LEAST_PERIODS <= reach), default=1)
    # A period that the window covers only in part would look like a quiet one.
    columns = int(np.clip(reach // length, 1, _MOST_PERIODS))
    order = np.argsort(listed := np.array([*ids, NOISE]))
    rows = order[np.searchsorted(listed, labels, sorter=order)]
    shown = ages < columns * length
    cells = (rows[shown] + 1) * columns - 1 - (ages[shown] // length).astype(int)
    counts = np.bincount(cells, minlength=len(listed) * columns).reshape(-1, columns)
    return NewItems(periods[length], length, newest, counts)
