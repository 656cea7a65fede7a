"""How unlike the window an arrival is, and when that rises across the stream.

An item's novelty is m / (m + t): m is its mean distance to the 10 nearest items that came before
it, and t is the geometric mean of m over recent arrivals. So 0.5 is typical, whatever the units.
"""

import math

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.kernels import bare_kernel

_NEIGHBORS = 10
_MEMORY = 2_000  # Arrivals that the typical distance is averaged over.

_DRIFT_BACKLOG = 2_048
_DRIFT_RECENT = 32
_LEAST_RISE = 0.04  # A filling window moves the mean by less, slowly but significantly.


def mean_distances(distances: Floats, copies: Slots | None = None) -> Array:
    """From neighbour lists; each earlier copy is a neighbour at distance 0. NaN with none."""
    means = np.empty(len(distances))
    _average(distances, np.zeros(len(means), np.int32) if copies is None else copies, means)
    return means


@bare_kernel
def _average(distances: Floats, copies: Slots, means: Array) -> None:
    for row in range(len(means)):
        count, total = min(copies[row], _NEIGHBORS), 0.0
        for place in range(_NEIGHBORS - count):
            if distances[row, place] < np.inf:
                count, total = count + 1, total + distances[row, place]
        means[row] = total / count if count else np.nan


def score(means: Array, typical: float | None, earlier: int) -> tuple[Floats, float | None]:
    """The rows' novelty, and the typical distance after them, given how many rows came before."""
    scores = np.empty(len(means), np.float32)
    after = _score(means, typical or 0.0, min(earlier, _MEMORY), scores)
    return scores, after or typical


@bare_kernel
def _score(means: Array, typical: float, earlier: int, scores: Floats) -> float:
    """A typical distance of 0 is not known yet."""
    apart, logs, after = 0, 0.0, typical
    for mean in means:
        if mean > 0:
            apart, logs = apart + 1, logs + math.log(mean)
    if apart:
        level = math.exp(logs / apart)
        typical = typical or level
        after = typical * (level / typical) ** (apart / (apart + earlier))
    for row in range(len(means)):
        share = means[row] / (means[row] + (typical or 1.0))
        scores[row] = share if share < 1 else 1.0  # Also for NaN.
    return after


class DriftWatch:
    """Asks river's ADWIN whether a rise in novelty is a change and not chance.

    ADWIN is run afresh on the backlog, and only after a rise: its state cannot be saved without
    pickle, and importing it takes over a second.
    """

    def __init__(self) -> None:
        self._backlog: Floats = np.empty(0, np.float32)
        self._unchecked = 0

    def rise(self, novelty: Floats) -> tuple[float, float] | None:
        """Mean novelty before and after, if these rows complete a drift."""
        self._backlog = np.concatenate([self._backlog[-_DRIFT_BACKLOG:], novelty])
        self._unchecked += len(novelty)
        if self._unchecked < _DRIFT_RECENT:
            return None
        recent, self._unchecked = max(self._unchecked, 4 * _DRIFT_RECENT), 0
        recent = min(recent, len(self._backlog) // 2)
        if recent < _DRIFT_RECENT:
            return None
        before, after = self._backlog[:-recent].mean(), self._backlog[-recent:].mean()
        if after - before < _LEAST_RISE or not _adwin_sees_change(self._backlog, recent):
            return None
        self._backlog = self._backlog[:0]
        return float(before), float(after)


def _adwin_sees_change(values: Floats, recent: int) -> bool:
    from river.drift import ADWIN

    detector = ADWIN()
    for position, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected and position >= len(values) - recent:
            return True
    return False
