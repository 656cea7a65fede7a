"""Everything a service must rebuild after a crash: the engine, and how far it has come."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from stream_cluster import Engine
from stream_cluster.base.errors import CheckpointError
from stream_cluster.connectors.service.journal import DamagedJournalError, Entry
from stream_cluster.connectors.service.progress import Progress

# These say how the engine runs, not what it decides, so the journal need not know them.
RUNTIME_SETTINGS = ("n_jobs", "shards", "ray_address")


def next_generation(previous: int) -> int:
    return max(time.time_ns() // 1_000_000, previous + 1)


class ServiceState:
    def __init__(self, engine: Engine, progress: Progress, journal_offset: int = -1) -> None:
        self.engine = engine
        engine.internal.record()
        self.progress = progress
        self.journal_offset = journal_offset  # Where the last committed batch's entry begins.
        self.emptied = False  # Whether the window was dropped since the last batch.

    @classmethod
    def load(cls, checkpoint: Path, engine_settings: dict[str, Any]) -> "ServiceState":
        runtime = {key: engine_settings[key] for key in RUNTIME_SETTINGS if key in engine_settings}
        engine, extra = Engine.load_with_extra(checkpoint, **runtime)
        if "service" not in extra:
            engine.close()
            raise CheckpointError(f"{checkpoint} was written by engine.save(), not by a service.")
        stored = extra["service"]
        return cls(engine, Progress.from_dict(stored), stored["journal_offset"])

    def capture(self) -> Callable[[Path], None]:
        """A function that writes the present state, on any thread. Call just after a commit."""
        place = {"journal_offset": self.journal_offset, "written_at": time.time()}
        return self.engine.internal.capture({"service": self.progress.to_dict() | place}).write

    def drop_window(self) -> None:
        """Make way for another shape. Cluster ids start over, so used ones end the generation."""
        progress = self.progress
        if self.engine.snapshot().contents().events:
            progress.generation = next_generation(progress.generation)
        progress.dropped_items, progress.model = progress.items, None
        self._empty_engine()
        self.emptied = True

    def reconfigure(self, settings: dict[str, Any]) -> Entry:
        """Change engine settings, as a batch of its own, so that a replay changes them here too."""
        self.engine.set_params(**settings)
        return replace(self.close_batch(), settings=settings)

    def close_batch(self) -> Entry:
        """Count one more batch, and say what it changed."""
        self.progress.batch += 1
        emptied, self.emptied = self.emptied, False
        return Entry(self.progress.to_dict(), self.engine.internal.drain(), emptied)

    def replay(self, entries: Iterable[tuple[int, Entry]]) -> int:
        """Catch up from the checkpoint; return how many batches that took.

        The first entry must be the checkpoint's own, which proves that this is its journal.
        """
        start = expected = self.progress.batch
        for offset, entry in entries:
            progress = Progress.from_dict(entry.progress)
            if progress.generation != self.progress.generation and not entry.emptied:
                raise DamagedJournalError(
                    f"it goes on with generation {progress.generation}, and the checkpoint "
                    f"belongs to {self.progress.generation}"
                )
            if progress.batch != expected:
                break
            if expected > start:
                self._apply(entry)
            self.progress, self.journal_offset = progress, offset
            expected += 1
        else:
            if expected > start:
                return self.progress.batch - start
        raise DamagedJournalError(f"batch {expected} is missing")

    def _apply(self, entry: Entry) -> None:
        if entry.emptied:
            self._empty_engine()
        if entry.settings:
            self.engine.set_params(**entry.settings)
        if entry.changes:
            self.engine.internal.replay(entry.changes)

    def _empty_engine(self) -> None:
        settings = self.engine.get_params()
        self.engine.close()
        self.engine = Engine(**settings)
        self.engine.internal.record()
