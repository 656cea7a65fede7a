"""`stream-cluster serve`: wire the parts together, and run them until told to stop."""

import logging
import threading
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from stream_cluster.base.errors import ShardLostError
from stream_cluster.connectors.decoding import Layout, RecordDecoder
from stream_cluster.connectors.decoding.embedding import embedder_for
from stream_cluster.connectors.service.checkpoints import Checkpointer
from stream_cluster.connectors.service.committed import Committed
from stream_cluster.connectors.service.exports import Exports
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.server.access import Access
from stream_cluster.server.backend import Backend
from stream_cluster.server.listening import listening
from stream_cluster.server.local.journal_files import JournalFiles
from stream_cluster.server.local.recovery import open_folder, recover
from stream_cluster.server.local.writer import Inbox, Writer
from stream_cluster.state.folder import StateFolder

_IDLE_SECONDS = 0.1

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LocalService:
    settings: ServiceSettings
    layout: Layout
    access: Access
    port: int
    given: Collection[str] = ()  # The engine's settings that replace the stored ones.
    seed: Path | None = None  # A checkpoint for an empty state folder to start from.

    def run(self, stop: threading.Event) -> None:
        """Return once `stop` is set and all that was acknowledged is checkpointed."""
        settings, inbox = self.settings, Inbox()
        assert settings.state_dir is not None
        RecordDecoder(self.layout)  # Refuses bad flags now, and not at every request.
        backend = Backend(
            committed=Committed(),
            monitor=(monitor := Monitor()),
            layout=self.layout,
            embedder=embedder_for(self.layout),
            submit=inbox.submit,
        )
        with ExitStack() as stack:
            address = stack.enter_context(listening(backend, self.access, self.port))
            if settings.metrics_port is not None:
                stack.enter_context(monitor.serving(settings.metrics_host, settings.metrics_port))
            folder = stack.enter_context(closing(open_folder(settings.state_dir)))
            while not stop.is_set():
                try:
                    self._recover_and_run(settings, folder, backend, inbox, address, stop)
                except ShardLostError as error:
                    _log.error("Dropping the state in memory and recovering: %s", error)
                    monitor.recovering()
                    settings = replace(settings, new_generation=False)
                    stop.wait(1)
        _log.info("Stopped.")

    def _recover_and_run(
        self,
        settings: ServiceSettings,
        folder: StateFolder,
        backend: Backend,
        inbox: Inbox,
        address: str,
        stop: threading.Event,
    ) -> None:
        monitor, committed = backend.monitor, backend.committed
        with ExitStack() as stack:
            journal = stack.enter_context(closing(JournalFiles(folder.path)))
            state, loaded = recover(
                folder,
                journal,
                settings,
                given=self.given,
                seed=self.seed,
            )
            engines = stack.enter_context(closing(state.engines))
            settings = replace(settings, engine=engines.get_params())
            field, kept = (
                settings.engine["text_field"],
                (self.layout.embed_field, *self.layout.keep),
            )
            if field is not None and field not in kept:
                _log.warning("New items will have no text: pass --text-field %s again.", field)
            checkpointer = Checkpointer(folder, state, loaded, settings, monitor, journal.trim)
            stack.callback(checkpointer.wait)
            if loaded is None:
                checkpointer.save_now()  # Nothing is acknowledged that could not be recovered.
            else:
                monitor.checkpointed(loaded.path.stat().st_mtime)
            exports = Exports(settings, state, monitor)
            stack.callback(exports.close, final=False)

            def turn_journal() -> None:
                journal.begin_file(state.progress)
                state.journal_offset = state.progress.batch

            writer = Writer(state, journal, inbox, committed, monitor, settings)
            committed.show(state)
            stack.callback(committed.show, None)
            inbox.open()
            stack.callback(inbox.close)
            monitor.working()
            _log.info("Ready: %d items, on %s/", engines.item_count, address)

            while not stop.is_set():
                writer.work(_IDLE_SECONDS)
                if checkpointer.due():
                    turn_journal()
                    checkpointer.begin()
                exports.poll()
                monitor.lag = len(inbox)
                monitor.in_touch()
                monitor.observe(state)

            inbox.close()
            checkpointer.wait()
            turn_journal()
            checkpointer.save_now()
            if max(state.progress.removed_at, state.progress.dropped_at):
                checkpointer.begin()  # The older one too, or it would keep removed items.
            exports.close(final=True)
