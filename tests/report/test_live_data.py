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
from stream_cluster.report import live, rest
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
    monkeypatch.setattr(rest, "time", fake)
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
    assert 0.02 < (clock.worked - 4) / clock.now < 0.035  # The first map earns no rest.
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


@pytest.fixture
def drawn_once(monkeypatch):
    """An engine, and a page whose map will not be drawn again."""
    engine = Engine(n_jobs=1)
    add(engine, 0, 30, "parcel")
    engine.ingest(blob(1, 30), ids=[f"s{row}" for row in range(30)], metadata=["the"] * 30)
    engine.ingest(blob(1, 1, draw=1), ids=["told"], metadata=["secret"], timestamps=[1234567.0])
    page = page_of(engine)
    reply = reply_of(page, engine)
    assert ["secret"] in [cluster["keywords"] for cluster in reply["figures"]["clusters"]]
    assert ["secret"] in reply["figures"]["partKeywords"]
    assert json.loads(page.items(words=["secret"]))["id"] == ["told"]
    monkeypatch.setattr(page, "_draw", lambda: None)
    return engine, page


@pytest.mark.parametrize("is_removed_first", [False, True])
def test_an_item_that_is_sent_again_shows_only_its_new_text(drawn_once, is_removed_first):
    engine, page = drawn_once
    if is_removed_first:
        engine.remove(["told"])
    engine.ingest(blob(1, 1, draw=1), ids=["told"], metadata=["redacted"], timestamps=[1234567.0])
    reply = reply_of(page, engine, fresh=True)
    assert [now is None for now in reply["figures"]["clustersNow"]] == [False] * 60 + [True]
    del reply["figures"]["timeline"]  # The engine's own record.
    assert "secret" not in json.dumps(reply)
    assert json.loads(page.items(words=["secret"]))["id"] == []
    assert json.loads(page.items(words=["redacted"]))["id"] == ["told"]


def test_an_item_with_a_new_time_loses_the_old_one(drawn_once):
    engine, page = drawn_once
    engine.ingest(blob(1, 1, draw=1), ids=["told"], metadata=["secret"], timestamps=[1e9])
    assert reply_of(page, engine, fresh=True)["drawing"]["items"]["time"][-1] is None


def test_a_removed_items_words_leave_all_that_is_sent(drawn_once):
    engine, page = drawn_once
    engine.remove(["told"])
    reply = reply_of(page, engine, fresh=True)
    assert "secret" not in json.dumps(reply)
    assert ["parcel"] in [cluster["keywords"] for cluster in reply["figures"]["clusters"]]
    assert not {"partKeywords", "areas"} & reply["drawing"].keys()  # An open page would keep them.


def test_the_areas_of_the_map_lose_the_words_of_removed_items():
    contents = samples.contents_of([(1, topic, f"word{topic}x") for topic in range(210)])
    windows = [contents]
    page = LivePage(lambda: windows[-1], lambda: contents)

    def words():
        areas = json.loads(page.news(1, 210, fresh=True).figures)["areas"]
        return {word for area in areas for word in area["keywords"]}

    before = words()
    word = min(before)
    ids = contents.ids.copy()
    ids[int(word[4:-1])] = "another"
    windows.append(replace(contents, ids=ids))
    page._news = None
    assert words() == before - {word}


def test_lists_share_one_allowance_and_updates_leave_some_of_it_to_clicks(clock):
    contents = samples.week()

    def slow():
        clock.worked += 0.3
        return contents

    page = LivePage(slow, slow)
    while page.items(cluster=5) and page.items(cluster=5, again=True):
        pass
    assert page.items(words=["cafe"])
    for _ in range(4000):
        page.items(words=["cafe"])
        page.pairs([("t0", "t1")])
        clock.now += 0.25
    assert 0.01 < clock.worked / clock.now < 0.02


def test_a_list_holds_the_newest_items_and_a_download_all(monkeypatch):
    monkeypatch.setattr(live, "MOST_LISTED", 10)
    page = LivePage(samples.week, samples.week)
    whole, newest = (json.loads(page.items(cluster=5, whole=whole)) for whole in (True, False))
    assert (len(whole["id"]), whole["cut"]) == (30, False)
    assert (newest["id"], newest["cut"]) == (whole["id"][-10:], True)
    assert len(json.loads(page.items(words=["e"], whole=True))["id"]) == 10


def test_every_list_shows_the_field_that_the_map_does():
    engine, question = Engine(n_jobs=1), "where is my late parcel today"
    for topic, answer in enumerate(["we are very sorry about that and will fix it", "ok", "ok"]):
        engine.ingest(blob(topic, 20), metadata=[{"question": question, "answer": answer}] * 20)
    page, cluster = page_of(engine), int(engine.snapshot().labels[0])
    assert set(json.loads(page.items(cluster))["text"]) == {question}
    assert set(reply_of(page, engine)["drawing"]["items"]["text"]) == {question}
    assert set(json.loads(page.items(cluster))["text"]) == {question}
    assert json.loads(page.pairs([(0, 1)]))["text"] == [question] * 2
    engine.ingest(blob(0, 1, draw=1), metadata=[{"question": "why", "answer": "so sorry again"}])
    assert json.loads(page.items(words=["why"]))["id"] == ["60"]
