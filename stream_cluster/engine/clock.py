"""Decide what time it is on a stream in which a few times may be wrong.

The clock follows times that lie close together. It crosses a wide gap only when most of the latest
rows have, and until then those beyond the gap are *strays*. It goes back when rows lag far behind
and next to no item bears it out, but never behind a time given to `advance`.

What is decided here is recorded with the change, so all that is kept here is a cache.
"""

import numpy as np

from stream_cluster.base.types import Array
from stream_cluster.window import Tick, Window

# How many rows in a row may be strays: a hundredth of the window's items, within these bounds.
# In a window of under ten items, half of them.
_FEW, _MOST_FEW = 5, 20
_REMEMBERED = 2 * _MOST_FEW + 1
# A gap is wide past this share of max_age, or an hour without one, and this many usual gaps.
_WIDE_SHARE, _WIDE_SECONDS, _WIDE_GAPS = 1 / 4, 3600.0, 10
# Lagging rows in a row, per item near the clock, that show the clock to be wrong and not the rows.
_LAGGING_PER_ITEM = 10


class Clock:
    def __init__(self, window: Window) -> None:
        self._window = window
        times = window.items.times[window.items.rows()]
        self._recent: Array = times[~np.isnan(times)][-_REMEMBERED:]
        self._lagging = 0

    def tick(self, times: Array, limit: float | None) -> Tick:
        """Where rows with these times take the clock. It does not move forward past `limit`."""
        window, now = self._window, self._window.clock
        count = len(window.items)
        few = min(max(count // 100, _FEW), _MOST_FEW, max(count // 2, 1))
        self._recent = np.concatenate([self._recent, times])[-_REMEMBERED:]
        wide = _WIDE_SECONDS if window.max_age is None else _WIDE_SHARE * window.max_age
        time, back = float(max(times.max(), self._recent.max())), False
        if now is not None and now - wide <= times.min() and time <= now + wide:
            self._lagging = 0
        else:
            if len(self._recent) > _FEW:
                wide = max(wide, _WIDE_GAPS * _median(np.diff(np.sort(self._recent))))
            back = now is not None and self._is_wrong(now, times, wide)
            if back:
                self._recent = times[-_REMEMBERED:].copy()
            start = _median(self._recent[-2 * few - 1 :])
            start = max(start, _median(times)) if len(times) > 2 * few else start
            start = start if now is None or back else max(start, now)
            time = _reached(start, np.concatenate([self._recent, times]), wide)
        if limit is not None and not back:
            time = min(time, limit)
        # While the clock is held back, items ahead of it are not strays.
        return Tick(time if np.isfinite(time) else None, back=back, drops_strays=limit is None)

    def _is_wrong(self, now: float, times: Array, wide: float) -> bool:
        window, items = self._window, self._window.items
        near = now - wide
        if window.advanced >= near or _reached(_median(times), times, wide) >= near:
            self._lagging = 0
            return False
        self._lagging += len(times)

        def outweighs(others: Array) -> bool:
            witnesses = np.count_nonzero(others >= near)
            return bool(witnesses <= _FEW or self._lagging > _LAGGING_PER_ITEM * witnesses)

        # The recent rows usually settle it, which spares a late row a pass over the window.
        return outweighs(self._recent) and outweighs(items.times[items.rows()])


def _median(values: Array) -> float:
    """The lower one, so that a tie does not move the clock."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def _reached(start: float, times: Array, wide: float) -> float:
    """The latest time that can be reached from `start` without crossing a wide gap."""
    steps = np.sort(np.append(times[times > start], start))
    return float(steps[(np.diff(steps, append=np.inf) > wide).argmax()])
