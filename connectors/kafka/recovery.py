"""Starting a service: take over from whoever ran before, and rebuild exactly their state.

Order: load the checkpoint, fence, claim, replay the journal. What can be refused before fencing
is, so that a mistaken start does not bring down a healthy instance.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stream_cluster import Engine
from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.connectors.kafka.claims import Claim, Group
from stream_cluster.connectors.kafka.clients import patiently
from stream_cluster.connectors.kafka.journal_topic import JournalTopic
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.topics import TopicFacts
from stream_cluster.connectors.kafka.transactions import Committer, Receipt, Transaction
from stream_cluster.connectors.service.checkpoints import Saved
from stream_cluster.connectors.service.errors import RecoveryError, StoppedError
from stream_cluster.connectors.service.journal import DamagedJournalError, Entry, read_entries
from stream_cluster.connectors.service.progress import Progress
from stream_cluster.connectors.service.shape import ShapeRule
from stream_cluster.connectors.service.state import RUNTIME_SETTINGS, ServiceState, next_generation
from stream_cluster.state.folder import StateFolder, load_newest

_NEW_GENERATION = (
    "start once with --new-generation, which goes on from the committed offsets with no clusters "
    "and new ids."
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Recovery:
    settings: KafkaSettings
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

    def restart_journal(self, state: ServiceState) -> None:
        """Give a journal that was lost a first entry, for a checkpoint to start from."""
        self.committer.settle()
        patiently(self.committer.take_over)
        self._commit(state, state.close_batch())

    def _take_over(self) -> tuple[Claim | None, Progress]:
        """The claim before this instance's, and how far the group had come."""
        patiently(self.committer.take_over)
        before, read = self.committer.claim, self.facts.read
        at_end = self.settings.start_from == "end"
        offsets = patiently(lambda: self.group.offsets(read.partitions, start_at_end=at_end))
        ids = dict(read.ids)
        if before and before.input_id:
            ids[self.settings.topics.input] = before.input_id
        progress = Progress(
            name=self.settings.name,
            generation=before.generation if before else 0,
            batch=before.batch if before else 0,
            bookmark={"offsets": offsets, "topic_ids": ids},
        )
        self.committer.commit(
            Transaction(progress=progress, journaled=bool(before and before.journaled))
        )
        return before, progress

    def _start_generation(self) -> ServiceState:
        self._refuse_to_forget(patiently(lambda: self.group.claim(settled=False)))
        engine = Engine(**self.settings.engine)  # Holds no shards before its first batch.
        before, progress = self._take_over()
        self._refuse_to_forget(before)  # The other instance ran on until just now.
        progress.generation, progress.batch = next_generation(progress.generation), 0
        state = ServiceState(engine, progress)

        # Batch 0 goes into any journal there is, so that an old state folder sees its end.
        self._commit(state, Entry(progress.to_dict()))
        _log.info("Started generation %d.", progress.generation)
        return state

    def _commit(self, state: ServiceState, entry: Entry) -> None:
        def on_commit(receipt: Receipt) -> None:
            state.journal_offset = receipt.journal_offset or 0

        self.committer.commit(
            Transaction(
                progress=state.progress,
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
        if (rule := ShapeRule(state, settings)).established:  # Else the window gives way.
            pairs |= rule.conflicts()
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
