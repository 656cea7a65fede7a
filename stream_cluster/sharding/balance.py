"""Which shard each cell belongs on: equal loads, and few links between shards."""

import numpy as np

from stream_cluster.base.types import Array, Slots
from stream_cluster.compute.arrays import where
from stream_cluster.sharding.cells import Cells

_MOST_LOAD = 1.1  # Of an equal share.
_SAMPLED_PER_CELL = 16
_NEIGHBORS = 8
_CLEAR_GAIN = 0.1  # Share of a cell's links that a move must bring home, unless load forces it.
_MOST_UNFORCED_MOVES = 4


def is_uneven(cells: Cells) -> bool:
    loads = cells.loads()
    return bool(loads.max() > _most(loads))


def rebalance(cells: Cells, neighbors: Slots, rng: np.random.Generator) -> list[int]:
    """Give some cells another shard, and return those."""
    sizes, shards, before = cells.sizes, cells.shards, cells.shards.copy()
    sources, targets = _sampled_links(cells, neighbors, rng)
    totals = np.maximum(np.bincount(sources, minlength=len(sizes)), 1)[:, None]
    sources, targets = sources[sources != targets], targets[sources != targets]
    everyone, unforced = np.arange(len(sizes)), 0
    for _ in everyone:
        loads = cells.loads()
        bins = sources * len(loads) + shards[targets]
        pull = np.bincount(bins, minlength=len(sizes) * len(loads)).reshape(-1, len(loads))
        gains = (pull - pull[everyone, shards][:, None]) / totals
        after = loads + sizes[:, None]
        allowed = (sizes > 0)[:, None] & (after <= _most(loads))
        if is_uneven(cells):
            # Cells that nothing pulls go to the emptiest shard.
            gains -= 0.1 * loads / loads.mean()
            allowed = (sizes > 0)[:, None] & (after < loads.max())
            allowed &= (shards == loads.argmax())[:, None] & (loads < loads.mean())
        else:
            allowed &= (gains >= _CLEAR_GAIN) & (unforced < _MOST_UNFORCED_MOVES)
            unforced += 1
        if not allowed.any():
            break
        cell, shard = divmod(int(np.where(allowed, gains, -np.inf).argmax()), len(loads))
        shards[cell] = shard
    return list(where(shards != before))


def _most(loads: Array) -> float:
    return float(_MOST_LOAD * loads.mean())


def _sampled_links(cells: Cells, neighbors: Slots, rng: np.random.Generator) -> tuple[Array, Array]:
    """The cells at the two ends of some links, each link in both directions."""
    slots = rng.integers(len(cells.of), size=_SAMPLED_PER_CELL * len(cells.sizes))
    slots = slots[cells.of[slots] >= 0]
    listed = neighbors[slots, :_NEIGHBORS]
    ends = np.stack([np.repeat(cells.of[slots], _NEIGHBORS), cells.of[listed].ravel()])
    ends = ends[:, (listed.ravel() >= 0) & (ends[1] >= 0)].astype(np.int64)
    return ends.ravel(), ends[::-1].ravel()
