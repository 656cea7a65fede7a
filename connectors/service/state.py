"""Everything a service must rebuild after a crash: the engines, and how far it has come."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stream_cluster.base.errors import CheckpointError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors import loop
from stream_cluster.connectors.service.journal import DamagedJournalError, Entry
from stream_cluster.connectors.service.progress import Copy, Progress
from stream_cluster.engine.spaces.engines import Engines, load_engines, new_engines

# These say how the engine runs, not what it decides, so the journal need not know them.
RUNTIME_SETTINGS = ("n_jobs", "shards", "ray_address")

_ENTRY_BYTES = 500  # About what an entry takes beside its changes.


def next_generation(previous: int) -> int:
    return max(time.time_ns() // 1_000_000, previous + 1)


class Learnt(NamedTuple):
    """What a space's messages have shown. `Progress` holds it for a stream without spaces."""

    model: str | None = None
    key_mismatches: int = 0


class ServiceState:
    def __init__(self, engines: Engines, progress: Progress, journal_offset: int = -1) -> None:
        self.engines = engines
        engines.record()
        self.progress = progress
        self.journal_offset = journal_offset  # Where the last committed batch's entry begins.
        self.emptied = False  # Whether the window was dropped since the last batch.
        # Too many for `progress`, which every entry repeats, so an entry holds only the news.
        self._learnt: dict[str, Learnt] = {}
        self._newly_learnt: dict[str, Learnt] = {}

    @classmethod
    def load(cls, checkpoint: Path, engine_settings: dict[str, Any]) -> "ServiceState":
        engines, extra = load_engines(checkpoint, **_runtime(engine_settings))
        if "service" not in extra:
            engines.close()
            raise CheckpointError(f"{checkpoint} was written by engine.save(), not by a service.")
        stored = dict(extra["service"])
        offset, models = stored.pop("journal_offset"), stored.pop("space_models", {})
        counts = stored.pop("space_key_mismatches", {})
        state = cls(engines, Progress.from_dict(stored), offset)
        state._note({s: (models.get(s), counts.get(s, 0)) for s in models.keys() | counts.keys()})
        return state

    @property
    def has_begun(self) -> bool:
        """False until a first generation is started, here or by another replica."""
        return self.progress.generation > 0

    def learnt(self, space: SpaceName) -> Learnt:
        if space is None:
            return Learnt(self.progress.model, self.progress.key_mismatches)
        return self._learnt.get(space, Learnt())

    def model(self, space: SpaceName) -> str | None:
        return self.learnt(space).model

    def set_model(self, space: SpaceName, model: str | None) -> None:
        self.learn(space, self.learnt(space)._replace(model=model))

    def learn(self, space: SpaceName, learnt: Learnt) -> None:
        if space is None:
            self.progress.model, self.progress.key_mismatches = learnt
        elif learnt != self.learnt(space):
            self._newly_learnt[space] = learnt
            self._note({space: learnt})

    def capture(self) -> Callable[[Path], None]:
        """A function that writes the present state, on any thread. Call just after a commit."""
        more = {
            "journal_offset": self.journal_offset,
            "written_at": time.time(),
            "space_models": {s: model for s, (model, _) in self._learnt.items() if model},
            "space_key_mismatches": {s: count for s, (_, count) in self._learnt.items() if count},
        }
        return self.engines.capture({"service": self.progress.to_dict() | more}).write

    def begin_generation(self, progress: Progress) -> Entry:
        """Batch 0, which holds all that it takes to make these engines. They must be empty."""
        self.progress = progress
        settings = {k: v for k, v in self.engines.get_params().items() if k not in RUNTIME_SETTINGS}
        return Entry(progress.to_dict(), settings=settings, spaced=self.engines.spaced)

    def written(self, offset: int) -> None:
        """The last batch's entry is committed, at `offset`."""
        self.journal_offset = offset
        if self.progress.batch == 0:
            self.progress.copy = Copy(batch=0, journal_offset=offset, made_at=time.time())

    def apply(
        self, batches: Mapping[SpaceName, loop.Batch], bookmark: dict[str, Any]
    ) -> tuple[dict[SpaceName, loop.Outcome], Entry | None]:
        """Make one batch's changes and count it. There is no entry if nothing happened."""
        progress = self.progress
        with self.engines.lock():
            outcomes = loop.apply(self.engines, batches)
            moved = any(
                value and value != progress.bookmark.get(k) for k, value in bookmark.items()
            )
            changed = any(outcome.updates for outcome in outcomes.values())
            if not (moved or changed or self.emptied):
                return outcomes, None
            progress.bookmark = bookmark
            for space, batch in batches.items():
                progress.items += 0 if batch.vectors is None else len(batch.vectors)
                if len(batch.removals):
                    progress.removed_at = progress.batch + 1
                if batch.drop and outcomes[space].updates:
                    progress.dropped_at = progress.batch + 1
                    self.learn(space, Learnt())
            return outcomes, self.close_batch()

    def drop_window(self) -> None:
        """Make way for another shape. Cluster ids start over, so used ones end the generation."""
        progress = self.progress
        if self.engines.facts(None).next_id:
            progress.generation = next_generation(progress.generation)
        progress.dropped_items, progress.model = progress.items, None
        self.emptied = True
        self._replace_engines(self.engines.spaced, self.engines.get_params())

    def reconfigure(self, settings: dict[str, Any]) -> Entry:
        """Change engine settings, as a batch of its own, so that a replay changes them here too."""
        with self.engines.lock():
            self.engines.check_room(settings)
            self.engines.set_params(**settings)
            return replace(self.close_batch(), settings=settings)

    def close_batch(self) -> Entry:
        """Count one more batch, and say what it changed."""
        changes, learnt, self._newly_learnt = self.engines.drain(), self._newly_learnt, {}
        self.progress.batch += 1
        self.progress.journal_bytes += len(changes) + _ENTRY_BYTES
        emptied, self.emptied = self.emptied, False
        return Entry(self.progress.to_dict(), changes, emptied, learnt=learnt)

    def replay(self, entries: Iterable[tuple[int, Entry]]) -> int:
        """Catch up from the checkpoint; return how many batches that took.

        The first entry must be the checkpoint's own, which proves that this is its journal.
        """
        rest, count = iter(entries), 0
        if self.has_begun:
            offset, own = next(rest, (0, None))
            self._check_next(own, self.progress.batch)
            assert own is not None
            self._reach(offset, own)
        for offset, entry in rest:
            self.follow(offset, entry)
            count += 1
        return count

    def follow(self, offset: int, entry: Entry) -> None:
        """Make the changes of the next batch, which another process decided."""
        if entry.spaced is not None:
            runtime = _runtime(self.engines.get_params())
            self._replace_engines(entry.spaced, (entry.settings or {}) | runtime)
        elif not self.has_begun and entry.progress["batch"] == 0:
            return  # In format 1, a start that published nothing.
        else:
            self._check_next(entry, self.progress.batch + 1)
            if entry.emptied:
                self._replace_engines(self.engines.spaced, self.engines.get_params())
            if entry.settings:
                self.engines.set_params(**entry.settings)
            if entry.changes:
                self.engines.replay(entry.changes)
            self._note(entry.learnt)
        self._reach(offset, entry)

    def _check_next(self, entry: Entry | None, batch: int) -> None:
        ours = self.progress.generation
        if entry and self.has_begun and entry.progress["generation"] != ours and not entry.emptied:
            raise DamagedJournalError(
                f"it goes on with generation {entry.progress['generation']}, and the checkpoint "
                f"belongs to {ours}"
            )
        if entry is None or entry.progress["batch"] != batch or not self.has_begun:
            raise DamagedJournalError(f"batch {batch if self.has_begun else 0} is missing")

    def _reach(self, offset: int, entry: Entry) -> None:
        self.progress, self.journal_offset = Progress.from_dict(entry.progress), offset
        if entry.spaced is not None:
            self.written(offset)

    def _note(self, news: Mapping[str, Any]) -> None:
        for space, values in news.items():
            self._learnt[space] = Learnt(*values)
            if self._learnt[space] == Learnt():  # Nothing stays of a dropped space's name.
                del self._learnt[space]

    def _replace_engines(self, spaced: bool, settings: dict[str, Any]) -> None:
        self.engines.close()
        self.engines, self._learnt = new_engines(spaced, **settings), {}
        self.engines.record()


def _runtime(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in RUNTIME_SETTINGS if key in settings}
