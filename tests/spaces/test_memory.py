"""The limit on memory, against what is really allocated."""

import gc
import tracemalloc

import numpy as np
import pytest

from stream_cluster import InputError, Spaces
from stream_cluster.connectors.decoding import Layout
from stream_cluster.connectors.loop import Batch, apply
from stream_cluster.engine.spaces import machine
from stream_cluster.engine.spaces.engines import load_engines, new_engines
from tests.server.running import served
from tests.spaces.streams import Follower, all_labels
from tests.support import blob


@pytest.fixture
def container(monkeypatch, tmp_path):
    """Sets the limit of the control group above this process's."""

    def limit(size, line="0::/pod/own", file="pod/memory.max"):
        (tmp_path / file).parent.joinpath("own").mkdir(parents=True, exist_ok=True)
        (tmp_path / file).parent.joinpath("own", "memory.max").write_text("max\n")
        (tmp_path / file).write_text(f"{size}\n")
        (tmp_path / "cgroup").write_text(f"3:cpu:/\n{line}\n")
        monkeypatch.setattr(machine, "_GROUPS", tmp_path)
        monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "cgroup")

    return limit


def allocated(spaces):
    gc.collect()
    stores = (engine.internal.core.live.graph.space._store for engine in spaces.values())
    mapped = sum(c.rows[: c.filled].nbytes for store in stores for c in store.chunks.values())
    return tracemalloc.get_traced_memory()[0] + mapped


@pytest.mark.parametrize(
    ("rows", "dimension", "text", "id"),
    [(30, 8192, 0, 0), (30, 16, 40_000, 0), (150, 16, 0, 3000), (300, 8, 0, 0)],
)
def test_tenants_that_grow_in_turn_stay_within_the_limit(rows, dimension, text, id):
    limit = 3_000_000
    spaces, reader = Spaces(max_memory=limit, window=None, n_jobs=1), Follower()

    def grow(spaces, tenant):
        for turn in range(3):
            batch = {
                "X": blob(tenant, rows, dimension, draw=turn),
                "spaces": [str(tenant)] * rows,
                "ids": [f"{turn}-{row}" + "i" * id for row in range(rows)],
                "metadata": ["m" * text] * rows,
            }
            yield batch, spaces.ingest(**batch)

    with Spaces(max_memory=limit) as warm:  # So that no kernel is loaded while we count.
        _ = [*grow(warm, 0), *grow(warm, 1)]
    tracemalloc.start()
    try:
        for tenant in range(5):
            for batch, updates in grow(spaces, tenant):
                reader.follow(batch, updates)
        reader.assert_matches(spaces)
        del batch, updates, reader
        assert limit / 3 < allocated(spaces) < 1.25 * limit
    finally:
        tracemalloc.stop()
    sizes = [len(labels) for labels in all_labels(spaces).values()]
    assert 0 < max(sizes) < 1.2 * min(sizes) + 1


@pytest.mark.parametrize(
    "group", [(), ("4:memory:/pod/own", "memory/pod/memory.limit_in_bytes")], ids=["v2", "v1"]
)
def test_the_default_follows_the_containers_limit(container, group, caplog):
    container(16_000_000, *group)
    spaces = Spaces()
    for turn in range(4):
        spaces.ingest(blob(0, 20, draw=turn), spaces="a", metadata=["m" * 50_000] * 20)
    assert 30 < len(all_labels(spaces)["a"]) < 40 and "max_memory" in caplog.text
    with pytest.raises(InputError, match=r"batch would take 5 MB.* 2 MB"):
        spaces.ingest(blob(0, 100), spaces="a", metadata=["m" * 50_000] * 100)
    with pytest.raises(InputError, match=r"limit of 12 spaces.*max_memory"):
        spaces.ingest(blob(0, 12), spaces=range(12))


def test_metadata_that_was_replaced_or_removed_weighs_nothing():
    spaces = Spaces(max_memory="2MB")
    spaces.ingest(blob(0, 200), spaces="a", ids=range(200))
    for turn in range(6):
        spaces.ingest(blob(1, 1, draw=turn), spaces="b", ids=[0], metadata=["m" * 900_000])
    spaces["b"].remove([0])
    spaces.ingest(blob(1, 1), spaces="c", ids=[0], metadata=["m" * 900_000])
    assert [len(labels) for labels in all_labels(spaces).values()] == [200, 0, 1]


def test_spaces_that_cannot_fit_are_not_loaded_or_replayed(container, tmp_path):
    spaces = Spaces()
    spaces.internal.record()
    spaces.ingest(blob(0, 50), spaces=np.arange(50) % 2, metadata=["m" * 100_000] * 50)
    spaces.save(tmp_path / "saved")
    container(4_000_000)
    with pytest.raises(InputError, match="need about 5 MB of memory, and there are 4 MB"):
        Spaces.load(tmp_path / "saved")
    with pytest.raises(InputError, match="need about 5 MB"):
        new_engines(True).replay(spaces.internal.drain())


def test_a_limit_that_leaves_no_room_for_items_is_refused(container, tmp_path):
    spaces = Spaces()
    spaces.ingest(blob(0, 60), spaces=np.arange(60) % 30)
    spaces.save(tmp_path / "saved")
    with pytest.raises(InputError, match=r"30 spaces take 2\.4 MB.* 4\.8 MB"):
        spaces.set_params(max_memory="2MB", window=1)
    spaces.ingest(blob(1, 1), spaces=0)
    assert spaces.internal.item_count == 61 and spaces.get_params()["max_memory"] is None
    with pytest.raises(InputError, match="30 spaces take"):
        Spaces.load(tmp_path / "saved", max_memory="2MB")
    container(16_000_000)
    with pytest.raises(InputError, match="30 spaces take"):
        Spaces.load(tmp_path / "saved")


def test_a_smaller_machine_evicts_much_only_when_asked_to(container, tmp_path):
    spaces = Spaces()
    spaces.ingest(blob(0, 50), spaces="a", metadata=["m" * 100_000] * 50)
    spaces.save(tmp_path / "saved")
    container(40_000_000)
    assert len(Spaces.load(tmp_path / "saved").ingest(blob(0, 1), spaces="a")["a"].expired) < 5
    container(16_000_000)
    with pytest.raises(InputError, match=r"take about 5\.2 MB.* 2\.0 MB"):
        Spaces.load(tmp_path / "saved")
    engines, _ = load_engines(tmp_path / "saved")  # To look at them is harmless.
    with pytest.raises(InputError, match="Nothing was changed"):
        apply(engines, {"a": Batch(vectors=blob(0, 1))})
    assert engines.item_count == 50
    asked = Spaces.load(tmp_path / "saved", max_memory="2MB")
    assert len(asked.ingest(blob(0, 1), spaces="a")["a"].expired) > 25


def test_serve_does_not_start_on_a_machine_too_small_for_its_spaces(container, tmp_path):
    spaces, layout = Spaces(), Layout(space_field="tenant")
    spaces.ingest(blob(0, 50), spaces="a", metadata=["m" * 100_000] * 50)
    spaces.save(tmp_path / "saved")
    container(16_000_000)
    with (
        pytest.raises(InputError, match=r"take about 5\.2 MB"),
        served(tmp_path / "state", layout=layout, load=tmp_path / "saved"),
    ):
        pass


@pytest.mark.parametrize("size", ["lots", 4, "4", True, -1e9, [1]])
def test_a_size_that_makes_no_sense_is_refused(size):
    with pytest.raises(InputError, match="such as '4GB'"):
        Spaces(max_memory=size)
