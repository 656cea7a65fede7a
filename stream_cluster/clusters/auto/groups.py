"""Groups are the parts that seams hold together."""

import numpy as np

from stream_cluster.base.types import NOISE, Array, Slots
from stream_cluster.clusters.auto.edges import View
from stream_cluster.clusters.auto.integers import wide
from stream_cluster.clusters.auto.parts import NONE, Parts
from stream_cluster.clusters.auto.score import Score
from stream_cluster.clusters.auto.seams import Borders, judge, survey
from stream_cluster.compute.arrays import grown, where
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.compute.workers import Workers
from stream_cluster.neighbors.found import LIST_LENGTH

_FLAT = 16  # Dimensions.
_POINTS_PER_TASK = 512


class Groups:
    def __init__(self, parts: Parts, strictness: float, workers: Workers) -> None:
        self._parts, self._strictness, self._workers = parts, strictness, workers
        self._seams: Slots = np.empty((0, 2), np.int32)
        self._leans_on: Slots = np.empty(0, np.int32)
        self._texture: Array = np.empty((0, 4))

    def resew(self, view: View, changed: Slots, score: Score, habit: float) -> None:
        """Judge the borders of these parts afresh."""
        parts = self._parts
        self._leans_on = grown(self._leans_on, len(parts), NONE)
        self._texture = grown(self._texture, len(parts), np.inf)
        self._leans_on[changed] = NONE
        borders = self._survey(view, changed[parts.members.size[changed] > 0])
        seams = np.empty(len(borders.pairs), bool)
        sizes, strictness, leans_on = parts.members.size, self._strictness, self._leans_on
        leeway = strictness, habit, view.dimension <= _FLAT
        judge(borders, self._texture, sizes, parts.group, score, *leeway, seams, leans_on)
        if len(self._seams):
            stale = sizes == 0
            stale[changed] = True
            self._seams = self._seams[~(stale[self._seams[:, 0]] | stale[self._seams[:, 1]])]
        self._seams = np.concatenate([self._seams, borders.pairs[seams]])

    def hold(self, parts: Slots, anchors: Slots) -> None:
        """Keep the groups as they are, and these parts with their anchors until their review."""
        self._leans_on[parts] = anchors
        sides = self._parts.group[self._seams]
        self._seams = self._seams[sides[:, 0] == sides[:, 1]]

    def renumber(self) -> Slots:
        """Bring the parts' groups up to date, changing few numbers. Returns the parts affected."""
        parts = self._parts
        before, scratch = parts.group.copy(), np.zeros((5, len(parts)), np.int32)
        _renumber(self._seams, self._leans_on, parts.members.size, parts.group, scratch)
        return where(parts.group != before)

    def _survey(self, view: View, changed: Slots) -> Borders:
        count = int(self._parts.members.size[changed].sum()) // _POINTS_PER_TASK
        if count < 2 or self._workers.count == 1:
            return self._survey_some(view, changed)
        tasks = np.array_split(changed, min(count, len(changed)))
        found = self._workers.map(lambda parts: self._survey_some(view, parts), tasks)
        return Borders(*map(np.concatenate, zip(*found, strict=True)))

    def _survey_some(self, view: View, changed: Slots) -> Borders:
        members, room = self._parts.members, 64 * len(changed)
        weights = np.empty(LIST_LENGTH, np.float32)
        while True:
            borders, row_of = Borders.with_room(room), np.full(len(self._parts), NONE, np.int32)
            rows = survey(view, members, changed, self._texture, row_of, weights, borders)
            if rows != NONE:
                return Borders(borders.pairs[:rows], borders.sums[:rows])
            room *= 8


@step
def _root(parent: Slots, part: int) -> int:
    while parent[part] != part:
        parent[part] = parent[parent[part]]
        part = wide(parent[part])
    return part


@bare_kernel
def _renumber(seams: Slots, leans_on: Slots, sizes: Slots, groups: Slots, scratch: Slots) -> None:
    parent, total, former, heir, number = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for part in range(len(sizes)):
        parent[part], heir[part], number[part] = part, NONE, NONE
    for part in range(len(sizes)):
        if sizes[part] and groups[part] >= 0:
            former[groups[part]] += sizes[part]
            if heir[groups[part]] == NONE or sizes[part] > sizes[heir[groups[part]]]:
                heir[groups[part]] = part
    for part in range(len(sizes)):
        if sizes[part] and leans_on[part] != NONE:
            if sizes[leans_on[part]] == 0:  # Its support is gone: the group's largest stands in.
                leans_on[part] = heir[groups[part]]
            parent[_root(parent, part)] = _root(parent, wide(leans_on[part]))
    for row in range(len(seams)):
        one = _root(parent, wide(seams[row, 0]))
        parent[one] = _root(parent, wide(seams[row, 1]))
    for part in range(len(sizes)):
        parent[part], heir[part] = _root(parent, part), NONE
        total[parent[part]] += sizes[part]
    # A number goes to the largest whole with a share in it, which takes the largest offered.
    for part in range(len(sizes)):
        group, whole = groups[part], parent[part]
        if sizes[part] and group >= 0 and (heir[group] < 0 or total[whole] > total[heir[group]]):
            heir[group] = whole
    for group in range(len(sizes)):
        whole = heir[group]
        if whole >= 0 and (number[whole] < 0 or former[group] > former[number[whole]]):
            number[whole] = group
    unused = 0
    for part in range(len(sizes)):
        whole = parent[part]
        if sizes[part] and number[whole] < 0:
            while heir[unused] >= 0 and number[heir[unused]] == unused:
                unused += 1
            number[whole] = unused
            unused += 1
        groups[part] = number[whole] if sizes[part] else NOISE
        if not sizes[part]:
            leans_on[part] = NONE
