"""The frozen values that the engine hands out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from stream_cluster.base.types import Array, Floats, ItemId, Labels

EventKind: TypeAlias = Literal[
    "born",
    "merged",
    "split",
    "expired",
    "themed",
    "renamed",
    "emerging",
    "spike",
    "drift",
    "refresh_failed",
]
ALERTS = ("emerging", "spike")


def read_only(array: Array) -> Array:
    """Lock an array that nobody else holds; `frozen` does not protect array fields."""
    array.flags.writeable = False
    return array


class Reassignment(NamedTuple):
    """An earlier item whose cluster changed. Either side may be -1."""

    id: ItemId
    old: int
    new: int


@dataclass(frozen=True, slots=True)
class Quote:
    """An item that stands for an alert."""

    id: ItemId
    text: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened to a cluster, or to the stream when `cluster` is -1.

    born     `cluster` is new.
    merged   `cluster` took in `others`, whose ids end here.
    split    `cluster` goes on, and `others` are the new clusters that left it.
    expired  `cluster` ended: its items left, or too few remain.
    themed   `cluster`'s themes are now `others`, finest first.
    renamed  A person gave `cluster`, which may be a theme, its `name`, or withdrew it.
    emerging `cluster` is a topic that is new to the stream and arriving fast.
    spike    `cluster` is a known topic that arrives far faster than it used to.
    drift    Arrivals became more novel than they were.
    refresh_failed  A scheduled refresh raised `detail` and changed nothing.
    """

    kind: EventKind
    cluster: int
    size: int = 0  # Of `cluster` after the change; for expired, before it.
    others: tuple[int, ...] = ()
    other_sizes: tuple[int, ...] = ()  # Before a merge, after a split.
    time: float | None = None  # The engine's clock; None on a stream without timestamps.
    detail: str | None = None
    name: str | None = None
    keywords: tuple[str, ...] = ()
    other_names: tuple[str | None, ...] = ()  # One for each of `others`, as are their keywords.
    other_keywords: tuple[tuple[str, ...], ...] = ()
    seen: int | None = None  # An alert's arrivals, and how many were `expected` in that time.
    expected: float | None = None
    exemplar: Quote | None = None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Update:
    """One change of the engine.

    To follow along: set `labels` for `ids`, apply `reassignments`, then drop `removed` and
    `expired`. A row that was never stored is in both `ids` and `expired`.
    """

    sequence: int
    ids: Array  # int64, or objects holding str
    labels: Labels
    novelty: Floats
    reassignments: tuple[Reassignment, ...]
    removed: Array
    expired: Array
    events: tuple[Event, ...]

    def __repr__(self) -> str:
        return (
            f"Update(sequence={self.sequence}, rows={len(self.ids)}, "
            f"reassignments={len(self.reassignments)}, removed={len(self.removed)}, "
            f"expired={len(self.expired)}, events={len(self.events)})"
        )


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Matches:
    """What `query` found, with a row for each vector."""

    labels: Labels
    novelty: Floats
    ids: Array  # (rows, k): the nearest stored items, nearest first; fewer if the window has fewer.
    distances: Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    """Something that a person taught, and that lasts until it is forgotten."""

    id: int  # For `forget`. It is no cluster's id, and is never reused.
    kind: Literal["category", "merge", "split", "scale"]
    name: str | None  # A category's.
    cluster: int  # A category keeps its own with no items. Otherwise -1 if there is none.
    size: int
    examples: int  # The vectors that are kept for it.


class Exemplar(NamedTuple):
    """One of the items nearest a cluster's centroid."""

    id: ItemId
    metadata: Any


class _Keywords:
    """A field that may be given as a function, so that texts are read only if someone asks."""

    def __get__(self, cluster: "Cluster | None", owner: type) -> tuple[str, ...]:
        if cluster is None:
            return ()
        if callable(words := vars(cluster)["keywords"]):
            words = vars(cluster)["keywords"] = words()
        return tuple(words)

    def __set__(self, cluster: "Cluster", words: tuple[str, ...] | Callable[[], Any]) -> None:
        vars(cluster)["keywords"] = words


@dataclass(frozen=True, kw_only=True, eq=False)
class Cluster:
    """A published cluster, or a theme. Times are None on a stream without timestamps."""

    id: int
    size: int
    centroid: Floats
    exemplars: tuple[Exemplar, ...]
    first_seen: float | None
    last_seen: float | None
    themes: tuple[int, ...] = ()  # The ids above this one, finest first.
    name: str | None = None  # Given by a person.
    keywords: _Keywords = _Keywords()  # Best first.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"keywords": self.keywords}

    def __repr__(self) -> str:
        exemplars = [exemplar.id for exemplar in self.exemplars]
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Cluster(id={self.id}{name}, size={self.size}, exemplars={exemplars})"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Explanation:
    """Why an item is where it is."""

    id: ItemId
    cluster: int
    copies: int  # Items in the window with this very vector, itself included.
    neighbors: tuple[ItemId, ...]  # Nearest first; the oldest copy stands for each vector.
    distances: tuple[float, ...]
    neighbor_clusters: tuple[int, ...]
    levels: tuple[int, ...]  # Its group at each FINCH level, as in `snapshot.levels`.
    level_sizes: tuple[int, ...]
