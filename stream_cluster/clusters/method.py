"""What a clustering method sees and what it answers.

A method works on *points*: the window's distinct vectors, each in a numbered slot. It sorts them
into *groups*, numbered as it likes. Stable ids, events and `min_cluster_size` are applied
afterwards, from overlap alone, so group numbers mean nothing outside the method.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from stream_cluster.base.types import Array, Floats, Metric, Slots


class Surveyable(Protocol):
    """What a pass over the window needs. Arrays are by slot, and are replaced as they grow."""

    @property
    def metric(self) -> Metric: ...

    @property
    def size(self) -> int:
        """Live points."""

    @property
    def weights(self) -> Slots:
        """Items per point; 0 marks a free slot."""

    @property
    def ranks(self) -> Slots:
        """The place of each point's oldest copy in the stream; -1 marks a free slot."""

    @property
    def turnovers(self) -> float:
        """The items that have left under today's granularity, against those that are here."""

    def take_lists(self, live: Slots) -> tuple[Slots, Floats]:
        """The neighbours and distances of all live points, which the caller may overwrite."""

    def vectors(self, slots: Slots) -> Floats:
        """A copy, at unit length under cosine. A remote call when sharded: ask sparingly."""


class Graph(Surveyable, Protocol):
    """The neighbour graph, read-only."""

    @property
    def neighbors(self) -> Slots:
        """(slots, 16) live points, nearest first, padded with -1. Expiry leaves some short."""

    @property
    def distances(self) -> Floats:
        """(slots, 16): 1 - cosine, or Euclidean distance; padded with infinity."""


class Hints(NamedTuple):
    """Pairs of live points that a person has judged."""

    one: Slots
    other: Slots
    same: Array


class GraphChange(NamedTuple):
    """One batch, as seen after the graph took it in. No slot is both dropped and added."""

    added: Slots
    dropped: Slots  # Unlinked and of weight 0, but `Graph.vectors` still knows them.
    reweighted: Slots  # Earlier points that gained or lost copies.
    touched: Slots  # Earlier points whose neighbour list changed.
    hints: Callable[[], Hints | None] = lambda: None
    urgent: bool = False  # The hints have changed enough to be worth a redraw now.
    ends_pieces: bool = False  # It is the last piece of a batch that was too large to be one.


class Regrouping(NamedTuple):
    """Live points, each at most once, and their groups: small numbers from 0, or -1 for none."""

    slots: Slots
    groups: Slots
