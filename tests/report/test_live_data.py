"""What the live page is given, and how often it is built."""

import gc
import json
import weakref
from types import SimpleNamespace

import pytest

from stream_cluster import Engine
from stream_cluster.report import live
from stream_cluster.report.live import LivePage
from tests.report import samples
from tests.support import blob


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, worked=0.0)
    fake = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.worked)
    monkeypatch.setattr(live, "time", fake)
    return clock


def test_building_takes_a_small_share_of_the_time_however_often_it_is_asked(clock):
    page, contents = LivePage(), samples.week()

    def source():
        clock.now += 1
        clock.worked += 1
        return contents

    etags = set()
    for version in range(500):
        etags.add(page.data(version, source)[0])
        clock.now += 0.5
    assert len(etags) == clock.worked
    assert 0.03 < clock.worked / clock.now < 0.05

    corrected = page.data("corrected", source, fresh=True)
    assert corrected[0] not in etags
    clock.now += 1000
    assert page.data("corrected", source, fresh=True) == corrected


def test_an_alert_cuts_the_rest_short_but_a_storm_of_them_does_not(clock):
    page = LivePage()

    def source():
        clock.worked += 1
        return samples.week()

    etags = [page.data(step, source, last_alert=alert)[0] for step, alert in enumerate("aaabcd")]
    assert [etags.index(etag) for etag in etags] == [0, 1, 1, 3, 3, 3]


def test_a_sampled_page_can_ask_for_the_rest(monkeypatch):
    monkeypatch.setattr(live, "MOST_ITEMS", 40)
    page = LivePage()
    data = json.loads(page.data(1, samples.week)[1])
    assert (data["total"], len(data["items"]["id"])) == (252, 40)

    def texts(**wanted):
        return json.loads(page.items(1, samples.week, **wanted))["text"]

    assert texts(cluster=5) == ["The app crashes"] * 30
    assert len(texts(words=["DIDNT", "parcel"])) == 35
    assert len(texts(words=["cafe"])) == 40
    assert texts(words=["t251"]) == ["The app crashes"]
    assert texts(cluster=99) is None


def test_a_question_whose_item_has_left_is_not_asked():
    pairs = [("t251", "t0"), ("t1", "gone")]
    assert json.loads(LivePage().questions(samples.week, pairs))["id"] == ["t251", "t0"]


def test_an_empty_window_is_served_and_no_snapshot_is_kept():
    engine, page = Engine(n_jobs=1), LivePage("text")
    assert json.loads(page.data(0, engine.snapshot().contents)[1])["total"] == 0
    assert json.loads(page.items(0, engine.snapshot().contents, words=["a"]))["id"] == []
    engine.ingest(blob(1, 20))
    snapshot = engine.snapshot()
    page.data(1, snapshot.contents)
    held = weakref.ref(snapshot)
    del snapshot
    engine.ingest(blob(1, 1, draw=1))
    gc.collect()
    assert held() is None
