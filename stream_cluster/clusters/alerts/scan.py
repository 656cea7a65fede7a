"""Find the arrivals whose kin are too young for chance.

An arrival's *kin* are its group, its copies, or its nearest few. If topics keep their shares of the
stream, the kin's places are spread evenly over the window, however busy the stream is. *Surprise*
is minus the logarithm of the chance that so many of them lie in the *span* just before it.
"""

import math

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.compute.kernels import bare_kernel, step

FEWEST = 7  # Items in a burst. One person may send a handful.
RISE = 3.0  # "Far faster". Without it, a busy stream would prove every ripple.
LONGEST = 1 / 4  # Of the window, for a span. The rest says what is usual.
_MOST_STEPS = 96  # Back through a group. By then a threefold rise is beyond doubt.
# The quietest hours are taken to carry at least this share of the mean traffic. Otherwise a window
# that was loaded in a moment would make all that follows look slow.
_QUIETEST = 1 / 10
# Each size of neighbourhood is another try, so the nearest few must be this much less likely.
_TRIES = math.log(10)
# A group with more than this share of the window soon gathers evidence, so more is asked of it:
# odds longer by the square of its excess, up to a limit. That spares most false alerts.
_COMMON, _MOST_ASKED = 1 / 64, 20.0

# The columns of a finding. NEAR counts the points that are kin, the arrival's own first; with 0,
# its group is.
EXCESS, SPAN, EXPECTED, NEAR = range(4)


@step
def _log_ways(count: float, chosen: float) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


@step
def _weigh(
    young: int,
    kin: int,
    span: int,
    place: int,
    times: Array,
    clumping: Array,
    bar: float,
    finding: Array,
) -> bool:
    """Whether `young` of `kin` within `span` is the best finding so far, which it then becomes."""
    if young + 1 < FEWEST or span > LONGEST * place:
        return False
    old, length = kin - young, float(span)
    whole = times[place] - times[0]
    if 0 < whole < np.inf:
        # At night a steady topic gains share, so a span also counts for the time that it took.
        slowed = place * (times[place] - times[place - span]) / whole
        length = min(max(length, slowed), length / _QUIETEST, place / 2)
    if young * (place - length - old) < RISE * old * (length - young):
        return False
    surprise = (
        _log_ways(place, kin) - _log_ways(length, young) - _log_ways(place - length, old)
    ) / clumping[int(math.log2(span))]
    if not surprise - bar > finding[EXCESS]:
        return False
    finding[EXCESS], finding[SPAN] = surprise - bar, span
    finding[EXPECTED] = (length + 1) * old / (place - length)
    return True


@bare_kernel
def scan(
    rows: Slots,
    groups: Slots,
    times: Array,
    previous: Slots,
    earlier: Slots,
    place_of: Slots,
    slots: Slots,
    neighbors: Slots,
    oldest_copy: Slots,
    weights: Slots,
    floors: Slots,
    muted: Array,
    clumping: Array,
    bar: float,
    places: Slots,
    ages: Slots,
    findings: Array,
) -> int:
    """Fills in `findings` for `places`, and returns how many have a surprise over the `bar`.

    No span starts before the floor of its arrival's group, and a `muted` group is not tested as a
    whole. `ages` is room to work in.
    """
    found = 0
    for index, place in enumerate(places):
        finding, group, slot = findings[index], groups[place], slots[rows[place]]
        finding[EXCESS] = finding[NEAR] = 0.0
        reach, other, young = LONGEST * place, previous[place], 1
        if 0 <= group < len(floors):
            reach, other = min(reach, place - floors[group]), -1 if muted[group] else other
        asked = bar + math.log(min(max(earlier[place] / place / _COMMON, 1.0) ** 2, _MOST_ASKED))
        while other >= 0 and place - other <= reach and young <= _MOST_STEPS:
            _weigh(young, earlier[place], place - other, place, times, clumping, asked, finding)
            other, young = previous[other], young + 1

        copies, age = weights[slot] - 1, place - place_of[oldest_copy[slot]]
        if copies <= age <= reach and _weigh(
            copies, copies, age, place, times, clumping, bar, finding
        ):
            finding[NEAR] = 1

        kin = recent = 0
        for entry, neighbor in enumerate(neighbors[slot]):
            age = place - place_of[oldest_copy[neighbor]] if neighbor >= 0 else 0
            kin += age > 0
            if not 0 < age <= reach:
                continue
            position, recent = recent, recent + 1
            while position and ages[position - 1] > age:
                ages[position], position = ages[position - 1], position - 1
            ages[position] = age
            for young in range(position + 1, recent + 1):
                span = ages[young - 1]
                if _weigh(young, kin, span, place, times, clumping, bar + _TRIES, finding):
                    finding[NEAR] = entry + 2
        found += finding[EXCESS] > 0
    return found
