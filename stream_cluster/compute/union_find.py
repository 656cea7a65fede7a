"""Disjoint sets in three arrays, for kernels and for Python alike.

A union relabels the smaller set, so to find is to read `root[member]`. `ring[member]` is the next
member of the same set, which lets a caller take a set apart. `size` is valid at roots.
"""

import numpy as np

from stream_cluster.base.types import Slots
from stream_cluster.compute.kernels import bare_kernel


def singletons(count: int) -> tuple[Slots, Slots, Slots]:
    """The `root`, `ring` and `size` of `count` sets of one member each."""
    members = np.arange(count, dtype=np.int32)
    return members, members.copy(), np.ones(count, np.int32)


@bare_kernel
def union(root: Slots, ring: Slots, size: Slots, one: int, other: int) -> None:
    large, small = root[one], root[other]
    if large == small:
        return
    if size[large] < size[small]:
        large, small = small, large
    member = small
    while root[member] != large:
        root[member] = large
        member = ring[member]
    ring[large], ring[small] = ring[small], ring[large]
    size[large] += size[small]
