"""Themes once they are decided: in snapshots, exports and print, and when their clusters end."""

import pickle

import numpy as np
import pytest

from stream_cluster import Engine, InputError
from stream_cluster.report.contents import from_export
from tests.engine.scripted import SUBJECTS, decide, give_themes, ids_of, topics


@pytest.fixture
def themed(monkeypatch):
    engine, clusters = topics()
    engine.ingest(np.eye(32)[20:21], ids=["loner"], timestamps=[1100])
    update, themes = give_themes(engine, monkeypatch, clusters)
    return engine, clusters, themes, update


def described(clusters):
    return [(one.id, one.size, one.name, one.keywords, one.themes) for one in clusters]


def test_a_snapshot_has_each_items_themes(themed):
    engine, clusters, (left, right, top), _ = themed
    snapshot = engine.snapshot()
    above = dict(zip(clusters, [[left, top]] * 2 + [[right, top]] * 2, strict=True))
    assert snapshot.themes.dtype == np.int64 and not snapshot.themes.flags.writeable
    assert snapshot.themes.tolist() == [above.get(c, [-1, -1]) for c in snapshot.labels.tolist()]
    assert {one.id: list(one.themes) for one in snapshot.clusters} == above
    assert "Themes, finest layer first: 2, 1" in repr(snapshot)


def test_a_theme_is_described_like_a_cluster(themed):
    engine, _, (left, right, top), update = themed
    snapshot = engine.snapshot()
    assert [[(t.id, t.themes) for t in layer] for layer in snapshot.theme_layers] == [
        [(left, (top,)), (right, (top,))],
        [(top, ())],
    ]
    unit = snapshot.vectors / np.linalg.norm(snapshot.vectors, axis=1, keepdims=True)
    for ids, layer in zip(snapshot.themes.T, snapshot.theme_layers, strict=True):
        for theme in layer:
            times = snapshot.timestamps[ids == theme.id]
            assert (theme.size, theme.first_seen, theme.last_seen) == (len(times), *times[[0, -1]])
            assert theme.centroid == pytest.approx(unit[ids == theme.id].mean(axis=0), abs=1e-6)
    assert snapshot.theme_layers[0][0].keywords == SUBJECTS[:2]
    assert update.events[0].other_keywords[0] == SUBJECTS[:2]
    assert pickle.loads(pickle.dumps(snapshot.theme_layers[0][1])).keywords == SUBJECTS[:1:-1]


def test_a_theme_resolves_to_itself_but_cannot_be_merged(themed):
    engine, clusters, (left, right, _), _ = themed
    assert engine.resolve(left) == left
    for pair in [(left, right), (clusters[0], right)]:
        with pytest.raises(InputError, match="not the id of a live cluster"):
            engine.merge(*pair)


def test_a_theme_and_its_name_end_with_its_last_cluster(themed):
    engine, clusters, (_, right, _), _ = themed
    assert engine.rename(right, "Accounts").events[0].size == 24
    engine.remove(ids_of(2, 12) + ids_of(3, 12))
    assert engine.resolve(right) == -1
    assert engine.internal.core.partition.themes.keys() <= set(clusters[:2])
    assert engine.internal.core.memory.captions.names == {}


def test_the_layers_can_go(themed, monkeypatch):
    engine, clusters, *_ = themed
    decide(engine, monkeypatch, lambda _: {"themes": dict.fromkeys(clusters, ())})
    assert engine.snapshot().themes.shape == (75, 0)
    assert engine.snapshot().theme_layers == ()


@pytest.mark.parametrize("format", ["parquet", "jsonl", "csv"])
def test_an_export_holds_themes_names_and_keywords(themed, format, tmp_path):
    engine, clusters, (left, *_), _ = themed
    engine.rename(left, "=SUM(A1)"), engine.rename(clusters[0], '\'t "Haus", 配送')
    snapshot = engine.snapshot()
    snapshot.export(tmp_path, format=format)
    contents = from_export(tmp_path)
    assert contents.themes.tolist() == snapshot.themes.tolist()
    assert described(contents.clusters) == described(snapshot.clusters)
    assert list(map(described, contents.theme_layers)) == list(
        map(described, snapshot.theme_layers)
    )
    assert ("'=SUM" in (tmp_path / f"themes.{format}").read_text("latin-1")) == (format == "csv")


def test_a_reader_of_events_and_a_replay_hold_the_snapshots_themes():
    """With the method's own themes, on topics that come and go within broader ones."""
    rng, held = np.random.default_rng(0), {}
    centres = np.repeat(rng.normal(size=(6, 32)), 6, axis=0) + rng.normal(0, 0.5, (36, 32))
    engine, twin, layers = Engine(window=600, n_jobs=1), Engine(window=600, n_jobs=1), set()
    engine.internal.record()
    for step, rows in enumerate([100] * 10 + [900, 100]):
        X = centres[(step + rng.integers(0, 24, rows)) % 36] + rng.normal(0, 0.1, (rows, 32))
        for event in engine.ingest(X).events:
            if event.kind == "themed":
                held[event.cluster] = event.others
        twin.internal.replay(engine.internal.drain())
        snapshot = engine.snapshot()
        assert all(held.get(one.id, ()) == one.themes for one in snapshot.clusters)
        assert twin.snapshot().themes.tolist() == snapshot.themes.tolist()
        layers.add(snapshot.themes.shape[1])
    assert max(layers) > 0
