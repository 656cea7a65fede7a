"""The sink that remembers each row's latest label, on disk so that memory follows the window."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.base.results import Update
from stream_cluster.base.types import NOISE, ItemId
from stream_cluster.connectors.loop import Batch, Outcome

_SET_LABEL = "INSERT OR REPLACE INTO labels VALUES (?, ?)"
_ROWS = "rows CROSS JOIN labels USING (id)"
_CHUNK_ROWS = 50_000


class RowLabels:
    """Rows with one id share its label. An expired item keeps its last; a deleted one has -1."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # A temporary file, gone when it is closed.
        # The id columns have no type, or SQLite would turn "007" into 7.
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;"
            "CREATE TABLE rows (id);"
            "CREATE TABLE labels (id PRIMARY KEY, cluster INTEGER) WITHOUT ROWID;"
        )
        self.rows = 0
        self.deleted = 0

    def close(self) -> None:
        self._database.close()

    def write(self, batch: Batch, outcome: Outcome) -> None:
        if outcome.arrivals is not None:
            ids = outcome.arrivals.ids.tolist()
            with _disk_errors():
                self._database.executemany("INSERT INTO rows VALUES (?)", zip(ids))
            self.rows += len(ids)
        for update in outcome.updates:
            self.apply(update)
        # Not `update.removed`: an item that has already expired can be deleted too.
        with _disk_errors():
            self._database.executemany(
                f"UPDATE labels SET cluster = {NOISE} WHERE id = ?", zip(batch.removals)
            )

    def apply(self, update: Update) -> None:
        arrivals = zip(update.ids.tolist(), update.labels.tolist(), strict=True)
        moves = ((move.id, int(move.new)) for move in update.reassignments)
        with _disk_errors():
            self._database.executemany(_SET_LABEL, arrivals)
            self._database.executemany(_SET_LABEL, moves)
        self.deleted += len(update.removed)

    def in_order(self) -> Iterator[list[tuple[ItemId, int]]]:
        """`(id, cluster)` for every row, a chunk at a time."""
        with _disk_errors():
            found = self._database.execute(f"SELECT id, cluster FROM {_ROWS} ORDER BY rows.rowid")
            while chunk := found.fetchmany(_CHUNK_ROWS):
                yield chunk

    def sizes(self) -> dict[int, int]:
        """Rows in each cluster, largest first."""
        query = f"SELECT cluster, count(*) FROM {_ROWS} GROUP BY 1 ORDER BY 2 DESC, 1"
        with _disk_errors():
            return dict(self._database.execute(query))

    def distinct_ids(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM labels").fetchone()[0])


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StreamClusterError(
            f"Cannot keep the rows' labels in a temporary file: {error}. Free some space, or "
            "point TMPDIR at a folder that has it."
        ) from None
