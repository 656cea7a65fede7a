"""The automatic method, batch by batch.

Arrivals join their neighbours' part at once. A part is reviewed when enough of it has changed, out
of an allowance that each change adds to, so no batch pays for the size of the window.
"""

import numpy as np

from stream_cluster.base.types import NOISE, Floats, Slots
from stream_cluster.clusters.auto import arrivals
from stream_cluster.clusters.auto.edges import View
from stream_cluster.clusters.auto.extent import Extent
from stream_cluster.clusters.auto.groups import Groups
from stream_cluster.clusters.auto.parts import APART, LARGEST, LOOSE, Parts
from stream_cluster.clusters.auto.region import region_of
from stream_cluster.clusters.auto.review import reviewed
from stream_cluster.clusters.auto.score import Score
from stream_cluster.clusters.auto.seams import STRONGEST_HABIT
from stream_cluster.clusters.method import Graph, GraphChange, Regrouping
from stream_cluster.compute.arrays import NO_SLOTS, distinct, where
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.found import LIST_LENGTH

_REVIEWS_PER_CHANGE = 6
_ROUNDS = 3
_RESHAPED_BY = 8  # Points gained or lost that make a part's borders worth a new look.
_SETTLED_AFTER = 1000  # Arrivals. From then on, chance is the likelier cause of a gap in a cloud.


class AutoMethod:
    _allowance: int  # Points that may still be reviewed.
    _overdue: bool
    _arrived: int

    def __init__(
        self, granularity: float, min_cluster_size: int, seed: int, workers: Workers
    ) -> None:
        self._granularity, self._min_cluster_size = granularity, min_cluster_size
        self._rng, self._workers = np.random.default_rng(seed), workers
        self._weights = np.empty(LIST_LENGTH, np.float32)  # Scratch for the kernels.
        self._arrived = 0
        self._forget()

    def update(self, graph: Graph, change: GraphChange) -> Regrouping:
        changes = len(change.added) + len(change.dropped)
        self._arrived += len(change.added)
        self._extent.follow(graph, changes)
        view, parts = self._view(graph), self._parts
        parts.reserve(len(view.copies))
        self._overdue |= arrivals.age(parts.members, change.dropped, change.touched)
        self._allowance = min(self._allowance, LARGEST) + _REVIEWS_PER_CHANGE * changes

        seen = np.concatenate([change.added, change.reweighted, change.touched])
        sifted = self._sift(view, graph.size, seen, everyone=False)
        unsettled = np.empty(min(len(sifted) * (LIST_LENGTH + 1), graph.size), np.int32)
        count, due = arrivals.join(view, parts.members, sifted, self._weights, unsettled)
        self._overdue |= due

        moved, unsettled = [sifted], unsettled[:count]
        for _ in range(_ROUNDS):
            worn = self._worn_parts()
            if not len(worn) and not len(unsettled):
                break
            moved += self._review(graph, view, worn, unsettled)
            unsettled = NO_SLOTS
        if self._reshaped:
            moved.append(self._regroup(graph, view))
        slots = distinct(np.concatenate(moved)) if len(moved) > 1 else sifted
        return Regrouping(slots, parts.groups_of(slots))

    def restart(self, graph: Graph, groups: Slots) -> None:
        self._forget()
        self._extent.follow(graph, 0)
        self._arrived = max(self._arrived, graph.size)
        view, parts = self._view(graph), self._parts
        parts.reserve(len(view.copies))
        points = where((groups[: len(view.copies)] >= 0) & (view.copies > 0))
        # A group's number has to be one that a part could have.
        numbers = parts.open(np.arange(groups.max(initial=NOISE) + 1, dtype=np.int32))
        parts.assign(points, numbers[groups[points]])
        parts.group[where(parts.members.size == 0)] = NOISE
        alone = points[parts.members.size[groups[points]] == 1]
        parts.members.sealed[groups[alone]] = view.copies[alone] >= self._min_cluster_size
        pieces = self._chop(view, numbers)
        self._resew(graph, view, where(parts.members.size > 0))
        self._groups.hold(pieces, parts.group[pieces])

    def place(self, graph: Graph, neighbors: Slots, distances: Floats) -> Slots:
        chosen, weights = np.empty(len(neighbors), np.int32), np.empty_like(self._weights)
        self._parts.reserve(len(graph.weights))
        members = self._parts.members
        arrivals.choose(self._view(graph), members, neighbors, distances, weights, chosen)
        return self._parts.group[chosen]

    def _forget(self) -> None:
        self._parts = Parts()
        self._groups = Groups(self._parts, self._granularity, self._workers)
        self._extent = Extent()
        self._reshaped: list[Slots] = []
        self._allowance, self._overdue = LARGEST, False

    def _view(self, graph: Graph) -> View:
        core = min(3, 2 * self._min_cluster_size - 2)
        lists, cosine = (graph.neighbors, graph.distances), graph.metric == "cosine"
        extent = self._extent.distance, self._extent.dimension
        return View(*lists, graph.weights, *graph.followers, cosine, core, *extent)

    def _score(self, graph: Graph) -> Score:
        return Score.at(self._granularity, self._min_cluster_size, graph.size)

    def _resew(self, graph: Graph, view: View, parts: Slots) -> None:
        habit = min(max(self._arrived / _SETTLED_AFTER, 1.0), STRONGEST_HABIT)
        self._groups.resew(view, parts, self._score(graph), habit)

    def _sift(self, view: View, window: int, points: Slots, everyone: bool) -> Slots:
        """Settle who stands apart. Those with enough copies get a part to themselves."""
        parts, changed = self._parts, np.empty_like(points)
        # With so few vectors there is no scale to judge by, but copies do make each a cluster.
        few = window <= LIST_LENGTH // 2
        distance = (0.05 if few else 0.5) if view.cosine else (0.0 if few else np.inf)
        solitude = arrivals.Solitude(max(self._min_cluster_size, 5), distance)
        count = arrivals.sift(
            view, parts.members, points, everyone, solitude, self._weights, changed
        )
        changed = changed[:count]
        copied = changed[view.copies[changed] >= self._min_cluster_size]
        if len(copied) and len(alone := copied[parts.members.part[copied] == APART]):
            own = parts.open(np.full(len(alone), NOISE, np.int32))
            parts.assign(alone, own)
            parts.members.sealed[own] = 1
            self._reshaped.append(own)
        return changed

    def _worn_parts(self) -> Slots:
        """The parts that are due, most worn first, as far as the allowance goes."""
        if not self._overdue or self._allowance <= 0:
            return NO_SLOTS
        size, wear = self._parts.members.size, self._parts.members.wear
        due = where((wear > 0) & (wear >= arrivals.WEAR_FOR_REVIEW * size))
        due = due[np.argsort(size[due] / wear[due], kind="stable")]
        worn = due[: np.searchsorted(np.cumsum(size[due]), self._allowance) + 1]
        self._allowance -= int(size[worn].sum())
        self._overdue = len(worn) < len(due)
        wear[worn] = 0
        return worn

    def _review(self, graph: Graph, view: View, worn: Slots, unsettled: Slots) -> list[Slots]:
        """Returns the points whose part changed."""
        parts = self._parts
        points = parts.points_of(worn)
        # The first points were placed before there was anything to compare them with.
        sifted = self._sift(view, graph.size, points, everyone=self._arrived < 2 * _SETTLED_AFTER)
        self._reshaped.append(worn)
        if len(unsettled):
            points = distinct(np.concatenate([points, unsettled]))
        old, known = parts.members.part[points], len(parts)
        free = (old == LOOSE) | ((old >= 0) & (np.append(parts.members.sealed, [0, 0])[old] == 0))
        points, old = points[free], old[free]
        if not len(points):
            return [sifted]
        region = region_of(view, parts.members, points, self._workers)
        knots = graph.first_groups[points]
        new = reviewed(region, old, parts.members.size, knots, self._score(graph), self._rng)
        differs = new != old
        if differs.any():
            self._apply(points[differs], old[differs], new[differs], known)
        return [sifted, points[differs]]

    def _apply(self, points: Slots, old: Slots, new: Slots, known: int) -> None:
        parts, founders = self._parts, new >= known
        if founders.any():
            _, samples, number = np.unique(new[founders], return_index=True, return_inverse=True)
            opened = parts.open(parts.group[old[founders][samples]])
            new[founders] = opened[number]
            self._reshaped.append(opened)
        parts.assign(points, new)
        size, wear = parts.members.size, parts.members.wear
        gained, lost = (np.bincount(p[p >= 0], minlength=len(parts)) for p in (new, old))
        self._reshaped.append(where((gained + lost >= _RESHAPED_BY) | (lost > size)))
        strangers = (parts.group[old] != parts.group[new]) | (old < 0)
        np.add.at(wear, new[strangers], 1)
        self._overdue = True

    def _regroup(self, graph: Graph, view: View) -> Slots:
        """Returns the points whose group changed with their part's."""
        reshaped = distinct(np.concatenate(self._reshaped))
        self._reshaped = []
        self._resew(graph, view, np.concatenate([reshaped, self._chop(view, reshaped)]))
        return self._parts.points_of(self._groups.renumber())

    def _chop(self, view: View, parts: Slots) -> Slots:
        overgrown = parts[self._parts.members.size[parts] > LARGEST]
        return np.concatenate([NO_SLOTS, *(self._parts.chop(view, p) for p in overgrown.tolist())])
