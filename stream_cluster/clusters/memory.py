"""What is remembered of the clusters besides their members, and what must be forgotten.

Like the partition, it only applies decisions, so a replay remembers the same.
"""

from stream_cluster.base.conversions import objects
from stream_cluster.base.types import Array, ItemId
from stream_cluster.clusters.captions import Captions
from stream_cluster.clusters.history import History
from stream_cluster.clusters.partition import Decisions, Partition
from stream_cluster.window import Rows, Window, WindowChange

_SPARE_SOURCES = 1_000  # Unused ones that may gather before they are looked for.


class Memory:
    def __init__(self, window: Window, partition: Partition) -> None:
        self._window, self._partition = window, partition
        self.captions, self.history = Captions(), History()
        self._quoted: set[ItemId] = set()
        self._sources_in_use = 0

    def restore(self, history: History) -> None:
        self.history = history
        self._quoted = {event.exemplar.id for *_, event in history.events if event.exemplar}

    def forget(self, rows: Rows | None, removals: Array | None, change: WindowChange) -> None:
        """A quote leaves with its item. A keyword leaves on removal, even of an expired item."""
        erased = set() if removals is None else self.captions.erase(removals.tolist())
        gone = set[ItemId]()
        if self._quoted and len(change.left):
            quoted = objects(list(self._quoted)).astype(self._window.no_ids().dtype)
            gone = set(quoted[self._window.find(quoted) < 0].tolist())
            gone |= self._quoted.intersection(() if rows is None else rows.ids.tolist())
            self._quoted -= gone
        if erased or gone:
            self.history = self.history.without(erased, gone)

    def remember(self, decisions: Decisions, sequence: int) -> None:
        """Call it once the partition has applied the decisions."""
        window, partition, captions = self._window, self._partition, self.captions
        events = decisions.events
        captions.follow(events, decisions.keywords, decisions.sources)
        if decisions.themes or any(event.kind in ("expired", "merged") for event in events):
            captions.keep(set(partition.sizes).union(partition.lasting, *partition.themes.values()))
        self._quoted.update(event.exemplar.id for event in events if event.exemplar)
        self.history = self.history.with_events(sequence, window.items_seen, events)
        self.history = self.history.with_sizes(window.items_seen, window.clock, partition.sizes)
        if len(captions.sources) > 2 * self._sources_in_use + _SPARE_SOURCES:
            captions.trim_sources(self.history.keywords())
            self._sources_in_use = len(captions.sources)
