"""Each row's latest label, on disk so that memory follows the window."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.base.results import Update
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import NOISE, ItemId
from stream_cluster.connectors.files.batches import FileBatch
from stream_cluster.connectors.loop import Outcome

_SET_LABEL = "INSERT OR REPLACE INTO labels VALUES (?, ?, ?)"
_ROWS = "rows CROSS JOIN labels USING (space, id)"
_CHUNK_ROWS = 50_000


class RowLabels:
    """Rows with one id share its label. An expired item keeps its last; a deleted one has -1."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # A temporary file, gone when it is closed.
        # The id columns have no type, or SQLite would turn "007" into 7.
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;"
            "CREATE TABLE rows (position INTEGER PRIMARY KEY, space INTEGER, id);"
            "CREATE TABLE labels (space INTEGER, id, cluster INTEGER, PRIMARY KEY (space, id))"
            " WITHOUT ROWID;"
        )
        self._numbers: dict[SpaceName, int] = {}
        self.rows = 0
        self.deleted = 0

    def close(self) -> None:
        self._database.close()

    def write(self, space: SpaceName, batch: FileBatch | None, outcome: Outcome) -> None:
        number = repeat(self._number(space))
        if batch is not None and outcome.arrivals is not None:
            rows = zip(batch.positions, number, outcome.arrivals.ids.tolist(), strict=False)
            with _disk_errors():
                self._database.executemany("INSERT INTO rows VALUES (?, ?, ?)", rows)
            self.rows += len(batch.positions)
        for update in outcome.updates:
            self.apply(space, update)
        # Not `update.removed`: an item that has already expired can be deleted too.
        with _disk_errors():
            self._database.executemany(
                f"UPDATE labels SET cluster = {NOISE} WHERE space = ? AND id = ?",
                zip(number, () if batch is None else batch.removals, strict=False),
            )

    def apply(self, space: SpaceName, update: Update) -> None:
        number = self._number(space)
        arrivals = zip(repeat(number), update.ids.tolist(), update.labels.tolist(), strict=False)
        moves = ((number, move.id, int(move.new)) for move in update.reassignments)
        with _disk_errors():
            self._database.executemany(_SET_LABEL, arrivals)
            self._database.executemany(_SET_LABEL, moves)
        self.deleted += len(update.removed)

    def in_order(self) -> Iterator[list[tuple[SpaceName, ItemId, int]]]:
        """`(space, id, cluster)` for every row, a chunk at a time."""
        query, names = f"SELECT space, id, cluster FROM {_ROWS} ORDER BY position", [*self._numbers]
        with _disk_errors():
            found = self._database.execute(query)
            while chunk := found.fetchmany(_CHUNK_ROWS):
                yield [(names[number], id, cluster) for number, id, cluster in chunk]

    def sizes(self) -> dict[tuple[SpaceName, int], int]:
        """Rows in each space's clusters, largest first."""
        query = f"SELECT space, cluster, count(*) FROM {_ROWS} GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"
        names = [*self._numbers]
        with _disk_errors():
            return {(names[n], cluster): size for n, cluster, size in self._database.execute(query)}

    def distinct_ids(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM labels").fetchone()[0])

    def _number(self, space: SpaceName) -> int:
        return self._numbers.setdefault(space, len(self._numbers))


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StreamClusterError(
            f"Cannot keep the rows' labels in a temporary file: {error}. Free some space, or "
            "point TMPDIR at a folder that has it."
        ) from None
