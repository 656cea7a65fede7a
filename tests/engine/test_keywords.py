"""A snapshot's keywords against the formula, worked out by hand."""

import math

import numpy as np
import pytest

from stream_cluster import Engine
from stream_cluster.engine import narrator
from stream_cluster.report import window_keywords
from tests.support import blob

WORDS = [f"w{a}{b}x" for a in "abcdef" for b in "abcdefghij"]


@pytest.fixture
def snapshot():
    """Each topic favours ten words. Commas keep them from making phrases."""
    rng, texts = np.random.default_rng(0), []
    for topic in np.repeat(range(4), 150):
        chances = np.full(len(WORDS), 0.03)
        chances[10 * topic : 10 * topic + 10] = np.linspace(0.9, 0.2, 10)
        texts.append(", ".join(np.array(WORDS)[rng.random(len(WORDS)) < chances]))
    X = np.vstack([blob(topic, 150) for topic in range(4)])
    return Engine().partial_fit(X, metadata=texts).snapshot()


def test_keywords_are_the_best_scoring_words(snapshot):
    said = [set(text.split(", ")) for text in snapshot.metadata]
    assert len(snapshot.clusters) >= 4
    for cluster in snapshot.clusters:
        own = [said[row] for row in np.flatnonzero(snapshot.labels == cluster.id)]

        def score(word, own=own):
            inside, overall = (sum(word in s for s in some) / len(some) for some in (own, said))
            return inside * math.log(1 + inside / overall)

        assert list(cluster.keywords) == sorted(WORDS, key=score, reverse=True)[:6]


def test_a_large_window_is_sampled(snapshot, monkeypatch):
    monkeypatch.setattr(window_keywords, "MOST_TEXTS", 200)
    for cluster in snapshot.clusters:
        topic = cluster.exemplars[0].id // 150
        assert len(cluster.keywords) == 6
        assert set(cluster.keywords) <= set(WORDS[10 * topic : 10 * topic + 10])
    assert len(snapshot._descriptions._texts.rows) <= 200


def test_no_text_is_read_until_keywords_are_asked_for(snapshot, monkeypatch):
    monkeypatch.setattr(window_keywords, "Vocabulary", None)
    assert snapshot.clusters[0].size > 0
    with pytest.raises(TypeError):
        _ = snapshot.clusters[0].keywords


@pytest.mark.parametrize("metadata", [None, [7] * 30, [{"n": 1}] * 30, [b"x"] * 30, [""] * 30])
def test_without_text_there_are_none(metadata):
    engine = Engine()
    assert engine.ingest(blob(1, 30), metadata=metadata).events[0].keywords == ()
    assert engine.snapshot().clusters[0].keywords == ()


def test_texts_that_begin_late_in_a_stream_are_read():
    engine = Engine().partial_fit(blob(1, 300))
    events = engine.ingest(blob(2, 30), metadata=[{"title": "Kettle"}] * 30).events
    assert [event.keywords for event in events if event.kind == "born"] == [("kettle",)]


def test_old_keywords_are_read_again_in_few_scans_of_the_window(monkeypatch):
    rng, scans, members = np.random.default_rng(0), [], narrator.Narrator._members
    centres, topics = rng.normal(size=(60, 64)), np.arange(3600) % 60
    X = centres[topics] + 0.2 * rng.normal(size=(3600, 64))
    engine = Engine(window=1200).partial_fit(X[:1200], metadata=[WORDS[t] for t in topics[:1200]])
    monkeypatch.setattr(narrator, "_YOUNG_FOR", 0)
    monkeypatch.setattr(narrator, "_SCANS_PER_WINDOW", 4)
    monkeypatch.setattr(
        narrator.Narrator, "_members", lambda self, ids: scans.append(ids) or members(self, ids)
    )
    for start in range(1200, 3600, 4):
        rows = slice(start, start + 4)
        engine.ingest(X[rows], metadata=[f"new{WORDS[t]}" for t in topics[rows]])

    keywords = engine.internal.core.memory.captions.keywords
    assert all(keywords[c.id][0].startswith("new") for c in engine.snapshot().clusters)
    assert len(scans) <= 8
