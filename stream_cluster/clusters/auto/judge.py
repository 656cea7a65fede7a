"""Which rung of a ladder is at the data's own scale, for the window and for each region of it.

A rung scores its silhouettes, which say how much nearer each point is to its own group than to the
next, times a small power of the groups' size: a topic's parts are always tighter than the topic.
"""

from copy import copy

import numpy as np
from scipy import sparse

from stream_cluster.base.types import Array, Slots
from stream_cluster.clusters.auto.loops import INSIDE, POINTS, SETTLED, SQUARES
from stream_cluster.clusters.auto.network import alone, samples
from stream_cluster.clusters.auto.scale import SAMPLE
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.compute.arrays import spans, spread, where
from stream_cluster.compute.workers import products
from stream_cluster.neighbors.found import LIST_LENGTH

# The more points there are, the more finely any topic can be tiled with tight parts. So the power
# is this in a large window, and falls to nothing in one of a few lists' length.
SIZE_POWER = 0.16

# Any stretch of a curve has a fine silhouette, so along one the power is up to this much higher.
CURVE_POWER = 0.5

# A group that keeps less than this share of its votes is a knot of chance, and scores so much less.
CONTAINED = 0.35

# The silhouette divides a margin by a distance. Divided in full, it would favour tight knots.
DISTANCE_POWER = 0.75

# Scores this close are a tie. So today's scale gets this much credit, and rungs that tie are
# averaged.
TIE = 0.05

REGION_GAIN = 0.1  # The share of the whole score that a region must add to get a rung of its own.


class Judge:
    """Scores partitions of the atoms on a sample of the points."""

    def __init__(self, survey: Survey) -> None:
        points = spread(where(survey.related), SAMPLE)
        self._atoms, self._atom_of = survey.atoms, survey.atom_of[points]
        self._power = SIZE_POWER * max(1 - 0.75 * LIST_LENGTH / len(survey.slots) ** 0.5, 0)
        self._curved = 0 if survey.scale.even else CURVE_POWER * survey.thinness
        self._even = survey.scale.even
        self._vectors = survey.vectors(points)
        self._weights = np.sqrt(survey.copies[points])  # A copy says less than a new item.
        self._present_sizes = np.bincount(survey.present)[survey.present[points]]
        self._settled = survey.points.totals[points, SETTLED] > 0

    def heights(self, rungs: list[Slots], shift: float, guidance: Array | None) -> Array:
        """For each atom, its rung or a place between two.

        Today's groups were drawn `shift` rungs lower than the choice. `guidance` scales each rung.
        """
        scores, contained = self._scores(rungs, round(shift), guidance, self._power + self._curved)
        if not self._even:
            # Most of the window against a few far items has a fine silhouette, and says little.
            points = self._atoms.totals[:, POINTS]
            shares = [np.bincount(groups, points)[groups[self._atom_of]] for groups in rungs]
            scores *= np.minimum(1.5 * (1 - np.array(shares) / points.sum()), 1)
        overall = scores.sum(axis=1)
        usual, best = int(overall.argmax()), 0.0
        heights = np.full(self._atoms.nodes, _peak(overall))
        for regions in _distinct(rungs[usual:]):
            local = self._by_region(scores, regions)
            # Any region has tight knots. Only groups that hold together are another scale.
            loose = self._by_region(contained - 2 * CONTAINED, regions) < 0
            local = np.where(loose, np.minimum(local, local[:, usual, None]), local)
            gains = local.max(axis=1) - local[:, usual] - REGION_GAIN * abs(overall[usual])
            if (total := gains[gains > 0].sum()) > best:
                own = np.full(len(local), _peak(overall))
                own[gains > 0] = [_peak(region) for region in local[gains > 0]]
                heights, best = own[regions], total
        return heights

    def best_within(self, rungs: list[Slots], guidance: Array | None) -> Slots:
        """For each atom, the best rung for the group that it ends up in on the last one.

        The rungs nest, so the first one's groups can stand for the atoms, which are far more.
        """
        coarse, member = copy(self), samples(rungs[0])
        coarse._atoms, coarse._atom_of = self._atoms.joined(rungs[0]), rungs[0][self._atom_of]
        shortened = {id(groups): groups[member] for groups in rungs}
        steps = [shortened[id(groups)] for groups in rungs]
        local = coarse._by_region(coarse._scores(steps, 0, guidance, self._power)[0], steps[-1])
        return np.asarray(local.argmax(axis=1).astype(np.int32)[rungs[-1]])

    def _by_region(self, scores: Array, regions: Slots) -> Array:
        own, shape = regions[self._atom_of], (regions.max() + 1, len(self._atom_of))
        return np.asarray(
            sparse.csc_array((np.ones(len(own)), own, alone(len(own) + 1)), shape) @ scores.T
        )

    def _scores(
        self, rungs: list[Slots], shift: int, guidance: Array | None, power: float
    ) -> tuple[Array, Array]:
        """The score and the containment, each as (rungs, sample)."""
        points = self._atoms.totals[:, POINTS]
        sizes = np.array([np.bincount(groups, points)[groups[self._atom_of]] for groups in rungs])
        shown = sizes[np.clip(np.arange(len(rungs)) - shift, 0, len(rungs) - 1)]
        changes = np.minimum(np.abs(np.log(shown / self._present_sizes)), 1) * self._settled
        fits = self._silhouettes(rungs) * self._weights * sizes**power
        shares = {id(groups): self._containment(groups) for groups in _distinct(rungs)}
        contained = np.array([shares[id(groups)] for groups in rungs])
        # In an even cloud every small group is one of chance.
        fits *= contained**2 if self._even else np.minimum(contained / CONTAINED, 1)
        if guidance is not None:
            fits = (np.maximum(fits, 0) + TIE * np.abs(fits).mean()) * guidance[:, None]
        return fits - TIE * changes * np.abs(fits), contained

    def _containment(self, groups: Slots) -> Array:
        """The share of its group's votes that stay inside it, for each point of the sample."""
        network = self._atoms._replace(sums=np.empty((self._atoms.nodes, 0), np.float32))
        network = network.joined(groups)
        inside = network.totals[:, INSIDE] + 1e-9
        shares = inside / (inside + np.bincount(network.sources, network.votes, network.nodes))
        return np.asarray(shares[groups[self._atom_of]])

    def _silhouettes(self, rungs: list[Slots]) -> Array:
        """A point alone, or with nothing to compare its group with, has 0."""
        atoms, points = self._atoms, self._atoms.totals[:, POINTS]
        halves = atoms.totals[:, SQUARES, None].astype(np.float32) / 2
        views = []
        for groups in _distinct(rungs):
            sizes = np.bincount(groups, points)
            shares = (1 / sizes).astype(np.float32)[groups]
            means = sparse.csc_array((shares, groups, alone(atoms.nodes + 1)))
            # A stray pair that lies inside a large group is no rival to it, unless it has no other.
            rivals = sizes**2 >= np.square(sizes).sum() / sizes.sum()
            views.append((groups, means, sizes, ~rivals))
        found = {id(groups): np.empty(len(self._atom_of)) for groups, *_ in views}
        for span in spans(len(self._atom_of), max(16, (1 << 20) // atoms.nodes)):
            vectors = self._vectors[span]
            columns, base = np.arange(len(vectors)), np.einsum("ij,ij->i", vectors, vectors) / 2
            sums = halves - products(atoms.sums, vectors)
            for groups, means, sizes, small in views:
                distances, own = means @ sums, groups[self._atom_of[span]]
                size = sizes[own]
                inner = (
                    np.maximum(distances[own, columns] + base, 0) * size / np.maximum(size - 1, 1)
                )
                distances[own, columns] = np.inf
                nearest = distances.min(axis=0) if small.sum() == len(small) - 1 else np.inf
                distances[small] = np.inf
                outer = distances.min(axis=0)
                outer = np.maximum(np.where(np.isfinite(outer), outer, nearest) + base, 0)
                outer = np.where(np.isfinite(outer) & (size > 1), outer, inner)
                found[id(groups)][span] = self._contrast(inner + 1e-30, outer + 1e-30)
        return np.array([found[id(groups)] for groups in rungs])

    def _contrast(self, inner: Array, outer: Array) -> Array:
        power = 1.0 if self._even else DISTANCE_POWER  # An even cloud has no tight knots.
        return np.asarray((outer - inner) / np.maximum(inner, outer) ** power)


def _distinct(rungs: list[Slots]) -> list[Slots]:
    return list({id(groups): groups for groups in rungs}.values())


def _peak(scores: Array) -> float:
    """The middle of the highest peak, which moves less than its top does."""
    top, rungs = int(scores.argmax()), np.arange(len(scores))
    weights = np.exp((scores - scores[top]) / (TIE * abs(scores[top]) + 1e-30))
    weights[np.abs(rungs - top) > 3] = 0  # Another peak is another scale.
    return float(weights @ rungs / weights.sum())
