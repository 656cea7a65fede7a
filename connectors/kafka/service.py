"""`stream-cluster run`: one replica, until it is told to stop.

It recovers the committed state, rehearses if another works, joins the group, stands by until it is
elected, and then works. Whenever its memory cannot be trusted, it leaves the group and begins
again. So every member of the group is warm.
"""

import logging
import os
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, closing

from kafka.errors import RetriableError

from stream_cluster.base.errors import InputError, ShardLostError
from stream_cluster.compute.workers import thread_count
from stream_cluster.connectors.decoding import MessageDecoder
from stream_cluster.connectors.decoding.embedding import Embedder
from stream_cluster.connectors.kafka import fetching, sending
from stream_cluster.connectors.kafka.candidacy import Candidacy
from stream_cluster.connectors.kafka.claims import Claim, Offsets
from stream_cluster.connectors.kafka.clients import (
    Clients,
    UnreachableError,
    broker_errors,
    in_background,
    patiently,
)
from stream_cluster.connectors.kafka.election import Election
from stream_cluster.connectors.kafka.feed import CorrectionSender
from stream_cluster.connectors.kafka.helper import ChildHelper, Helper, HelperLostError
from stream_cluster.connectors.kafka.journal_topic import JournalReader
from stream_cluster.connectors.kafka.recovery import Recovery, blank_state
from stream_cluster.connectors.kafka.replica import Replica
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.standby import Follower
from stream_cluster.connectors.kafka.topics import TopicFacts, prepare_topics
from stream_cluster.connectors.kafka.transactions import LostTrackError
from stream_cluster.connectors.kafka.work import Work
from stream_cluster.connectors.service.checkpoints import Checkpointer
from stream_cluster.connectors.service.committed import Committed, Frontend
from stream_cluster.connectors.service.errors import FencedError, StoppedError
from stream_cluster.connectors.service.journal import DamagedJournalError
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.state.folder import StateFolder

_LOOK_SECONDS = 1.0

_log = logging.getLogger(__name__)


def serve(
    settings: KafkaSettings,
    clients: Clients,
    decoder: MessageDecoder,
    stop: threading.Event,
    embedder: Embedder | None = None,
    frontend: Frontend | None = None,
) -> None:
    """Return once `stop` is set and everything read is committed and checkpointed."""
    # The client warns at every retry. It stays above DEBUG, where it logs passwords and data.
    logging.getLogger("kafka").propagate = _log.isEnabledFor(logging.DEBUG)
    monitor, committed = Monitor(), Committed()
    with ExitStack() as stack, broker_errors(clients.address):
        folder = None
        if settings.state_dir is not None:
            folder = stack.enter_context(closing(StateFolder(settings.state_dir)))
        if settings.metrics_port is not None:
            stack.enter_context(monitor.serving(settings.metrics_host, settings.metrics_port))
        if frontend is not None:
            sender = CorrectionSender(clients, settings.topics.corrections)
            stack.callback(sender.close)
            stack.enter_context(frontend(committed, monitor, sender.send))
        reads, sends = (
            stack.enter_context(closing(_helper(settings, module.__name__)))
            for module in (fetching, sending)
        )
        replica = Replica(
            settings, clients, decoder, embedder, folder, monitor, committed, stop, reads, sends
        )
        while not stop.is_set():
            try:
                _live(replica)
                break
            except StoppedError:
                break
            except FencedError:
                _log.warning("Another replica has taken over. Becoming a standby.")
            except DamagedJournalError as fault:
                _log.warning("Cannot follow the journal, as %s. Recovering again.", fault)
            except (ShardLostError, LostTrackError, HelperLostError) as error:
                _log.error("Dropping the state in memory and recovering: %s", error)
                stop.wait(1)
            except (RetriableError, UnreachableError) as error:
                if not replica.has_joined:
                    raise
                _log.warning("Waiting for the broker. %s", error)
                stop.wait(1)
    _log.info("Stopped.")


def _helper(settings: KafkaSettings, module: str) -> Helper:
    can_pass_pipes = os.name == "posix"
    has_cores = thread_count(settings.engine["n_jobs"]) > 1
    return ChildHelper(module) if can_pass_pipes and has_cores else Helper()


def _live(replica: Replica) -> None:
    """The life of one state in memory."""
    settings, clients, monitor = replica.settings, replica.clients, replica.monitor
    facts = prepare_topics(clients, settings)
    with ExitStack() as stack:
        journal = stack.enter_context(closing(JournalReader(clients, settings.topics.journal)))
        if settings.new_generation:
            follower, loaded, state = None, None, blank_state(settings)
        else:
            claim = patiently(lambda: replica.group.claim(settled=False))
            follower, loaded = Recovery(
                settings=settings,
                folder=replica.folder,
                journal=journal,
                claim=claim,
                stop=replica.stop,
            ).run()
            state = follower.state
        stack.callback(lambda: state.engines.close())
        checkpointer = None
        if replica.folder is not None:
            checkpointer = Checkpointer(replica.folder, state, loaded, settings, monitor)
            stack.callback(checkpointer.wait)
        if loaded is not None:
            monitor.checkpointed(loaded.path.stat().st_mtime)
        stack.callback(replica.committed.show, None)
        stack.callback(monitor.recovering)
        candidacy = stack.enter_context(closing(Candidacy(replica)))
        replica.has_joined = True

        if election := _stand_by(replica, facts, follower, checkpointer, candidacy):
            replica.reading.revive()
            replica.sending.revive()
            Work(replica, state, checkpointer, election).run(follower, journal)
        else:
            candidacy.close()
            if checkpointer is not None and state.has_begun:
                checkpointer.save_now()


def _stand_by(
    replica: Replica,
    facts: TopicFacts,
    follower: Follower | None,
    checkpointer: Checkpointer | None,
    candidacy: Candidacy,
) -> Election | None:
    """The election, if this replica won it before it had to stop."""
    settings, monitor, stop = replica.settings, replica.monitor, replica.stop
    other = _OtherReplica(replica, facts)
    if follower is not None:
        replica.committed.show(follower.state)
        monitor.standing_by()
    while not stop.is_set():
        if election := candidacy.won():
            return election
        if follower is None:
            if other.is_working():
                raise InputError(
                    f"--new-generation would drop the clusters of {settings.name}, and another "
                    "replica is working on them. Stop every replica, and pass it to one."
                )
            stop.wait(0.05)
            continue
        follower.step(monitor, replica.committed.advance, is_warm=candidacy.is_warm)
        monitor.observe(state := follower.state)
        state.engines.check_room(settings.engine)  # Now, and not when it is needed.
        if checkpointer is not None and state.has_begun and checkpointer.due():
            checkpointer.begin()
        if other.is_working() and settings.stop_at_end and other.has_answered_all(state):
            break
        if other.is_working():  # The two may have begun together.
            candidacy.warm_up()
    return None


class _OtherReplica:
    """Tells one that works from one that was killed and still has its place in the group."""

    def __init__(self, replica: Replica, facts: TopicFacts) -> None:
        self._group, self._name = replica.group, replica.settings.name
        self._claim: Future[Claim | None] | None = None
        self._seen: set[Claim | None] = set()
        self._next_look = time.monotonic() + _LOOK_SECONDS
        self._ends: Offsets = {}
        if replica.settings.stop_at_end:
            self._ends = patiently(lambda: self._group.ends(facts.read.partitions))

    def is_working(self) -> bool:
        if self._claim is not None and self._claim.done():
            if self._claim.exception() is None:
                self._seen.add(self._claim.result())
            self._claim, self._next_look = None, time.monotonic() + _LOOK_SECONDS
            if len(self._seen) > 1:
                _log.info("Standing by: another replica of %s is working.", self._name)
        if len(self._seen) < 2 and self._claim is None and time.monotonic() >= self._next_look:
            self._claim = in_background(lambda: self._group.claim(settled=False))
        return len(self._seen) > 1

    def has_answered_all(self, state: ServiceState) -> bool:
        offsets = state.progress.bookmark.get("offsets", {})
        return all(
            offsets.get(topic, {}).get(partition, 0) >= end
            for topic, ends in self._ends.items()
            for partition, end in ends.items()
        )
