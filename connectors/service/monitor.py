"""What a service tells its operator: metrics, health and a progress line."""

import logging
import random
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import NOISE
from stream_cluster.connectors.loop import Outcome
from stream_cluster.connectors.service.admission import REMOVAL, StreamBatch
from stream_cluster.connectors.service.state import ServiceState

_STALLED_SECONDS = 30.0
_HUNG_SECONDS = 900.0  # Longer than any one batch should take, with a refresh inside it.
_REPORT_SECONDS = 10.0
_RECALL_SECONDS = 30.0
_LATENCY_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600)

_log = logging.getLogger(__name__)


class Monitor:
    def __init__(self) -> None:
        self.lag = 0
        self.blockage: str | None = None  # Why input is left unread.
        self.standby_lag = 0
        self._role = "recovering"
        self._clusters = self._spaces = 0
        self._pulse = time.monotonic()
        self._checkpointed = np.nan

        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        ours: dict[str, Any] = {"namespace": "stream_cluster", "registry": registry}
        self._items = Counter("items", "Arrivals committed.", **ours)
        self._removals = Counter("removals", "Removals committed.", **ours)
        self._relabels = Counter("relabels", "Reassignments away from a cluster.", **ours)
        self._dead_letters = Counter("dead_letters", "Input items set aside.", **ours)
        self._events = Counter("events", "Events published.", ["kind"], **ours)
        self._batches = Counter("batches", "Batches committed.", **ours)
        self.retries = Counter("commit_retries", "Commits that failed or hung.", **ours)
        self.checkpoint_failures = Counter("checkpoint_failures", "Failed checkpoints.", **ours)
        self.copy_failures = Counter("copy_failures", "Failed copies to the journal.", **ours)
        self.takeovers = Counter("takeovers", "Times that this replica began to work.", **ours)
        self.export_failures = Counter("export_failures", "Failed exports.", **ours)
        self._latency = Histogram(
            "latency_seconds",
            "From the timestamp of a batch's oldest message to its commit.",
            buckets=_LATENCY_BUCKETS,
            **ours,
        )
        self._recall = Gauge("first_neighbor_recall", "Sampled, against exact search.", **ours)
        self._recall.set(np.nan)
        gauges = {
            "items_per_second": ("Arrivals over the last ten seconds.", self._rate),
            "lag": ("Input messages not yet answered.", lambda: self.lag),
            "active": ("1 on the replica that works.", lambda: self._role == "working"),
            "standby_lag": ("Journal offsets not yet applied.", lambda: self.standby_lag),
            "spaces": ("Spaces held.", lambda: self._spaces),
            "clusters": ("Published clusters.", lambda: self._clusters),
            "checkpoint_age_seconds": ("Of the newest.", lambda: time.time() - self._checkpointed),
        }
        for name, (meaning, read) in gauges.items():
            Gauge(name, meaning, **ours).set_function(read)

        self._recent: deque[tuple[float, int]] = deque()
        self._last_commit: float | None = None
        self._served = False
        self._unreported = 0
        self._unreported_dead = 0
        self._last_dead_letter = ""
        self._next_report = self._next_warning = self._next_recall = 0.0

    def recovering(self) -> None:
        self._role, self._last_commit, self.blockage, self.lag = "recovering", None, None, 0

    def standing_by(self) -> None:
        self._role = "standby"
        self.pulse()

    def working(self) -> None:
        self._role, self.standby_lag = "working", 0
        self.takeovers.inc()
        self.pulse()
        self.in_touch()

    def pulse(self) -> None:
        """The main loop is turning, if only to wait."""
        self._pulse = time.monotonic()

    def in_touch(self) -> None:
        """A commit went through or is under way, or a standby has caught up."""
        self._last_commit = time.monotonic()

    def checkpointed(self, when: float) -> None:
        self._checkpointed = when

    def committed(
        self, batch: StreamBatch, outcomes: Mapping[SpaceName, Outcome], when: float
    ) -> None:
        accepted = batch.accepted
        removals = sum(item.row == REMOVAL for item in accepted)
        self._batches.inc()
        self._items.inc(len(accepted) - removals)
        self._removals.inc(removals)
        self._recent.append((time.monotonic(), len(accepted) - removals))
        self._unreported += len(accepted)
        if accepted:
            self._latency.observe(max(0.0, when - min(item.message.sent for item in accepted)))
        for update in (update for outcome in outcomes.values() for update in outcome.updates):
            self._relabels.inc(sum(moved.old != NOISE for moved in update.reassignments))
            for event in update.events:
                self._events.labels(event.kind).inc()
                if event.kind == "refresh_failed":
                    _log.error("A refresh failed and changed nothing: %s", event.detail)

    def set_aside(self, count: int, last: str) -> None:
        self._dead_letters.inc(count)
        self._unreported_dead += count
        self._last_dead_letter = last

    def observe(self, state: ServiceState) -> None:
        """Called between batches, on the consuming thread."""
        now, engines = time.monotonic(), state.engines
        self._pulse, self._clusters = now, engines.cluster_count
        self._spaces = len(engines) if engines.spaced else 0
        while self._recent and self._recent[0][0] < now - _REPORT_SECONDS:
            self._recent.popleft()
        if self._served and engines.item_count and now >= self._next_recall:
            if (engine := engines.get(random.choice(engines.names()))) is not None:
                self._recall.set(engine.internal.sampled_recall())
            self._next_recall = now + _RECALL_SECONDS
        if now >= self._next_warning:
            self.report_dead_letters()
        if self._unreported and now >= self._next_report:
            facts = {"items": state.progress.items, "clusters": self._clusters, "lag": self.lag}
            line = "%d items so far, in %d clusters; lag %d."
            _log.info(line, *facts.values(), extra={"facts": facts})
            self._unreported, self._next_report = 0, now + _REPORT_SECONDS

    def report_dead_letters(self) -> None:
        if self._unreported_dead:
            _log.warning("Set %d item(s) aside %s", self._unreported_dead, self._last_dead_letter)
            self._unreported_dead, self._next_warning = 0, time.monotonic() + _REPORT_SECONDS

    def liveness(self) -> tuple[int, str]:
        """Bad only where a restart would help."""
        stillness = time.monotonic() - self._pulse
        if self._role != "recovering" and stillness > _HUNG_SECONDS:
            return 503, f"stuck for {stillness:.0f} seconds"
        return 200, "ok"

    def readiness(self) -> tuple[int, str]:
        """Whether this replica holds the current state."""
        if (last := self._last_commit) is None:
            return 503, "recovering"
        if (silence := time.monotonic() - last) > _STALLED_SECONDS:
            lack = "behind the journal" if self._role == "standby" else "no commit"
            return 503, f"{lack} for {silence:.0f} seconds"
        return 200, "standby" if self._role == "standby" else "ok"

    def health(self) -> tuple[int, str]:
        ready = self.readiness()
        return (503, self.blockage) if ready[0] == 200 and self.blockage is not None else ready

    def answer(self, path: str) -> tuple[int, bytes, str]:
        """The status, body and content type for a GET."""
        if path == "/metrics":
            self._served = True
            return 200, generate_latest(self.registry), CONTENT_TYPE_LATEST
        probes = {"/livez": self.liveness, "/readyz": self.readiness, "/healthz": self.health}
        status, text = probes[path]() if path in probes else (404, "not found")
        return status, f"{text}\n".encode(), "text/plain; charset=utf-8"

    @contextmanager
    def serving(self, host: str, port: int) -> Iterator[None]:
        """Answer over HTTP for the length of the block."""
        try:
            server = _Server(host, port, self)
        except OSError as error:
            raise InputError(
                f"Cannot serve metrics on {host}:{port}: {error.strerror}. Choose another "
                "--metrics-port or --metrics-host."
            ) from error
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        _log.info("Serving metrics and health on %s:%d.", host, server.server_address[1])
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    def _rate(self) -> float:
        since = time.monotonic() - _REPORT_SECONDS
        return sum(n for when, n in self._recent.copy() if when >= since) / _REPORT_SECONDS


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, monitor: Monitor) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.monitor = monitor
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        _log.debug("A metrics request failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        status, body, kind = self.server.monitor.answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not news."""
