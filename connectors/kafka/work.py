"""The elected replica's turn: take over, cluster the input, and hand over.

Order: fence whoever worked before, read the journal to its end, and only then commit. From the
fencing on nobody else can commit, and if somebody fences this replica, it commits nothing more.
"""

import logging
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any

from kafka.errors import KafkaError

from stream_cluster.connectors.kafka.clients import BrokerError, patiently
from stream_cluster.connectors.kafka.copier import Copier, CopyError
from stream_cluster.connectors.kafka.election import Election
from stream_cluster.connectors.kafka.journal_topic import JournalReader
from stream_cluster.connectors.kafka.recovery import check_settings
from stream_cluster.connectors.kafka.replica import Replica
from stream_cluster.connectors.kafka.sink import KafkaSink
from stream_cluster.connectors.kafka.source import KafkaSource
from stream_cluster.connectors.kafka.standby import Follower
from stream_cluster.connectors.kafka.topics import prepare_topics
from stream_cluster.connectors.kafka.transactions import Committer
from stream_cluster.connectors.kafka.watch import JournalLostError, Watch
from stream_cluster.connectors.loop import is_redrawing
from stream_cluster.connectors.service.admission import StreamBatch
from stream_cluster.connectors.service.checkpoints import Checkpointer
from stream_cluster.connectors.service.errors import RecoveryError, StoppedError
from stream_cluster.connectors.service.exports import Exports
from stream_cluster.connectors.service.journal import DamagedJournalError
from stream_cluster.connectors.service.progress import Progress
from stream_cluster.connectors.service.state import RUNTIME_SETTINGS, ServiceState, next_generation

_REDRAW_POLL_SECONDS = 0.05

_log = logging.getLogger(__name__)


class Work:
    def __init__(
        self,
        replica: Replica,
        state: ServiceState,
        checkpointer: Checkpointer | None,
        election: Election,
    ) -> None:
        self._replica, self._settings, self._state = replica, replica.settings, state
        self._checkpointer, self._election = checkpointer, election
        # Afresh, as partitions may have been added while it stood by.
        self._facts = prepare_topics(replica.clients, replica.settings)
        self._committer = Committer(replica, self._facts, election.won)
        self._copier = Copier(replica, self._committer, state)

    def run(self, follower: Follower | None, journal: JournalReader) -> None:
        """Without a follower, it begins a new generation."""
        with closing(self._committer), closing(self._copier):
            patiently(self._committer.take_over)
            if follower is not None:
                follower.reach(self._committer.claim)
                check_settings(self._state, self._settings)
            if self._state.has_begun:
                self._adopt_settings()
            else:
                self._begin_generation(journal)
            if self._state.progress.copy is None:  # A journal of format 1 has none.
                self._copier.renew()
            self._replica.committed.show(self._state)
            try:
                self._cluster()
            except JournalLostError as loss:
                self._save_from_memory()
                raise RecoveryError(
                    f"The journal {self._settings.topics.journal} {loss}. The clusters were saved "
                    "from memory. Check whether the other topics lost messages too, then start "
                    "again."
                ) from None
            except RecoveryError:  # To one that slept through a takeover, much seems lost.
                with suppress(KafkaError, BrokerError):
                    self._committer.check_not_succeeded()
                raise

    def _cluster(self) -> None:
        replica, state, committer = self._replica, self._state, self._committer
        topics, monitor = self._settings.topics, replica.monitor
        with ExitStack() as stack:
            exports = Exports(self._settings, state, monitor)
            stack.callback(exports.close, final=False)
            watch = Watch(replica.clients, self._settings, self._facts, state)
            stack.callback(watch.close)
            source = KafkaSource(
                replica, state, self._facts.read, watch, lambda: committer.most_messages
            )
            stack.callback(source.close)
            sink = KafkaSink(replica, committer, state, self._facts.dead_letter_bytes)
            monitor.working()
            _log.info("Ready: clustering %s into %s.", topics.input, topics.output)

            with suppress(StoppedError):
                for batch in source:
                    sink.write(batch)
                    self._tend(exports)
                self._land_redraws(sink)
                committer.settle()
                if not replica.stop.is_set():
                    self._copier.finish()
            committer.settle()
            self._election.close()  # First, so that a standby need not wait for this one's disk.
            monitor.recovering()
            _log.info("Stopping: batch %d was the last.", state.progress.batch)
            monitor.report_dead_letters()
            self._save_now()
            exports.close(final=True)
            if source.intake.blockage and not replica.stop.is_set():
                raise RecoveryError(source.intake.blockage)
            if source.intake.in_doubt:
                _log.warning("Messages of another shape are left unread, until more follow them.")

    def _land_redraws(self, sink: KafkaSink) -> None:
        """At the end of the input. It goes on committing, and a signal ends the wait."""
        replica, state = self._replica, self._state
        while not replica.stop.is_set() and is_redrawing(state.engines):
            replica.stop.wait(_REDRAW_POLL_SECONDS)
            sink.write(StreamBatch(bookmark=state.progress.bookmark))
            replica.monitor.observe(state)

    def _tend(self, exports: Exports) -> None:
        """What is stored waits for the commit, so it shows no label that a crash takes back."""
        self._copier.tend()
        if self._checkpointer is not None and self._checkpointer.due():
            self._committer.settle()
            self._checkpointer.begin()
        if exports.due():
            self._committer.settle()
            exports.poll()
        self._replica.monitor.observe(self._state)

    def _begin_generation(self, journal: JournalReader) -> None:
        settings, read, before = self._settings, self._facts.read, self._committer.claim
        last: dict[str, Any] = {}  # The journal outlives the group's offsets, which expire.
        with suppress(DamagedJournalError):
            last = found[1].progress if (found := journal.last_entry()) else {}
        offsets = patiently(
            lambda: self._replica.group.offsets(
                read.partitions, last.get("offsets", {}), start_at_end=settings.start_from == "end"
            )
        )
        ids = read.ids | last.get("topic_ids", {})
        if before and before.input_id:
            ids[settings.topics.input] = before.input_id
        previous = max(before.generation if before else 0, last.get("generation", 0))
        progress = Progress(
            name=settings.name,
            generation=next_generation(previous),
            bookmark={"offsets": offsets, "topic_ids": ids},
        )
        self._committer.record(self._state, self._state.begin_generation(progress))
        self._replica.settings = replace(settings, new_generation=False)
        _log.info("Started generation %d.", progress.generation)
        self._save_now()

    def _adopt_settings(self) -> None:
        stored = self._state.engines.get_params()
        changed = {
            key: value
            for key, value in self._settings.engine.items()
            if value != stored[key] and key not in RUNTIME_SETTINGS
        }
        for key, value in changed.items():
            _log.warning("Changing %s from %r to %r. Cluster ids stay.", key, stored[key], value)
        if changed:
            self._committer.record(self._state, self._state.reconfigure(changed))

    def _save_from_memory(self) -> None:
        self._committer.settle()
        patiently(self._committer.take_over)
        try:
            self._copier.renew()
        except (CopyError, StoppedError):  # The folder is then the only place that holds it.
            self._save_now()
            raise
        self._save_now()

    def _save_now(self) -> None:
        if self._checkpointer is not None:
            self._checkpointer.save_now()
