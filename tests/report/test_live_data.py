"""What the live page is given, and how often it is built."""

import gc
import json
import threading
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from stream_cluster import Engine
from stream_cluster.report import live
from stream_cluster.report.data import encoded, page_data
from stream_cluster.report.live import LivePage
from stream_cluster.server.glance import glance
from tests.report import samples
from tests.server.running import wait_for
from tests.support import blob


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, worked=0.0)
    fake = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.worked)
    monkeypatch.setattr(live, "time", fake)
    return clock


def page_of(engine):
    return LivePage(lambda: glance(engine, None).contents(), lambda: engine.snapshot().contents())


def reply_of(page, engine, drawing=None, **options):
    news = page.news(engine.sequence, len(engine.snapshot()), **options)
    return json.loads(news.body(drawing))


def add(engine, topic, count, text):
    ids, times = [f"{text} {row}" for row in range(count)], 1e9 + 60.0 * np.arange(count)
    engine.ingest(blob(topic, count), ids=ids, metadata=ids, timestamps=times + 3600 * topic)


def test_building_takes_a_small_share_of_the_time_however_often_it_is_asked(clock):
    contents, built = samples.week(), []

    def taking(seconds):
        def source():
            clock.now += seconds
            clock.worked += seconds
            built.append(seconds)
            return replace(contents, sequence=sequence)

        return source

    page = LivePage(glance=taking(0.05), contents=taking(4))
    for sequence in range(1000):
        page.news(sequence, 252)
        clock.now += 0.5
    assert 0.04 < clock.worked / clock.now < 0.07
    assert built.count(0.05) > 40 * built.count(4)

    sequence += 1
    corrected = page.news(sequence, 252, fresh=True)
    assert corrected.sequence == sequence
    clock.now += 1000
    assert page.news(sequence, 252, fresh=True) is corrected


def test_a_glance_gives_the_figures_that_a_snapshot_does():
    engine = Engine(window=330, n_jobs=1)
    for topic in range(12):  # Four families of three, which make themes.
        X = blob(topic, 30, spread=0.1) + 1.5 * blob(100 + topic // 3, 1)
        times = 1e9 + 3600.0 * topic + np.arange(30)
        engine.ingest(X, metadata=[f"topic{topic}x"] * 30, timestamps=times)
    engine.rename(engine.snapshot().theme_layers[0][0].id, "Theme")
    engine.teach([359], "Taught")
    reply = reply_of(page_of(engine), engine)
    expected = json.loads(encoded(page_data(engine.snapshot().contents(), None)))
    del expected["made"]
    assert len(expected["themes"]) > 1
    assert {key: (reply["drawing"] | reply["figures"])[key] for key in expected} == expected


def test_the_figures_do_not_wait_for_a_large_windows_map(monkeypatch):
    monkeypatch.setattr(live, "WAITED_FOR_ITEMS", 0)
    engine, may_draw = Engine(n_jobs=1), threading.Semaphore(0)

    def contents():
        assert may_draw.acquire(timeout=60)
        return engine.snapshot().contents()

    page = LivePage(lambda: glance(engine, None).contents(), contents)
    add(engine, 0, 30, "parcel")
    first = reply_of(page, engine)["figures"]
    assert (first["total"], first["clustersNow"]) == (30, [])
    may_draw.release()
    wait_for(lambda: reply_of(page, engine)["figures"]["clustersNow"])
    name = reply_of(page, engine)["drawing"]["name"]

    add(engine, 1, 40, "refund")
    engine.remove(["parcel 7"])
    engine.rename(int(engine.snapshot().labels[0]), "Parcels")
    [figures] = reply_of(page, engine, name, fresh=True).values()
    new, old = figures["clusters"]
    assert (old["name"], old["size"], "x" in old) == ("Parcels", 29, True)
    assert (new["keywords"], new["quote"], "x" in new) == (["refund"], "refund 39", False)
    assert figures["clustersNow"] == [None if row == 7 else old["id"] for row in range(30)]
    assert "parcel 7" not in json.dumps(reply_of(page, engine))
    assert len(json.loads(page.items(cluster=new["id"]))["id"]) == 40
    assert len(json.loads(page.items(words=["refund"]))["id"]) == 40

    may_draw.release()
    wait_for(lambda: "drawing" in reply_of(page, engine, name))
    assert all("x" in cluster for cluster in reply_of(page, engine)["figures"]["clusters"])


def test_a_sampled_page_can_ask_for_the_rest(monkeypatch):
    monkeypatch.setattr(live, "MOST_ITEMS", 40)
    page = LivePage(samples.week, samples.week)
    reply = json.loads(page.news(1, 252).body(None))
    assert (reply["figures"]["total"], len(reply["drawing"]["items"]["id"])) == (252, 40)

    def texts(**wanted):
        return json.loads(page.items(**wanted))["text"]

    assert texts(cluster=5) == ["The app crashes"] * 30
    assert len(texts(words=["DIDNT", "parcel"])) == 35
    assert len(texts(words=["cafe"])) == 40
    assert texts(words=["t251"]) == ["The app crashes"]
    assert texts(cluster=99) is None


def test_a_question_whose_item_has_left_is_not_asked():
    pairs = [("t251", "t0"), ("t1", "gone")]
    page = LivePage(samples.week, samples.week)
    assert json.loads(page.pairs(pairs))["id"] == ["t251", "t0"]


def test_an_empty_window_is_served_and_no_snapshot_is_kept():
    engine = Engine(n_jobs=1)
    page = page_of(engine)
    assert reply_of(page, engine)["figures"]["total"] == 0
    assert json.loads(page.items(words=["a"]))["id"] == []
    engine.ingest(blob(1, 20))
    assert reply_of(page, engine, fresh=True)["figures"]["total"] == 20
    held = weakref.ref(engine.snapshot())
    engine.ingest(blob(1, 1, draw=1))
    gc.collect()
    assert held() is None
