"""Journal entries: what each batch did, cut into records of a size that any log accepts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack

from stream_cluster.connectors.service.errors import RecoveryError

FORMAT = 1
PART_BYTES = 900_000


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

    def records(self) -> list[tuple[bytes, bytes]]:
        content = msgpack.packb(
            {
                "format": FORMAT,
                "progress": self.progress,
                "emptied": self.emptied,
                "settings": self.settings,
                "changes": self.changes,
            }
        )
        starts = range(0, len(content), PART_BYTES)
        prefix = f"{self.progress['generation']}/{self.progress['batch']}"
        return [
            (f"{prefix}/{part}/{len(starts)}".encode(), content[start : start + PART_BYTES])
            for part, start in enumerate(starts)
        ]


def read_entries(
    records: Iterable[tuple[int, bytes | None, bytes | None]],
) -> Iterator[tuple[int, Entry]]:
    """Join (offset, key, value) records into entries, each with its first record's offset."""
    parts: list[bytes] = []
    for offset, key, value in records:
        place = PartKey.parse(key)
        if not parts:
            first, first_offset = place._replace(part=0), offset
        if place != first._replace(part=len(parts)):
            raise DamagedJournalError(f"a part of batch {first.batch} is missing")
        parts.append(value or b"")
        if len(parts) == first.parts:
            yield first_offset, _unpack(b"".join(parts), first.batch)
            parts = []
    if parts:
        raise DamagedJournalError(f"the end of batch {first.batch} is missing")


def _unpack(content: bytes, batch: int) -> Entry:
    try:
        stored = msgpack.unpackb(content, strict_map_key=False)
        if stored["format"] > FORMAT:
            raise RecoveryError(
                f"Batch {batch} of the journal has format {stored['format']}, newer than this "
                f"release can read ({FORMAT}). Upgrade stream-cluster."
            )
        return Entry(stored["progress"], stored["changes"], stored["emptied"], stored["settings"])
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedJournalError(f"batch {batch} cannot be read") from error
