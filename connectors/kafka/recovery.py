"""Rebuilding the committed state: from the state folder if that can be done, else from Kafka.

It writes nothing and fences nobody, so a mistaken start does not bring down a healthy replica.
"""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path

from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.connectors.kafka.claims import Claim
from stream_cluster.connectors.kafka.copies import download, scratch_folder
from stream_cluster.connectors.kafka.journal_topic import JournalReader
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.standby import Follower
from stream_cluster.connectors.service.checkpoints import Saved
from stream_cluster.connectors.service.errors import RecoveryError
from stream_cluster.connectors.service.journal import DamagedJournalError
from stream_cluster.connectors.service.progress import Copy, Progress
from stream_cluster.connectors.service.shape import ShapeRule
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.engine.spaces.engines import new_engines
from stream_cluster.state.folder import StateFolder, load_newest

_NEW_GENERATION = (
    "start once with --new-generation, which goes on from the committed offsets with no clusters "
    "and new ids."
)

_log = logging.getLogger(__name__)


def blank_state(settings: KafkaSettings, journal_offset: int = -1) -> ServiceState:
    engines = new_engines(settings.spaced, **settings.engine)
    return ServiceState(engines, Progress(name=settings.name, generation=0), journal_offset)


def check_settings(state: ServiceState, settings: KafkaSettings) -> None:
    if state.engines.spaced != settings.spaced:
        made = "with" if state.engines.spaced else "without"
        raise InputError(
            f"The clusters of {settings.name} were made {made} spaces (--space-field or "
            f"--space-header). Set that back; or {_NEW_GENERATION}"
        )
    state.engines.check_room(settings.engine)
    pairs = {"metric": (state.engines.get_params()["metric"], settings.engine["metric"])}
    if (rule := ShapeRule(state, settings)).established:  # Else the window gives way.
        pairs |= rule.conflicts()
    for key, (was, given) in pairs.items():
        if was != given:
            raise InputError(
                f"--{key} is {given!r}, but the clusters of {settings.name} were made with "
                f"{was!r}. Set it back; or {_NEW_GENERATION}"
            )


@dataclass(frozen=True, slots=True, kw_only=True)
class Recovery:
    settings: KafkaSettings
    folder: StateFolder | None
    journal: JournalReader
    claim: Claim | None  # Read before the journal, which therefore reaches it.
    stop: threading.Event

    def run(self) -> tuple[Follower, Saved | None]:
        """A follower at the journal's end, and the folder's checkpoint if it began with one."""
        topic, unusable = self.settings.topics.journal, None
        if self.folder is not None and self.folder.checkpoints():
            try:
                state, saved = load_newest(self.folder.path, self._load)
                return self._caught_up(state, saved.path.name), saved
            except CheckpointError as error:
                unusable = f"No checkpoint in {self.folder.path} can be loaded. {error}"
            except DamagedJournalError as fault:
                unusable = f"The journal {topic} cannot bring {saved.path} up to date: {fault}."
        try:
            return self._from_kafka(unusable), None
        except DamagedJournalError as fault:
            raise RecoveryError(
                f"The journal {topic} cannot restore {self.settings.name}: {fault}. If another "
                f"program uses that topic, choose another --name. Otherwise give a recent state "
                f"folder; or {_NEW_GENERATION}"
            ) from None

    def _load(self, path: Path) -> tuple[ServiceState, Saved]:
        settings = self.settings
        state = ServiceState.load(path, settings.engine)
        if state.progress.name != settings.name:
            state.engines.close()
            raise InputError(
                f"{settings.state_dir} belongs to the service {state.progress.name}, and this one "
                f"is {settings.name}. Give each its own --state-dir, or use the same --name."
            )
        return state, Saved(path, state.progress.batch, state.journal_offset)

    def _from_kafka(self, unusable: str | None) -> Follower:
        while True:
            first = self.journal.first()
            try:
                offset, copy = self._newest_copy(unusable)
                if copy is None or copy.id is None:
                    state = blank_state(self.settings, copy.journal_offset if copy else offset)
                else:
                    state = self._downloaded(copy)
                return self._caught_up(state, "Kafka")
            except DamagedJournalError:
                if self.journal.first() == first:
                    raise
                _log.info("The journal was trimmed meanwhile. Taking its newer copy.")

    def _newest_copy(self, unusable: str | None) -> tuple[int, Copy | None]:
        """The last entry's offset, and the copy that it names. Without one, nothing is to lose."""
        offset, entry = self.journal.last_entry() or (-1, None)
        progress = Progress.from_dict(entry.progress) if entry else None
        if entry and progress and (progress.copy or entry.spaced is not None):
            if unusable:
                _log.warning("%s Recovering from Kafka.", unusable)
            return offset, progress.copy
        if unusable:
            raise RecoveryError(
                f"{unusable} Kafka holds no copy of the state. Give a newer copy of the state "
                f"folder; or {_NEW_GENERATION}"
            )
        if progress and progress.batch:
            raise RecoveryError(
                f"{self.settings.name} was run by a release that kept its state only in its state "
                f"folder. Start once with that --state-dir; or {_NEW_GENERATION}"
            )
        if self.claim and self.claim.promises_ids:
            raise DamagedJournalError(
                f"batch {self.claim.batch} was committed, so it was deleted or cut short"
            )
        return offset, None

    def _downloaded(self, copy: Copy) -> ServiceState:
        with scratch_folder(self.settings.state_dir) as checkpoint:
            download(self.journal, copy, checkpoint, self.stop)
            try:
                return ServiceState.load(checkpoint, self.settings.engine)
            except CheckpointError as error:
                raise DamagedJournalError(f"its copy cannot be loaded ({error})") from error

    def _caught_up(self, state: ServiceState, origin: str) -> Follower:
        try:
            follower = Follower(self.journal, state, self.stop)
            replayed = follower.start()
            follower.reach(self.claim)
            check_settings(state, self.settings)
        except BaseException:
            state.engines.close()
            raise
        if state.has_begun:
            _log.info(
                "Recovered generation %d at batch %d, from %s and %d journal entries.",
                *(state.progress.generation, state.progress.batch, origin, replayed),
            )
        return follower
