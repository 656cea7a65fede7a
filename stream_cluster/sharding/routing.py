"""Which shards a search has to ask, and how their answers combine.

A query first goes to the shard with the closest cell. What it finds there says where else to
look. Another shard is the more promising, the more of the found points' links lead to it, the
nearer its cells are, and the lonelier the query is: most misses are among lonely points.
"""

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.neighbors.found import LIST_LENGTH, Lists

_WITNESSES = 8  # The nearest points found, whose lists are read.
_CLEARLY_LINKED = 0.04  # Share of the witnesses' links.
_LINKED_BY_CHANCE = 0.003
_ON_THE_BORDER = 0.05
_LEAST_PROMISE = 0.2  # Lower asks more shards, for more recall.
_SAY = 1 / np.arange(2, LIST_LENGTH + 2, dtype=np.float32)  # By place in a list.


def shares(listed: Slots, shards: Array, say: Array, count: int) -> Array:
    """(rows, count): how much of each row's say goes to each shard. `shards` is like `listed`."""
    bins = np.arange(len(listed))[:, None] * count + shards
    say = say * (listed >= 0)
    totals = np.bincount(bins.ravel(), say.ravel(), len(listed) * count).reshape(-1, count)
    return np.asarray(totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-9))


def votes(lists: Slots, shards: Array, count: int) -> Array:
    """Where each list's entries are, the nearer counting for more."""
    return shares(lists, shards, _SAY, count)


def worth_asking(
    found: Lists, gaps: Floats, neighbors: Slots, owners: Array, cosine: bool
) -> Array:
    """(queries, shards): given the lists `found` so far and the gap to each shard's cells."""
    witnesses = found.neighbors[:, :_WITNESSES]
    listed = np.where(witnesses[:, :, None] < 0, -1, neighbors[witnesses]).reshape(len(gaps), -1)
    say = np.outer(_SAY[:_WITNESSES], _SAY).ravel()
    linked = shares(listed, owners[listed], say, gaps.shape[1])

    distances = found.distances[:, [3, -1]].astype(np.float64)
    near, far = (2 * distances if cosine else distances**2).T[:, :, None]  # Squared, like gaps.
    least = gaps.min(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        loneliness = near / np.maximum(least, 0)
        remoteness = (gaps - least) / far + _ON_THE_BORDER
        promise = np.sqrt(linked + _LINKED_BY_CHANCE) * loneliness / remoteness
    short = found.neighbors[:, -1:] < 0
    return np.asarray((promise >= _LEAST_PROMISE) | (linked >= _CLEARLY_LINKED) | short)


def merge(lists: Lists, rows: Slots, more: Lists, ranks: Slots) -> None:
    """Improve these rows of `lists` with another shard's. Ties go to the lower rank."""
    neighbors = np.concatenate([lists.neighbors[rows], more.neighbors], axis=1)
    distances = np.concatenate([lists.distances[rows], more.distances], axis=1)
    # Floats that are not negative sort as their bits do.
    keys = distances.view(np.int32).astype(np.int64) << 32 | ranks[neighbors].view(np.uint32)
    best = np.argsort(keys, axis=1)[:, :LIST_LENGTH]
    lists.neighbors[rows] = np.take_along_axis(neighbors, best, 1)
    lists.distances[rows] = np.take_along_axis(distances, best, 1)
