"""What is kept of each space between requests."""

import threading

import pytest

from stream_cluster.connectors.decoding import Layout
from stream_cluster.report import live
from stream_cluster.server.api import kept
from tests.server.running import records, served, wait_for


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "WAITED_FOR_ITEMS", 0)
    with served(tmp_path, layout=Layout(keep=("text",), space_field="tenant")) as client:
        for space in "abc":
            client.post("/api/items", records(0, 10, text="parcel", tenant=space))
        yield client


def map_of(client, space):
    return client.get("/api/page", space=space)["drawing"]["name"]


def test_pages_in_use_are_kept_and_take_turns_to_draw(client, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_IDLE", 1)
    may_draw, started, draw = threading.Event(), [], live.LivePage._draw

    def held(page):
        started.append(page)
        assert may_draw.wait(60)
        draw(page)

    monkeypatch.setattr(live.LivePage, "_draw", held)
    for space in 2 * "abc":
        client.get("/api/clusters", space=space)
        assert map_of(client, space) == ""
    assert len(started) == 1
    may_draw.set()
    wait_for(lambda: all(map_of(client, space) for space in "abc"))
    assert len(started) == 3


def test_only_what_is_idle_is_let_go(monkeypatch):
    monkeypatch.setattr(kept, "_MOST_IDLE", 1)
    monkeypatch.setattr(kept, "_IN_USE_SECONDS", 0)
    store, life = kept.Kept(lambda value: value == "busy"), kept.Life(0, 0)
    for name in ("busy", "idle", "newest"):
        store.use(name, life, lambda name=name: name)
    assert [store.use(name, life, lambda: "new") for name in ("busy", "idle")] == ["busy", "new"]


def test_a_drop_takes_only_that_spaces_map(client):
    names = {space: wait_for(lambda space=space: map_of(client, space)) for space in "ab"}
    client.post("/api/corrections", {"op": "drop", "space": "a"})
    client.post("/api/items", records(1, 5, text="refund", tenant="a"))
    assert map_of(client, "b") == names["b"]
    assert map_of(client, "a") != names["a"]
    assert "parcel" not in client.send("GET", "/api/page?space=a").text
