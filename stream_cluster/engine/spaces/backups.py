"""The driver's copy of each space on an actor: a packed engine, and the changes made since.

It is a temporary file without a name, so the driver's memory does not follow the items.
"""

import sqlite3
from itertools import groupby

_PART_BYTES = 64 << 20  # SQLite holds a gigabyte in a value at most.


class Backups:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;"
            "CREATE TABLE parts (space BLOB, entry INTEGER, data BLOB);"
            "CREATE INDEX by_space ON parts (space);"
        )
        self._entries = 0

    def add(self, name: str, entry: bytes) -> None:
        self._entries += 1
        for start in range(0, len(entry), _PART_BYTES):
            row = name.encode(), self._entries, entry[start : start + _PART_BYTES]
            self._database.execute("INSERT INTO parts VALUES (?, ?, ?)", row)

    def erase(self, name: str) -> None:
        self._database.execute("DELETE FROM parts WHERE space = ?", [name.encode()])

    def entries(self, name: str) -> list[bytes]:
        query = "SELECT entry, data FROM parts WHERE space = ? ORDER BY rowid"
        entries = groupby(self._database.execute(query, [name.encode()]), lambda row: row[0])
        return [b"".join(data for _, data in parts) for _, parts in entries]

    def close(self) -> None:
        self._database.close()
