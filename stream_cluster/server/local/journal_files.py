"""The journal, as files in the state folder. An entry is on the disk before anyone hears of it.

    journal-000000000042    what followed batch 42, which a checkpoint holds

A file opens with an entry for its own batch that has no changes. So a checkpoint needs no earlier
file, and items that left before it are in none that it needs. A record is a header (the key's
length, the value's, their CRC-32C, and the CRC-32C of those three), the key and the value.
"""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from crc32c import crc32c

from stream_cluster.base.errors import CheckpointError
from stream_cluster.connectors.service.journal import (
    DamagedJournalError,
    Entry,
    PartKey,
    read_entries,
)
from stream_cluster.connectors.service.progress import Progress
from stream_cluster.state.atomic import sync

_NAME = re.compile(r"journal-(\d{12})")
_FIELDS = struct.Struct("<III")
_HEADER_BYTES = _FIELDS.size + 4


class JournalFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: BinaryIO | None = None

    def starts(self) -> list[int]:
        names = (_NAME.fullmatch(path.name) for path in self._folder.iterdir())
        return sorted(int(name[1]) for name in names if name)

    def has_changes(self) -> bool:
        return any(self.starts()) or any(entry.changes for _, entry in self.entries_from(0))

    def entries_from(self, batch: int) -> Iterator[tuple[int, Entry]]:
        """That of `batch` and all later ones. The end of an interrupted write is cut off."""
        starts = [start for start in self.starts() if start >= batch]
        for start in starts:
            records = _records(self._path(start), start, is_last=start == starts[-1])
            for number, (_, entry) in enumerate(read_entries(records)):
                if number or start == starts[0]:
                    yield start, entry

    def begin_file(self, progress: Progress) -> None:
        """Go on in a file that starts at the present batch."""
        self.close()
        path = self._path(progress.batch)
        draft = path.with_name("journal-draft")
        try:
            self._file = draft.open("wb", buffering=0)
            self.append(Entry(progress.to_dict()))
            self.close()
            draft.replace(path)
            sync(self._folder)
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise self._unwritable(error) from error

    def append(self, entry: Entry) -> None:
        assert self._file is not None
        try:
            for key, value in entry.records():
                fields = _FIELDS.pack(len(key), len(value), crc32c(value, crc32c(key)))
                rest = memoryview(b"".join([fields, _checksum(fields), key, value]))
                while rest:
                    rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise self._unwritable(error) from error

    def trim(self, batch: float) -> None:
        """Delete what a checkpoint of `batch` does not need."""
        for start in self.starts():
            if start < batch:
                self._path(start).unlink()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _path(self, start: int) -> Path:
        return self._folder / f"journal-{start:012d}"

    def _unwritable(self, error: OSError) -> CheckpointError:
        return CheckpointError(
            f"Cannot write the journal in {self._folder}: {error.strerror or error}. All that was "
            "acknowledged is safe. Make room there, and start again."
        )


def _checksum(fields: bytes) -> bytes:
    return crc32c(fields).to_bytes(4, "little")


def _records(path: Path, start: int, *, is_last: bool) -> Iterator[tuple[int, bytes, bytes]]:
    """Those of whole entries."""
    parts, whole = [], 0
    with path.open("rb") as file:
        while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES:
            fields = header[: _FIELDS.size]
            key_bytes, value_bytes, checksum = _FIELDS.unpack(fields)
            is_sound = header[_FIELDS.size :] == _checksum(fields)
            if is_sound:
                key, value = file.read(key_bytes), file.read(value_bytes)
                if len(key) + len(value) < key_bytes + value_bytes:
                    break
                is_sound, header = crc32c(value, crc32c(key)) == checksum, value[-_HEADER_BYTES:]
            if not is_sound:
                # A power cut can leave zeros in place of the last blocks. All else is damage.
                if header.endswith(bytes(4)) and not file.read().strip(b"\0"):
                    break
                raise DamagedJournalError(f"{path.name} is damaged after byte {whole:,}")
            parts.append((start, key, value))
            if len(parts) == PartKey.parse(key).parts:
                yield from parts
                parts, whole = [], file.tell()
    if whole < path.stat().st_size:
        if not is_last:
            raise DamagedJournalError(f"{path.name} is cut off after byte {whole:,}")
        os.truncate(path, whole)
    if is_last:
        sync(path)  # What a killed process wrote may not have reached the disk yet.
