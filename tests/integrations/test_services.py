"""The engine inside somebody's service: signals, threads, forks and containers."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from stream_cluster import CheckpointError, Engine, ExportSchedule, StreamClusterError, sharding
from stream_cluster.clusters import corrections, refresh, views
from stream_cluster.compute.cancelling import stop_if_cancelled
from stream_cluster.compute.workers import thread_count
from stream_cluster.state.whole_file import whole_file
from tests.sharding.in_process import InProcessActors
from tests.support import blob


@contextmanager
def repeating(work):
    stop = threading.Event()

    def loop():
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(loop)
        try:
            yield
        finally:
            stop.set()
        running.result()


def succeeds_in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_for_the_change(number, monkeypatch, tmp_path):
    engine = Engine().partial_fit(blob(1, 10))
    apply = engine._core.partition.apply

    def interrupted(*arguments):
        signal.raise_signal(number)
        return apply(*arguments)

    monkeypatch.setattr(engine._core.partition, "apply", interrupted)
    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            engine.ingest(blob(2, 10))
    finally:
        assert signal.signal(number, before) is signal.default_int_handler
    engine.save(tmp_path)
    assert len(Engine.load(tmp_path).snapshot()) == 20


def test_each_thread_reads_its_own_result():
    engine, everyone = Engine(), threading.Barrier(3)

    def fit(rows):
        engine.partial_fit(blob(rows, rows))
        everyone.wait()
        return len(engine.labels_), len(engine.update_.ids)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit, [5, 6, 7])) == [(5, 5), (6, 6), (7, 7)]
    assert engine.update_.sequence == 3


def test_a_load_beside_saves_is_whole(tmp_path):
    engine, path = Engine(window=50).partial_fit(blob(1, 50)), tmp_path / "saved"
    engine.save(path)
    with repeating(lambda: engine.partial_fit(blob(2, 3, draw=engine.sequence)).save(path)):
        assert {len(Engine.load(path).snapshot()) for _ in range(100)} == {50}


def test_a_fork_beside_ingest_gets_a_working_engine():
    engine = Engine(window=300, refresh_every=100, method="finch").partial_fit(blob(1, 300))

    def work():
        assert len(engine.ingest(blob(2, 50, draw=engine.sequence)).labels) == 50
        assert len(engine.snapshot().levels) == 300

    work()
    with engine, repeating(work):
        assert all(succeeds_in_a_fork(work) for _ in range(5))


def test_a_tight_ingest_loop_starves_no_reader():
    engine, X = Engine(window=300).partial_fit(blob(1, 300)), blob(2, 50)
    waits = []
    with repeating(lambda: engine.ingest(X)):
        for _ in range(20):
            time.sleep(0.005)
            before = engine.sequence
            with engine.internal.reading() as core:
                waits.append(core.sequence - before)
    assert sorted(waits)[15] <= 2


def test_a_folder_has_one_schedule(tmp_path):
    with (
        ExportSchedule(Engine(), tmp_path, every_items=1),
        pytest.raises(CheckpointError, match="Another export schedule"),
    ):
        ExportSchedule(Engine(), tmp_path, every_items=1)
    ExportSchedule(Engine(), tmp_path, every_items=1).close()


def test_a_forked_schedule_says_that_the_parent_has_the_folder(tmp_path):
    engine, failed = Engine(), threading.Event()

    def child():
        engine.ingest(blob(1, 10))
        assert failed.wait(30)
        assert "start the schedule in the worker" in str(schedule.last_error)

    with ExportSchedule(
        engine, tmp_path, every_items=1, on_error=lambda _: failed.set()
    ) as schedule:
        assert succeeds_in_a_fork(child)


def test_close_stops_a_background_refresh(monkeypatch):
    started = threading.Event()

    def endless(*_):
        started.set()
        while True:
            stop_if_cancelled()
            time.sleep(0.01)

    monkeypatch.setattr(refresh, "improved_groups", endless)
    with Engine(refresh_every=10) as engine:
        engine.ingest(blob(1, 20))
        assert started.wait(30)
        thread = engine._core.decider.schedule.latest._thread
    assert not thread.is_alive()


@pytest.mark.parametrize(
    ("module", "slow", "call"),
    [(refresh, "improved_groups", Engine.refresh), (views, "upper_levels", lambda e: e.explain(0))],
)
def test_predict_does_not_wait_for_slow_work(module, slow, call, monkeypatch):
    engine, work, answers = Engine().partial_fit(blob(1, 20)), getattr(module, slow), []
    pool = ThreadPoolExecutor(1)

    def beside_a_reader(*arguments):
        answers.append(pool.submit(engine.predict, blob(1, 20)).result(60))
        return work(*arguments)

    monkeypatch.setattr(module, slow, beside_a_reader)
    with pool:
        call(engine)
    assert answers[0].tolist() == engine.labels_.tolist()


def test_threads_follow_a_cpu_quota(monkeypatch):
    from joblib.externals.loky.backend import context

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(context, "_cpu_count_cgroup", lambda _: 2)
    assert thread_count(-1) == 2


def test_it_runs_without_fcntl_or_a_folder_for_compiled_code(tmp_path):
    program = """
import sys
sys.modules["fcntl"] = None
from numba.core import caching

def read_only(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = read_only

import numpy as np
from stream_cluster import Engine
from stream_cluster.window.keys import KeyTable

assert KeyTable().find(np.ones((1, 2), np.int64)).tolist() == [-1]
Engine().save(sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "saved"], check=True)
    assert Engine.load(tmp_path / "saved").sequence == 0


def test_a_file_is_on_the_disk_before_it_has_its_name(monkeypatch, tmp_path):
    path, synced = tmp_path / "labels.csv", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), path.exists())))
    with whole_file(path) as file:
        file.write(b"abc")
    assert [(status.st_ino, named) for status, named in synced] == [
        (path.stat().st_ino, False),
        (tmp_path.stat().st_ino, True),
    ]
    assert synced[0][0].st_size == 3


def test_reads_and_changes_do_not_wait_for_questions(monkeypatch):
    engine = Engine().partial_fit(blob(1, 60)).partial_fit(blob(2, 60))
    choosing, go_on, choose = threading.Event(), threading.Event(), corrections.choose

    def slow(*arguments):
        choosing.set()
        assert go_on.wait(60)
        return choose(*arguments)

    expected = engine.questions(3)
    monkeypatch.setattr(corrections, "choose", slow)
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(engine.questions, 3)
        assert choosing.wait(60)
        assert engine.predict(blob(1, 2)).tolist() == engine.query(blob(1, 2)).labels.tolist()
        engine.remove(engine.snapshot().ids)
        go_on.set()
        assert asking.result() == expected and len(expected) == 3


def test_a_fork_refuses_an_engine_with_shards(monkeypatch):
    monkeypatch.setattr(sharding, "RayActors", InProcessActors)
    with Engine(shards=2).partial_fit(blob(1, 50)) as engine:

        def work():
            for call in (engine.ingest, engine.predict, engine.query):
                with pytest.raises(StreamClusterError, match="after a fork"):
                    call(blob(1, 2))
            engine.close()

        assert succeeds_in_a_fork(work)
        assert len(engine.partial_fit(blob(2, 50)).snapshot()) == 100
