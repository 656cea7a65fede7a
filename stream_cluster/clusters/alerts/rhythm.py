"""Whether a topic was as busy at this hour yesterday, or a week ago."""

import numpy as np

from stream_cluster.base.types import Slots
from stream_cluster.clusters.alerts.scan import FEWEST, RISE
from stream_cluster.clusters.alerts.tally import Tally

DAY = 86_400.0
_LEEWAY = 3_600.0  # Seconds. Habits are not punctual, and clocks change.


def is_habit(tally: Tally, group: int, places: Slots) -> bool:
    """`places` are a burst's. It is a habit if the group had a rush like it at the same hour."""
    times = tally.columns.times[: tally.count]
    began, ended = times[places.min()], times[places.max()]
    if not np.isfinite(began) or ended - began >= DAY / 2:
        return False
    own = tally.columns.groups[: tally.count] == group
    for lag in (DAY, 7 * DAY):
        start, stop = np.searchsorted(times, [began - lag - _LEEWAY, ended - lag + _LEEWAY])
        then = times[start:stop][own[start:stop]]
        if len(then) < FEWEST:
            continue
        rush = (np.searchsorted(then, then + (ended - began), "right") - np.arange(len(then))).max()
        usual = own[: places.min()].mean() * (stop - start)
        if rush * RISE > len(places) and len(then) > usual + RISE * usual**0.5:
            return True
    return False
