"""How far the stream's topics always come in runs, which makes one more run no news.

*Clumping* is the variance of the groups' counts in stretches of one length, over what independent
arrivals would give. Surprise is divided by it: with conversations of five messages it is about 5.
"""

import numpy as np

from stream_cluster.base.types import Array, Slots

_SHORTEST = 5  # As a power of two. Shorter stretches hold too few pairs to judge by.
_STRETCHES = 16  # Their median is taken, so that earlier bursts do not count as the rule.
# If this share of the pairs in a stretch are of one group, beyond chance, the rows are sorted.
_SORTED = 1 / 4


def clumping(groups: Slots) -> Array:
    """For spans from each power of two to the next. `groups` are the items', in order."""
    result, groups = np.ones(32), groups + 1
    sizes = np.bincount(groups)
    shares = sizes / len(groups)
    shares[0] = 0  # Items in no group are not kin.
    chance = shares @ shares
    for power in range(_SHORTEST, max(len(groups) // 4, 1 << _SHORTEST).bit_length()):
        length = 1 << power
        count = min(len(groups) // length, _STRETCHES)
        starts = np.linspace(0, len(groups) - length, count).astype(np.int64)
        stretches = np.sort(groups[starts[:, None] + np.arange(length)])
        begins = np.diff(stretches, prepend=-1) != 0
        firsts = np.flatnonzero(begins)
        runs = np.diff(firsts, append=begins.size) * (stretches.ravel()[firsts] > 0)
        squares = np.bincount(firsts // length, np.square(runs, dtype=np.float64))
        deviations = squares - 2 * length * shares[stretches].sum(axis=1) + length**2 * chance
        ratio = np.median(deviations) / (length * max(shares.sum() - chance, 1 / length))
        result[power:] = np.inf if ratio > _SORTED * length else max(ratio, 1.0)
    result[:_SHORTEST] = result[_SHORTEST]
    return result
