"""Which of the method's groups each lesson may take points from. The others are unknown topics.

A lesson claims a group on either of two grounds: its examples would pass for members of the group,
or the members would pass for its examples. Only many examples can show the second, so a category
with one or two reaches no further than the group that they lie in.
"""

from collections.abc import Iterator

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters.corrections.examples import (
    Examples,
    between,
    halved_squares,
    sampled,
    sums_by,
)
from stream_cluster.compute.arrays import spans, weighted_median, where

_FEWEST_TO_TELL = 3  # Examples that show how far their category reaches.
_FEWEST = 5  # Points that give a group a shape of its own.

# How far out k examples may lie in a group, in standard deviations of its members' distances:
# this much, and twice as much again over the root of k. It is doubled for an example that is there.
_DEVIATIONS = 0.75

# How much further from k examples than they are from each other a group may lie, as a share of
# the room there is: this much, less twice as much over the root of k. Neighbouring topics lie some
# 0.35 further. Strays, which are no topic, get as much again.
_MARGIN = 0.3

# A group with this many times fewer examples than its size leads one to expect has only strays.
_SPARSE = 6


_GROUPS_AT_ONCE = 256


class Claims:
    def __init__(self, examples: Examples, claiming: Array, reaching: Array) -> None:
        """By row: whether it claims at all, and whether it does so beyond its examples' groups."""
        self._examples, self._claiming = examples, claiming & (examples.counts > 0)
        self._reaching = reaching
        self._spreads = np.zeros(len(claiming))  # The mean distance between a lesson's members.
        self._worth = np.zeros(len(claiming))  # The points that one example stands for.
        self._taught = 0.0  # The share of the window in groups that hold examples.
        self.shares: dict[int, tuple[Slots, Array]] = {}  # By group: rows, and their shares of it.

    def survey(self, groups: Slots, points: Slots) -> None:
        """Judge every group."""
        examples, sizes = self._examples, np.bincount(groups[points] + 1)
        homes = groups[examples.homes] + 1
        parts = list(self._parts(groups, points[np.isin(groups[points] + 1, homes)]))
        spreads = np.array([_spread(vectors) for _, vectors in parts])
        shaped = np.array([len(vectors) >= _FEWEST for _, vectors in parts], bool)
        usual = weighted_median(spreads, shaped, 0.0) if parts else 0.0
        # The usual group counts as one example more.
        self._spreads = (2 * examples.scatters * examples.counts + usual) / examples.counts.clip(1)

        counted = self._claiming[examples.rows]
        each = sizes[homes] / np.bincount(homes, counted)[homes].clip(1)
        for row in where(self._claiming).tolist():
            self._worth[row] = np.median(each[examples.span(row)])
        self._judge(groups, points, whole=True)

    def revisit(self, groups: Slots, points: Slots) -> None:
        """Judge the groups of these points again. They are whole groups, and have grown."""
        examples, gone = self._examples, where(~self._examples.live)
        sample = sampled(points, groups[points])
        for span in spans(len(sample) if len(gone) else 0, _GROUPS_AT_ONCE):
            distances = between(examples.vectors[gone], examples.of(sample[span]))
            nearest, gaps = sample[span][distances.argmin(axis=1)], distances.min(axis=1)
            closer = gaps < examples.gaps[gone]
            examples.homes[gone[closer]], examples.gaps[gone[closer]] = (
                nearest[closer],
                gaps[closer],
            )
        self._judge(groups, points, whole=False)

    def of_strays(self, vectors: Floats) -> Slots:
        """For vectors in no group, the row that would take each, or -1."""
        return self._reached(vectors, np.zeros(len(vectors)), np.ones(len(vectors)))

    def strangeness(self, vectors: Floats, rows: Slots) -> Array:
        """Each vector's mean distance to its row's examples: 0 as among them, 1 as if unrelated."""
        examples, spreads = self._examples, self._spreads[rows]
        distances = halved_squares(vectors - examples.centres[rows]) + examples.scatters[rows]
        can_tell = (examples.counts[rows] >= _FEWEST_TO_TELL) & self._reaching[rows]
        return np.asarray(can_tell * (distances - spreads) / np.maximum(1 - spreads, 1 / 3))

    def _judge(self, groups: Slots, points: Slots, whole: bool) -> None:
        examples, sizes = self._examples, np.bincount(groups[points] + 1)
        homes = np.where(self._claiming[examples.rows], groups[examples.homes], -1)
        found = set()
        for group, vectors in self._parts(groups, points[np.isin(groups[points], homes)]):
            if len(rows := self._passing(where(homes == group), vectors, sizes[group + 1])):
                distinct, counts = np.unique(rows, return_counts=True)
                self.shares[group] = distinct, counts / len(rows)
                found.add(group)
        if whole:
            self._taught = sizes[np.array([*found], int) + 1].sum() / len(points)
            # Categories with one example suggest as many with none (Good and Turing).
            self._taught *= 1 - np.sum(examples.counts == 1) / max(examples.counts.sum(), 1)

        others = points[(groups[points] >= 0) & ~np.isin(groups[points], list(found))]
        others = sampled(others, groups[others])
        numbers, starts, counts = np.unique(groups[others], return_index=True, return_counts=True)
        for span in spans(len(numbers), _GROUPS_AT_ONCE):
            size = counts[span]
            vectors = examples.of(others[starts[span.start] :][: size.sum()])
            sets = np.repeat(np.arange(len(size)), size)
            centres = (sums_by(sets, vectors, len(size)) / size[:, None]).astype(np.float32)
            scatters = np.bincount(sets, halved_squares(vectors - centres[sets])) / size
            rows = self._reached(centres, scatters, sizes[numbers[span] + 1])
            for group, row in zip(numbers[span].tolist(), rows.tolist(), strict=True):
                self.shares.pop(group, None)
                if row >= 0:
                    self.shares[group] = np.array([row], np.int32), np.ones(1)

    def _parts(self, groups: Slots, points: Slots) -> Iterator[tuple[int, Floats]]:
        """Each group, and a sample of its vectors."""
        points = points[groups[points] >= 0]
        points = sampled(points, groups[points])
        numbers, starts = np.unique(groups[points], return_index=True)
        for group, slots in zip(numbers.tolist(), np.split(points, starts[1:]), strict=False):
            yield group, self._examples.of(slots)

    def _passing(self, here: Slots, members: Floats, size: int) -> Slots:
        """The rows of those of a group's examples that would pass for its members."""
        examples, count = self._examples, len(members)
        rows, live = examples.rows[here], examples.live[here]
        if count < _FEWEST:
            return np.asarray(rows[live])
        centre = members.mean(axis=0)
        own = halved_squares(members - centre) * (count / (count - 1)) ** 2  # As if left out.
        deviation = max(float(own.std()), 0.05 * float(own.mean()), 0.005)
        outward = (halved_squares(examples.vectors[here] - centre) - own.mean()) / deviation
        _, lesson, counts = np.unique(rows, return_inverse=True, return_counts=True)
        allowed = _DEVIATIONS * (1 + 2 / np.sqrt(counts)) * (1 + (np.bincount(lesson, live) > 0))
        rows = rows[(np.bincount(lesson, outward) / counts <= allowed)[lesson]]
        return np.asarray(rows if _SPARSE * self._worth[rows].sum() >= size else rows[:0])

    def _reached(self, centres: Floats, scatters: Array, sizes: Array) -> Slots:
        """For each group, the nearest row for whose examples its members would pass, or -1."""
        examples, spreads = self._examples, self._spreads
        distances = between(centres, examples.centres) + scatters[:, None] + examples.scatters
        room = np.maximum(np.minimum(spreads, 1 - spreads), 0.1 * spreads)
        stray = sizes < _FEWEST
        margins = _MARGIN * (1 + stray[:, None] - 2 / np.sqrt(examples.counts.clip(1)))
        # Where most of the window is taught, a small group may well lack an example by chance.
        missed = self._taught * np.exp(-sizes[:, None] / self._worth.clip(1))
        chance = missed / (missed + 1 - self._taught + 0.01) * self._reaching
        margins += chance * (2 * _MARGIN - margins)
        allowed = self._claiming & (self._reaching | stray[:, None])
        distances[~allowed | (distances > spreads + margins * room)] = np.inf
        rows = np.where(np.isfinite(distances.min(axis=1)), distances.argmin(axis=1), -1)
        return rows.astype(np.int32)


def _spread(vectors: Floats) -> float:
    return (
        2 * float(halved_squares(vectors - vectors.mean(axis=0)).sum()) / max(len(vectors) - 1, 1)
    )
