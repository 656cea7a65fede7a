"""Up to four nested layers above the clusters, with ids that pass on by overlap.

Each layer groups the one below, as FINCH's recursion does, starting from what it is. Its price is
set by the layer below: at it, over half of those groups gain by joining a neighbour, and more
in each higher layer.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import Array, Labels, Slots
from stream_cluster.clusters.auto import drawing, joins
from stream_cluster.clusters.auto.ladder import STEP
from stream_cluster.clusters.auto.loops import POINTS, SETTLED
from stream_cluster.clusters.auto.loyalty import LOYALTY
from stream_cluster.clusters.auto.network import Network, alone, commonest
from stream_cluster.clusters.auto.outline import Outline
from stream_cluster.compute.arrays import weighted_median, where

MOST_LAYERS = 4

# A theme that changes moves many items at once, so clusters hold to it this much more firmly.
_WEIGHT = 4.0
_LIKENESS = 0.05  # Of a point's vote. Enough to order unlinked groups, too little to outvote links.

Themes = dict[int, tuple[int, ...]]


def inherited(
    themes: Themes, events: Sequence[Event], beside: Callable[[int], int], new_ids: Iterator[int]
) -> Themes:
    """For new clusters: the themes of their parent or of the cluster beside them, or their own."""
    depth, added = len(next(iter(themes.values()), ())), {}
    for event in events if depth else ():
        if event.kind == "born":
            shared = themes.get(beside(event.cluster))
            added[event.cluster] = shared or tuple(next(new_ids) for _ in range(depth))
        elif event.kind == "split":
            added |= dict.fromkeys(event.others, themes[event.cluster])
    return added


def redrawn(
    outline: Outline,
    sizes: Mapping[int, int],
    themes: Themes,
    new_ids: Iterator[int],
    firmness: float,
) -> Themes:
    """The themes of all clusters in `sizes`. Those that lack some in `themes` are new."""
    depth = len(next(iter(themes.values()), ()))
    clusters, network = outline.clusters.tolist(), outline.network
    weights = np.array([sizes[cluster] for cluster in clusters], np.float64)
    node_of, layers = alone(len(clusters)), list[Labels]()
    for layer in range(MOST_LAYERS if clusters else 0):
        known = np.array([len(themes.get(cluster, ())) > layer for cluster in clusters])
        before = np.array(
            [themes[c][layer] if k else -1 for c, k in zip(clusters, known, strict=True)]
        )
        present = commonest(node_of, before + 1, weights * known + 1e-9) - 1
        loyalty = _WEIGHT * LOYALTY * firmness
        groups = _layer(network, present, outline.scale.chance, STEP ** (layer + 1), loyalty)
        # A layer is opened only if it says something: three groups need no summary.
        if layer >= depth and not (network.nodes > 3 and 1 < groups.max() + 1 < network.nodes):
            break
        network, node_of = network.joined(groups), groups[node_of]
        layers.append(_named(node_of, before, weights, new_ids)[node_of])
    drawn = dict(zip(clusters, zip(*(ids.tolist() for ids in layers), strict=True), strict=False))
    depth = max(depth, len(layers))
    above = {theme: chain[place:] for chain in drawn.values() for place, theme in enumerate(chain)}
    for cluster in sorted(sizes.keys() - drawn.keys()) if depth else ():
        drawn[cluster] = _nested(themes.get(cluster, ()), above, depth, new_ids)
    return drawn


def _nested(
    chain: tuple[int, ...], above: Themes, depth: int, new_ids: Iterator[int]
) -> tuple[int, ...]:
    """Keep a cluster's own themes up to the first that is placed, and that one's from there."""
    if depth == 0:
        return ()
    theme = chain[0] if chain else next(new_ids)
    if theme not in above:
        above[theme] = (theme, *_nested(chain[1:], above, depth - 1, new_ids))
    return above[theme]


def _layer(
    network: Network, before: Labels, chance: float, discount: float, loyalty: float
) -> Slots:
    linked = _with_likeness(network, chance)
    numbers = np.unique(np.where(before < 0, ~alone(len(before)), before), return_inverse=True)[1]
    present = numbers.astype(np.int32)
    if not len(linked.targets):
        return present
    one, other, points = linked.sources, linked.targets, linked.totals[:, POINTS]
    costs = points[one] * points[other] * np.maximum(linked.distances(one, other), 1e-9)
    dearest = np.zeros(linked.nodes)
    np.maximum.at(dearest, one, linked.votes / costs)
    price = weighted_median(dearest, points * (dearest > 0), default=1.0) / discount
    totals = linked.totals.copy()
    totals[:, SETTLED] = points * (np.bincount(present)[present] > 1)  # Alone, it holds to nothing.
    return drawing.improved(
        linked._replace(totals=totals), present, np.full(len(points), price), loyalty
    )


def _with_likeness(network: Network, chance: float) -> Network:
    """Adds a few votes between groups that are alike, in case no list links them."""
    points = network.totals[:, POINTS]

    def votes(one: Slots, other: Slots) -> Array:
        likeness = np.clip(1 - network.distances(one, other) / max(chance, 0.5), 0, 1)
        return np.asarray(
            _LIKENESS * likeness**2 * points[one] * points[other] / (points[one] + points[other])
        )

    return joins.by_distance(network, alone(network.nodes), votes).joined(alone(network.nodes))


def _named(groups: Slots, before: Labels, weights: Array, new_ids: Iterator[int]) -> Labels:
    """Each id goes to the group with most of its items, unless a larger claim has that group."""
    shares: Counter[tuple[int, int]] = Counter()
    for group, theme, weight in zip(
        groups.tolist(), before.tolist(), weights.tolist(), strict=True
    ):
        shares[group, theme] += weight
    ids, offered = np.full(groups.max() + 1, -1, np.int64), {-1}
    for (group, theme), _ in shares.most_common():
        if theme not in offered and ids[group] < 0:
            ids[group] = theme
        offered.add(theme)
    ids[ids < 0] = [next(new_ids) for _ in where(ids < 0)]
    return ids
