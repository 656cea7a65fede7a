"""What a checkpoint holds, and what it must not. Released fixtures are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

from stream_cluster import CheckpointError, ContradictionError, Engine, Quote
from stream_cluster.state.checkpoint import read_checkpoint, write_checkpoint
from tests.support import blob

FIXTURES = Path(__file__).with_name("fixtures")


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in sorted(folder.iterdir()))


@pytest.mark.parametrize("index", ["exact", "hnsw"])
@pytest.mark.parametrize("leaves_by", ["removal", "replacement", "expiry"])
def test_nothing_of_a_departed_item_is_stored(index, leaves_by, tmp_path):
    X, engine = blob(0, 201), Engine(index=index, window=200)
    ids, texts = [f"item {row:03}" for row in range(200)], [f"text {row:03}" for row in range(200)]
    engine.ingest(X[:200], ids=ids, metadata=texts)
    engine.answer(ids[0], ids[1], same=True)
    traces = [X[0].tobytes(), b"text 000"]
    engine.save(tmp_path / "before")
    assert all(trace in stored_bytes(tmp_path / "before") for trace in traces)

    if leaves_by == "removal":
        engine.remove(ids[:1])
    else:
        engine.ingest(X[200:], ids=ids[:1] if leaves_by == "replacement" else ["item 200"])
    if leaves_by != "replacement":
        traces.append(b"item 000")
    engine.save(tmp_path / "after")
    assert not any(trace in stored_bytes(tmp_path / "after") for trace in traces)


def test_a_newer_engine_format_asks_for_an_upgrade(tmp_path):
    Engine().partial_fit(blob(0, 20)).save(tmp_path / "ours")
    meta, arrays = read_checkpoint(tmp_path / "ours")
    write_checkpoint(tmp_path / "newer", meta | {"engine_format": 99}, arrays)
    with pytest.raises(CheckpointError, match="Upgrade stream-cluster"):
        Engine.load(tmp_path / "newer")


def test_a_checkpoint_of_format_1_opens_whole():
    expected = json.loads((FIXTURES / "checkpoint-v1.json").read_text())
    engine = Engine.load(FIXTURES / "checkpoint-v1")
    snapshot = engine.snapshot()
    assert snapshot.sequence == expected["sequence"]
    assert list(snapshot.metadata) == expected["metadata"]
    for name in ("ids", "labels", "timestamps", "vectors", "first_neighbors"):
        assert getattr(snapshot, name).tolist() == expected[name]
    assert engine.get_params().items() >= expected["settings"].items()
    assert engine.resolve(expected["merged"]) == expected["merged_into"]
    with pytest.raises(ContradictionError):
        engine.answer(*expected["answered_different"], same=True)

    far = np.random.default_rng(0).normal(1000, 1, (10, 2))
    update = engine.ingest(far, ids=list("abcdefghij"), timestamps=[snapshot.timestamps[-1]] * 10)
    assert set(update.labels.tolist()) == {expected["next_cluster"]}
    assert not update.reassignments


def test_a_checkpoint_and_changes_of_format_2_open_whole():
    engine = Engine.load(FIXTURES / "checkpoint-v2")
    snapshot = engine.snapshot()
    assert engine.text_field == "text"
    assert [one.themes for one in snapshot.clusters] == [(4, 6), (4, 6), (5, 6), (5, 6)]
    assert [one.name for one in snapshot.theme_layers[0]] == ["Orders", None]
    spike = snapshot.contents().events[-1][2]
    assert (spike.kind, spike.seen, spike.expected) == ("spike", 9, 0.5)
    assert spike.keywords == ("refund card",)
    assert spike.exemplar == Quote("1-6", "the refund card n14")

    updates = engine.internal.replay((FIXTURES / "changes-v2.msgpack").read_bytes())
    events = [event for update in updates for event in update.events]
    assert [event.kind for event in events] == ["renamed", "themed", "emerging"]
    assert events[-1].exemplar == Quote("3-5", "the invoice wrong n26")
    assert [(one.size, one.name, one.themes) for one in engine.snapshot().clusters] == [
        (8, None, (4, 6)),
        (7, None, (5, 6)),
        (6, "Logins", (5, 6)),
        (6, None, (5, 6)),
    ]
