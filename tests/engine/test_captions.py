"""Names and keywords: in events, through merges, replays and loads, and after a removal."""

import pickle
from dataclasses import asdict

import numpy as np
import orjson
import pytest

from stream_cluster import Engine, InputError, Quote
from stream_cluster.connectors.corrections import Correction
from tests.engine.scripted import SUBJECTS, alert, give_themes, ids_of, topics
from tests.engine.test_checkpoint import stored_bytes


def history(engine):
    return [event for *_, event in engine.snapshot().contents().events]


def names(engine):
    snapshot = engine.snapshot()
    everything = [one for layer in (snapshot.clusters, *snapshot.theme_layers) for one in layer]
    return {one.id: one.name for one in everything if one.name is not None}


def test_a_new_cluster_is_announced_with_its_keywords():
    engine, clusters = topics()
    born = {event.cluster: event.keywords for event in history(engine) if event.kind == "born"}
    assert born == {c: (words,) for c, words in zip(clusters, SUBJECTS, strict=True)}
    assert {one.id: one.keywords for one in engine.snapshot().clusters} == born


def test_a_cluster_ends_under_the_name_and_keywords_that_it_had():
    engine, clusters = topics(max_age=10_000)
    engine.rename(clusters[0], "Deliveries")
    ended = {e.cluster: e for e in engine.advance(1e6).events if e.kind == "expired"}
    assert (ended[clusters[0]].name, ended[clusters[0]].keywords) == ("Deliveries", SUBJECTS[:1])
    assert (ended[clusters[1]].name, ended[clusters[1]].keywords) == (None, SUBJECTS[1:2])
    assert set(ended.values()) <= set(history(engine))
    assert engine.internal.core.memory.captions.names == {}


def test_a_name_is_given_changed_and_withdrawn():
    engine, (cluster, *_) = topics()
    before = engine.snapshot()
    for given, kept in [(" <b>=1+1 配送 ", "<b>=1+1 配送"), ("Other", "Other"), (None, None)]:
        event = engine.rename(np.int64(cluster), given).events[0]
        assert (event.kind, event.cluster, event.size, event.name) == ("renamed", cluster, 30, kept)
        assert names(engine).get(cluster) == kept
    assert [one.name for one in before.clusters] == [None] * 4


@pytest.mark.parametrize(
    ("larger", "smaller", "kept"), [("A", "B", "A"), (None, "B", "B"), ("A", None, "A")]
)
def test_a_merge_keeps_the_survivors_name_or_else_the_others(larger, smaller, kept):
    engine, (a, b, *_) = topics()
    engine.rename(a, larger), engine.rename(b, smaller)
    (merged,) = (event for event in engine.merge(b, a).events if event.kind == "merged")
    assert (merged.name, merged.other_names) == (kept, (smaller,))
    assert merged.other_keywords == (SUBJECTS[1:2],)
    assert names(engine) == {a: kept}
    engine.rename(b, "By its old id")
    assert names(engine) == {a: "By its old id"}


@pytest.mark.parametrize("name", ["", "  ", "x" * 201, "two\nlines", "\x1b[0m", "\ud800", 7, b"x"])
def test_a_bad_name_is_refused(name):
    engine, clusters = topics()
    with pytest.raises(InputError, match="one line of text"):
        engine.rename(clusters[0], name)
    assert engine.sequence == 1


@pytest.mark.parametrize("cluster", [-1, 10**6, "0", True, None])
def test_only_a_live_cluster_can_be_named(cluster):
    with pytest.raises(InputError, match="live cluster or theme"):
        topics()[0].rename(cluster, "A")


def test_the_corrections_topic_renames():
    engine, (cluster, *_) = topics()
    message = {"op": "rename", "cluster": cluster}
    for name in ("Deliveries", None):
        Correction.parse(orjson.dumps(message | {"name": name})).apply(engine)
        assert names(engine).get(cluster) == name
    with pytest.raises(InputError, match="it is missing"):
        Correction.parse(orjson.dumps(message))


def test_an_alert_carries_the_words_and_an_item_of_its_evidence(monkeypatch):
    engine, clusters = topics()
    event = alert(engine, monkeypatch, clusters[0])
    assert (event.seen, event.expected, event.keywords) == (9, 0.5, SUBJECTS[:1])
    assert event.exemplar == Quote("0-29", "the parcel late n29")
    evidence = {clusters[0]: np.array([31, 32, 33], np.int32)}
    event = alert(engine, monkeypatch, clusters[0], "emerging", evidence=evidence)
    assert event.keywords == ("refund card",)
    assert asdict(event)["exemplar"] == {"id": "1-1", "text": "the refund card n31"}


def test_a_replay_and_a_load_remember_the_same(monkeypatch, tmp_path):
    engine, clusters = topics()
    engine.save(tmp_path / "start")
    engine.internal.record()
    _, (left, *_) = give_themes(engine, monkeypatch, clusters)
    engine.rename(left, "Orders"), engine.rename(clusters[2], "Logins")
    alert(engine, monkeypatch, clusters[1])
    engine.save(tmp_path / "end")
    replayed = Engine.load(tmp_path / "start")
    replayed.internal.replay(engine.internal.drain())
    for twin in (replayed, Engine.load(tmp_path / "end"), pickle.loads(pickle.dumps(engine))):
        assert names(twin) == {left: "Orders", clusters[2]: "Logins"}
        assert history(twin) == history(engine)
        assert history(twin)[-1].exemplar.id == "1-19"
        assert twin.snapshot().themes.tolist() == engine.snapshot().themes.tolist()


@pytest.mark.parametrize("expired_first", [False, True])
def test_no_word_of_removed_items_is_saved(expired_first, monkeypatch, tmp_path):
    engine, clusters = topics(max_age=10_000)
    give_themes(engine, monkeypatch, clusters)
    alert(engine, monkeypatch, clusters[0])
    if expired_first:
        engine.advance(11_029.5)
    engine.save(tmp_path / "before")
    assert b"parcel" in stored_bytes(tmp_path / "before")
    loaded = Engine.load(tmp_path / "before")
    loaded.internal.record()
    update = loaded.remove(ids_of(0, 30))
    replayed = Engine.load(tmp_path / "before")
    replayed.internal.replay(loaded.internal.drain())
    assert "parcel" not in repr(update.events)
    for twin in (loaded, replayed):
        twin.save(tmp_path / "after")
        assert b"parcel" not in stored_bytes(tmp_path / "after")
        assert any("refund card" in event.keywords for event in history(twin))


@pytest.mark.parametrize("leaves_by", ["removal", "replacement", "expiry"])
def test_an_alerts_quote_leaves_with_its_item(leaves_by, monkeypatch, tmp_path):
    engine, clusters = topics(max_age=10_000)
    quote = alert(engine, monkeypatch, clusters[0]).exemplar
    if leaves_by == "removal":
        engine.remove([quote.id])
    elif leaves_by == "replacement":
        engine.ingest(np.eye(32)[:1], ids=[quote.id], timestamps=[1100], metadata=["other"])
    else:
        engine.advance(1e6)
    engine.save(tmp_path)
    assert quote.text.encode() not in stored_bytes(tmp_path)
    assert [event.exemplar for event in history(engine) if event.kind == "spike"] == [None]


def test_text_field_chooses_where_keywords_come_from():
    X = np.eye(8)[[0] * 10] + np.random.default_rng(0).normal(0, 0.01, (10, 8))
    metadata = [{"text": "hello parcel", "doc": {"note": "kettle"}}] * 10
    for field, words in [(None, ("parcel",)), ("doc.note", ("kettle",)), ("absent", ())]:
        engine = Engine(text_field=field, n_clusters=1)
        assert engine.ingest(X, metadata=metadata).events[0].keywords == words
        assert engine.snapshot().clusters[0].keywords == words
    assert engine.set_params(text_field="text").snapshot().clusters[0].keywords == ("parcel",)
