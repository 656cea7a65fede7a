"""Improve the parts in one region, starting from what they are.

The search is one round of Leiden: move points, then FINCH's first groups, then ever larger pieces.
"""

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters.auto.integers import wide
from stream_cluster.clusters.auto.parts import LARGEST, NONE
from stream_cluster.clusters.auto.region import Region, coarsened
from stream_cluster.clusters.auto.score import (
    EAGER_PART,
    LOYALTY,
    MOST_EAGER,
    Score,
    joining_cost,
    loyalty,
)
from stream_cluster.compute.kernels import bare_kernel

_SWEEPS = 3
_ISOLATED = 0.1
_LEAKIEST = 0.5  # A set that sends more of its votes outside is no community, at any price.


def reviewed(
    region: Region, parts: Slots, sizes: Slots, knots: Slots, score: Score, rng: np.random.Generator
) -> Slots:
    """The part that each node should be in. Numbers past those in `sizes` are new parts.

    `parts` are negative for loose points; `knots` are FINCH's first groups.
    """
    known, nodes = len(sizes), len(parts)
    loose = parts < 0
    parts = np.where(loose, np.arange(known, known + nodes, dtype=np.int32), parts)
    sizes = np.concatenate([sizes, loose], dtype=np.int32)
    node_of: Slots = np.arange(nodes, dtype=np.int32)
    while True:
        order = rng.permutation(nodes).astype(np.int32)
        sizes = np.concatenate([sizes, np.zeros(nodes, np.int32)])
        support, met = np.zeros(len(sizes), np.float32), np.empty(len(sizes), np.int32)
        homes = np.where(parts < known, parts, NONE)
        _move_nodes(region, order, homes, score, parts, sizes, support, met)
        pieces: Array
        if len(knots):
            pieces = knots.astype(np.int64) * len(sizes) + parts
        else:
            pieces = np.arange(nodes, dtype=np.int32)
            _gather(region, order, parts, score, pieces, region.size.copy(), support, met)
        _, samples, inverse = np.unique(pieces, return_index=True, return_inverse=True)
        if len(samples) == nodes and not len(knots):
            # No two pieces gain by joining. Those too leaky to stand alone fuse with their part.
            sums = np.append(0, region.weights[: region.start[-1]].cumsum(dtype=np.float64))
            outside = np.diff(sums[region.start])
            leaky = (parts >= known) & (outside > _LEAKIEST * region.volume)
            pieces = np.where(leaky, parts, ~np.arange(nodes))
            _, samples, inverse = np.unique(pieces, return_index=True, return_inverse=True)
            if len(samples) == nodes:
                return parts[node_of]
        merged, nodes, knots = inverse.astype(np.int32), len(samples), knots[:0]
        region = coarsened(region, merged, nodes, known)
        parts, node_of = parts[samples], merged[node_of]


@bare_kernel
def _move_nodes(
    region: Region,
    order: Slots,
    homes: Slots,
    score: Score,
    parts: Slots,
    sizes: Slots,
    support: Floats,
    met: Slots,
) -> None:
    """Move each node to its best part, or to the empty one kept for it at the end of `sizes`.

    Votes with its home count for more and others for less, so only a clear gain moves it.
    """
    for _ in range(_SWEEPS):
        moved = False
        for node in order:
            own, size, home = parts[node], wide(region.size[node]), homes[node]
            count, total = 0, 0.0
            for edge in range(region.start[node], region.start[node + 1]):
                target, weight = region.targets[edge], region.weights[edge]
                part = parts[target] if target >= 0 else ~target
                if support[part] == 0 and weight > 0:
                    met[count] = part
                    count += 1
                support[part] += weight
                total += weight
            sizes[own] -= size
            alone = own if sizes[own] == 0 else len(sizes) - len(parts) + node
            best, most = own, -np.inf
            holds = size >= score.fewest and total < _LEAKIEST * region.volume[node]
            if sizes[alone] == 0 and (holds or total < _ISOLATED * size):
                best, most = alone, 0.0
            for entry in range(count):
                part = met[entry]
                votes, support[part] = support[part], 0
                if part == home:
                    votes *= loyalty(score, sizes[part] + size, region.volume[node] / (2 * size))
                elif home != NONE:
                    if sizes[part] + size > LARGEST:
                        continue
                    votes /= LOYALTY
                else:
                    eagerness = max(score.eagerness, (sizes[part] + size) / EAGER_PART)
                    votes *= min(eagerness, MOST_EAGER)
                if votes > most:
                    gain = votes - joining_cost(score, size, wide(sizes[part]))
                    if gain > most:
                        best, most = part, gain
            sizes[best] += size
            parts[node] = best
            moved |= best != own
        if not moved:
            return


@bare_kernel
def _gather(
    region: Region,
    order: Slots,
    parts: Slots,
    score: Score,
    pieces: Slots,
    sizes: Slots,
    support: Floats,
    met: Slots,
) -> None:
    """Within each part, a node that is still alone joins the piece it gains most with."""
    for node in order:
        size, count = wide(region.size[node]), 0
        if sizes[node] != size:
            continue
        for edge in range(region.start[node], region.start[node + 1]):
            target, weight = region.targets[edge], region.weights[edge]
            if target >= 0 and parts[target] == parts[node] and weight > 0:
                if support[pieces[target]] == 0:
                    met[count] = pieces[target]
                    count += 1
                support[pieces[target]] += weight
        most = 0.0
        for entry in range(count):
            piece = met[entry]
            gain = support[piece] - joining_cost(score, size, wide(sizes[piece]))
            support[piece] = 0
            if gain > most:
                pieces[node], most = piece, gain
        sizes[node] -= size
        sizes[pieces[node]] += size
