import json
import threading
import time
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from stream_cluster import Engine, ExportSchedule, Snapshot
from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.engine import schedule as scheduling
from tests.support import blob


@pytest.fixture
def engine():
    with Engine(n_jobs=1) as engine:
        yield engine


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def feed(engine, rows):
    engine.ingest(blob(1, rows, draw=engine.sequence))


def exported(folder):
    """Items in each export, by its number."""
    return {
        int(path.name[-8:]): json.loads((path / "manifest.json").read_text())["items"]
        for path in folder.glob("export-*")
    }


def poll_and_wait(schedule):
    began = schedule.poll()
    scheduling._wait(schedule._writer)
    return began


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_exports_every_n_items_and_keeps_the_newest(engine, tmp_path):
    schedule = ExportSchedule(engine, tmp_path, every_items=20, keep=2)
    began = []
    for _ in range(7):
        feed(engine, 10)
        began.append(poll_and_wait(schedule))
    assert began == [False, True, False, True, False, True, False]
    assert exported(tmp_path) == {2: 40, 3: 60}
    schedule.close()
    assert exported(tmp_path) == {3: 60, 4: 70}
    assert (schedule.exports, schedule.last_path.name) == (4, "export-00000004")


def test_exports_every_n_seconds_but_not_before_the_first_item(engine, tmp_path, clock):
    schedule = ExportSchedule(engine, tmp_path, every_seconds=60)
    clock.now = 100
    assert not schedule.due()
    feed(engine, 10)
    assert poll_and_wait(schedule)
    clock.now = 159
    assert not schedule.due()
    clock.now = 160
    assert poll_and_wait(schedule)
    schedule.close()
    assert exported(tmp_path) == {1: 10, 2: 10}


def test_the_timer_fires_on_an_idle_stream(engine, tmp_path):
    with ExportSchedule(engine, tmp_path, every_seconds=0.05, keep=1, format="csv") as schedule:
        feed(engine, 10)
        eventually(lambda: schedule.exports >= 2)
    assert list(exported(tmp_path).values()) == [10]
    assert (schedule.last_path / "items.csv").exists()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("export-")]


def test_ingest_goes_on_during_a_slow_export(engine, tmp_path, monkeypatch):
    release, export_snapshot = threading.Event(), Snapshot.export

    def slow(*arguments, **options):
        assert release.wait(60)
        export_snapshot(*arguments, **options)

    monkeypatch.setattr(Snapshot, "export", slow)
    schedule = ExportSchedule(engine, tmp_path, every_items=10, vectors=True)
    feed(engine, 10)
    vectors = engine.snapshot().vectors
    assert schedule.poll()
    engine.remove(range(10))
    feed(engine, 30)
    assert not schedule.poll()
    release.set()
    schedule.close(final=False)
    assert exported(tmp_path) == {1: 10}
    items = pq.read_table(schedule.last_path / "items.parquet")
    assert items["embedding"].to_pylist() == vectors.tolist()


def test_a_failure_is_reported_and_tried_again(engine, tmp_path, clock, caplog):
    errors, folder = [], tmp_path / "exports"
    schedule = ExportSchedule(engine, folder, every_items=10, on_error=errors.append)
    folder.rmdir()
    folder.write_text("in the way")
    feed(engine, 10)
    poll_and_wait(schedule)
    assert (schedule.failures, errors) == (1, [schedule.last_error])
    assert isinstance(errors[0], CheckpointError)
    assert "scheduled export failed" in caplog.text
    assert not schedule.due()

    folder.unlink()
    clock.now += 10
    poll_and_wait(schedule)
    assert (exported(folder), schedule.last_error) == ({1: 10}, None)


def test_numbering_goes_on_after_a_restart_and_other_files_stay(engine, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for run in range(4):
        with ExportSchedule(engine, tmp_path, every_seconds=3600, keep=1):
            feed(engine, 10)
        if run == 0:
            (tmp_path / "export-00000001" / "analysis.ipynb").write_text("mine")
    assert exported(tmp_path) == {1: 10, 4: 40}
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"every_seconds": 0},
        {"every_seconds": float("nan")},
        {"every_seconds": "60"},
        {"every_items": 1.5},
        {"every_items": 10, "keep": 0},
        {"every_items": 10, "format": "xml"},
    ],
)
def test_bad_settings_are_refused(engine, tmp_path, settings):
    with pytest.raises(InputError, match=next(reversed(settings), "every_seconds")):
        ExportSchedule(engine, tmp_path / "exports", **settings)
    assert not list(tmp_path.iterdir())
