"""Choose the pairs whose answer is expected to move the most items.

As in ADP, a question is about a density peak, which stands for its *basin*: what hangs from it.
Basins start coarse and get finer as answers add up: after the peaks come the points on cluster
borders. Each question pairs the heads of two neighbouring basins. Its worth is the chance that
the published clusters have that pair wrong, times the items at stake.
"""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from stream_cluster.base.types import NOISE, Array, Floats, Labels, Slots
from stream_cluster.clusters.corrections.assembly import Assembly
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.peaks import Contacts, Forest, cut
from stream_cluster.clusters.method import Graph
from stream_cluster.compute.arrays import block_rows, spans, where

_BASINS_PER_CLUSTER = 1.5
_BASINS_PER_ANSWER = 0.4
_SAMPLE = 16  # Points whose mean places a basin.
_NEAREST = 5  # Basins that each is paired with, besides those it touches.

# The log-odds that two heads belong together: round values near a fit on labelled text sets.
_ODDS_AT_USUAL_GAP = -0.5
_ODDS_PER_LOG_GAP = -3.0
_ODDS_PER_LOG_CONTACT = 0.2
_ODDS_IN_ONE_CLUSTER = 1.2
_ODDS_IN_PARTED_CLUSTERS = -1.2

_WORTH_OF_A_CUT = 0.5  # A part that is cut off still needs another answer to find its place.
_WORTH_ONCE_PLACED = 0.3  # Of asking about a basin that an earlier question has placed.


class _Basins(NamedTuple):
    of_point: Labels
    heads: Labels  # The point that is shown to a person.
    sizes: Array


def choose(graph: Graph, labels: Labels, ledger: Ledger, count: int) -> Slots:
    """(count, 2) points, best first; fewer once the corrections settle nearly every pair."""
    live = where(graph.weights > 0)
    forest = Forest(graph, live, labels[live])
    clusters = len(np.unique(forest.groups))
    wanted = _BASINS_PER_CLUSTER * clusters + _BASINS_PER_ANSWER * (len(ledger.answers) + count)
    while True:
        pairs = _best_pairs(graph, forest, ledger, min(int(wanted) + 1, len(live)), count)
        if len(pairs) == count or wanted >= len(live):
            return live[pairs]
        wanted *= 2


def _best_pairs(graph: Graph, forest: Forest, ledger: Ledger, wanted: int, count: int) -> Labels:
    pieces, sides = cut(forest, ledger, _uncertain_points(forest, ledger, wanted))
    piece_of = np.empty(len(graph.weights), np.int64)
    piece_of[forest.slots] = pieces
    known = Assembly(ledger, piece_of, sides)
    basins = _basins(forest, ledger, pieces, known.sets(), wanted)
    if len(basins.heads) < 2:
        return np.empty((0, 2), np.int64)

    a, b, odds = _neighbouring(graph, forest, basins, 2 * wanted)
    first, second = forest.groups[basins.heads[a]], forest.groups[basins.heads[b]]
    together = (first == second) & (first != NOISE)
    odds += _ODDS_IN_ONE_CLUSTER * together
    odds += _ODDS_IN_PARTED_CLUSTERS * _parted(forest, ledger, first, second)
    same = expit(odds)
    sizes = basins.sizes
    smaller, larger = np.where(sizes[a] < sizes[b], (a, b), (b, a))
    worth = np.where(together, _WORTH_OF_A_CUT * (1 - same), same) * np.sqrt(sizes[a] * sizes[b])

    # Answers may come only after the whole list is asked, so spread the questions out.
    queue = list(zip((-worth).tolist(), range(len(worth)), strict=True))
    heapq.heapify(queue)
    placed, chosen = np.zeros(len(sizes)), list[int]()
    while queue and len(chosen) < count:
        promised, pair = heapq.heappop(queue)
        now = -worth[pair] * _WORTH_ONCE_PLACED ** placed[smaller[pair]]
        if now > promised:
            heapq.heappush(queue, (now, pair))
        elif not known.apart(*pieces[basins.heads[[a[pair], b[pair]]]].tolist()):
            placed[smaller[pair]] += same[pair]
            chosen.append(pair)
    return np.column_stack([basins.heads[smaller[chosen]], basins.heads[larger[chosen]]])


def _uncertain_points(forest: Forest, ledger: Ledger, wanted: int) -> Labels:
    """Where the peaks are too few: points that are nearly peaks, or lie on a cluster's border."""
    stops = (ledger.pins[forest.slots] > 0) | (forest.parent == np.arange(len(forest.slots)))
    missing = wanted - int(stops.sum())
    if missing <= 0:
        return np.empty(0, np.int64)
    foreign = ((forest.links > 0) & ~forest.inside).sum(axis=1)
    doubt = np.where(stops, 0, forest.reach(stops) * (1 + forest.climb + foreign))
    return np.argsort(-doubt, kind="stable")[:missing]


def _basins(forest: Forest, ledger: Ledger, pieces: Labels, sets: Labels, wanted: int) -> _Basins:
    """Pieces that are known to belong together are one basin, and small ones join a neighbour."""
    held, piece_sizes = ledger.held(forest.slots), np.bincount(pieces, forest.weights)
    pinned = ledger.pins[forest.slots] > 0
    fittest = np.lexsort((forest.rank, ~held, -piece_sizes[pieces], ~pinned))
    _, units = np.unique(sets[pieces], return_inverse=True)
    heads = fittest[np.unique(units[fittest], return_index=True)[1]]
    sizes, joins = np.bincount(units, forest.weights), np.arange(len(heads))
    a, b, contact = forest.contacts(units, forest.inside)
    free, basins = ~pinned[heads], len(heads)
    while basins > wanted and len(a):
        swapped = sizes[a] > sizes[b]
        small, large = np.where(swapped, (b, a), (a, b))
        strongest = np.argsort(-contact / sizes[large] ** 0.25, kind="stable")
        strongest = strongest[free[small[strongest]]]
        options = strongest[np.unique(small[strongest], return_index=True)[1]]
        options = options[np.argsort(sizes[small[options]], kind="stable")]
        options = options[: min(basins - wanted, basins // 4 + 1)]
        if len(options) == 0:
            break
        joins[small[options]] = large[options]
        while not np.array_equal(higher := joins[joins], joins):
            joins = higher
        basins -= len(options)
        sizes = np.bincount(joins[units], forest.weights, len(heads))
        a, b, contact = Contacts.summed(joins[a], joins[b], contact)
    kept, of_unit = np.unique(joins, return_inverse=True)
    return _Basins(of_unit[units], heads[kept], sizes[kept])


def _neighbouring(
    graph: Graph, forest: Forest, basins: _Basins, most: int
) -> tuple[Labels, Labels, Array]:
    """Pairs among the `most` largest basins, and the log-odds from how close they lie."""
    asked = np.sort(np.argsort(-basins.sizes, kind="stable")[:most])
    centres = _centres(graph, forest, basins, asked)
    nearest, usual = _nearest(centres, min(_NEAREST, len(asked) - 1))
    place = np.full(len(basins.sizes), -1)
    place[asked] = own = np.arange(len(asked))
    a, b, contact = forest.contacts(basins.of_point, forest.neighbors >= 0)
    both = (place[a] >= 0) & (place[b] >= 0)
    a, b, contact = Contacts.summed(
        np.concatenate([place[a[both]], own.repeat(nearest.shape[1])]),
        np.concatenate([place[b[both]], nearest.ravel()]),
        np.concatenate([contact[both], np.zeros(nearest.size)]),
    )
    gaps = np.empty(len(a))
    for span in spans(len(a), block_rows(centres.shape[1])):
        offsets = centres[a[span]] - centres[b[span]]
        gaps[span] = np.einsum("ij,ij->i", offsets, offsets)
    volume = np.bincount(basins.of_point, forest.links.sum(axis=1))[asked] + 1
    share = (contact + 0.1) / np.sqrt(volume[a] * volume[b])
    relative = np.maximum(gaps / np.sqrt(usual[a] * usual[b]), 1e-3)
    odds = _ODDS_AT_USUAL_GAP + _ODDS_PER_LOG_GAP * np.log(relative)
    return asked[a], asked[b], odds + _ODDS_PER_LOG_CONTACT * np.log(share / 0.25)


def _centres(graph: Graph, forest: Forest, basins: _Basins, asked: Labels) -> Floats:
    """The mean of each basin's densest points, centred and scaled to stay within float32."""
    order = forest.order[np.argsort(basins.of_point[forest.order], kind="stable")]
    owners = basins.of_point[order]
    sampled = (np.arange(len(order)) - np.searchsorted(owners, owners) < _SAMPLE) & np.isin(
        owners, asked
    )
    owners = np.searchsorted(asked, owners[sampled])
    shares = (1 / np.bincount(owners)[owners]).astype(np.float32)
    means = sparse.csr_array((shares, (owners, np.arange(len(owners)))))
    centres = means @ graph.vectors(forest.slots[order[sampled]])
    if graph.metric == "cosine":
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-12)
    centres -= centres.mean(axis=0)
    return np.asarray(centres / (np.abs(centres).max() or 1), np.float32)


def _nearest(centres: Floats, count: int) -> tuple[Labels, Array]:
    """Each centre's nearest others, and its mean squared distance to them."""
    norms = np.einsum("ij,ij->i", centres, centres)
    nearest, usual = np.empty((len(centres), count), np.int64), np.empty(len(centres))
    for span in spans(len(centres), block_rows(len(centres))):
        squared = norms[span, None] + norms - 2 * centres[span] @ centres.T
        np.fill_diagonal(squared[:, span], np.inf)
        nearest[span] = np.argpartition(squared, count - 1, axis=1)[:, :count]
        usual[span] = np.take_along_axis(squared, nearest[span], axis=1).mean(axis=1)
    return nearest, np.maximum(usual, 1e-12)


def _parted(forest: Forest, ledger: Ledger, first: Labels, second: Labels) -> Array:
    """Whether an answer already lies between each pair of clusters."""
    ends = np.array([answer[:2] for answer in ledger.answers.values() if not answer.same], np.int64)
    clusters = forest.groups[np.searchsorted(forest.slots, ends.reshape(-1, 2))] + 1
    width = int(forest.groups.max()) + 2
    codes = np.concatenate([clusters @ (width, 1), clusters @ (1, width)])
    return np.isin((first + 1) * width + second + 1, codes)
