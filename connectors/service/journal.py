"""Journal entries: what each batch did, cut into records of a size that any log accepts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import msgpack

from stream_cluster.connectors.service.errors import RecoveryError

FORMAT = 2
PART_BYTES = 900_000
COPY_KEY = b"copy/"  # Begins the keys of a checkpoint's records, which lie among the entries.

Record: TypeAlias = tuple[int, bytes | None, bytes | None]  # Offset, key and value.


class DamagedJournalError(RecoveryError):
    """The records do not add up to whole entries."""


class PartKey(NamedTuple):
    generation: int
    batch: int
    part: int
    parts: int

    @classmethod
    def parse(cls, key: bytes | None) -> "PartKey":
        try:
            return cls(*map(int, (key or b"").split(b"/")))
        except (TypeError, ValueError):
            raise DamagedJournalError("it holds a record that no service wrote") from None


@dataclass(frozen=True, slots=True)
class Entry:
    progress: dict[str, Any]  # After the batch.
    changes: bytes = b""  # The engine's accepted operations and decisions.
    emptied: bool = False  # The changes apply to a new, empty engine.
    settings: dict[str, Any] | None = None  # Engine settings that change with this batch.
    spaced: bool | None = None  # Only in batch 0, whose `settings` are all of them.
    learnt: dict[str, Any] = field(default_factory=dict)  # By space, where it changed.

    def records(self) -> list[tuple[bytes, bytes]]:
        content = msgpack.packb(
            {
                "format": FORMAT,
                "progress": self.progress,
                "emptied": self.emptied,
                "settings": self.settings,
                "spaced": self.spaced,
                "learnt": self.learnt,
                "changes": self.changes,
            }
        )
        starts = range(0, len(content), PART_BYTES)
        prefix = f"{self.progress['generation']}/{self.progress['batch']}"
        return [
            (f"{prefix}/{part}/{len(starts)}".encode(), content[start : start + PART_BYTES])
            for part, start in enumerate(starts)
        ]


class Joiner:
    """Joins records into entries, as they come."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._first, self._offset = PartKey(0, 0, 0, 0), 0

    def entries(self, records: Iterable[Record]) -> Iterator[tuple[int, Entry]]:
        """The entries that these records complete, each with its first record's offset."""
        for offset, key, value in records:
            if key and key.startswith(COPY_KEY):
                continue
            place = PartKey.parse(key)
            if not self._parts:
                self._first, self._offset = place._replace(part=0), offset
            if place != self._first._replace(part=len(self._parts)):
                raise DamagedJournalError(f"a part of batch {self._first.batch} is missing")
            self._parts.append(value or b"")
            if len(self._parts) == place.parts:
                content, self._parts = b"".join(self._parts), []
                yield self._offset, _unpack(content, place.batch)

    def check_whole(self) -> None:
        if self._parts:
            raise DamagedJournalError(f"the end of batch {self._first.batch} is missing")


def read_entries(records: Iterable[Record]) -> Iterator[tuple[int, Entry]]:
    joiner = Joiner()
    yield from joiner.entries(records)
    joiner.check_whole()


def _unpack(content: bytes, batch: int) -> Entry:
    try:
        stored = msgpack.unpackb(content, strict_map_key=False)
        if stored["format"] > FORMAT:
            raise RecoveryError(
                f"Batch {batch} of the journal has format {stored['format']}, newer than this "
                f"release can read ({FORMAT}). Upgrade stream-cluster."
            )
        always = {key: stored[key] for key in ("progress", "changes", "emptied", "settings")}
        return Entry(**always, spaced=stored.get("spaced"), learnt=stored.get("learnt", {}))
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedJournalError(f"batch {batch} cannot be read") from error
