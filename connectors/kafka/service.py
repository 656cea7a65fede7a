"""`stream-cluster run`: wire the parts together, and run them until told to stop."""

import logging
import threading
from contextlib import ExitStack, closing
from dataclasses import replace

from stream_cluster.base.errors import ShardLostError
from stream_cluster.connectors.decoding import MessageDecoder
from stream_cluster.connectors.kafka.claims import Group
from stream_cluster.connectors.kafka.clients import Clients, broker_errors
from stream_cluster.connectors.kafka.journal_topic import JournalTopic
from stream_cluster.connectors.kafka.recovery import Recovery
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.kafka.sink import KafkaSink
from stream_cluster.connectors.kafka.source import KafkaSource
from stream_cluster.connectors.kafka.topics import prepare_topics
from stream_cluster.connectors.kafka.transactions import Committer, LostTrackError
from stream_cluster.connectors.kafka.watch import JournalLostError, Watch
from stream_cluster.connectors.loop import process
from stream_cluster.connectors.service.checkpoints import Checkpointer, Saved
from stream_cluster.connectors.service.errors import RecoveryError, StoppedError
from stream_cluster.connectors.service.intake import NewShapeError
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.engine.schedule import ExportSchedule
from stream_cluster.state.folder import StateFolder

_log = logging.getLogger(__name__)


def serve(
    settings: KafkaSettings, clients: Clients, decoder: MessageDecoder, stop: threading.Event
) -> None:
    """Return once `stop` is set and everything read is committed and checkpointed."""
    # The client warns at every retry. It stays above DEBUG, where it logs passwords and data.
    logging.getLogger("kafka").propagate = _log.isEnabledFor(logging.DEBUG)
    monitor = Monitor()
    with ExitStack() as stack, broker_errors(clients.address):
        folder = None
        if settings.state_dir is not None:  # Locked first: a second start must not fence the first.
            folder = stack.enter_context(closing(StateFolder(settings.state_dir)))
        if settings.metrics_port is not None:
            stack.enter_context(monitor.serving(settings.metrics_host, settings.metrics_port))
        facts = prepare_topics(clients, settings)
        group = Group(clients, settings.name, settings.topics.input)
        committer = Committer(clients, group, settings, facts, monitor, stop)
        stack.callback(committer.close)
        recovery = Recovery(
            settings=settings,
            folder=folder,
            facts=facts,
            group=group,
            journal=JournalTopic(clients, settings.topics.journal),
            committer=committer,
            stop=stop,
        )
        while not stop.is_set():
            try:
                _recover_and_run(recovery, clients, decoder, monitor)
                break
            except StoppedError:
                break
            except (ShardLostError, LostTrackError) as error:
                _log.error("Dropping the state in memory and recovering: %s", error)
                monitor.recovering()
                committer.settle()
                stop.wait(1)
                recovery = replace(
                    recovery,
                    settings=replace(settings, new_generation=False),
                    facts=prepare_topics(clients, settings),  # Partitions may have been added.
                )
    _log.info("Stopped.")


def _recover_and_run(
    recovery: Recovery, clients: Clients, decoder: MessageDecoder, monitor: Monitor
) -> None:
    settings, committer, facts = recovery.settings, recovery.committer, recovery.facts
    state, loaded = recovery.run()
    with ExitStack() as stack:
        stack.callback(lambda: state.engine.close())
        checkpointer = _checkpointer(recovery, state, loaded, monitor)
        if checkpointer is not None:
            stack.callback(checkpointer.wait)
        exports = _exports(settings, state, monitor)
        if exports is not None:
            stack.callback(exports.close, final=False)
        watch = stack.enter_context(closing(Watch(clients, settings, facts, state, checkpointer)))
        source = KafkaSource(
            clients,
            decoder,
            state,
            settings,
            facts.read,
            watch,
            monitor,
            recovery.stop,
            lambda: committer.most_messages,
        )
        stack.callback(source.close)
        sink = KafkaSink(
            committer, state, checkpointer, exports, settings, facts.dead_letter_bytes, monitor
        )
        monitor.in_touch()
        _log.info("Ready: clustering %s into %s.", settings.topics.input, settings.topics.output)

        try:
            _process(state, source, sink, exports)
        except JournalLostError as loss:
            recovery.restart_journal(state)
            if checkpointer is not None:
                checkpointer.wait()
            _checkpointer(recovery, state, None, monitor)
            raise RecoveryError(
                f"The journal {settings.topics.journal} {loss}. The clusters were saved from "
                "memory. Check whether the other topics lost messages too, then start again."
            ) from None

        committer.settle()
        _log.info("Stopping: batch %d was the last.", state.progress.batch)
        monitor.report_dead_letters()
        if checkpointer is not None:
            checkpointer.save_now()
        if exports is not None:
            exports.close(final=True)
        if source.intake.blockage and not recovery.stop.is_set():
            raise RecoveryError(source.intake.blockage)
        if source.intake.in_doubt:
            _log.warning("Messages of another shape are left unread, until more follow them.")


def _process(
    state: ServiceState, source: KafkaSource, sink: KafkaSink, exports: ExportSchedule | None
) -> None:
    while True:
        try:
            return process(state.engine, source, sink)
        except StoppedError:
            return None
        except NewShapeError:
            _log.warning("Most messages differ in shape from the first few, which are now dropped.")
            state.drop_window()
            if exports is not None:
                exports.engine = state.engine


def _checkpointer(
    recovery: Recovery, state: ServiceState, loaded: Saved | None, monitor: Monitor
) -> Checkpointer | None:
    if recovery.folder is None:
        _log.warning("Without --state-dir, a restart goes on with no clusters and new ids.")
        return None
    checkpointer = Checkpointer(
        recovery.folder, state, loaded, recovery.settings, monitor, recovery.journal.trim
    )
    if loaded is None:
        checkpointer.save_now()  # Nothing is published that could not be recovered.
    else:
        monitor.checkpointed(loaded.path.stat().st_mtime)
    return checkpointer


def _exports(
    settings: KafkaSettings, state: ServiceState, monitor: Monitor
) -> ExportSchedule | None:
    if settings.export_dir is None:
        return None
    return ExportSchedule(
        state.engine,
        settings.export_dir,
        on_error=lambda _: monitor.export_failures.inc(),
        **settings.export,
    )
