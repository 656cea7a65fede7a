"""What makes one partition better than another.

Every point casts one vote, shared among its neighbours. A part of n points scores the votes that
stay inside it, less `price * n * log(1 + n / scale)`. No other part enters its score.

As a topic fills up, lists of 16 reach less and less far across it, so the best score keeps moving
to finer parts although the topics stay the same. Parts are therefore drawn finely in a small
window, where few labels are at stake, and held ever more firmly as it grows.
"""

import math
from typing import NamedTuple

from stream_cluster.compute.kernels import step

_PRICE = 0.2
_SCALE = 110.0
_SCALE_PER_POINT = 0.055  # No part of a small window can be large.

LOYALTY = 1.5  # Votes for a point's own part count this much more, and others this much less.
_FIRM_FROM = 8000  # Points in the window.
_FIRMING = 1.3
_FIRMEST = 3.0
_FIRM_PART = 50  # Each this many points allow a part one unit of firmness.
_TIGHTEST = 2.6  # Firmness times the strength of the votes, which rises with the window too.

# Points without a part have no loyalty to hold them together, so their votes count for more as
# the window, or the part that they would form, passes these sizes.
_EAGER_WINDOW = 4000
EAGER_PART = 40
MOST_EAGER = 2.3


class Score(NamedTuple):
    price: float
    scale: float
    fewest: int  # Fewer points make a part only if they are isolated.
    firmness: float
    eagerness: float

    @classmethod
    def at(cls, granularity: float, min_cluster_size: int, window: int) -> "Score":
        firmness = min(max((window / _FIRM_FROM) ** _FIRMING, 1.0), _FIRMEST)
        return cls(
            price=_PRICE * granularity**0.3,
            scale=min(_SCALE, _SCALE_PER_POINT * max(window, 1)) / granularity,
            fewest=min(min_cluster_size, 10),
            firmness=firmness,
            eagerness=max(window / _EAGER_WINDOW, 1.0),
        )


@step
def loyalty(score: Score, home: int, strength: float) -> float:
    """The factor on votes, of this mean strength, for staying in a part of this size."""
    return LOYALTY * max(min(score.firmness, home / _FIRM_PART, _TIGHTEST / strength), 1.0)


@step
def _cost(score: Score, size: int) -> float:
    return score.price * size * math.log(1 + size / score.scale)


@step
def joining_cost(score: Score, one: int, other: int) -> float:
    """The votes that must pass between two sets of points for them to be better off as one."""
    return _cost(score, one + other) - _cost(score, one) - _cost(score, other)
