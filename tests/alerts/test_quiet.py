"""What must raise no alert, and that a burst is still heard through it."""

import numpy as np
import pytest

from tests.alerts.streams import DAY, HOUR, NEW, TOPICS, Run, burst, usual, warmed


@pytest.mark.parametrize("batch", [7, 500])
def test_a_steady_stream_from_its_start(batch):
    assert Run(batch).feed(usual(3000)).alerts == []


def test_a_rise_of_the_whole_stream():
    times = np.r_[np.linspace(0, DAY, 1500), DAY + np.linspace(0, HOUR, 1500)]
    assert Run(50).feed(usual(3000, 1), times).alerts == []


def test_a_steady_topic_while_the_others_pause():
    topics = np.r_[usual(1500), [3] * 25]
    times = np.r_[np.linspace(0, 15 * HOUR, 1500), 15 * HOUR + np.arange(1, 26) * 720]
    run = Run().feed(topics[:1500], times[:1500], 250).feed(topics[1500:], times[1500:], 1)
    assert run.alerts == []


def test_a_rush_that_comes_every_morning_is_told_only_the_first_time():
    run = Run(20, window=None, max_age=2 * DAY)
    for day, hour in enumerate([18, 18, 18, 12]):
        times = np.r_[np.linspace(0, DAY, 800), hour * HOUR + np.linspace(0, HOUR, 40)]
        order = np.argsort(times)
        run.feed(np.r_[usual(800, day), [3] * 40][order], day * DAY + times[order])
    assert run.alerts == [("spike", 3)] * 2
    assert [event.time // DAY for event in run.events] == [0, 3]


@pytest.mark.parametrize(("rows", "batch"), [(30, 10), (150, 25), (150, 500), (400, 100)])
def test_rows_that_are_merely_sorted_by_topic(rows, batch):
    alerts = Run(batch, window=10_000).feed(np.repeat(np.arange(TOPICS), rows)).alerts
    assert alerts in ([], [("emerging", 1)])  # Nothing yet tells the second topic from a burst.


def test_batches_that_are_each_sorted():
    batches = [np.sort(usual(300, seed)) for seed in range(8)]
    assert Run(300).feed(np.concatenate(batches)).alerts == []


def test_conversations_are_not_bursts():
    run = Run(25).feed(np.repeat(usual(600), 4))
    assert run.alerts == []
    assert run.feed(burst(NEW)).alerts == [("emerging", NEW)]


def test_unrelated_items_are_no_topic():
    rng, topics = np.random.default_rng(0), np.r_[usual(400) % 3, [NEW] * 60]
    X = rng.normal(size=(len(topics), 1024))
    X[:400] += 3 * rng.normal(size=(3, 1024))[topics[:400]]
    X[400:] *= 3
    run = Run(7).feed(topics[:400], X=X[:400], batch=200).feed(topics[400:], X=X[400:])
    assert run.alerts == []


def test_after_a_flood_the_usual_topics_are_not_news():
    run = warmed(batch=50).feed(burst(NEW, 1200, 100)).feed(usual(1000, 2))
    assert run.alerts == [("emerging", NEW)]
