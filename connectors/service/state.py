"""Everything a service must rebuild after a crash: the engine, and how far it has come."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stream_cluster import Engine
from stream_cluster.base.errors import CheckpointError
from stream_cluster.connectors.service.journal import DamagedJournalError, Entry
from stream_cluster.connectors.service.progress import Progress
from stream_cluster.engine.recording import Recorder

# These say how the engine runs, not what it decides, so the journal need not know them.
RUNTIME_SETTINGS = ("n_jobs", "shards", "ray_address")


class ServiceState:
    def __init__(self, engine: Engine, progress: Progress, journal_offset: int = -1) -> None:
        self.engine = engine
        self.recorder = Recorder(engine)
        self.progress = progress
        self.journal_offset = journal_offset  # Where the last committed batch's entry begins.
        self._emptied = False
        self._folder: Path | None = None  # The state folder that it was loaded from.

    @classmethod
    def load(cls, checkpoint: Path, engine_settings: dict[str, Any]) -> "ServiceState":
        runtime = {key: engine_settings[key] for key in RUNTIME_SETTINGS if key in engine_settings}
        engine, extra = Recorder.load(checkpoint, **runtime)
        if "service" not in extra:
            engine.close()
            raise CheckpointError(f"{checkpoint} was written by engine.save(), not by a service.")
        stored = extra["service"]
        state = cls(engine, Progress.from_dict(stored), stored["journal_offset"])
        state._folder = checkpoint.parent
        return state

    def capture(self) -> Callable[[Path], None]:
        """A function that writes the present state, on any thread. Call just after a commit."""
        place = {"journal_offset": self.journal_offset, "written_at": time.time()}
        return self.recorder.capture({"service": self.progress.to_dict() | place}).write

    def empty_engine(self) -> None:
        """Drop the few items on trial, whose shape was outvoted. No cluster was ever born."""
        settings = self.engine.get_params()
        self.engine.close()
        self.engine = Engine(**settings)
        self.recorder = Recorder(self.engine)
        self.progress.on_trial, self.progress.model = 0, None
        self._emptied = True

    def reconfigure(self, settings: dict[str, Any]) -> Entry:
        """Change engine settings, as a batch of its own, so that a replay changes them here too."""
        self._reload_with(settings)
        return replace(self.close_batch(), settings=settings)

    def close_batch(self) -> Entry:
        """Count one more batch, and say what it changed."""
        self.progress.batch += 1
        emptied, self._emptied = self._emptied, False
        return Entry(self.progress.to_dict(), self.recorder.drain(), emptied)

    def replay(self, entries: Iterable[tuple[int, Entry]]) -> int:
        """Catch up from the checkpoint; return how many batches that took.

        The first entry must be the checkpoint's own, which proves that this is its journal.
        """
        generation, start = self.progress.generation, self.progress.batch
        expected = start
        for offset, entry in entries:
            progress = Progress.from_dict(entry.progress)
            if progress.generation != generation:
                raise DamagedJournalError(
                    f"it goes on with generation {progress.generation}, and the checkpoint "
                    f"belongs to {generation}"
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
            self.empty_engine()
            self._emptied = False
        if entry.settings:
            self._reload_with(entry.settings)
        if entry.changes:
            self.recorder.replay(entry.changes)

    def _reload_with(self, settings: dict[str, Any]) -> None:
        # Named as a partial folder, which the next start removes if this one is killed.
        with TemporaryDirectory(prefix=".settings.partial-", dir=self._folder) as scratch:
            checkpoint, before = Path(scratch) / "checkpoint", self.engine.get_params()
            self.engine.save(checkpoint)
            self.engine.close()
            runtime = {key: before[key] for key in RUNTIME_SETTINGS}
            self.engine = Engine.load(checkpoint, **runtime, **settings)
        self.recorder = Recorder(self.engine)
