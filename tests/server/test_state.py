"""What is on the disk. A copy of a running service's folder is what a kill would leave."""

import errno
import os
import shutil

import orjson
import pytest

from stream_cluster import Engine
from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.cli import app
from stream_cluster.connectors.decoding import Layout
from stream_cluster.connectors.service.errors import RecoveryError
from tests.server.running import records, served, wait_for
from tests.support import blob

SPACED = Layout(keep=("text",), space_field="tenant")


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A folder, its labels before and after the last request, and where that one's entry begins."""
    folder = tmp_path_factory.mktemp("killed")
    with served(folder / "live") as client:
        client.post("/api/items", records(0, 20) + records(1, 20))
        name = {"op": "rename", "cluster": client.item("0-0-0")["cluster"], "name": "Cards"}
        client.post("/api/corrections", name)
        client.remove("0-0-1")
        before, [journal] = client.labels(), (folder / "live").glob("journal-*")
        start = journal.stat().st_size
        client.post("/api/items", records(2, 10))
        shutil.copytree(folder / "live", folder / "copy")
        return folder / "copy", before, client.labels(), start


@pytest.fixture
def journal(killed, tmp_path):
    [path] = shutil.copytree(killed[0], tmp_path / "state").glob("journal-*")
    return path


def holds(folder, text):
    while True:
        try:
            return any(text in path.read_bytes() for path in folder.rglob("*") if path.is_file())
        except FileNotFoundError:  # A checkpoint was replaced meanwhile.
            continue


def refused(folder, error, match, **details):
    with pytest.raises(error, match=match), served(folder, **details):
        pass


def test_the_journal_brings_back_items_removals_and_names(killed, journal):
    with served(journal.parent) as client:
        assert client.labels() == killed[2]
        assert client.item("0-0-0")["name"] == "Cards"


@pytest.mark.parametrize(("kept", "zeros"), [(3, 0), (200, 0), (0, 4096), (200, 1 << 16)])
def test_an_interrupted_write_is_cut_off(killed, journal, kept, zeros):
    journal.write_bytes(journal.read_bytes()[: killed[3] + kept] + bytes(zeros))
    with served(journal.parent) as client:
        assert client.labels() == killed[1]


@pytest.mark.parametrize("place", [1, 500])
def test_damage_is_never_taken_for_the_end(journal, place):
    damaged = bytearray(journal.read_bytes())
    damaged[place] ^= 0x40
    journal.write_bytes(damaged)
    refused(journal.parent, RecoveryError, "is damaged after byte")
    assert journal.read_bytes() == damaged


def test_a_missing_journal_or_checkpoint_stops_the_start(journal, tmp_path):
    other = shutil.copytree(journal.parent, tmp_path / "other")
    journal.unlink()
    refused(journal.parent, RecoveryError, "batch 0 is missing")
    shutil.rmtree(*other.glob("checkpoint-*"))
    refused(other, RecoveryError, "no checkpoint")
    with served(other, new_generation=True) as client:
        assert client.labels() == {}


def test_a_damaged_checkpoint_gives_way_to_the_older_one(tmp_path):
    for topic in range(3):
        with served(tmp_path) as client:
            client.post("/api/items", records(topic, 10))
            labels = client.labels()
    (max(tmp_path.glob("checkpoint-*")) / "checkpoint.msgpack").write_bytes(b"damaged")
    with served(tmp_path) as client:
        assert client.labels() == labels


def test_a_full_disk_acknowledges_nothing_and_stops(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(CheckpointError, match="No space"), served(tmp_path) as client:
        client.post("/api/items", records(0, 10))
        monkeypatch.setattr(os, "fsync", full)
        assert client.send("POST", "/api/items", json=records(1, 10)).status_code == 503
    monkeypatch.undo()
    with served(tmp_path) as client:
        assert client.labels().keys() >= {record["id"] for record in records(0, 10)}


@pytest.mark.parametrize("stops", [False, True])
def test_removed_items_leave_the_disk(tmp_path, stops):
    [private] = records(0, 1, draw=1, text="zebra crossing")
    with served(tmp_path, checkpoint_seconds=1000 if stops else 0.05) as client:
        client.post("/api/items", [private | {"id": "jane-doe"}, *records(0, 20, text="card")])
        assert holds(tmp_path, b"zebra")
        client.remove("jane-doe")
        if not stops:
            wait_for(lambda: not holds(tmp_path, b"zebra") and not holds(tmp_path, b"jane-doe"))
    assert not holds(tmp_path, b"zebra") and not holds(tmp_path, b"jane-doe")


def test_removing_an_item_that_has_expired_erases_its_words_from_events(tmp_path):
    with served(tmp_path, engine={"window": 40}) as client:
        early = records(0, 20, text="zebra")
        client.post("/api/items", early + records(1, 20, text="card"))
        client.post("/api/items", records(2, 40, text="parcel"))
        assert "zebra" in client.send("GET", "/api/events").text
        assert all(client.remove(record["id"])["unchanged"] for record in early)
        assert "zebra" not in client.send("GET", "/api/events").text


def test_spaces_are_kept_apart_recovered_and_dropped(tmp_path):
    live, copy = tmp_path / "live", tmp_path / "copy"
    with served(live, layout=SPACED, engine={"max_spaces": 2}) as client:
        client.post("/api/items", records(0, 9, tenant="a/b", text="zebra"))
        client.post("/api/items", [{"id": 7, "embedding": [1, 2]}], space="globex")
        third = client.send("POST", "/api/items", json=records(0, 1, tenant="third"))
        assert "limit of 2 spaces" in third.json()["detail"]
        assert "?space=" in client.send("GET", "/api/clusters").json()["detail"]
        assert client.send("GET", "/api/items/7?space=a/b").status_code == 404
        assert client.remove(7, space="nobody")["unchanged"] == 1
        shutil.copytree(live, copy)
    refused(copy, InputError, "Give --space-field")
    with served(copy, layout=SPACED) as client:
        assert [(s["name"], s["items"]) for s in client.every("/api/spaces", limit=1)] == [
            ("a/b", 9),
            ("globex", 1),
        ]
        client.post("/api/corrections", {"op": "drop"}, space="a/b")
        assert client.send("GET", "/api/clusters?space=a/b").status_code == 404
    assert not holds(copy, b"zebra")


def test_what_cluster_saved_is_served_in_place_with_its_settings(tmp_path):
    source, saved = tmp_path / "items.jsonl", tmp_path / "saved"
    source.write_bytes(b"\n".join(map(orjson.dumps, records(0, 20) + records(1, 20))))
    flags = ["--save", saved, "--metric", "euclidean", "--window", 50]
    app(["cluster", *map(str, [source, *flags])], standalone_mode=False)
    with Engine.load(saved) as engine:
        snapshot = engine.snapshot()
    with served(saved) as client:
        assert client.labels() == dict(zip(snapshot.ids, snapshot.labels, strict=True))
        client.post("/api/items", records(2, 20))
    refused(saved, InputError, "made with 'euclidean'", engine={"metric": "cosine"})
    with served(saved, engine={"window": 60}) as client:
        assert len(client.labels()) == 50
    with Engine.load(saved) as engine:
        assert (engine.get_params()["window"], engine.n_items_seen_) == (60, 60)


def test_an_engine_that_numbered_its_items_takes_more(tmp_path):
    with Engine() as engine:
        engine.ingest(blob(0, 10))
        engine.save(tmp_path / "saved")
    with served(tmp_path / "state", load=tmp_path / "saved") as client:
        [answer] = client.post("/api/items", records(0, 1, draw=1)[0] | {"id": 10})["items"]
        assert answer["cluster"] == client.item(9)["cluster"] >= 0
        assert client.get("/api/trends")["unit"] == "seconds"


def test_the_model_guards_the_state(tmp_path):
    with served(tmp_path) as client:
        client.post("/api/items", records(0, 5, model="e5-small"))
    refused(tmp_path, InputError, "made with 'e5-small'", layout=Layout(model="bge-small"))


def test_exports_are_written_on_schedule(tmp_path):
    exports = tmp_path / "exports"
    with served(tmp_path / "state", export_dir=exports, export={"every_items": 20}) as client:
        client.post("/api/items", records(0, 20))
        wait_for(lambda: (exports / "export-00000001" / "manifest.json").exists())
        client.post("/api/items", records(1, 5))
    assert sorted(path.name for path in exports.glob("export-*"))[-1] == "export-00000002"


def test_a_second_service_cannot_share_the_folder(tmp_path):
    with served(tmp_path):
        refused(tmp_path, CheckpointError, "Another process")
