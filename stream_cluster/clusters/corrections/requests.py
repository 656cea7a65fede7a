"""Check a requested correction, and enter a checked one in the ledger.

A checked correction is a plain record, which the journal stores: its fields are a stored format.
"""

import reprlib
from numbers import Integral
from typing import Any

import numpy as np

from stream_cluster.base import inputs
from stream_cluster.base.errors import ContradictionError, InputError
from stream_cluster.base.types import NOISE, ItemId, Slots
from stream_cluster.clusters.corrections import conflicts
from stream_cluster.clusters.corrections.ledger import NO_SIDE, Ledger, pair_of
from stream_cluster.clusters.partition import Partition
from stream_cluster.compute.arrays import distinct, where
from stream_cluster.window import Window

Record = dict[str, Any]
_MOST_NAMED = 100


class Requests:
    def __init__(self, window: Window, partition: Partition, ledger: Ledger) -> None:
        self._window, self._partition, self._ledger = window, partition, ledger

    def check(self, request: Record) -> Record:
        self._ledger.reserve()
        op = request["op"]
        if op == "merge":
            return self._check_merge(request["cluster"], request["other"])
        if op == "split":
            return self._check_split(inputs.as_ids(request["ids"], None).tolist())
        (a, b), slots = self._items([request["a"], request["b"]])
        if a == b:
            raise InputError(f"Both ids are {a!r}. An answer is about two different items.")
        if op == "answer":
            return self._check_answer(a, b, slots, request["same"])
        if pair_of(a, b) not in self._ledger.answers and self._deciding_side(slots) == NO_SIDE:
            raise InputError(
                f"There is no answer about {a!r} and {b!r} to withdraw, and no merge or split "
                "that covers both. Name the pair as it was answered."
            )
        return {"op": "withdraw", "a": a, "b": b}

    def apply(self, record: Record) -> None:
        ledger, op = self._ledger, record["op"]
        ledger.reserve()
        if op == "merge":
            origin = f"merge({record['cluster']}, {record['other']})"
            ledger.bind(self._members(record["cluster"], record["other"]), origin)
        elif op == "split":
            leaving = distinct(ledger.slots_of(record["ids"]))
            cluster = int(self._partition.labels[leaving].max())
            source = "unclustered items" if cluster == NOISE else f"cluster {cluster}"
            origin = f"the split of {len(record['ids']):,} from {source}"
            ledger.separate(leaving, self._left_behind(leaving), origin)
        elif op == "answer":
            ledger.answer(pair_of(record["a"], record["b"]), record["same"])
        elif (pair := pair_of(record["a"], record["b"])) in ledger.answers:
            ledger.withdraw(pair)
        else:
            ledger.release(self._deciding_side(ledger.slots_of(list(pair))))

    def _check_answer(self, a: ItemId, b: ItemId, slots: Slots, same: Any) -> Record:
        if not isinstance(same, bool | np.bool_):
            raise InputError(f"same={reprlib.repr(same)} is not valid: use True or False.")
        name = f"answer({a!r}, {b!r}, same={same})"
        if slots[0] == slots[1] and not same:
            raise ContradictionError(
                f"{name} cannot hold: the two items have the same vector, and copies always share "
                "a cluster. Remove one, or send it again with another vector."
            )
        _refuse(
            name, conflicts.against_answer(self._ledger, int(slots[0]), int(slots[1]), bool(same))
        )
        return {"op": "answer", "a": a, "b": b, "same": bool(same)}

    def _check_merge(self, *given: Any) -> Record:
        cluster, other = map(self._cluster, given)
        if cluster == other:
            raise InputError(
                f"{given[0]} and {given[1]} are already one cluster. Name two different clusters."
            )
        members = self._members(cluster, other)
        _refuse(f"merge({given[0]}, {given[1]})", conflicts.against_merge(self._ledger, members))
        return {"op": "merge", "cluster": cluster, "other": other}

    def _check_split(self, given: list[Any]) -> Record:
        if not given:
            raise InputError("split got no ids. Name the items that should leave their cluster.")
        ids, slots = self._items(list(dict.fromkeys(given)))
        leaving, labels = distinct(slots), self._partition.labels[slots]
        clusters = distinct(labels[labels != NOISE]).tolist()
        if len(clusters) > 1:
            first, second = (ids[int((labels == cluster).argmax())] for cluster in clusters[:2])
            raise InputError(
                f"split takes items of one cluster, but {first!r} is in cluster {clusters[0]} and "
                f"{second!r} in cluster {clusters[1]}. Split each cluster, then merge the parts."
            )
        if clusters and np.isin(self._members(*clusters), leaving).all():
            raise InputError(
                f"These items and their copies are all of cluster {clusters[0]}, so nothing would "
                "be left. Name only those that should leave."
            )
        _refuse("This split", conflicts.against_split(self._ledger, leaving))
        return {"op": "split", "ids": ids}

    def _items(self, given: list[Any]) -> tuple[list[ItemId], Slots]:
        textual = self._window.id_kind == "str"
        for value in given:
            if fault := inputs.id_fault(value):
                raise InputError(f"{reprlib.repr(value)} cannot name an item: {fault}.")
            if self._window.id_kind is not None and isinstance(value, str) != textual:
                raise InputError(
                    f"This engine's ids are {'strings' if textual else 'integers'}, but "
                    f"{reprlib.repr(value)} is not. Give ids as they were ingested."
                )
        ids: list[ItemId] = [str(item) if isinstance(item, str) else int(item) for item in given]
        slots = self._ledger.slots_of(ids) if len(self._window.items) else np.full(len(ids), -1)
        if (slots < 0).any():
            unknown = ids[int((slots < 0).argmax())]
            raise InputError(f"No item has the id {unknown!r}: it never came, or it has left.")
        return ids, slots

    def _cluster(self, given: Any) -> int:
        is_id = isinstance(given, Integral) and not isinstance(given, bool)
        cluster = self._partition.resolve(int(given)) if is_id else NOISE
        if cluster == NOISE:
            raise InputError(
                f"{reprlib.repr(given)} is not the id of a live cluster. "
                "Take ids from snapshot().clusters."
            )
        return cluster

    def _members(self, *clusters: int) -> Slots:
        return where(np.isin(self._partition.labels, clusters))

    def _left_behind(self, leaving: Slots) -> Slots:
        """The rest of their cluster, and of their groups: any of these could follow them."""
        labels, groups = self._partition.labels, self._partition.groups
        rest = np.isin(labels, labels[leaving]) & (labels != NOISE)
        rest |= np.isin(groups, groups[leaving]) & (groups != NOISE)
        rest[leaving] = False
        return where(rest)

    def _deciding_side(self, slots: Slots) -> int:
        """The side of the merge or split that settles whether two points belong together."""
        side, other = self._ledger.side_of[slots].tolist()
        if side == NO_SIDE:
            return NO_SIDE
        if other in self._ledger.sides[side].apart:
            return conflicts.parting_side(self._ledger, side, other)
        return int(side) if side == other and self._ledger.sides[side].bound else NO_SIDE


def _refuse(name: str, earlier: list[str]) -> None:
    if not earlier:
        return
    more = f" and {len(earlier) - _MOST_NAMED:,} more" if len(earlier) > _MOST_NAMED else ""
    raise ContradictionError(
        f"{name} contradicts {'; '.join(earlier[:_MOST_NAMED])}{more}. Nothing changed. "
        "Take back what is wrong with withdraw(a, b), naming two items that it covers."
    )
