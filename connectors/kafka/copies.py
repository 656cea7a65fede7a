"""A checkpoint as records of the journal topic, so that recovery needs no disk.

The records are sent outside any transaction. They count only once a committed entry names them.
"""

import re
import secrets
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stream_cluster.base.errors import CheckpointError
from stream_cluster.connectors.kafka.clients import Clients, discard
from stream_cluster.connectors.kafka.journal_topic import JournalReader
from stream_cluster.connectors.service.errors import StoppedError
from stream_cluster.connectors.service.journal import COPY_KEY, PART_BYTES, DamagedJournalError
from stream_cluster.connectors.service.progress import Copy
from stream_cluster.state.atomic import locked, remove_partial_folders

_FILE_NAME = re.compile(rb"\w[\w.-]*")
_UNACKNOWLEDGED_RECORDS = 4  # Few, so that transactions get their turn under a quota.


@contextmanager
def scratch_folder(state_dir: Path | None) -> Iterator[Path]:
    """Room for one checkpoint. It is named as a partial one, so what a kill leaves is removed."""
    parent = state_dir or Path(tempfile.gettempdir())
    try:
        remove_partial_folders(parent, "stream-cluster")
        with (
            tempfile.TemporaryDirectory(prefix=".stream-cluster.partial-", dir=parent) as folder,
            locked(Path(folder)),
        ):
            yield Path(folder) / "checkpoint"
    except OSError as error:
        raise CheckpointError(
            f"Cannot put a checkpoint together in {parent}: {error.strerror}. Make room there, or "
            "set --state-dir or TMPDIR."
        ) from error


def upload(
    clients: Clients, topic: str, checkpoint: Path, cancelled: threading.Event
) -> tuple[str, int, int]:
    """The copy's id, the offset after its last record, and its size."""
    id, files = secrets.token_hex(8), sorted(checkpoint.iterdir())
    sent: deque[Any] = deque()

    def records() -> Iterator[tuple[bytes, bytes]]:
        for file in files:
            key = COPY_KEY + f"{id}/{file.name}".encode()
            with file.open("rb") as stream:
                for _ in range(0, max(1, file.stat().st_size), PART_BYTES):
                    if cancelled.is_set():
                        raise StoppedError
                    yield key, stream.read(PART_BYTES)

    producer = clients.producer(linger_ms=5)
    try:
        for key, value in records():
            sent.append(producer.send(topic, value, key, partition=0))
            if len(sent) >= _UNACKNOWLEDGED_RECORDS:
                sent.popleft().get()
        offsets = [future.get().offset for future in sent]
    finally:
        discard(producer)
    return id, max(offsets) + 1, sum(file.stat().st_size for file in files)


def download(journal: JournalReader, copy: Copy, checkpoint: Path, stop: threading.Event) -> None:
    """Write the folder `checkpoint`. Loading it verifies every byte."""
    prefix = COPY_KEY + f"{copy.id}/".encode()
    checkpoint.mkdir()
    journal.seek(copy.journal_offset)
    for _, key, value in journal.read_to(copy.end):
        if stop.is_set():
            raise StoppedError
        if key and key.startswith(prefix):
            if not _FILE_NAME.fullmatch(name := key.removeprefix(prefix)):
                raise DamagedJournalError("it holds a record that no service wrote")
            with (checkpoint / name.decode()).open("ab") as stream:
                stream.write(value or b"")
