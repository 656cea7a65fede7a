"""Sort the points of claimed groups into lessons. Everything here is a cache.

A point goes to the lesson that is nearest, by its centre and by its nearest example, with a say
for the point's neighbours and its group's examples. Centres are those of the examples and the
present members together, which places a category better than its few examples alone do.

The *sorted groups* are the lessons' rows, followed by the method's groups.
"""

import numpy as np

from stream_cluster.base.types import NOISE, Array, Floats, Labels, Slots
from stream_cluster.clusters.auto.method import redraw_after
from stream_cluster.clusters.corrections.claims import Claims
from stream_cluster.clusters.corrections.examples import Examples, between, sampled, sums_by
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.lessons import NO_LESSON, Lessons
from stream_cluster.clusters.method import GraphChange, Regrouping
from stream_cluster.clusters.partition import Partition
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import NO_SLOTS, distinct, grown, spans, where

# What speaks for a lesson, against the logarithm of the distance to it. Half or twice as much
# of one changes the share that is named rightly by 0.01 or less.
_NEIGHBORS = 0.2  # All of the point's neighbours are in it.
_GROUP = 0.12  # All of the examples in the point's group are its own.
_PATH = 0.2  # The lists lead from all of its neighbours to this one's examples first.
_LOYALTY = 0.03  # The point is in it already.

# The method may put an unknown topic in one group with a category. Where a whole neighbourhood is
# this strange to the category, it is left out.
_STRANGE = 0.33

_EXAMPLE_WEIGHT = 10  # In a centre, against a member's.
_ROUNDS = 4  # After teaching. Otherwise one round follows the stream.
_NEAR = 1e-3  # Nearer than this is no better.
_POINTS_AT_ONCE = 1024


class Sorter:
    """Per-slot and per-row arrays end in an entry for -1."""

    def __init__(
        self, live: LiveGraph, partition: Partition, ledger: Ledger, lessons: Lessons, resumed: bool
    ) -> None:
        self._live, self._partition = live, partition
        self._ledger, self._lessons = ledger, lessons
        self._members: Slots = np.full(1, NOISE, np.int32)  # Each point's row.
        self._strangeness = np.zeros(1, np.float32)  # Of each point, to the row nearest to it.
        self._led = self._members.copy()  # The row that the lists led to, at the last survey.
        self._patience = np.zeros(1, np.int64)  # By group: arrivals until it is judged again.
        self._claims: Claims | None = None
        self._changes, self._revision = 0, -1
        self.numbers: Labels = np.empty(0, np.int64)  # Of the rows' lessons.
        self._follow_lessons()
        self._resume()
        self._revision = lessons.revision if resumed else -1

    @property
    def is_outdated(self) -> bool:
        return self._revision != self._lessons.revision

    def is_taught(self, slots: Slots) -> Array:
        return np.asarray(np.append(self._is_category, False)[self._pinned(slots)])

    def groups(self, slots: Slots) -> Slots:
        own, rows = self._partition.groups[slots], self._shown[self._members[slots]]
        plain = np.where(own < 0, NOISE, own + len(self.numbers))
        return np.where(rows >= 0, rows, plain).astype(np.int32)

    def update(self, moves: Regrouping, change: GraphChange | None, redrawn: bool) -> Slots:
        """The points whose lesson may have changed. `redrawn` says that all groups were."""
        live, lessons = self._live, self._lessons
        rounds = 1
        if self.is_outdated:  # A merge or split moves only the items that it names.
            rounds = _ROUNDS if lessons.last_taught > self._revision else 0
        self._follow_lessons()
        if change is not None:
            self._members[change.dropped], self._strangeness[change.dropped] = NOISE, 0
            self._led[change.dropped] = NOISE
            self._changes += max(len(change.added), len(change.dropped))
        if live.size == 0:
            self._claims = None
            return NO_SLOTS
        redrawn = redrawn or change is None or self._changes >= redraw_after(live.size)
        if self._claims is not None and not redrawn:
            return self._take_in(moves)
        before, points = self._members.copy(), where(live.weights > 0)
        self._apply_pins(points)
        self._survey(points)
        if rounds == 0:
            self._sort(NO_SLOTS if change is None else change.added)
        for _ in range(rounds):
            self._sort(points)
            self._find_centres(points)
        return where(before != self._members)

    def place(self, vectors: Floats, neighbors: Slots, groups: Slots) -> Slots:
        """The sorted group that each outside vector would join, or -1 if it is no lesson's."""
        self._follow_lessons()
        if self._claims is None:
            self._survey(where(self._live.weights > 0))
        rows, nobody = np.empty(len(vectors), np.int32), np.full((2, len(vectors)), NOISE, np.int32)
        for span in spans(len(vectors), _POINTS_AT_ONCE):
            relative = self._examples.outside(vectors[span])
            rows[span] = self._choose(relative, neighbors[span], groups[span], *nobody[:, span])
        rows[self._is_strange(neighbors)] = NOISE
        return np.asarray(self._shown[rows])

    def _reserve(self) -> None:
        self._members = grown(self._members, len(self._partition.groups), NOISE)
        self._strangeness = grown(self._strangeness, len(self._members), 0)
        self._led = grown(self._led, len(self._members), NOISE)
        self._lessons.reserve()

    def _follow_lessons(self) -> None:
        self._reserve()
        if not self.is_outdated:
            return
        lessons, entries = self._lessons, self._lessons.entries
        row_of = {number: row for row, number in enumerate(entries)}
        renumbered = [row_of.get(number, NOISE) for number in self.numbers.tolist()]
        self._members = np.array([*renumbered, NOISE], np.int32)[self._members]
        self.numbers, self._revision = np.array(list(entries), np.int64), lessons.revision
        self._is_rest = np.array([entry.kind == "rest" for entry in entries.values()])
        self._is_category = np.array([entry.kind == "category" for entry in entries.values()])
        self._rests = {row_of[e.parent]: row_of[n] for n, e in entries.items() if e.kind == "rest"}
        self._shown = np.array([*(row_of[lessons.root(n)] for n in entries), NOISE], np.int32)
        self._shown[where(self._is_rest)] = NOISE
        self._claims = None

    def _resume(self) -> None:
        """After a load a point's root is known. Of that root's rows, it takes the nearest."""
        lessons, labels, roots = self._lessons, self._partition.labels, self._shown[:-1]
        for cluster, root in lessons.roots_by_cluster().items():
            self._members[labels == cluster] = np.searchsorted(self.numbers, root)
        joined = distinct(roots[(roots >= 0) & (roots != np.arange(len(roots)))])
        if len(joined) == 0 or self._live.size == 0:
            return
        examples = Examples(self._live, self._ledger, lessons, np.full_like(self._members, NOISE))
        for root in joined.tolist():
            rows, slots = (
                where((roots == root) & (examples.counts > 0)),
                where(self._members == root),
            )
            for span in spans(len(slots) if len(rows) else 0, _POINTS_AT_ONCE):
                distances = between(examples.of(slots[span]), examples.centres[rows])
                self._members[slots[span]] = rows[distances.argmin(axis=1)]

    def _survey(self, points: Slots) -> None:
        groups = self._partition.groups
        self._examples = examples = Examples(self._live, self._ledger, self._lessons, self._members)
        self._claims = Claims(examples, ~self._is_rest, self._is_category)
        self._claims.survey(groups, points)
        self._led = examples.nearest_by_path(
            points, examples.surrounded & self._is_category[examples.rows]
        )
        self._patience, self._changes = np.bincount(groups[points] + 1), 0
        self._find_centres(points)

    def _find_centres(self, points: Slots) -> None:
        examples, count = self._examples, len(self.numbers)
        points = points[self._members[points] >= 0]
        points = sampled(points, self._members[points])
        sums, rows = _EXAMPLE_WEIGHT * examples.sums, self._members[points]
        for span in spans(len(points), _POINTS_AT_ONCE):
            sums += sums_by(rows[span], examples.of(points[span]), count)
        weights = _EXAMPLE_WEIGHT * examples.counts + np.bincount(rows, minlength=count)
        self._is_quiet = self._is_category & (np.bincount(rows, minlength=count) < examples.counts)
        self._centres = (sums / weights.clip(1)[:, None]).astype(np.float32)

    def _take_in(self, arrivals: Regrouping) -> Slots:
        """A group that has doubled is judged again, so a category is known once it is back."""
        assert self._claims is not None
        groups, slots = self._partition.groups, arrivals.slots
        if len(slots) == 0:
            return NO_SLOTS
        self._patience = grown(self._patience, int(arrivals.groups.max()) + 2, 0)
        np.subtract.at(self._patience, arrivals.groups + 1, 1)
        if len(due := arrivals.groups[(self._patience[arrivals.groups + 1] <= 0)]):
            members = where(np.isin(groups, due[due >= 0]))
            self._claims.revisit(groups, members)
            np.add.at(self._patience, groups[members] + 1, 1)
            slots = distinct(np.concatenate([slots, members]))
        self._sort(slots)
        return slots

    def _apply_pins(self, slots: Slots) -> None:
        rows = self._pinned(slots)
        fixed = self._shown[rows] >= 0
        self._members[slots[fixed]] = rows[fixed]

    def _pinned(self, slots: Slots) -> Slots:
        pins = self._lessons.pins[slots]
        return np.where(pins == NO_LESSON, NOISE, np.searchsorted(self.numbers, pins))

    def _sort(self, slots: Slots) -> None:
        assert self._claims is not None
        groups, neighbors = self._partition.groups, self._live.neighbors
        slots = slots[self._shown[self._pinned(slots)] < 0]
        claimed = np.isin(groups[slots], [NOISE, *self._claims.shares])
        self._members[slots[~claimed]] = NOISE
        slots = slots[claimed]
        slots = slots[np.argsort(groups[slots], kind="stable")]
        for span in spans(len(slots), _POINTS_AT_ONCE):
            part = slots[span]
            vectors, present = self._examples.of(part), self._members[part]
            self._members[part] = self._choose(
                vectors, neighbors[part], groups[part], present, self._pinned(part)
            )
            self._strangeness[part] = self._claims.strangeness(vectors, self._members[part])
        self._strangeness[slots[self._members[slots] < 0]] = 0
        self._members[
            slots[self._is_strange(neighbors[slots]) & (self._strangeness[slots] > _STRANGE / 2)]
        ] = NOISE

    def _is_strange(self, neighbors: Slots) -> Array:
        return np.asarray(self._strangeness[neighbors].mean(axis=1) > _STRANGE)

    def _choose(
        self, vectors: Floats, neighbors: Slots, groups: Slots, present: Slots, pinned: Slots
    ) -> Slots:
        assert self._claims is not None
        count, points = len(self.numbers), np.arange(len(vectors))
        shares = np.zeros((len(vectors), count), np.float32)
        for group in self._claims.shares.keys() & groups.tolist():
            rows, theirs = self._claims.shares[group]
            shares[where(groups == group)[:, None], rows] = theirs
        # The first items of a category that has been quiet have only other topics for neighbours.
        if len(unsure := points if self._is_quiet.any() else where(groups < 0)):
            rows = self._claims.of_strays(vectors[unsure])
            taken = (rows >= 0) & (self._is_quiet[rows] | (groups[unsure] < 0))
            taken &= shares[unsure].any(axis=1) | (groups[unsure] < 0)
            shares[unsure[taken], rows[taken]] = 1

        votes, led = self._votes(self._members, neighbors), self._votes(self._led, neighbors)
        allowed = (shares > 0) | ((votes > 0) & self._is_category)
        for split, rest in self._rests.items():
            allowed[pinned == rest, split] = False
            allowed[:, rest] = allowed[:, split] & (self._examples.counts[rest] > 0)
            votes[:, rest] = 1 - votes[:, split]
        scores = _NEIGHBORS * votes + _PATH * led
        scores[points[present >= 0], present[present >= 0]] += _LOYALTY
        for row in where(allowed.any(axis=0)).tolist():
            scores[allowed[:, row], row] -= self._remoteness(vectors[allowed[:, row]], row)
        scores[~allowed] = -np.inf

        for split, rest in self._rests.items():  # A rest takes no point. It only keeps them out.
            allowed[:, split] &= scores[:, split] > scores[:, rest]
            allowed[:, rest] = False
        chosen = np.where(allowed, scores + _GROUP * shares, -np.inf).argmax(axis=1)
        return np.where((allowed & (shares > 0)).any(axis=1), chosen, NOISE).astype(np.int32)

    def _votes(self, rows: Slots, neighbors: Slots) -> Array:
        """(points, rows): each row's share of a point's neighbours. Nearer ones count for more."""
        points, width = len(neighbors), len(self.numbers) + 1
        say = (neighbors >= 0) / np.sqrt(np.arange(1, neighbors.shape[1] + 1))
        say /= say.sum(axis=1, keepdims=True).clip(1)
        places = np.arange(points)[:, None] * width + rows[neighbors] + 1
        return np.bincount(places.ravel(), say.ravel(), points * width).reshape(-1, width)[:, 1:]

    def _remoteness(self, vectors: Floats, row: int) -> Array:
        examples = self._examples.vectors[self._examples.span(row)]
        logs = np.log(between(vectors, np.vstack([self._centres[row], examples])) + _NEAR)
        nearest = logs[:, 1:].min(axis=1) if len(examples) else logs[:, 0]
        return np.asarray((2 * logs[:, 0] + nearest) / 3)
