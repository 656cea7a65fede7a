"""What the method reports against what it holds, and how much work it does."""

import numpy as np
import pytest

from stream_cluster.clusters.auto import AutoMethod
from stream_cluster.clusters.auto.survey import Survey
from tests.auto.changes import Changes
from tests.auto.feeding import fed, feed
from tests.auto.scenes import Scenes


class Audited(AutoMethod):
    """Keeps its own reports, and compares them with its groups after each change."""

    audits = 0

    def __init__(self, *settings):
        super().__init__(*settings)
        self.reported = np.full(10_000, -1)

    def restart(self, graph, groups):
        super().restart(graph, groups)
        self.reported[: len(groups)] = groups

    def set_apart(self, slots):
        moves = super().set_apart(slots)
        self.reported[moves.slots] = moves.groups
        return moves

    def update(self, graph, change):
        moves, live = super().update(graph, change), np.flatnonzero(graph.weights)
        assert len(set(moves.slots)) == len(moves.slots)
        assert set(change.added) <= set(moves.slots) <= set(live)
        assert (moves.groups >= 0).all()
        self.reported[moves.slots] = moves.groups
        assert (self.reported[live] == self._groups[live]).all()
        assert (self._groups[live] < self._unused).all()
        Audited.audits += 1
        return moves


@pytest.mark.parametrize("seed", range(8, 14))
def test_reports_match_the_groups(seed, monkeypatch):
    monkeypatch.setattr("stream_cluster.clusters.decider.AutoMethod", Audited)
    monkeypatch.setattr(Audited, "audits", 0)
    changes, labels = Changes(seed), {}
    for _ in range(40):
        update = changes.any()
        labels.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
        for id, old, new in update.reassignments:
            assert labels[id] == old != new
            labels[id] = new
        for id in (*update.removed.tolist(), *update.expired.tolist()):
            del labels[id]
        snapshot = changes.engine.snapshot()
        assert labels == dict(zip(snapshot.ids.tolist(), snapshot.labels.tolist(), strict=True))
    assert Audited.audits >= 20


def test_points_surveyed_per_arrival_do_not_grow_with_the_window(monkeypatch):
    surveyed, survey = [], Survey.__init__

    def counted(self, graph, *arguments):
        surveyed.append(graph.size)
        survey(self, graph, *arguments)

    monkeypatch.setattr(Survey, "__init__", counted)
    costs = []
    for window in (800, 3200, 12_800):
        X, _ = Scenes(0, 16).topics([window // 10] * 15, cosine=0.9)
        engine = fed(X[:window], window, window=window)
        surveyed.clear()
        feed(engine, X[window:], 50)
        costs.append(sum(surveyed) / len(X[window:]))
    assert 0 < costs[2] <= costs[1] <= costs[0] < 10


def test_group_numbers_follow_the_window_and_not_the_stream():
    scenes, engine = Scenes(0, 128), fed(Scenes(1, 128).strangers(100), window=200)
    for _ in range(80):
        engine.ingest(scenes.topics([10], strangers=40)[0])
    assert engine.internal.core.partition.groups.max() < 2000  # 3,000 groups were founded.
