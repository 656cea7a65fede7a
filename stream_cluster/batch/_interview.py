"""Spend a budget of "same cluster?" questions on one or more density-peak trees.

A *neighbourhood* is a set of points confirmed to belong together. The trees share neighbourhoods
and pins, so their labels need no alignment; ADP is the case of one tree.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from stream_cluster.base.types import Array, Labels
from stream_cluster.batch._density_peaks import PeakTree, centre_candidates, row_entropy
from stream_cluster.batch._space import squared_distances, squared_norms


class _BudgetSpent(Exception):
    pass


class Interview:
    def __init__(
        self,
        points: Array,
        trees: Sequence[PeakTree],
        same: Callable[[int, int], bool],
        *,
        budget: int,
        comparisons: int | None,
        robust: bool,
    ) -> None:
        self._points, self._trees, self._same = points, trees, same
        self._budget, self._comparisons, self._robust = budget, comparisons, robust
        self._gamma = np.mean([tree.gamma for tree in trees], axis=0)
        self._pins = np.full(len(points), -1)
        self._count = 0
        self.answers: list[tuple[int, int, bool]] = []

    def run(self) -> Labels:
        try:
            for point in self._points_to_ask():
                self._place(point)
            self._join_unasked()
        except _BudgetSpent:
            pass
        return np.where(self._pins >= 0, self._pins, vote(self._trees, self._count))

    def _points_to_ask(self) -> Iterator[int]:
        roots = (tree.root for tree in self._trees)
        for point in itertools.chain(roots, centre_candidates(self._gamma).tolist()):
            if self._pins[point] < 0:
                yield point
        for turn in range(np.count_nonzero(self._pins < 0)):
            free = np.flatnonzero(self._pins < 0)
            # Entropy cannot see a cluster that nobody has found; gamma can.
            if not (self._robust and turn % 2):
                scores = self._uncertainty(free)
                free = free[scores >= scores.max() - 1e-12]
            yield int(free[self._gamma[free].argmax()])

    def _uncertainty(self, free: Labels) -> Array:
        entropy: Array = np.mean([tree.entropy[free] for tree in self._trees], axis=0)
        if len(self._trees) > 1:
            entropy += row_entropy(np.column_stack([tree.labels[free] for tree in self._trees]))
        if self._robust:
            entropy *= np.mean([tree.reach[free] for tree in self._trees], axis=0)
        return entropy

    def _place(self, point: int) -> None:
        """Ask about each neighbourhood's nearest member until one matches, or found a new one."""
        pinned = np.flatnonzero(self._pins >= 0)
        distances = squared_norms(self._points[pinned] - self._points[point])
        pinned = pinned[np.argsort(distances, kind="stable")]
        nearest_members = pinned[np.sort(np.unique(self._pins[pinned], return_index=True)[1])]
        asked = nearest_members[: self._comparisons].tolist()
        match = next((member for member in asked if self._ask(point, member)), None)
        label = self._count if match is None else int(self._pins[match])
        self._count = max(self._count, label + 1)
        self._pins[point] = label
        for tree in self._trees:
            tree.pin(point, label)

    def _join_unasked(self) -> None:
        """With every point pinned, compare the neighbourhoods that were never compared."""
        apart = np.eye(self._count, dtype=bool)
        for a, b, _ in self.answers:
            apart[self._pins[a], self._pins[b]] = apart[self._pins[b], self._pins[a]] = True
        founders = np.unique(self._pins, return_index=True)[1]
        first, second = np.nonzero(np.triu(~apart))
        gaps = squared_distances(self._points[founders], self._points[founders])[first, second]
        for pair in np.argsort(gaps, kind="stable"):
            a, b = founders[first[pair]], founders[second[pair]]
            kept, other = self._pins[a], self._pins[b]
            if apart[kept, other]:
                continue
            if self._ask(int(a), int(b)):
                self._pins[self._pins == other] = kept
                apart[kept] |= apart[other]
                apart[:, kept] = apart[kept]
            else:
                apart[kept, other] = apart[other, kept] = True

    def _ask(self, a: int, b: int) -> bool:
        if len(self.answers) >= self._budget:
            raise _BudgetSpent
        same = self._same(a, b)
        self.answers.append((a, b, same))
        return same


def vote(trees: Sequence[PeakTree], label_count: int) -> Labels:
    """Each tree votes for its label with its certainty about the point's surroundings."""
    labels = np.column_stack([tree.labels for tree in trees])
    entropy = np.column_stack([tree.entropy for tree in trees])
    certainty = 1 - entropy / math.log(max(label_count, 2)) + 1e-9
    totals = ((labels[:, :, None] == labels[:, None, :]) * certainty[:, None, :]).sum(axis=2)
    winners: Labels = labels[np.arange(len(labels)), totals.argmax(axis=1)]
    return winners
