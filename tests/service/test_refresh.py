"""Background refreshes: slower than Kafka's time limits, cut short by a crash, or failing."""

import threading
import time

import numpy as np
import pytest

from stream_cluster.clusters import refresh
from stream_cluster.compute.cancelling import stop_if_cancelled
from stream_cluster.engine.internal import Internal
from tests.service.harness import Crash, Process, assert_whole, failing, upserts, wait_for
from tests.support import blob

REFRESHES = ("--method", "fcbg", "--refresh-every", 60)


class HeldRefreshes:
    """A background refresh starts, and then waits until the test lets it go."""

    def __init__(self, monkeypatch):
        self.started, self.released, self.error = threading.Event(), threading.Event(), None
        real = refresh._groups

        def held(*arguments):
            if threading.current_thread().name == "stream-cluster-refresh":
                self.started.set()
                while not self.released.wait(0.05):
                    stop_if_cancelled()
                if self.error:
                    raise self.error
            return real(*arguments)

        monkeypatch.setattr(refresh, "_groups", held)


@pytest.fixture
def held(monkeypatch):
    refreshes = HeldRefreshes(monkeypatch)
    yield refreshes
    refreshes.released.set()


def start_a_refresh(pipeline, held):
    """Two blobs are drawn at once; a third can become a cluster only by the held refresh."""
    places = pipeline.send(upserts(np.concatenate([blob(1, 25), blob(2, 25)])))
    pipeline.wait_for_answers(50)
    places += pipeline.send(upserts(blob(3, 60), 100))
    assert held.started.wait(120)
    pipeline.wait_for_answers(110)
    return places


def last_batch(pipeline):
    return max(message["batch"] for message in pipeline.read())


def test_a_refresh_slower_than_kafkas_time_limits(pipeline, service, tmp_path, held, caplog):
    limits = ("-X", "max_poll_interval_ms=1000", "-X", "transaction_timeout_ms=2000")
    with service.running(pipeline, "--state-dir", tmp_path, *REFRESHES, *limits):
        places = start_a_refresh(pipeline, held)
        time.sleep(3)
        places += pipeline.send(upserts(blob(1, 10, draw=1), 200))
        pipeline.wait_for_answers(120)  # The stream goes on meanwhile.
        before = last_batch(pipeline)
        held.released.set()
        wait_for(lambda: last_batch(pipeline) > before, "the refresh to land on an idle stream")
    assert_whole(pipeline, places, tmp_path)


@pytest.mark.parametrize("landed", [False, True])
def test_a_crash_during_or_just_after_a_refresh(pipeline, service, tmp_path, held, landed):
    flags = ("--state-dir", tmp_path, *REFRESHES)
    with service.running(pipeline, *flags) as running:
        places, before = start_a_refresh(pipeline, held), last_batch(pipeline)
        if landed:
            held.released.set()
            wait_for(lambda: last_batch(pipeline) > before, "the refresh to land")
        with failing(Internal, "poll", Crash):
            running.expected_to_fail = True
            assert isinstance(running.exception(120), Crash)
    held.released.set()
    places += pipeline.send(upserts(blob(3, 10, draw=1), 200))
    service.to_end(pipeline, *flags)
    assert_whole(pipeline, places, tmp_path)


def test_a_failed_refresh_is_reported_and_changes_nothing(pipeline, service, tmp_path, held):
    def failures():
        return [e for e in pipeline.read(pipeline.events) if e["kind"] == "refresh_failed"]

    with service.running(pipeline, "--state-dir", tmp_path, *REFRESHES):
        places, before = start_a_refresh(pipeline, held), pipeline.read()
        held.error = MemoryError("no room")
        held.released.set()
        (event,) = wait_for(failures, "the report")
    assert "no room" in event["detail"] and pipeline.read() == before
    assert_whole(pipeline, places, tmp_path)


ENDLESS_REFRESH = """
import threading, time
from stream_cluster.cli import main
from stream_cluster.clusters import refresh
from stream_cluster.compute.cancelling import stop_if_cancelled

def endless(*arguments, real=refresh._groups):
    if threading.current_thread() is not threading.main_thread():
        print("Refreshing", flush=True)
        while True:
            stop_if_cancelled()
            time.sleep(0.05)
    return real(*arguments)

refresh._groups = endless
main()
"""


def test_sigterm_does_not_wait_for_a_refresh(pipeline, tmp_path):
    flags = pipeline.flags("--state-dir", tmp_path / "state", *REFRESHES, "--batch-size", 50)
    places = pipeline.send(upserts(np.concatenate([blob(1, 25), blob(2, 25), blob(3, 100)])))
    with Process(flags, tmp_path, program=("-c", ENDLESS_REFRESH)) as process:
        process.wait_for_log("Refreshing")
        pipeline.wait_for_answers(len(places))
        assert process.terminate() == 0, process.log
    assert_whole(pipeline, places, tmp_path / "state")
