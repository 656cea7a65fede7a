import json

import numpy as np
import pytest
from typer.testing import CliRunner

from stream_cluster import Engine
from stream_cluster.base.errors import StreamClusterError
from stream_cluster.cli import app
from stream_cluster.state.folder import StateFolder
from tests.engine.scripted import give_themes, topics
from tests.support import blob


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def engine():
    with Engine(n_jobs=1, window=500) as engine:
        texts = ["apple \x1b[2J pie"] * 30 + ["pear"] * 20
        engine.ingest(
            np.vstack([blob(1, 30), blob(2, 20)]), metadata=texts, timestamps=[86400] * 50
        )
        yield engine


@pytest.fixture
def state(engine, tmp_path):
    """A locked state folder with checkpoints of 50 and 60 items."""
    folder, recorder = StateFolder(tmp_path / "state"), engine.internal
    service = {"name": "tickets", "batch": 7, "offsets": {"in": {"0": 60}}, "private": "hidden"}
    first = folder.add(recorder.capture({"service": service}).write, fallback=None)
    engine.ingest(blob(3, 10), timestamps=[86400] * 10)
    folder.add(recorder.capture({"service": service}).write, fallback=first)
    yield folder
    folder.close()


def test_export_of_a_checkpoint(engine, tmp_path):
    engine.save(tmp_path / "saved")
    said = run(
        "export", tmp_path / "saved", "-o", tmp_path / "out", "--format", "jsonl", "--vectors"
    )
    assert "50 items and 2 clusters" in said
    rows = [json.loads(line) for line in (tmp_path / "out/items.jsonl").read_text().splitlines()]
    assert [row["cluster"] for row in rows] == engine.snapshot().labels.tolist()
    assert np.array_equal(np.float32([row["embedding"] for row in rows]), engine.snapshot().vectors)


def test_export_takes_the_newest_sound_checkpoint_of_a_folder_in_use(state, tmp_path):
    assert "60 items" in run("export", state.path, "-o", tmp_path / "out")
    max(state.checkpoints()[0].iterdir(), key=lambda file: file.stat().st_size).write_bytes(b"")
    assert "50 items" in run("export", state.path, "-o", tmp_path / "out")


def test_inspect_a_state_folder(state):
    said = run("inspect", state.path)
    assert "window=500" in said
    assert "1970-01-02T00:00:00Z" in said
    assert "apple \\x1b[2J pie" in said
    facts = json.loads(run("inspect", state.path, "--json", "--top", 2))
    assert (facts["items"], facts["clusters"], facts["dimension"]) == (60, 3, 32)
    assert facts["service"]["offsets"] == {"in": {"0": 60}}
    assert "private" not in facts["service"]
    assert [cluster["size"] for cluster in facts["largest"]] == [30, 20]


@pytest.mark.parametrize("source", ["saved", "exported"])
def test_inspect_shows_names_keywords_and_themes(source, monkeypatch, tmp_path):
    engine, clusters = topics()
    _, (left, _, top) = give_themes(engine, monkeypatch, clusters)
    engine.rename(left, "Orders"), engine.rename(clusters[0], "Deliveries")
    engine.save(tmp_path / "saved"), engine.snapshot().export(tmp_path / "exported")
    facts = json.loads(run("inspect", tmp_path / source, "--json"))
    assert facts["themes"] == [2, 1]
    wanted = {"name": "Deliveries", "keywords": ["parcel late"], "themes": [left, top]}
    assert facts["largest"][0].items() >= wanted.items()
    assert [theme["name"] for theme in facts["largest_themes"][0]] == ["Orders", None]
    said = run("inspect", tmp_path / source)
    assert all(words in said for words in ("Deliveries", "refund card", "Orders", "layer 1"))


def test_inspect_reads_the_text_field(tmp_path):
    metadata = [{"text": "parcel", "note": "kettle"}] * 20
    Engine().partial_fit(blob(1, 20), metadata=metadata).save(tmp_path)
    said = run("inspect", tmp_path, "--text-field", "note")
    assert said.count("kettle") == 2 and "parcel" not in said
    with pytest.raises(StreamClusterError, match="No item has the text field 'nose'"):
        run("inspect", tmp_path, "--text-field", "nose")


def test_inspect_an_empty_checkpoint(tmp_path):
    Engine().save(tmp_path)
    assert json.loads(run("inspect", tmp_path, "--json"))["items"] == 0


def test_inspect_the_newest_of_a_schedules_exports(engine, tmp_path):
    engine.snapshot().export(tmp_path / "export-00000009")
    engine.remove([0])
    engine.snapshot().export(tmp_path / "export-00000010", format="csv")
    facts = json.loads(run("inspect", tmp_path, "--json"))
    assert (facts["items"], facts["format"]) == (49, "csv")
    assert "export-00000010" in run("inspect", tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing", "No such file"),
        ("empty", "holds no checkpoint"),
        ("data.npy", "is a file"),
        ("exported", "an export, not a checkpoint"),
    ],
)
def test_a_wrong_source_is_explained(engine, tmp_path, source, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "data.npy").touch()
    engine.snapshot().export(tmp_path / "exported")
    with pytest.raises(StreamClusterError, match=message):
        run("export", tmp_path / source, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
