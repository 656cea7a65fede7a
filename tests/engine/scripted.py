"""An engine on texts whose themes and alerts a test decides, so that only their use is tested."""

from dataclasses import replace

import numpy as np

from stream_cluster import Engine, Event
from stream_cluster.clusters.decider import Decider

SUBJECTS = ("parcel late", "refund card", "password reset", "invoice wrong")


def topics(counts=(30, 20, 12, 12), **settings):
    """An engine with a cluster for each subject, and the clusters' ids."""
    engine, rng = Engine(n_jobs=1, **settings), np.random.default_rng(0)
    kinds = np.repeat(np.arange(len(counts)), counts)
    ids = [f"{kind}-{n}" for kind, count in enumerate(counts) for n in range(count)]
    X = np.eye(32)[kinds] + rng.normal(0, 0.02, (len(kinds), 32))
    texts = [{"text": f"the {SUBJECTS[k]} n{row}"} for row, k in enumerate(kinds)]
    labels = engine.ingest(X, ids=ids, metadata=texts, timestamps=1000.0 + np.arange(len(X))).labels
    clusters = [int(labels[kinds == kind][0]) for kind in range(len(counts))]
    assert labels.tolist() == np.repeat(clusters, counts).tolist()
    assert len(set(clusters) - {-1}) == len(counts)
    return engine, clusters


def ids_of(topic, count):
    return [f"{topic}-{number}" for number in range(count)]


def decide(engine, monkeypatch, script):
    """Make one change, in which `script(decisions)` gives fields to replace."""
    real = Decider.decide

    def scripted(*arguments, **keywords):
        decisions = real(*arguments, **keywords)
        return replace(decisions, **script(decisions))

    with monkeypatch.context() as patch:
        patch.setattr(Decider, "decide", scripted)
        return engine.remove([])


def give_themes(engine, monkeypatch, clusters):
    """Two pairs under one top theme, which stay. Returns the update, and the three themes."""
    real = Decider.decide

    def without_themes(*arguments, **keywords):
        decisions = real(*arguments, **keywords)
        events = tuple(event for event in decisions.events if event.kind != "themed")
        return replace(decisions, themes={}, events=events)

    monkeypatch.setattr(Decider, "decide", without_themes)
    left, right, top = (engine.internal.core.partition.next_id + n for n in range(3))
    themes = dict(zip(clusters, [(left, top)] * 2 + [(right, top)] * 2, strict=True))
    events = tuple(Event(kind="themed", cluster=c, others=above) for c, above in themes.items())
    fields = {"themes": themes, "events": events, "next_id": top + 1}
    return decide(engine, monkeypatch, lambda _: fields), (left, right, top)


def alert(engine, monkeypatch, cluster, kind="spike", **fields):
    event = Event(kind=kind, cluster=cluster, seen=9, expected=0.5)
    return decide(engine, monkeypatch, lambda _: {"events": (event,), **fields}).events[0]
