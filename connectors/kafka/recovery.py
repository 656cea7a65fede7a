"""Starting a service: take over from whoever ran before, and rebuild exactly their state.

Order: load the checkpoint, fence, claim, replay the journal. What can be refused before fencing
is, so that a mistaken start does not bring down a healthy instance.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stream_cluster import Engine
from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.connectors.kafka.claims import Claim, Group
from stream_cluster.connectors.kafka.journal_topic import JournalTopic
from stream_cluster.connectors.kafka.topics import TopicFacts
from stream_cluster.connectors.kafka.transactions import Committer, Receipt, Transaction
from stream_cluster.connectors.service.checkpoints import Saved
from stream_cluster.connectors.service.errors import RecoveryError
from stream_cluster.connectors.service.journal import DamagedJournalError, Entry, read_entries
from stream_cluster.connectors.service.progress import Offsets, Progress
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.state import RUNTIME_SETTINGS, ServiceState
from stream_cluster.state.folder import StateFolder, load_newest

_NEW_GENERATION = (
    "start once with --new-generation, which goes on from the committed offsets with no clusters "
    "and new ids."
)

_log = logging.getLogger(__name__)


class StoppedError(Exception):
    """A signal came before recovery was done, so there is nothing to save."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Recovery:
    settings: ServiceSettings
    folder: StateFolder | None
    facts: TopicFacts
    group: Group
    journal: JournalTopic
    committer: Committer
    stop: threading.Event

    def run(self) -> tuple[ServiceState, Saved | None]:
        """The committed state, and the checkpoint that it came from unless it is new."""
        if self.folder is None or self.settings.new_generation or not self.folder.checkpoints():
            return self._start_generation(), None
        state, saved = self._load(self.folder)
        try:
            self._check_settings(state)
            self._replay(state, saved)
            self._adopt_settings(state)
        except BaseException:
            state.engine.close()
            raise
        return state, saved

    def _take_over(self) -> tuple[Claim | None, Offsets]:
        self.committer.take_over()
        before = self.committer.claim
        at_end = self.settings.start_from == "end"
        offsets = self.group.offsets(self.facts.partitions, start_at_end=at_end)
        generation, batch, journaled = before[2:] if before else (0, 0, False)
        self.committer.commit(
            Transaction(offsets=offsets, generation=generation, batch=batch, journaled=journaled)
        )
        return before, offsets

    def _start_generation(self) -> ServiceState:
        self._refuse_to_forget(self.group.claim(settled=False))
        engine = Engine(**self.settings.engine)  # Holds no shards before its first batch.
        before, offsets = self._take_over()
        self._refuse_to_forget(before)  # The other instance ran on until just now.
        generation = max(time.time_ns() // 1_000_000, before.generation + 1 if before else 0)
        progress = Progress(
            name=self.settings.name,
            generation=generation,
            offsets=offsets,
            topic_ids=dict(self.facts.ids),
        )
        state = ServiceState(engine, progress)

        # Batch 0 goes into any journal there is, so that an old state folder sees its end.
        self._commit(state, Entry(progress.to_dict()))
        _log.info("Started generation %d.", generation)
        return state

    def _commit(self, state: ServiceState, entry: Entry) -> None:
        def on_commit(receipt: Receipt) -> None:
            state.journal_offset = receipt.journal_offset or 0

        self.committer.commit(
            Transaction(
                offsets=state.progress.offsets,
                generation=state.progress.generation,
                batch=state.progress.batch,
                journaled=self.folder is not None,
                journal=entry.records() if self.facts.has_journal else [],
                on_commit=on_commit,
            )
        )

    def _refuse_to_forget(self, claim: Claim | None) -> None:
        """Ids that were promised to last must not be dropped by a missing volume or flag."""
        if self.settings.new_generation:
            return
        batch = claim.batch if claim is not None and claim.journaled else 0
        try:
            batch = batch or (self.journal.last_batch() if self.facts.has_journal else 0)
        except DamagedJournalError as fault:
            raise RecoveryError(
                f"{self.settings.topics.journal} is not a journal: {fault}. Choose another --name."
            ) from None
        if batch:
            where = self.settings.state_dir
            lack = f"{where} holds no checkpoint" if where else "no --state-dir was given"
            raise RecoveryError(
                f"{self.settings.name} has published {batch} batch(es) that it can recover, but "
                f"{lack}. Give its state folder or a recent copy; or {_NEW_GENERATION}"
            )

    def _load(self, folder: StateFolder) -> tuple[ServiceState, Saved]:
        def load(path: Path) -> tuple[ServiceState, Saved]:
            state = ServiceState.load(path, self.settings.engine)
            return state, Saved(path, state.progress.batch, state.journal_offset)

        try:
            return load_newest(folder.path, load)
        except CheckpointError as error:
            raise RecoveryError(
                f"No checkpoint in {folder.path} can be loaded. {error} If there is none, "
                f"{_NEW_GENERATION}"
            ) from error

    def _check_settings(self, state: ServiceState) -> None:
        settings, progress = self.settings, state.progress
        if progress.name != settings.name:
            raise InputError(
                f"{settings.state_dir} belongs to the service {progress.name}, and this one is "
                f"{settings.name}. Give each its own --state-dir, or use the same --name."
            )
        pairs = {"metric": (state.engine.get_params()["metric"], settings.engine["metric"])}
        if settings.model and progress.model:
            pairs["model"] = progress.model, settings.model
        if settings.dimension and state.recorder.dimension and progress.on_trial is None:
            pairs["dimension"] = state.recorder.dimension, settings.dimension
        for key, (was, given) in pairs.items():
            if was != given:
                raise InputError(
                    f"--{key} is {given!r}, but the clusters in "
                    f"{settings.state_dir} were made with {was!r}. Set it back; or "
                    f"{_NEW_GENERATION}"
                )

    def _adopt_settings(self, state: ServiceState) -> None:
        stored = state.engine.get_params()
        changed = {
            key: value
            for key, value in self.settings.engine.items()
            if value != stored[key] and key not in RUNTIME_SETTINGS
        }
        for key, value in changed.items():
            _log.warning("Changing %s from %r to %r. Cluster ids stay.", key, stored[key], value)
        if changed:
            self._commit(state, state.reconfigure(changed))

    def _replay(self, state: ServiceState, saved: Saved) -> None:
        try:
            self.journal.check_reaches_back(saved.journal_offset)
            before, _ = self._take_over()
            with closing(self.journal.records_from(saved.journal_offset)) as records:
                replayed = state.replay(self._until_stopped(read_entries(records)))
            progress = state.progress
            if before and (before.generation, before.batch) > (progress.generation, progress.batch):
                raise DamagedJournalError(
                    f"it ends at batch {progress.batch} of generation {progress.generation}, but "
                    f"batch {before.batch} of generation {before.generation} was committed"
                )
        except DamagedJournalError as fault:
            raise RecoveryError(
                f"The journal {self.settings.topics.journal} cannot bring {saved.path} up to date: "
                f"{fault}. Give a newer copy of the state folder; or {_NEW_GENERATION}"
            ) from None
        self._check_settings(state)  # The journal may have fixed the model or the dimension.
        _log.info(
            "Recovered generation %d at batch %d, from %s and %d journal entries.",
            *(progress.generation, progress.batch, saved.path.name, replayed),
        )

    def _until_stopped(self, entries: Iterator[tuple[int, Entry]]) -> Iterator[tuple[int, Entry]]:
        for entry in entries:
            if self.stop.is_set():
                raise StoppedError
            yield entry
