"""A list that near-copies have filled is searched again, at a cost that a large window can bear."""

import threading
from contextvars import copy_context

import numpy as np
import pytest

from stream_cluster import Engine
from stream_cluster.clusters.auto import copies, nearest
from stream_cluster.clusters.auto.scale import Scale
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import block_rows, where
from stream_cluster.compute.cancelling import Cancelled, cancellation


@pytest.mark.parametrize(("searched", "recall"), [(3000, 1), (300, 0.95)])
def test_crowded_lists_get_the_nearest_other_points(searched, recall, monkeypatch):
    rng, sizes = np.random.default_rng(0), []
    X = 3 * rng.normal(size=(10, 12))[rng.integers(10, size=3000)] + rng.normal(size=(3000, 12))
    X[:600] = X[:30].repeat(20, axis=0) + 1e-4 * rng.normal(size=(600, 12))
    graph = Engine(metric="euclidean").partial_fit(X).internal.core.live
    live = where(graph.weights > 0)
    monkeypatch.setattr(copies, "_SEARCHED_POINTS", searched)
    monkeypatch.setattr(
        copies,
        "nearest_rows",
        lambda take, size, rows: (
            sizes.append(size - len(rows)) or nearest.nearest_rows(take, size, rows)
        ),
    )

    scale = Scale.of(graph, live, graph.distances[live, 0])
    lists, _ = copies.without_near_copies(graph, live, *graph.take_lists(live), scale)

    vectors, sets = graph.vectors(lists.slots), where(lists.copies >= 20)
    gaps = np.linalg.norm(vectors[sets, None] - vectors, axis=2)
    found = np.take_along_axis(gaps, lists.neighbors[sets], 1)
    assert len(sets) == 30 and sizes and max(sizes) <= searched
    assert all(len({own, *lists.neighbors[own]}) == 17 for own in sets)
    assert lists.distances[sets] == pytest.approx(found, rel=1e-4)
    assert np.mean(found <= np.sort(gaps)[:, 16, None]) >= recall


def test_a_search_for_very_many_can_be_called_off(monkeypatch):
    X, cancel, taken = np.random.default_rng(0).random((5000, 4), np.float32), threading.Event(), []
    monkeypatch.setattr(nearest, "EXACT_UP_TO", 1)

    def take(rows):
        taken.append(rows)
        if len(taken) == 2:
            cancel.set()
        return X[rows]

    context = copy_context()
    context.run(cancellation.set, cancel)
    with pytest.raises(Cancelled):
        context.run(nearest.nearest_rows, take, len(X), np.arange(10, dtype=np.int32))
    assert taken[-1].stop < len(X) / 4


def test_a_flood_of_near_copies_makes_no_copy_of_the_window(monkeypatch):
    rng, taken, vectors = np.random.default_rng(0), [], LiveGraph.vectors
    X = rng.normal(size=(20, 1024))[rng.integers(20, size=3500)] + rng.normal(size=(3500, 1024))
    X[:40] = X[0] + 1e-4 * rng.normal(size=(40, 1024))
    monkeypatch.setattr(
        LiveGraph, "vectors", lambda self, slots: taken.append(len(slots)) or vectors(self, slots)
    )
    assert len(set(Engine().ingest(X).labels[:40])) == 1
    assert max(taken) <= block_rows(1024) < len(X) - 40
