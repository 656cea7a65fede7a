"""A space's *weight*: an estimate of the memory that it takes, cheap enough for every change.

Arrays keep the size that they once had, so what has left a space still takes room, its *slack*,
until the space is rebuilt.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array
from stream_cluster.engine.core import Core
from stream_cluster.window import Rows

# Fitted to resident memory, for spaces of 1 to 10,000 items of 8 to 4,096 dimensions.
SPACE_BYTES = 80_000
_ITEM_BYTES = 1_500  # Its neighbour lists, its rows in tables and its share of the clusters.
_SKETCH_AND_INDEX = 0.3  # As a share of the vector.
_EVENT_BYTES = 500
_FEWEST_EVENTS = 20  # Beyond these and one for each item, the oldest are slack.
_HOLE_ROWS = 192  # Of vectors that have left, which even the smallest store lets lie.
_MOST_ERROR = 1 / 32  # Of the weight, before the ids and metadata are measured again.


class Weight(NamedTuple):
    needed: int = 0
    slack: int = 0
    texts: int = 0  # The part of `needed` that is ids and metadata.


def batch_weight(rows: Rows) -> int:
    fixed = len(rows.ids) * _item_bytes(rows.vectors.shape[1])
    return fixed + sum(_text_sizes(rows.ids, rows.metadata))


def kept_events(core: Core) -> int:
    return max(_FEWEST_EVENTS, len(core.window.items))


class Scale:
    """Weighs one engine. Ids and metadata are measured whole only now and then."""

    def __init__(self, core: Core) -> None:
        self._items = self._most_items = len(core.window.items)
        self._seen, self._left = core.window.items_seen, 0
        self.measure(core)

    def measure(self, core: Core) -> None:
        items = core.window.items
        rows = items.rows()
        sizes = _text_sizes(items.ids[rows], items.metadata[rows])
        self._texts, self._longest, self._error = sum(sizes), max(sizes, default=0), 0

    def add(self, rows: Rows | None) -> None:
        if rows is not None and (sizes := _text_sizes(rows.ids, rows.metadata)):
            self._texts += sum(sizes)
            self._longest = max(self._longest, *sizes)

    def add_at_most(self, size: int) -> None:
        self._texts += size
        self._error += size

    def weigh(self, core: Core) -> Weight:
        window = core.window
        items, seen, dimension = len(window.items), window.items_seen, window.dimension or 0
        left = seen - self._seen + self._items - items
        self._items, self._seen, self._most_items = items, seen, max(self._most_items, items)
        self._left += left
        self._error += left * self._longest

        events, item_bytes = len(core.memory.history.events), _item_bytes(dimension)
        kept = min(events, kept_events(core))
        needed = SPACE_BYTES + items * item_bytes + kept * _EVENT_BYTES
        if self._error > _MOST_ERROR * (needed + self._texts):
            self.measure(core)
        slack = (
            (self._most_items - items) * (item_bytes - 4 * dimension)
            + min(self._left, _HOLE_ROWS) * 4 * dimension
            + (events - kept) * _EVENT_BYTES
        )
        return Weight(needed + self._texts, slack, self._texts)


def oldest_beyond(core: Core, weight: int) -> int:
    """How many of its oldest items a space must lose to weigh no more than this."""
    items = core.window.items
    newest = items.rows()[::-1]
    sizes = _text_sizes(items.ids[newest], items.metadata[newest]) or [0] * len(newest)
    counts = np.arange(1, len(newest) + 1)
    events = np.minimum(np.maximum(counts, _FEWEST_EVENTS), len(core.memory.history.events))
    fixed = counts * _item_bytes(core.window.dimension or 0) + events * _EVENT_BYTES
    return int(np.count_nonzero(SPACE_BYTES + fixed + np.cumsum(sizes) > weight))


def _item_bytes(dimension: int) -> int:
    return _ITEM_BYTES + int(4 * dimension * (1 + _SKETCH_AND_INDEX))


def _text_sizes(ids: Array, metadata: Array | None) -> list[int]:
    """Of each row's id and packed metadata; or nothing, if there are neither."""
    kept = [] if metadata is None else [len(packed or b"") for packed in metadata.tolist()]
    if ids.dtype != object:
        return kept
    texts = list(map(str.__sizeof__, ids.tolist()))
    return [a + b for a, b in zip(texts, kept, strict=True)] if kept else texts
