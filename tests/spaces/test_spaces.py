import gc
import threading
import time
import weakref

import numpy as np
import pandas as pd
import psutil
import pytest

from stream_cluster import Engine, InputError, Spaces, StreamClusterError
from stream_cluster.clusters import refresh
from tests.spaces.streams import all_labels, labels_of, rows_of, tenant_batches, told
from tests.support import blob


@pytest.mark.parametrize("settings", [{}, {"window": 80}, {"max_age": 2000}, {"method": "finch"}])
def test_a_space_equals_an_engine_fed_its_items_alone(settings):
    spaces, alone = Spaces(n_jobs=1, **settings), {}
    for batch in tenant_batches():
        for name, update in spaces.ingest(**batch).items():
            engine = alone.setdefault(name, Engine(n_jobs=1, **settings))
            assert told(update) == told(engine.ingest(**rows_of(batch, name)))
    assert all_labels(spaces) == {name: labels_of(engine) for name, engine in alone.items()}
    for name, engine in spaces.items():
        exemplars = [each for cluster in engine.snapshot().clusters for each in cluster.exemplars]
        assert {each.metadata["text"] for each in exemplars} == {f"secret of {name}"}


def test_automatic_ids_count_within_each_space():
    spaces = Spaces()
    spaces.ingest(blob(0, 3), spaces=["a", "b", "a"])
    updates = spaces.ingest(blob(1, 2), spaces=["b", "a"])
    assert {name: update.ids.tolist() for name, update in updates.items()} == {"a": [2], "b": [1]}


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical])
def test_an_integer_names_the_space_of_its_digits(kind):
    spaces = Spaces()
    assert list(spaces.ingest(blob(0, 3), spaces=kind([7, 8, 7]))) == [7, 8]
    spaces.ingest(blob(1, 2), spaces="7")
    assert list(spaces) == ["7", "8"]
    assert spaces[7] is spaces["7"]
    assert spaces[7].n_items_seen_ == 4
    assert None not in spaces


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spaces": ["new", None, "a"]}, "Row 1 .* no space"),
        ({"spaces": pd.Series([1, None, 2])}, "Row 1 .* no space"),
        ({"spaces": ["new", "a", ""]}, "Row 2 .* empty"),
        ({"spaces": ["new", "a", "x" * 257]}, "Row 2 .* 256 bytes"),
        ({"spaces": ["new", 1.5, "a"]}, "Row 1 .* float"),
        ({"spaces": ["a"]}, "3 rows but spaces has 1"),
        ({"spaces": ["new", "a", "third"]}, "Row 2 .* limit of 2 spaces"),
        ({"X": blob(0, 3, dimension=8)}, "Row 1 .* 8 dimensions"),
        ({"X": np.vstack([blob(0, 2), np.zeros(32)])}, "Row 2 .* zero vector"),
        ({"ids": ["x", "y", "z"]}, "Row 1 .* are integers"),
    ],
)
def test_a_refused_batch_changes_no_space(change, message):
    spaces = Spaces(max_spaces=2)
    spaces.ingest(blob(0, 5), spaces="a", ids=range(5))
    batch = {"X": blob(1, 3), "spaces": ["new", "a", "a"], "ids": [7, 8, 9]} | change
    with pytest.raises(InputError, match=message):
        spaces.ingest(**batch)
    assert {name: engine.sequence for name, engine in spaces.items()} == {"a": 1}


def test_past_max_items_the_largest_spaces_lose_their_oldest():
    spaces, followed = Spaces(max_items=300), {}
    spaces.ingest(blob(9, 20), spaces="small")
    for batch in tenant_batches(tenants=("a", "a", "a", "b"), batches=8):
        for name, update in spaces.ingest(batch["X"], spaces=batch["spaces"]).items():
            own = followed.setdefault(name, {})
            own.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
            own.update((move.id, move.new) for move in update.reassignments)
            assert len(update.removed) == 0
            for item in update.expired.tolist():
                del own[item]
        assert sum(map(len, all_labels(spaces).values())) <= 300
    held = all_labels(spaces)
    assert len(held.pop("small")) == 20
    assert held == followed
    for name, labels in held.items():
        seen = spaces[name].n_items_seen_
        assert list(labels) == list(range(seen - 138, seen))


def test_a_dropped_space_is_erased_and_its_ids_and_sequence_go_on(tmp_path):
    spaces = Spaces()
    for batch in tenant_batches():
        spaces.ingest(**batch)
    held, before = spaces["acme"], labels_of(spaces["acme"])
    update = spaces.drop("acme")
    assert sorted(update.removed) == sorted(before)
    assert {event.cluster for event in update.events} >= set(before.values()) - {-1}
    assert "acme" not in spaces
    assert labels_of(held) == {}
    with pytest.raises(InputError, match="no space 'acme'"):
        spaces.drop("acme")

    spaces.save(tmp_path / "saved")
    stored = b"".join(file.read_bytes() for file in (tmp_path / "saved").iterdir())
    assert b"secret of globex" in stored
    assert b"acme" not in stored
    loaded = Spaces.load(tmp_path / "saved")
    again = loaded.ingest(blob(0, 30), spaces="acme")["acme"]
    assert (again.sequence, loaded.sequence) == (update.sequence + 1, spaces.sequence + 1)
    assert again.labels.max() > max(before.values())


def test_a_dropped_space_leaves_memory_at_once_and_a_loaded_checkpoint_is_let_go(tmp_path):
    spaces = Spaces()
    for batch in tenant_batches():
        spaces.ingest(**batch)
    spaces.save(tmp_path / "saved")
    gc.disable()
    try:
        spaces = Spaces.load(tmp_path / "saved")
        assert not [m for m in psutil.Process().memory_maps() if str(tmp_path) in m.path]
        spaces.ingest(**batch)
        assert spaces["acme"].snapshot().clusters
        core = spaces["acme"].internal.core
        parts = [weakref.ref(part) for part in (core, core.window, core.live.graph.space)]
        del core
        spaces.drop("acme")
        assert [part() for part in parts] == [None] * 3
    finally:
        gc.enable()


def test_threads_and_files_do_not_grow_with_the_spaces(tmp_path):
    threads, spaces = threading.active_count(), Spaces(n_jobs=2)
    for number in range(12):
        spaces.ingest(blob(number, 300), spaces=number)
        spaces[number].predict(blob(number, 300, draw=1))
    spaces.save(tmp_path / "saved")
    assert threading.active_count() <= threads
    assert len(list((tmp_path / "saved").iterdir())) == 3


def test_background_refreshes_do_not_grow_with_the_spaces(monkeypatch):
    counts, draw = [], refresh.draw

    def slow_draw(*arguments):
        time.sleep(0.02)
        counts.append(threading.active_count())
        return draw(*arguments)

    monkeypatch.setattr(refresh, "draw", slow_draw)
    threads = threading.active_count()
    with Spaces(refresh_every=10, n_jobs=1) as spaces:
        spaces.ingest(blob(0, 400), spaces=np.arange(400) % 20)
    assert len(counts) >= 18 and max(counts) <= threads + 2


def test_nothing_done_to_one_space_cuts_a_batch_short():
    spaces = Spaces()
    spaces.ingest(blob(0, 4), spaces=["a", "b"] * 2)
    with spaces["b"] as engine, pytest.raises(InputError, match="metric cannot change"):
        engine.metric = "euclidean"
    spaces["b"].max_age = 60
    with pytest.raises(InputError, match="needs a time"):
        spaces.ingest(blob(1, 2), spaces=["a", "b"])
    updates = spaces.ingest(blob(1, 2), spaces=["a", "b"], timestamps=[1, 2])
    assert [update.sequence for update in updates.values()] == [2, 2]


def test_settings_reach_present_and_future_spaces():
    with Spaces(window=50) as spaces:
        spaces.ingest(blob(0, 40), spaces="old")
        spaces.set_params(window=10)
        spaces.ingest(blob(1, 40), spaces=["old", "new"] * 20)
        assert [len(labels) for labels in all_labels(spaces).values()] == [10, 10]
        with pytest.raises(InputError, match="metric cannot change"):
            spaces.set_params(metric="euclidean")
    with pytest.raises(StreamClusterError, match="closed"):
        spaces.ingest(blob(0, 1), spaces="other")
    with pytest.raises(InputError, match="no setting 'windw'"):
        Spaces(windw=3)
