"""Take a large batch in piece by piece, and tell it as one `Update`.

Cluster ids pass on by overlap, and a row is clustered among those around it in the stream. So no
piece may replace more than a quarter of the window, by count or by age.
"""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from stream_cluster.base.results import Reassignment, Update, read_only
from stream_cluster.base.types import ItemId
from stream_cluster.compute.arrays import spans
from stream_cluster.window import Rows, Window

_PIECES_PER_WINDOW = 4
_BLOCK = 16  # Rows whose median time stands for them all, so that a stray makes no cut.


def pieces(rows: Rows, window: Window) -> list[Rows]:
    count, size, cuts = len(rows.ids), window.size, [0]
    if window.max_age is not None and rows.times is not None and count >= 2 * _BLOCK:
        blocks = np.sort(rows.times[: count - count % _BLOCK].reshape(-1, _BLOCK))
        # The stream has reached a time only if no later block goes back behind it.
        times = np.minimum.accumulate(blocks[::-1, _BLOCK // 2])[::-1]
        periods = (times - times[0]) // (window.max_age / _PIECES_PER_WINDOW)
        cuts += (_BLOCK * (np.diff(periods).nonzero()[0] + 1)).tolist()
    most = count
    if size is not None and len(window.items) + count > size:
        most = max(1, size // _PIECES_PER_WINDOW)
    if most >= count and len(cuts) == 1:
        return [rows]
    return [
        rows.part(slice(start + span.start, start + span.stop))
        for start, stop in pairwise([*cuts, count])
        for span in spans(stop - start, most)
    ]


def combined(updates: Sequence[Update]) -> Update:
    """Of the pieces of one batch. A row that has left again keeps the last label that it had."""
    if len(updates) == 1:
        return updates[0]
    labels: dict[ItemId, int] = {}
    moves: dict[ItemId, Reassignment] = {}
    expired: dict[ItemId, None] = {}  # An ordered set.
    for update in updates:
        for item, label in zip(update.ids.tolist(), update.labels.tolist(), strict=True):
            labels[item] = label
            moves.pop(item, None)
            expired.pop(item, None)
        for moved in update.reassignments:
            if moved.id in labels:
                labels[moved.id] = moved.new
            else:
                moves[moved.id] = moves.get(moved.id, moved)._replace(new=moved.new)
        expired.update(dict.fromkeys(update.expired.tolist()))
    ids = np.concatenate([update.ids for update in updates])
    return Update(
        sequence=updates[-1].sequence,
        ids=read_only(ids),
        labels=read_only(np.array([labels[item] for item in ids.tolist()], np.int64)),
        novelty=read_only(np.concatenate([update.novelty for update in updates])),
        reassignments=tuple(moved for moved in moves.values() if moved.old != moved.new),
        removed=updates[-1].removed,
        expired=read_only(np.array(list(expired), ids.dtype)),
        events=tuple(chain.from_iterable(update.events for update in updates)),
    )
