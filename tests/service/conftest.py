"""Real brokers, and the service on a thread where no signal is needed."""

import gc
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from shutil import which

import pytest

from stream_cluster.cli import app
from stream_cluster.cli import run as run_module
from stream_cluster.connectors.kafka import service as service_module
from stream_cluster.connectors.kafka.helper import Helper
from tests import broker as kafka
from tests.service.harness import Pipeline, wait_for
from tests.support import require


@pytest.fixture(scope="session")
def broker():
    require(kafka.available() and which("openssl"), "needs Java 17, Maven and openssl")
    with kafka.Broker(secure=True) as started:
        yield started


@pytest.fixture(scope="module")
def cluster():
    require(kafka.available(), "needs Java 17 and Maven")
    with kafka.Cluster() as started:
        yield started


@pytest.fixture
def pipeline(broker):
    return Pipeline(broker)


class InProcess:
    """The real command, without the second that a new interpreter costs."""

    def __init__(self, caplog):
        self.stop = threading.Event()
        self._caplog = caplog

    def __call__(self, arguments):
        self.stop.clear()
        return app([*map(str, arguments)], standalone_mode=False)

    def to_end(self, pipeline, *flags):
        self(pipeline.flags("--stop-at-end", *flags))

    @contextmanager
    def running(self, pipeline, *flags):
        self._caplog.clear()
        with ThreadPoolExecutor(1) as pool:
            done = pool.submit(self, pipeline.flags(*flags))
            try:
                wait_for(lambda: "Ready" in self._caplog.text or done.done(), "the service")
                if done.done():
                    done.result()
                yield done
            finally:
                self.stop.set()
        if not getattr(done, "expected_to_fail", False):
            done.result()


@pytest.fixture
def service(monkeypatch, caplog):
    runner = InProcess(caplog)
    monkeypatch.setattr(run_module, "stop_on_signal", lambda: runner.stop)
    monkeypatch.setattr(service_module, "_helper", lambda *_: Helper())  # Tests patch the client.
    interval, ours = sys.getswitchinterval(), logging.getLogger("stream_cluster")
    thresholds = gc.get_threshold()
    yield runner
    gc.set_threshold(*thresholds)
    sys.setswitchinterval(interval)
    ours.setLevel(logging.NOTSET)
    logging.captureWarnings(False)
