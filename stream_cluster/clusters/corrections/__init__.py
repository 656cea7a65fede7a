"""A person's corrections, laid over the method's groups.

`requests` checks a correction and enters it in the `ledger`, the only state that is saved.
`overlay` turns the ledger into shown groups, and `questions` picks what to ask next.
"""

from typing import Any

from stream_cluster.base.types import ItemId, Slots
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.overlay import Overlay
from stream_cluster.clusters.corrections.questions import choose
from stream_cluster.clusters.corrections.requests import Requests
from stream_cluster.clusters.method import Graph, GraphChange, Regrouping
from stream_cluster.clusters.partition import Partition
from stream_cluster.compute.arrays import NO_SLOTS
from stream_cluster.window import Window, WindowChange


class Corrections:
    def __init__(self, window: Window, partition: Partition) -> None:
        self._partition, self._ledger = partition, Ledger(window)
        self._requests = Requests(window, partition, self._ledger)
        self._overlay: Overlay | None = None

    def __bool__(self) -> bool:
        """Whether shown groups may differ from the method's."""
        return bool(self._ledger) or self._overlay is not None

    @property
    def exempt(self) -> Slots:
        """Shown groups that min_cluster_size does not apply to."""
        return NO_SLOTS if self._overlay is None else self._overlay.exempt

    def check(self, request: dict[str, Any]) -> dict[str, Any]:
        """Refuse a request, or turn it into a msgpack-able record. Changes nothing."""
        return self._requests.check(request)

    def apply(self, record: dict[str, Any]) -> None:
        """Deterministic: also runs on replay."""
        self._requests.apply(record)

    def lapse(self, change: WindowChange) -> None:
        """Deterministic: after every change of the window, also on replay."""
        if self:
            self._ledger.lapse(change)

    def overlay(self, graph: Graph, moves: Regrouping, change: GraphChange | None) -> Regrouping:
        """The shown groups of `moves.slots` and of any other point whose shown group changes.

        `partition.groups` already holds `moves`. When `change` is None, `moves` lists every live
        point and every cache must be rebuilt: after a load, a replay or a refresh.
        """
        if change is None:
            self._overlay = None
        if not self:
            return moves
        if self._overlay is None:
            self._overlay = Overlay(self._ledger, self._partition.groups)
        shown = self._overlay.update(graph, moves, change)
        if not self._ledger:  # The last correction has just gone, and `shown` undoes it.
            self._overlay = None
        return shown

    def questions(self, graph: Graph, count: int) -> list[tuple[ItemId, ItemId]]:
        if count == 0 or graph.size < 2:
            return []
        self._ledger.reserve()
        pairs = choose(graph, self._partition.labels, self._ledger, count)
        ids = self._ledger.ids_of(pairs.ravel())
        return list(zip(ids[::2], ids[1::2], strict=True))

    def record(self) -> dict[str, Any]:
        return self._ledger.record()

    def restore(self, record: dict[str, Any]) -> None:
        self._ledger.restore(record)
