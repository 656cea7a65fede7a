"""Themes nest, keep their ids, and can be followed from events alone."""

import copy

import pytest

from benchmarks.quality_scores import ari
from stream_cluster import Engine
from tests.auto.changes import Changes
from tests.auto.feeding import fed, feed
from tests.auto.scenes import Scenes


class Reader:
    """Knows only what updates tell it."""

    def __init__(self):
        self.themes, self.layer_of, self.ended, self.in_use = {}, {}, set(), set()

    def read(self, update):
        for event in update.events:
            if event.kind == "themed":
                assert event.others != self.themes.get(event.cluster)
                self.themes[event.cluster] = event.others

    def check(self, snapshot):
        labels, themes = snapshot.labels, snapshot.themes
        assert themes.shape[0] == len(labels)
        assert themes.shape[1] <= 4
        assert ((themes < 0) == (labels < 0)[:, None]).all()
        for cluster in snapshot.clusters:
            assert cluster.themes == self.themes.get(cluster.id, ())
            assert (themes[labels == cluster.id] == cluster.themes).all()

        chains = {(cluster.id, *cluster.themes) for cluster in snapshot.clusters}
        parents = {}
        for chain in chains:
            for layer, id in enumerate(chain):
                assert parents.setdefault(id, chain[layer + 1 :]) == chain[layer + 1 :]
                assert self.layer_of.setdefault(id, layer) == layer
        in_use = {theme for chain in chains for theme in chain[1:]}
        assert not in_use & self.ended
        self.ended |= self.in_use - in_use
        self.in_use = in_use


@pytest.mark.parametrize("seed", range(8))
def test_a_reader_of_events_holds_the_themes(seed, tmp_path):
    changes, reader = Changes(seed), Reader()
    for turn in range(3):
        standby = copy.deepcopy(changes.engine)
        changes.engine.internal.record()
        for _ in range(15):
            reader.read(changes.any())
            reader.check(changes.engine.snapshot())
        standby.internal.replay(changes.engine.internal.drain())
        reader.check(standby.snapshot())
        assert standby.snapshot().labels.tolist() == changes.engine.snapshot().labels.tolist()
        standby.save(tmp_path / "state")
        changes.engine = Engine.load(tmp_path / "state") if turn % 2 else standby
        reader.check(changes.engine.snapshot())


@pytest.mark.parametrize(("dimension", "count", "topics"), [(768, 4, 4), (384, 8, 3)])
def test_topics_and_their_families_each_have_a_layer(dimension, count, topics):
    X, classes = Scenes(0, dimension).families(count, topics, 40)
    snapshot = fed(X, 200).snapshot()
    for y in classes:
        assert max(ari(y, layer) for layer in (snapshot.labels, *snapshot.themes.T)) > 0.95


def test_themes_hold_still_in_a_steady_mix():
    X, _ = Scenes(1, 64).families(5, 4, 300)
    engine = fed(X[:2000], 250, window=1000)
    assert engine.snapshot().themes.shape[1] > 0
    assert [event for update in feed(engine, X[2000:], 250) for event in update.events] == []


def test_three_clusters_have_no_themes():
    assert fed(Scenes(0, 64).topics([50] * 3)[0]).snapshot().themes.shape == (150, 0)
