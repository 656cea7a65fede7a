"""What a service tells its operator: metrics, health and a progress line."""

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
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
from stream_cluster.base.types import NOISE
from stream_cluster.connectors.loop import Outcome
from stream_cluster.connectors.service.admission import REMOVAL, StreamBatch
from stream_cluster.connectors.service.state import ServiceState

_STALLED_SECONDS = 30.0
_REPORT_SECONDS = 10.0
_RECALL_SECONDS = 30.0
_LATENCY_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600)

_log = logging.getLogger(__name__)


class Monitor:
    def __init__(self) -> None:
        self.lag = 0
        self.blockage: str | None = None  # Why input is left unread.
        self._clusters = 0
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
        self._last_commit = None

    def in_touch(self) -> None:
        """A commit went through or is under way. An idle service makes empty ones."""
        self._last_commit = time.monotonic()

    def checkpointed(self, when: float) -> None:
        self._checkpointed = when

    def committed(self, batch: StreamBatch, outcome: Outcome, when: float) -> None:
        accepted = batch.accepted
        removals = sum(item.row == REMOVAL for item in accepted)
        self._batches.inc()
        self._items.inc(len(accepted) - removals)
        self._removals.inc(removals)
        self._recent.append((time.monotonic(), len(accepted) - removals))
        self._unreported += len(accepted)
        if accepted:
            self._latency.observe(max(0.0, when - min(item.message.sent for item in accepted)))
        for update in outcome.updates:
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
        now = time.monotonic()
        self._clusters = state.engine.internal.cluster_count
        while self._recent and self._recent[0][0] < now - _REPORT_SECONDS:
            self._recent.popleft()
        if self._served and state.progress.items and now >= self._next_recall:
            recall = state.engine.internal.sampled_recall()
            self._recall.set(np.nan if recall is None else recall)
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

    def health(self) -> tuple[int, str]:
        if (last := self._last_commit) is None:
            return 503, "recovering"
        if (silence := time.monotonic() - last) > _STALLED_SECONDS:
            return 503, f"no commit for {silence:.0f} seconds"
        return (200, "ok") if self.blockage is None else (503, self.blockage)

    @contextmanager
    def serving(self, host: str, port: int) -> Iterator[None]:
        """Answer /metrics and /healthz for the length of the block."""
        try:
            server = _Server(host, port, self)
        except OSError as error:
            raise InputError(
                f"Cannot serve metrics on {host}:{port}: {error.strerror}. Choose another "
                "--metrics-port or --metrics-host."
            ) from error
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        self._served = True
        _log.info("Serving /metrics and /healthz on %s:%d.", host, server.server_address[1])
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
        monitor, path = self.server.monitor, self.path.partition("?")[0]
        if path == "/metrics":
            status, body, kind = 200, generate_latest(monitor.registry), CONTENT_TYPE_LATEST
        else:
            status, text = monitor.health() if path == "/healthz" else (404, "not found")
            body, kind = f"{text}\n".encode(), "text/plain; charset=utf-8"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not news."""
