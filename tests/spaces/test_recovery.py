import pytest

from stream_cluster import CheckpointError, Engine, InputError, Spaces
from stream_cluster.connectors.corrections import Correction
from stream_cluster.connectors.loop import Batch, apply
from stream_cluster.engine.spaces.engines import load_engines, new_engines
from tests.spaces.streams import all_labels, labels_of, rows_of, tenant_batches
from tests.support import blob


def held(engines):
    return {name: labels_of(engines.get(name)) for name in engines.names()}


def test_saved_spaces_go_on_where_they_were(tmp_path):
    spaces, (*first, last) = Spaces(window=200, max_spaces=7), tenant_batches()
    for batch in first:
        spaces.ingest(**batch)
    spaces.save(tmp_path / "saved")
    loaded = Spaces.load(tmp_path / "saved", window=50)
    assert all_labels(loaded) == all_labels(spaces)
    assert loaded.get_params() == spaces.get_params() | {"window": 50}
    loaded.ingest(**last)
    assert {len(labels) for labels in all_labels(loaded).values()} == {50}


def test_no_spaces_at_all_are_saved_too(tmp_path):
    Spaces().save(tmp_path / "saved")
    assert len(Spaces.load(tmp_path / "saved")) == 0


def test_a_damaged_or_foreign_checkpoint_is_refused(tmp_path):
    spaces = Spaces()
    spaces.ingest(blob(0, 9), spaces="a")
    spaces.save(tmp_path / "spaces")
    (file,) = (tmp_path / "spaces").glob("*engines.array")
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(CheckpointError, match="damaged"):
        Spaces.load(tmp_path / "spaces")
    Engine().save(tmp_path / "engine")
    with pytest.raises(InputError, match=r"Engine\.load"):
        Spaces.load(tmp_path / "engine")


@pytest.mark.parametrize("spaced", [True, False])
def test_a_checkpoint_and_the_journal_reach_the_same_state(spaced, tmp_path):
    engines, journal = new_engines(spaced, max_items=300), []
    engines.record()
    for number, batch in enumerate(tenant_batches(batches=8)):
        parts = {}
        for name in sorted(set(batch["spaces"]))[: 3 if spaced else 1]:
            X, *_ = (rows := rows_of(batch, name)).values()
            part = Batch(vectors=X, ids=rows["ids"], removals=rows["ids"][:2])
            part.drop = spaced and (number, name) == (4, "acme")
            parts[name if spaced else None] = part
        apply(engines, parts)
        engine = engines.get(engines.names()[0])
        engine.remove(engine.snapshot().ids[:1])
        journal.append(engines.drain())
        if number == 2:
            engines.capture({"at": 3}).write(tmp_path / "saved")
    loaded, extra = load_engines(tmp_path / "saved")
    for data in journal[extra["at"] :]:
        loaded.replay(data)
    assert loaded.spaced == spaced
    assert held(loaded) == held(engines)
    for name in engines.names():
        ours, theirs = engines.facts(name), loaded.facts(name)
        assert theirs._replace(weight=None) == ours._replace(weight=None)
        assert theirs.weight.needed == pytest.approx(ours.weight.needed, rel=0.04)
    assert loaded.sequence == engines.sequence
    assert loaded.item_count == sum(map(len, held(engines).values()))


def test_only_an_item_starts_a_space():
    engines, merge = new_engines(True), Correction.parse(b'{"op":"merge","cluster":0,"other":1}')
    outcomes = apply(engines, {"a": Batch(removals=[1], corrections=[merge], drop=True)})
    assert outcomes["a"].refusals == {0: "There is no space 'a'."}
    assert engines.names() == []


def test_a_space_that_falls_idle_lands_what_it_drew_in_the_background():
    engines = new_engines(True, refresh_every=50)
    apply(engines, {"idle": Batch(vectors=blob(0, 60))})
    assert engines.facts("idle").is_drawing
    engines.get("idle").internal.core.background[0].wait()
    outcomes = apply(engines, {"busy": Batch(vectors=blob(1, 1))})
    assert len(outcomes["idle"].updates) == 1 and not engines.facts("idle").is_drawing
    engines.close()
