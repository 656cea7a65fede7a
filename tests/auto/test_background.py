"""A large window is redrawn beside the stream."""

import gc
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_info, threadpool_limits

from stream_cluster import Engine
from stream_cluster.clusters.auto import drawing
from stream_cluster.clusters.auto.redraw import Redraw
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.compute.cancelling import stop_if_cancelled
from tests.auto.feeding import fed, feed
from tests.auto.scenes import Scenes

SETTINGS = {"index": "hnsw", "n_jobs": 2, "window": 2000}


def redraws():
    return [thread for thread in threading.enumerate() if thread.name == "stream-cluster-redraw"]


@pytest.fixture
def gate(monkeypatch):
    """Holds every redraw in the background until it is set."""
    opened, run, others = threading.Event(), Redraw.run, redraws()
    for thread in others:
        thread.join()

    def held(self):
        while threading.current_thread() in redraws() and not opened.wait(0.005):
            stop_if_cancelled()
        return run(self)

    monkeypatch.setattr(Redraw, "run", held)
    yield opened
    opened.set()


def until_a_redraw_runs(engine, X):
    """Returns the updates, and the rows that were not needed."""
    updates = [engine.ingest(X[:2000])]
    for start in range(2000, len(X), 20):
        updates.append(engine.ingest(X[start : start + 20]))
        if redraws():
            return updates, X[start + 20 :]
    raise AssertionError("No redraw began.")


def labels_by_id(snapshot):
    return dict(zip(snapshot.ids.tolist(), snapshot.labels.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_the_stream_goes_on_and_the_result_fits_what_has_come_and_gone(gate, seed):
    scenes = Scenes(seed, 128)
    X, y = scenes.topics([300] * 10)
    new_topic = scenes.topics([40])[0]
    with Engine(**SETTINGS) as engine, Engine(**SETTINGS) as replica:
        engine.internal.record()
        updates, rest = until_a_redraw_runs(engine, X)
        used = len(X) - len(rest) + 100
        updates += feed(engine, rest[:100], 20) + feed(engine, new_topic, 20)
        updates.append(engine.remove(range(1000, 1050)))
        (born,) = set(engine.predict(new_topic).tolist())
        assert born >= 0 and redraws() and engine.internal.poll() is None
        before = labels_by_id(engine.snapshot())

        gate.set()
        updates.append(engine.internal.settle())
        snapshot, read = engine.snapshot(), {}
        assert labels_by_id(snapshot) == before  # The clusters were right, and keep their ids.
        truth = np.append(y[:used], np.full(40, 10))[snapshot.ids]
        assert adjusted_rand_score(truth, snapshot.labels) > 0.99
        for update in updates:
            read.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
            read.update((moved.id, moved.new) for moved in update.reassignments)
            for id in (*update.removed.tolist(), *update.expired.tolist()):
                del read[id]
        replica.internal.replay(engine.internal.drain())
        assert read == before == labels_by_id(replica.snapshot())


def test_arrivals_follow_their_side_of_a_split_that_was_drawn_without_them(gate):
    X, y = Scenes(0, 128).topics([600] * 5)
    with Engine(**SETTINGS) as engine:
        engine.ingest(X[:2000])
        engine.refresh(n_clusters=1)
        feed(engine, X[2000:2400], 20)
        assert redraws() and len(engine.snapshot().clusters) == 1
        gate.set()
        assert "split" in [event.kind for event in engine.internal.settle().events]
        assert adjusted_rand_score(y[400:2400], engine.snapshot().labels) > 0.99


def test_a_stream_that_outruns_its_redraw_waits_for_it(gate):
    with Engine(**SETTINGS) as engine:
        _, rest = until_a_redraw_runs(engine, Scenes(0, 64).topics([300] * 10)[0])
        feeder = threading.Thread(target=feed, args=(engine, rest, 20))
        feeder.start()
        feeder.join(2)
        assert feeder.is_alive()
        gate.set()
        feeder.join()
        assert engine.snapshot().ids[-1] == 2999


def test_a_program_that_loads_for_each_batch_still_redraws(gate, tmp_path):
    X, y = Scenes(0, 64).topics([600] * 5)
    with Engine(**SETTINGS) as engine:
        engine.ingest(X[:2000])
        engine.refresh(n_clusters=1)
        engine.save(tmp_path / "state")
    for start in range(2000, 2500, 100):
        with Engine.load(tmp_path / "state") as engine:
            engine.ingest(X[start : start + 100])
            engine.save(tmp_path / "state")
            labels = engine.snapshot().labels
    assert adjusted_rand_score(y[500:2500], labels) > 0.99


def test_a_batch_that_is_taken_in_pieces_gets_its_redraw_at_once(gate):
    X, y = Scenes(0, 64).topics([600] * 5)
    with Engine(**SETTINGS) as engine:
        engine.ingest(X[:2000])
        engine.refresh(n_clusters=1)
        assert adjusted_rand_score(y[2000:2700], engine.ingest(X[2000:2700]).labels) > 0.99


def test_the_programs_blas_threads_are_its_own_between_calls(monkeypatch):
    surveying, go_on, survey = threading.Event(), threading.Event(), Survey.__init__

    def held(self, *arguments):
        if threading.current_thread() in redraws():
            surveying.set()
            go_on.wait(30)
        survey(self, *arguments)

    monkeypatch.setattr(Survey, "__init__", held)
    with threadpool_limits(2, "blas"), Engine(**SETTINGS) as engine:
        before = threadpool_info()
        until_a_redraw_runs(engine, Scenes(0, 64).topics([300] * 10)[0])
        assert surveying.wait(30)
        during = threadpool_info()
        go_on.set()
    assert during == before


def test_an_exit_handler_can_still_ingest():
    program = """
import atexit
def flush():
    for start in range(2400, 3200, 100):
        engine.ingest(X[start : start + 100])
    print(engine.snapshot().ids[-1])
atexit.register(flush)
import numpy as np
from stream_cluster import Engine
X, engine = np.random.default_rng(0).normal(size=(3200, 8)), Engine(index="hnsw", n_jobs=2)
engine.ingest(X[:2000])
engine.ingest(X[2000:2400])
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=200)
    assert (ran.returncode, ran.stdout.strip()) == (0, b"3199"), ran.stderr


def test_one_job_starts_no_thread(gate):
    engine = fed(Scenes(0, 64).topics([300] * 10)[0], 100, index="hnsw")
    assert len(engine.snapshot().clusters) == 10 and not redraws()


@pytest.mark.parametrize("end", ["close", "forget", "refresh"])
def test_a_redraw_that_nobody_needs_is_called_off(gate, end):
    engine = Engine(**SETTINGS)
    until_a_redraw_runs(engine, Scenes(0, 64).topics([300] * 10)[0])
    (thread,) = redraws()
    if end == "forget":
        del engine
        gc.collect()
    else:
        getattr(engine, end)()
    thread.join(30)
    assert not thread.is_alive()


def test_a_program_ends_without_waiting_for_a_redraw():
    program = """
from stream_cluster.compute.background import Background
from stream_cluster.compute.cancelling import stop_if_cancelled
def endless():
    while True:
        stop_if_cancelled()
held = Background(endless, "endless")
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_redraw(gate):
    with Engine(**SETTINGS) as engine:
        _, rest = until_a_redraw_runs(engine, Scenes(0, 64).topics([300] * 10)[0])
        if (child := os.fork()) == 0:
            clusters = 0
            try:
                gate.set()
                feed(engine, rest, 20)
                engine.internal.settle()
                clusters = len(engine.snapshot().clusters)
            finally:
                os._exit(clusters)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_waits_for_a_kernel_that_a_redraw_is_loading():
    loading = threading.Event()

    def load():
        with global_compiler_lock:
            loading.set()
            time.sleep(0.2)

    threading.Thread(target=load).start()
    loading.wait()
    if (child := os.fork()) == 0:
        os._exit(0 if global_compiler_lock._lock.acquire(blocking=False) else 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_the_scale_is_chosen_less_often_than_a_large_window_is_redrawn(monkeypatch):
    counts, climb, run = {"climbs": 0, "redraws": 0}, drawing.climb, Redraw.run

    def counted(name, function):
        return lambda first: counts.update({name: counts[name] + 1}) or function(first)

    scenes = Scenes(0, 128)
    X, y = scenes.topics([1000] * 12)
    engine = fed(X[:6000], window=6000)
    monkeypatch.setattr(drawing, "climb", counted("climbs", climb))
    monkeypatch.setattr(Redraw, "run", counted("redraws", run))
    feed(engine, X[6000:], 250)
    assert 1 <= counts["climbs"] <= counts["redraws"] / 3
    assert adjusted_rand_score(y[6000:], engine.snapshot().labels) > 0.99

    before = counts["climbs"]
    feed(engine, scenes.topics([25] * 30)[0], 250)  # New topics may be of another size.
    assert counts["climbs"] > before
