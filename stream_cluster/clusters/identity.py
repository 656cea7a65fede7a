"""Give groups stable ids, by overlap with the clusters as they were.

A cluster's id is offered to the group that receives most of its items, each counted by the square
of how long it has borne the id: newcomers cannot take an id from the topic that it was given to.
A group takes the id that brings it most items. Groups left without one get an id that was never
used; groups that are too small are not published. A *lasting* id stays with its own group whatever
the overlap, and waits with no event while that group is empty.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import NOISE, Array, Labels, Slots
from stream_cluster.clusters.auto.network import commonest
from stream_cluster.clusters.method import Regrouping
from stream_cluster.clusters.partition import Partition
from stream_cluster.compute.arrays import distinct, grown, where
from stream_cluster.window import WindowChange

_FEWEST_IN_DISPUTE = 3  # Fewer items that go elsewhere are strays, not another side.

_Shares = dict[int, Counter[int]]  # Cluster -> group -> items.


class Naming(NamedTuple):
    slots: Slots  # Points whose label may have changed.
    events: list[Event]
    next_id: int


class Identity:
    """A cache of which group bears which id. Per-group arrays end in an entry for group -1."""

    def __init__(self, partition: Partition, weights: Slots, ranks: Slots) -> None:
        """Starts with the published clusters as the groups. `ranks` orders the points by age."""
        self._partition = partition
        ids = np.array(sorted(partition.sizes), np.int64)
        labels = partition.labels[: len(weights)]
        self._groups = np.where(labels < 0, NOISE, np.searchsorted(ids, labels)).astype(np.int32)
        self._cluster_of: Labels = np.append(ids, NOISE)
        self._sizes: Labels = np.array([*(partition.sizes[c] for c in ids.tolist()), 0], np.int64)
        # When each point came to bear its id, on a clock that counts items and changes.
        self._since, self._now = ranks.astype(np.int64), int(ranks.max(initial=0))

    def labels(self, slots: Slots) -> Labels:
        return self._cluster_of[self._groups[slots]]

    def absorb(self, change: WindowChange, capacity: int) -> None:
        self._groups = grown(self._groups, capacity, NOISE)
        self._since, self._now = grown(self._since, capacity, 0), self._now + change.stored + 1
        self._since[change.added] = self._now
        if len(change.left):
            np.subtract.at(self._sizes, self._groups[change.left], 1)
            self._groups[change.dropped] = NOISE
        if len(change.reweighted):
            np.add.at(self._sizes, self._groups[change.entered], 1)

    def name(
        self,
        moves: Regrouping,
        weights: Slots,
        smallest: int,
        exempt: Slots,
        time: float | None,
        lasting: Mapping[int, int] = {},
    ) -> Naming:
        """Move points between groups and settle the ids.

        `exempt` groups may be of any size. `lasting` gives some of them their id.
        """
        for groups in (moves.groups, exempt):
            if len(groups):
                self._make_room(int(groups[groups.argmax()]))
        differs = self._groups[moves.slots] != moves.groups
        slots, new = moves.slots[differs], moves.groups[differs]
        old, moved = self._groups[slots], weights[slots].astype(np.int64)
        self._groups[slots] = new
        np.subtract.at(self._sizes, old, moved)
        np.add.at(self._sizes, new, moved)
        self._sizes[NOISE] = 0

        fit = self._sizes >= smallest
        if len(exempt):
            fit[exempt] = self._sizes[exempt] > 0
        before = self._cluster_of
        crossing, leaving = where(fit != (before >= 0)), before[old] >= 0
        # A group that holds nothing but arrivals has lost its cluster, whatever its number.
        emptied = [c for c in set(before[new].tolist()) if c >= 0 and not self._partition.sizes[c]]
        if len(crossing) == 0 and not np.count_nonzero(leaving) and not emptied:
            return Naming(slots, [], self._partition.next_id)

        contested = distinct(np.concatenate([crossing, old, new]))
        contested = contested[contested >= 0]
        shares = self._shares(contested, before[old][leaving], new[leaving], moved[leaving])
        self._cluster_of = before.copy()
        self._cluster_of[contested] = NOISE
        heirs = self._heirs(shares, fit, weights)
        events = self._pass_ids_on(shares, heirs, fit, smallest, time, lasting)
        fresh = contested[fit[contested] & (self._cluster_of[contested] < 0)]
        events += self._found(fresh, shares, time)

        renamed = self._cluster_of != before
        if self._sizes[renamed].sum() > moved[renamed[new]].sum():  # Some members did not move.
            slots = distinct(np.concatenate([slots, where(renamed[self._groups])]))
        self._since[slots[self.labels(slots) != self._partition.labels[slots]]] = self._now
        return Naming(slots, events, self._partition.next_id + len(fresh))

    def _make_room(self, group: int) -> None:
        if group >= len(self._sizes) - 1:
            self._sizes[NOISE] = 0
            self._sizes = grown(self._sizes, group + group // 4 + 2, 0)
            self._cluster_of = grown(self._cluster_of, len(self._sizes), NOISE)

    def _shares(self, groups: Slots, clusters: Labels, targets: Slots, moved: Labels) -> _Shares:
        """Where the items of these groups' clusters now are."""
        shares: _Shares = defaultdict(Counter)
        pairs, pair = np.unique(clusters * len(self._sizes) + targets + 1, return_inverse=True)
        for code, items in zip(pairs.tolist(), np.bincount(pair, moved).tolist(), strict=True):
            cluster, target = divmod(code, len(self._sizes))
            shares[cluster][target - 1] = int(items)
        for group, cluster in zip(groups.tolist(), self._cluster_of[groups].tolist(), strict=True):
            if cluster >= 0:
                shares[cluster][group] = self._partition.sizes[cluster] - shares[cluster].total()
        return shares

    def _heirs(self, shares: _Shares, fit: Array, weights: Slots) -> dict[int, int]:
        """The group that each cluster's id is offered to: where its older items are, or none."""
        heirs, disputed = {}, []
        for cluster, share in sorted(shares.items()):
            # On a tie the id stays with its own group, which comes last.
            items, _, heirs[cluster] = max(
                ((n, place, g) for place, (g, n) in enumerate(share.items()) if n and fit[g]),
                default=(0, 0, NOISE),
            )
            if items and share.total() - items >= _FEWEST_IN_DISPUTE:
                disputed.append(cluster)
        if disputed:
            labels = self._partition.labels[: len(weights)]
            slots = where(np.isin(labels, disputed))
            claims = weights[slots] * np.square(self._now + 1.0 - self._since[slots])
            groups = np.where(fit[self._groups[slots]], self._groups[slots], NOISE)
            clusters, member = np.unique(labels[slots], return_inverse=True)
            won = commonest(member.astype(np.int32), groups + 1, claims) - 1
            heirs.update(zip(clusters.tolist(), won.tolist(), strict=True))
        return heirs

    def renew(self, clusters: list[int], naming: Naming, time: float | None) -> Naming:
        """End these ids, and give their groups new ones. Call it on what `name` returned."""
        groups = where(np.isin(self._cluster_of, clusters))
        events, next_id = list(naming.events), naming.next_id
        for group in groups.tolist():
            size, old = int(self._sizes[group]), int(self._cluster_of[group])
            events.append(Event(kind="expired", cluster=old, size=size, time=time))
            events.append(Event(kind="born", cluster=next_id, size=size, time=time))
            self._cluster_of[group], next_id = next_id, next_id + 1
        slots = distinct(np.concatenate([naming.slots, where(np.isin(self._groups, groups))]))
        return Naming(slots, events, next_id)

    def clusters_of(self, groups: Slots) -> list[int]:
        return [c for c in self._cluster_of[groups[groups < len(self._sizes)]].tolist() if c >= 0]

    def of_groups(self, groups: Slots) -> tuple[list[int], list[int]]:
        """Each one's cluster, or -1, and its size."""
        return self._cluster_of[groups].tolist(), self._sizes[groups].tolist()

    @property
    def sizes(self) -> dict[int, int]:
        """Of the clusters as they are now named."""
        named = self._cluster_of >= 0
        return dict(zip(self._cluster_of[named].tolist(), self._sizes[named].tolist(), strict=True))

    def _pass_ids_on(
        self,
        shares: _Shares,
        heirs: dict[int, int],
        fit: Array,
        smallest: int,
        time: float | None,
        lasting: Mapping[int, int],
    ) -> list[Event]:
        sizes, last, events = self._partition.sizes, self._partition.sizes_before, []
        claims: dict[int, list[tuple[int, int]]] = defaultdict(list)
        waiting = set(lasting.values())
        for cluster, heir in heirs.items():
            if cluster not in waiting:
                claims[heir].append((-shares[cluster][heir], cluster))
        for group, cluster in lasting.items():
            if fit[group]:
                claims[group].append((-sys.maxsize, cluster))
        ended = [cluster for _, cluster in claims.pop(NOISE, [])]
        for group, claimants in claims.items():
            (_, keeper), *losers = sorted(claimants)
            self._cluster_of[group] = keeper
            merged: list[int] = []
            for minus_items, cluster in losers:
                unplaced = sum(n for g, n in shares[cluster].items() if not fit[g])
                dwindled = sizes[cluster] < smallest <= last.get(cluster, 0)
                (merged if -minus_items >= unplaced and not dwindled else ended).append(cluster)
            if merged:
                events.append(
                    Event(
                        kind="merged",
                        cluster=keeper,
                        size=int(self._sizes[group]),
                        others=tuple(merged),
                        other_sizes=tuple(sizes[cluster] for cluster in merged),
                        time=time,
                    )
                )
        return events + [
            Event(kind="expired", cluster=c, size=last.get(c, sizes[c]), time=time) for c in ended
        ]

    def _found(self, groups: Slots, shares: _Shares, time: float | None) -> list[Event]:
        """New ids, largest group first. A group that is mostly from one cluster split off it."""
        if len(groups) == 0:
            return []
        groups = groups[np.argsort(-self._sizes[groups], kind="stable")]
        self._cluster_of[groups] = self._partition.next_id + np.arange(len(groups))
        size_of = dict(zip(self._cluster_of.tolist(), self._sizes.tolist(), strict=True))
        parent_of = {
            group: cluster
            for cluster, share in shares.items()
            for group, items in share.items()
            if cluster in size_of and 2 * items > self._sizes[group]
        }
        children: dict[int, list[int]] = defaultdict(list)
        for group in groups.tolist():
            children[parent_of.get(group, NOISE)].append(int(self._cluster_of[group]))
        born = children.pop(NOISE, [])
        return [Event(kind="born", cluster=c, size=size_of[c], time=time) for c in born] + [
            Event(
                kind="split",
                cluster=parent,
                size=size_of[parent],
                others=tuple(others),
                other_sizes=tuple(size_of[child] for child in others),
                time=time,
            )
            for parent, others in children.items()
        ]
