"""Backlogs and event time, on the real broker."""

import time

import numpy as np
import pytest

from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.service.admission import Message
from stream_cluster.connectors.service.merging import TimeOrder
from tests.service.harness import Pipeline, stored_labels, tombstone, upsert, upserts
from tests.support import blob

WEEK = 7 * 86_400


def topics_in_turn(topics, each):
    X = np.concatenate([blob(seed, each) for seed in range(topics)])
    return np.random.default_rng(0).permutation(X)


def arrivals(pipeline):
    return [message for message in pipeline.read() if message["reason"] == "arrival"]


@pytest.mark.parametrize("seed", range(10))
def test_lanes_merge_as_a_sort_would_however_they_are_fetched(seed):
    rng, order, merged = np.random.default_rng(seed), TimeOrder(), []
    lanes = {lane: sorted(rng.random(rng.integers(1, 80))) for lane in range(5)}
    everything = sorted(seconds for times in lanes.values() for seconds in times)
    while unfinished := [lane for lane, times in lanes.items() if times]:
        lane, count = int(rng.choice(unfinished)), rng.integers(1, 20)
        for seconds in lanes[lane][:count]:
            order.add(lane, Message(None, 0.0, 0, [Item("upsert", time=seconds)]))
        del lanes[lane][:count]
        merged += order.take({lane for lane, times in lanes.items() if times})
    assert [message.items[0].time for message in merged] == everything


@pytest.mark.parametrize("expiry", [(), ("--max-age", 86_400)])
def test_a_weeks_backlog_is_merged_by_event_time(broker, service, expiry):
    pipeline, X, rng = Pipeline(broker, 3), topics_in_turn(6, 500), np.random.default_rng(1)
    times = time.time() - WEEK + np.linspace(0, WEEK, len(X))
    homes, places = rng.choice(3, len(X), p=[0.7, 0.2, 0.1]), []
    for partition in range(3):
        messages = [upsert(int(n), X[n], at=times[n]) for n in np.flatnonzero(homes == partition)]
        messages[50:50] = [tombstone(10**6 + n) for n in range(20)]  # Sent now, with no time.
        places += pipeline.send(messages, partition=partition, **{"batch.size": 20_000})
    small_fetches = ("-X", "max_partition_fetch_bytes=50000")
    service.to_end(pipeline, "--time-field", "at", "--batch-size", 100, *small_fetches, *expiry)

    pipeline.assert_each_answered_once(places)
    batches = [message["batch"] for message in sorted(arrivals(pipeline), key=lambda m: m["id"])]
    assert batches == sorted(batches)
    events = pipeline.read(pipeline.events)
    assert events and all(event["time"] is not None for event in events)


def test_a_stray_time_empties_no_window_before_or_after_a_restart(broker, service, tmp_path):
    pipeline, X, start = Pipeline(broker, 3), topics_in_turn(4, 750), time.time() - 3000
    messages = [upsert(n, vector, at=start + n) for n, vector in enumerate(X)]
    stray = upsert(9999, X[0], at=start + 1000 + 9 * 3600)
    for part in ([*messages[:1000], stray, *messages[1000:2000]], messages[2000:]):
        pipeline.send(part)
        service.to_end(pipeline, "--state-dir", tmp_path, "--time-field", "at", "--max-age", 3600)
    assert set(stored_labels(tmp_path)) - {9999} == set(range(3000))
    assert all(
        message["cluster"] >= 0
        for message in arrivals(pipeline)
        if message["id"] in range(1000, 3000)
    )


@pytest.mark.parametrize("ahead", [200, 1200])
def test_future_times_move_the_clock_only_as_a_whole_stream(pipeline, service, tmp_path, ahead):
    X, start = topics_in_turn(4, 400), time.time() - 400
    times = [start + n + 9 * 3600 * (n >= 300) for n in range(300 + ahead)]
    pipeline.send(upsert(n, X[n], at=seconds) for n, seconds in enumerate(times))
    pipeline.send([upsert(5000, X[0], at=start + 300)])
    flags = ("--time-field", "at", "--max-age", 3600, "--batch-size", 100)
    service.to_end(pipeline, "--state-dir", tmp_path, *flags)
    assert len(set(stored_labels(tmp_path)) & set(range(300))) == (300 if ahead == 200 else 0)


def test_a_backlog_many_windows_long_keeps_its_cluster_ids(pipeline, service):
    pipeline.send(upserts(topics_in_turn(10, 1000)))
    service.to_end(pipeline, "--window", 1000)
    assert len({message["cluster"] for message in pipeline.read()} - {-1}) == 10
