"""Check a requested correction, and enter a checked one in the ledger and the lessons.

A checked correction is a plain record, which the journal stores: its fields are a stored format.
"""

import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from stream_cluster.base import inputs, limits
from stream_cluster.base.errors import ContradictionError, InputError
from stream_cluster.base.types import NOISE, ItemId, Slots
from stream_cluster.clusters.corrections import conflicts
from stream_cluster.clusters.corrections.ledger import NO_SIDE, Answer, Ledger, Pair, pair_of
from stream_cluster.clusters.corrections.lessons import NO_LESSON, Lessons
from stream_cluster.clusters.corrections.teaching import Teaching
from stream_cluster.clusters.corrections.verdicts import Verdicts
from stream_cluster.clusters.partition import Partition
from stream_cluster.compute.arrays import distinct, where
from stream_cluster.window import Window

Record = dict[str, Any]
_MOST_NAMED = 100


class Requests:
    def __init__(
        self,
        window: Window,
        partition: Partition,
        ledger: Ledger,
        lessons: Lessons,
        verdicts: Verdicts,
    ) -> None:
        self._lessons, self._verdicts = lessons, verdicts
        self._window, self._partition, self._ledger = window, partition, ledger

    def check(self, request: Record) -> Record:
        self._ledger.reserve()
        self._lessons.reserve()
        op = request["op"]
        if op == "teach":
            return self._check_teach(request["ids"], request["names"])
        if op == "forget":
            return {"op": "forget", "lesson": self._lesson(request["lesson"])}
        if op == "merge":
            return self._check_merge(request["cluster"], request["other"])
        if op == "split":
            return self._check_split(inputs.as_ids(request["ids"], None).tolist())
        (a, b), slots = self._items([request["a"], request["b"]])
        if a == b:
            raise InputError(f"Both ids are {a!r}. An answer is about two different items.")
        if op == "answer":
            return self._check_answer(a, b, slots, request["same"])
        if pair_of(a, b) in self._ledger.answers or self._deciding_side(slots) != NO_SIDE:
            return {"op": "withdraw", "a": a, "b": b}
        if (lesson := self._deciding_lesson(slots)) == NO_LESSON:
            raise InputError(
                f"There is no answer about {a!r} and {b!r} to withdraw, and no merge or split "
                "that covers both. Name the pair as it was answered, or forget() one of lessons()."
            )
        return {"op": "forget", "lesson": lesson}

    def renaming(self, cluster: int, name: str | None) -> Record | None:
        """A category is known by its name: no two share one, and without one it ends."""
        entries, categories = self._lessons.entries, self._lessons.categories()
        own = next((n for n in categories.values() if entries[n].cluster == cluster), None)
        if own is not None and name is not None and categories.get(name, own) != own:
            raise InputError(
                f"Another taught category is called {name!r}. Merge the two, or pick another name."
            )
        return None if own is None or name is not None else {"op": "forget", "lesson": own}

    def is_taught(self, a: int, b: int) -> bool:
        """Whether categories already settle if two points belong together."""
        if not self._lessons:
            return False
        asked = [{**self._ledger.answers, ("", ""): Answer(a, b, same)} for same in (True, False)]
        return any(self._against_categories(answers, {}) for answers in asked)

    def apply(self, record: Record, teaching: Teaching) -> None:
        ledger, op = self._ledger, record["op"]
        ledger.reserve()
        self._lessons.reserve()
        if op == "teach":
            for lesson in record["ended"]:
                self._forget(lesson)
            teaching.teach(record["ids"], record["names"])
        elif op == "forget" and record["lesson"] == self._verdicts.number:
            self._verdicts.drop(self._verdicts.pairs.keys())
        elif op == "forget":
            self._forget(record["lesson"])
        elif op == "merge":
            clusters = record["cluster"], record["other"]
            ledger.bind(self._members(*clusters), f"merge{clusters}", teaching.merge(clusters))
        elif op == "split":
            leaving = distinct(ledger.slots_of(record["ids"]))
            cluster = int(self._partition.labels[leaving].max())
            source = "unclustered items" if cluster == NOISE else f"cluster {cluster}"
            origin = f"the split of {len(record['ids']):,} from {source}"
            ledger.separate(
                leaving, self._left_behind(leaving), origin, teaching.split(leaving, cluster)
            )
        elif op == "answer":
            ledger.answer(pair := pair_of(record["a"], record["b"]), record["same"])
            self._verdicts.add(pair, teaching.vectors(list(pair)), record["same"])
        elif (pair := pair_of(record["a"], record["b"])) in ledger.answers:
            ledger.withdraw(pair)
            self._verdicts.drop({pair})
        else:
            side = self._deciding_side(ledger.slots_of(list(pair)))
            lesson = ledger.sides[side].lesson
            ledger.release(side)
            if lesson is not None and lesson in self._lessons.entries:
                self._forget(lesson)

    def _forget(self, lesson: int) -> None:
        self._lessons.end(lesson)
        for number in [n for n, side in self._ledger.sides.items() if side.lesson == lesson]:
            self._ledger.release(number)

    def _check_teach(self, listed: Any, named: Any) -> Record:
        given = inputs.as_ids(listed, None).tolist()
        if isinstance(listed, set | frozenset) and not isinstance(named, str) and len(given) > 1:
            raise InputError("ids is a set, which has no order. Pass a list, in that of the names.")
        if not given:
            raise InputError("teach got no ids. Name stored items that are examples.")
        name_of = dict(zip(given, _names(named, len(given)), strict=True))
        ids, slots = self._items(list(name_of))
        counts = Counter(zip(slots.tolist(), name_of.values(), strict=True))
        taught = dict(reversed([pair for pair, _ in counts.most_common()]))  # Copies share a name.
        if len(self._lessons.categories().keys() | taught.values()) > limits.MAX_LESSONS:
            raise InputError(
                f"This would make more than {limits.MAX_LESSONS:,} categories, which is the limit. "
                "Check that the names are categories, or forget() some."
            )
        _refuse("This teach", self._against_categories(self._ledger.answers, taught))
        names, entries = [taught[slot] for slot in slots.tolist()], self._lessons.entries
        ended = [
            n for n in self._lessons.taken_over(distinct(slots)) if entries[n].name not in names
        ]
        return {"op": "teach", "ids": ids, "names": names, "ended": ended}

    def _against_categories(
        self, answers: Mapping[Pair, Answer], taught: Mapping[int, str]
    ) -> list[str]:
        """`taught` are the points that are about to get a name."""
        lessons, known = self._lessons, self._lessons.categories()
        roots = {name: lessons.root(number) for name, number in known.items()}

        def category_of(slot: int) -> tuple[int, str] | None:
            pinned = lessons.entries.get(int(lessons.pins[slot]))
            if (name := taught.get(slot, pinned.name if pinned else None)) is None:
                return None
            (id,) = self._ledger.ids_of(np.array([slot], np.int32))
            return roots.setdefault(name, ~len(roots)), f"teach([{id!r}], {name!r})"

        return conflicts.against_categories(answers, category_of) if known or taught else []

    def _lesson(self, given: Any) -> int:
        if isinstance(given, str):
            number = self._lessons.categories().get(given.strip(), NO_LESSON)
        else:
            is_id = isinstance(given, Integral) and not isinstance(given, bool)
            number = int(given) if is_id else NO_LESSON
        if number == self._verdicts.number != NO_LESSON:
            return number
        entry = self._lessons.entries.get(number)
        if entry is None or entry.kind in ("part", "rest"):
            raise InputError(
                f"{reprlib.repr(given)} is neither the id of a lesson nor the name of a taught "
                "category. Take one from lessons()."
            )
        return number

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
        if self._lessons:
            asked = {pair_of(a, b): Answer(int(slots[0]), int(slots[1]), bool(same))}
            chain = self._against_categories(self._ledger.answers | asked, {})
            _refuse(
                name, [link for link in chain if link != conflicts.named(pair_of(a, b), bool(same))]
            )
        return {"op": "answer", "a": a, "b": b, "same": bool(same)}

    def _check_merge(self, *given: Any) -> Record:
        cluster, other = map(self._cluster, given)
        if cluster == other:
            raise InputError(
                f"{given[0]} and {given[1]} are already one cluster. Name two different clusters."
            )
        if empty := [id for id in (cluster, other) if not self._partition.sizes[id]]:
            raise InputError(
                f"Cluster {empty[0]} is a category with no items now. Merge it once it has some."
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

    def _deciding_lesson(self, slots: Slots) -> int:
        """The latest merge that made two points' cluster, or split that made one of the two."""
        lessons, roots = self._lessons, self._lessons.roots_by_cluster()
        one, other = (roots.get(label) for label in self._partition.labels[slots].tolist())
        kind = "merge" if one == other else "split"
        fixes = [n for n, entry in lessons.entries.items() if entry.kind == kind]
        return max((n for n in fixes if lessons.root(n) in (one, other)), default=NO_LESSON)


def _names(given: Any, count: int) -> list[str]:
    if isinstance(given, str):
        return [inputs.as_name(given)] * count
    is_list = isinstance(given, Iterable) and getattr(given, "ndim", 1) == 1
    if not is_list or isinstance(given, Mapping | set | frozenset | bytes):
        raise InputError("names must be a list with one name per id, or one name for all.")
    names = np.asarray(given).tolist() if hasattr(given, "__array__") else list(given)
    if len(names) != count:
        raise InputError(f"teach got {count:,} ids but {len(names):,} names; pass one per id.")
    return [inputs.as_name(name) for name in names]


def _refuse(name: str, earlier: list[str]) -> None:
    if not earlier:
        return
    more = f" and {len(earlier) - _MOST_NAMED:,} more" if len(earlier) > _MOST_NAMED else ""
    raise ContradictionError(
        f"{name} contradicts {'; '.join(earlier[:_MOST_NAMED])}{more}. Nothing changed. "
        "Take back what is wrong with withdraw(a, b), naming two items that it covers."
        + " Teach an item again to change its category."
        * earlier[0].startswith("teach")
    )
