"""One alert for each burst, of the right kind, on a cluster that is the burst's topic."""

import numpy as np
import pytest

from stream_cluster import Engine, sharding
from tests.alerts.streams import NEW, Run, burst, usual, vectors, warmed
from tests.sharding.in_process import InProcessActors

BOTH_KINDS = pytest.mark.parametrize(("kind", "topic"), [("emerging", NEW), ("spike", 3)])


@BOTH_KINDS
@pytest.mark.parametrize("batch", [1, 10, 150])
def test_a_burst_raises_one_alert(kind, topic, batch):
    run = warmed(batch=batch).feed(burst(topic)).feed(usual(600, 2), batch=100)
    assert run.alerts == [(kind, topic)]
    (event,) = run.events
    assert event.seen >= 7
    assert event.seen > 3 * event.expected
    assert event.seen <= (60 + 10 if batch == 150 else 20)
    assert str(event.seen) in event.detail
    assert f"subject{chr(97 + topic)}" in " ".join(event.keywords)
    assert run.topics[event.exemplar.id] == topic


def test_a_spike_keeps_its_id_and_a_new_topic_gets_its_own():
    run = warmed()
    before = run.engine.snapshot()
    run.feed(burst(3)).feed(burst(NEW))
    assert run.events[0].cluster == before.labels[run.topics[before.ids] == 3][0]
    assert run.events[1].cluster > before.labels.max()


@BOTH_KINDS
@pytest.mark.parametrize(
    "settings",
    [{"method": "finch"}, {"metric": "euclidean"}, {"min_cluster_size": 20}, {"shards": 2}],
    ids=str,
)
def test_other_settings(kind, topic, settings, monkeypatch):
    monkeypatch.setattr(sharding, "RayActors", InProcessActors)
    assert warmed(**settings).feed(burst(topic)).alerts == [(kind, topic)]


def test_an_alert_names_the_cluster_that_a_person_made():
    run = warmed()
    labels = run.engine.snapshot().labels
    one, other = (int(labels[run.topics == topic][0]) for topic in (3, 4))
    run.engine.merge(one, other)
    run.engine.rename(run.engine.resolve(one), "Billing")
    (event,) = run.feed(burst(3)).events
    assert (event.kind, event.cluster, event.name) == ("spike", run.engine.resolve(one), "Billing")


def test_bursts_at_the_same_time_each_raise_one():
    topics = np.random.default_rng(0).permutation(np.r_[burst(3), burst(NEW), burst(NEW + 1)])
    alerts = warmed().feed(topics).alerts
    assert sorted(alerts) == [("emerging", NEW), ("emerging", NEW + 1), ("spike", 3)]


def test_a_flood_of_one_message():
    topics = burst(NEW)
    X = vectors(topics)
    X[topics == NEW] = X[topics == NEW][0]
    assert warmed().feed(topics, X=X).alerts == [("emerging", NEW)]


def test_a_rise_that_lasts_is_told_once():
    assert warmed(batch=50).feed(burst(3, 1000, 4000)).alerts == [("spike", 3)]


def test_a_second_burst_after_a_calm_is_told():
    run = warmed().feed(burst(NEW)).feed(usual(800, 2), batch=50).feed(burst(NEW, seed=3))
    assert run.alerts == [("emerging", NEW), ("spike", NEW)]


@BOTH_KINDS
@pytest.mark.parametrize("cut", [0, 10, 60, 120])
def test_a_reload_neither_repeats_nor_loses_an_alert(kind, topic, cut, tmp_path):
    run, topics = warmed(), burst(topic, 100, 150)
    run.feed(topics[:cut]).engine.save(tmp_path)
    run.engine = Engine.load(tmp_path)
    assert run.feed(topics[cut:]).alerts == [(kind, topic)]


def test_a_reload_remembers_that_a_burst_is_over(tmp_path):
    run = warmed().feed(burst(3)).feed(usual(800, 2), batch=50)
    run.engine.save(tmp_path)
    run.engine = Engine.load(tmp_path)
    assert run.feed(burst(3, seed=3)).alerts == [("spike", 3)] * 2


def test_a_burst_may_be_removed_while_it_lasts():
    run = warmed().feed(burst(NEW))
    run.engine.remove(np.flatnonzero(run.topics == NEW))
    assert run.feed(usual(300, 2)).alerts == [("emerging", NEW)]


@pytest.mark.parametrize("window", [300, 20_000])
def test_other_windows(window):
    run = Run(window=window).feed(usual(min(window, 6000)), batch=500)
    assert run.feed(burst(NEW)).alerts == [("emerging", NEW)]
