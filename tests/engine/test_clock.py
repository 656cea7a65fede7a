"""A few wrong times neither move the clock nor empty the window."""

import copy

import numpy as np
import pytest

from stream_cluster import Engine
from stream_cluster.engine.core import Operation
from stream_cluster.window import Tick
from tests.support import blob

NOW, HOUR, YEAR = 1.8e9, 3600, 3.15e7


def feed(engine, times, size=10**6):
    X = blob(1, len(times), draw=engine.sequence)
    parts = [slice(start, start + size) for start in range(0, len(times), size)]
    return [engine.ingest(X[part], timestamps=np.asarray(times)[part]) for part in parts]


def expired(updates):
    return [item for update in updates for item in update.expired.tolist()]


@pytest.mark.parametrize("size", [1, 7, 200])
@pytest.mark.parametrize("ahead", [0.7 * HOUR, 9 * HOUR, 36 * YEAR])
@pytest.mark.parametrize("strays", [[0], [0, 1, 2], [60], [20, 50, 51, 52, 53, 119]])
def test_strays_cost_nothing(strays, ahead, size):
    engine, times = Engine(max_age=HOUR, n_jobs=1), NOW + 10.0 * np.arange(120)
    times[strays] += ahead
    assert expired(feed(engine, times, size)) == []
    assert engine.internal.clock == np.delete(times, strays).max()


@pytest.mark.parametrize("size", [1, 40])
def test_a_real_jump_is_followed(size):
    engine = Engine(max_age=HOUR)
    feed(engine, NOW + np.arange(50))
    assert sorted(expired(feed(engine, NOW + YEAR + np.arange(40), size))) == list(range(50))
    assert engine.internal.clock == NOW + YEAR + 39


def test_a_long_run_of_strays_inside_a_batch_costs_nothing():
    engine, times = Engine(max_age=HOUR), NOW + np.arange(300.0)
    times[100:160] += YEAR
    assert expired(feed(engine, times)) == []


def test_a_clock_that_many_strays_led_astray_comes_back():
    engine = Engine(max_age=HOUR)
    engine.advance(NOW + 1000)
    feed(engine, NOW + YEAR + np.arange(10))
    lost = expired(feed(engine, NOW + np.arange(200), size=20))
    assert (lost, engine.internal.clock) == (list(range(10, 110)), NOW + 1000)


def test_a_sparse_stream_is_followed_row_by_row():
    engine = Engine(max_age=10)
    feed(engine, NOW + 1000.0 * np.arange(12), size=1)
    assert engine.snapshot().ids.tolist() == [11]


def test_late_rows_do_not_turn_the_clock_back():
    engine = Engine(max_age=HOUR)
    feed(engine, NOW + np.arange(50))
    assert expired(feed(engine, NOW - YEAR + np.arange(100), size=10)) == list(range(50, 150))


def test_advance_is_obeyed_after_a_restart_too(tmp_path):
    engine = Engine(max_age=HOUR)
    feed(engine, NOW + np.arange(20))
    assert len(engine.advance(NOW + YEAR).expired) == 20
    engine.save(tmp_path)
    engine = Engine.load(tmp_path)
    assert len(expired(feed(engine, NOW + np.arange(300)))) == 300
    assert engine.internal.clock == NOW + YEAR


@pytest.mark.parametrize("max_age", [HOUR, None])
@pytest.mark.parametrize("size", [1, 50])
def test_a_saved_wrong_clock_heals(max_age, size, tmp_path):
    engine = Engine(max_age=max_age)
    feed(engine, [*(NOW + np.arange(30)), NOW + YEAR])
    engine.internal.change(Operation(tick=Tick(NOW + YEAR)))
    engine.save(tmp_path)
    engine = Engine.load(tmp_path)
    assert expired(feed(engine, NOW + 30 + np.arange(50), size)) == []
    assert engine.internal.clock == NOW + 79


def test_a_stray_expires_with_its_neighbours_and_a_replay_agrees():
    engine = Engine(max_age=HOUR)
    standby = copy.deepcopy(engine)
    engine.internal.record()
    times = NOW + 60.0 * np.arange(100)
    times[[0, 20, 90]] += YEAR
    updates = feed(engine, times[:1]) + feed(engine, times[1:], size=3)
    assert engine.snapshot().ids.tolist() == list(range(39, 100))
    assert len(standby.snapshot()) == 0
    assert expired(standby.internal.replay(engine.internal.drain())) == expired(updates)
    assert standby.snapshot().ids.tolist() == list(range(39, 100))
    assert standby.internal.clock == engine.internal.clock


def test_items_ahead_of_a_clock_that_is_held_back_stay():
    engine = Engine(max_age=100)
    engine.internal.ingest(blob(1, 20), None, NOW + 5000 + np.arange(20), None, clock=-np.inf)
    for start in range(0, 400, 20):
        times = NOW + start + np.arange(20)
        engine.internal.ingest(blob(2, 20, draw=start), None, times, None, clock=times[-1])
    assert engine.snapshot().ids.tolist() == [*range(20), *range(319, 420)]


def test_an_item_without_a_time_hinders_no_expiry():
    engine = Engine()
    engine.ingest(blob(2, 1))
    feed(engine, np.arange(100.0))
    engine.set_params(max_age=50)
    engine.advance(100)
    assert engine.snapshot().ids.tolist() == list(range(51, 101))
    engine.advance(200)
    assert len(engine.snapshot()) == 0
