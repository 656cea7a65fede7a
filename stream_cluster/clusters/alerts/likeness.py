"""Compare small samples of points by their vectors.

Distances are half the squared Euclidean ones, whose means between sets tell how far apart the
sets' centres are. Only ratios are used, so the units and the embedding model do not matter.
"""

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.method import Graph
from stream_cluster.compute.arrays import block_rows, spans, spread

SAMPLE = 48  # Points that stand for a set.

# A topic is new if both hold. The first is 1 / (m + 1) for a topic with m earlier items, in any
# number of dimensions; the second keeps a rare topic from passing for new.
_FELLOWS_FIRST = 1 / 6  # The share of a burst that is nearer to its items than all earlier ones.
_NEAREST_EARLIER = 0.9  # How far the nearest three of those are, in the burst's own distances.

_OFF_CENTRE = 0.1  # Of a group's spread: a burst further from its centre concerns only a part.

# Two bursts are one if they are at most this far along the way from alike to unrelated,
_TOWARDS_UNRELATED = 0.75
_SPREADS_APART = 4.0  # and at most this many times as far from each other as from their own.


def is_new(graph: Graph, burst: Slots, earlier: Slots) -> bool:
    """`earlier` are the points around the burst that were there before it."""
    if len(earlier) == 0:
        return True
    own, others = _centred(graph, burst, earlier)
    within, across = _between(own, own), _between(own, others)
    np.fill_diagonal(within, np.inf)
    ahead = (within < across.min(axis=1, keepdims=True)).sum() / (len(own) * (len(own) - 1))
    nearest = np.sort(across.mean(axis=0))[:3].mean()
    is_known = np.isin(burst, earlier).mean() >= 1 / 2
    return bool(
        not is_known and ahead > _FELLOWS_FIRST and nearest > _NEAREST_EARLIER * _spread(own)
    )


def part_concerned(graph: Graph, burst: Slots, members: Slots) -> Slots | None:
    """The earlier `members` of a group that are on a burst's side, if they are the lesser part."""
    if len(members) < 2:
        return None
    own, others = _centred(graph, burst, spread(members, SAMPLE))
    gap = _between(own, others).mean() - (_spread(own) + _spread(others)) / 2
    if gap <= _OFF_CENTRE * _spread(others):
        return None
    origin, sides = graph.vectors(burst[:1]).astype(np.float64), []
    for span in spans(len(members), block_rows(own.shape[1])):
        vectors = graph.vectors(members[span]) - origin
        to_burst = _between(vectors, own).mean(axis=1) - _spread(own) / 2
        sides.append(to_burst < _between(vectors, others).mean(axis=1) - _spread(others) / 2)
    part = members[np.concatenate(sides)]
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
