"""Compare small samples of points by their vectors.

Distances are half the squared Euclidean ones, whose means between sets tell how far apart the
sets' centres are. Only ratios are used, so the units and the embedding model do not matter.
"""

from collections.abc import Callable

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto.scale import Scale, half_squared
from stream_cluster.clusters.method import Graph
from stream_cluster.compute.arrays import distinct, spread, where
from stream_cluster.neighbors.found import LIST_LENGTH

SAMPLE = 48  # Points that stand for a set.

# A topic is new if both hold. The first is 1 / (m + 1) for a topic with m earlier items, in any
# number of dimensions; the second keeps a rare topic from passing for new.
_FELLOWS_FIRST = 1 / 16  # The share of a burst that is nearer to its items than all earlier ones.
# The gap to the earlier points over the burst's own distances, times the gap over theirs.
_GAPS = 0.85

_OFF_CENTRE = 0.1  # Of a group's spread: a burst further from its centre concerns only a part.
# A group this small may hold two topics for want of items. In a larger, the part is just one side.
_MOST_TO_DIVIDE = 128

# Two bursts are one if they are at most this far along the way from alike to unrelated,
_TOWARDS_UNRELATED = 0.75
_SPREADS_APART = 4.0  # and at most this many times as far from each other as from their own.


def is_topic(graph: Graph, burst: Slots) -> bool:
    """Unrelated items also list each other, for want of anything nearer."""
    live = where(graph.weights > 0)
    scale = Scale.of(graph, live, graph.distances[live, 0])
    nearest = np.where(graph.weights[burst] > 1, 0, graph.distances[burst, 0])
    return bool(np.median(half_squared(nearest, scale.cosine)) < scale.unrelated)


def is_new(graph: Graph, burst: Slots, is_earlier: Callable[[Slots], Array]) -> bool:
    """`is_earlier` tells which points were there before the burst."""
    sample = spread(burst, SAMPLE)
    around = distinct(np.append(graph.neighbors[sample], sample))
    earlier = around[is_earlier(around)]
    if len(earlier) == 0 or is_earlier(sample).mean() >= 1 / 2:
        return len(earlier) == 0
    own, others = _centred(graph, sample, earlier)
    within, across = _between(own, own), _between(own, others)
    np.fill_diagonal(within, np.inf)
    gaps, closest = across.min(axis=1), earlier[across.argmin(axis=1)]
    if (within < gaps[:, None]).sum() <= _FELLOWS_FIRST * len(own) * (len(own) - 1):
        return False
    counted = is_earlier(graph.neighbors[closest])
    counted &= counted.cumsum(axis=1) <= LIST_LENGTH // 2
    theirs = half_squared(graph.distances[closest][counted], graph.metric == "cosine")
    usual = theirs.mean() if len(theirs) else gaps.mean()
    return bool(
        np.sort(across.mean(axis=0))[:3].mean() * gaps.mean() > _GAPS * _spread(own) * usual
    )


def part_concerned(graph: Graph, burst: Slots, members: Slots) -> Slots | None:
    """The earlier `members` of a group that are on a burst's side, if they are the lesser part."""
    if not 2 <= len(members) <= _MOST_TO_DIVIDE:
        return None
    own, others = _centred(graph, burst, members)
    gap = _between(own, others).mean() - (_spread(own) + _spread(others)) / 2
    if gap <= _OFF_CENTRE * _spread(others):
        return None
    to_burst = _between(others, own).mean(axis=1) - _spread(own) / 2
    part = members[to_burst < _between(others, others).mean(axis=1) - _spread(others) / 2]
    return part if 2 * len(part) < len(members) else None


def is_same(graph: Graph, burst: Slots, other: Slots, window: Slots) -> bool:
    """Whether two bursts are about one thing. `window` is a sample of all items' points."""
    own, theirs, everyone = _centred(graph, burst, other, window)
    alike, apart = (_spread(own) + _spread(theirs)) / 2, _between(own, theirs).mean()
    unrelated = np.median(_between(np.vstack([own, theirs]), everyone))
    return bool(
        apart <= _SPREADS_APART * alike
        and apart - alike <= _TOWARDS_UNRELATED * (unrelated - alike)
    )


def _centred(graph: Graph, burst: Slots, *others: Slots) -> list[Array]:
    """Vectors as seen from the burst's first, so that large offsets cost no precision."""
    sets = [spread(burst, SAMPLE), *others]
    vectors = graph.vectors(np.concatenate([burst[:1], *sets])).astype(np.float64)
    return np.split(vectors[1:] - vectors[0], np.cumsum([len(each) for each in sets[:-1]]))


def _between(one: Array, other: Array) -> Array:
    squares = np.square(one).sum(axis=1)[:, None] + np.square(other).sum(axis=1)
    return np.asarray(np.maximum(squares / 2 - one @ other.T, 0))


def _spread(vectors: Array) -> float:
    """The mean distance between two of them."""
    return float(vectors.var(axis=0).sum() * len(vectors) / max(len(vectors) - 1, 1))
