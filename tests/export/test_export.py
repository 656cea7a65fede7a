import csv
import hashlib
import json
import shutil
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from stream_cluster import Engine
from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.report import tables as contents
from stream_cluster.report.contents import from_export
from stream_cluster.state import export as stored
from stream_cluster.state import tables
from tests.support import blob

FIXTURES = Path(__file__).with_name("fixtures")
START = 1_700_000_000.25


@pytest.fixture
def engine():
    X = np.vstack([blob(1, 30), blob(2, 20), blob(3, 1)])
    with Engine(n_jobs=1) as engine:
        engine.ingest(
            X,
            ids=[f"item-{n}" for n in range(51)],
            timestamps=START + np.arange(51),
            metadata=[{"text": f'"né" {n},\nnext'} if n % 5 else None for n in range(51)],
        )
        yield engine


def read(folder, name="items"):
    return stored.read_exported_table(folder, stored.read_manifest(folder), name)


def test_parquet_holds_the_snapshot(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_BLOCK_ROWS", 7)
    snapshot = engine.snapshot()
    snapshot.export(tmp_path / "out", vectors=True)

    items = pq.read_table(tmp_path / "out" / "items.parquet").to_pydict()
    assert items["id"] == snapshot.ids.tolist()
    assert items["cluster"] == snapshot.labels.tolist()
    for level, column in enumerate(snapshot.levels.T):
        assert items[f"level_{level}"] == column.tolist()
    assert items["time"] == [datetime.fromtimestamp(START + n, UTC) for n in range(51)]
    assert [text and json.loads(text) for text in items["metadata"]] == list(snapshot.metadata)
    assert np.array_equal(np.array(items["embedding"], np.float32), snapshot.vectors)

    clusters = pq.read_table(tmp_path / "out" / "clusters.parquet").to_pylist()
    assert sorted(row["size"] for row in clusters) == [20, 30]
    for row, cluster in zip(clusters, snapshot.clusters, strict=True):
        assert (row["id"], row["size"]) == (cluster.id, cluster.size)
        assert row["exemplars"] == [exemplar.id for exemplar in cluster.exemplars]
        assert row["first_seen"].timestamp() == cluster.first_seen
        assert row["last_seen"].timestamp() == cluster.last_seen
        assert np.array_equal(np.float32(row["centroid"]), cluster.centroid)


def test_the_manifest_describes_the_files(engine, tmp_path):
    engine.snapshot().export(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    facts = [
        manifest[name] for name in ("version", "items", "clusters", "unclustered", "dimension")
    ]
    assert facts == [1, 51, 2, 1, 32]
    for table in manifest["tables"].values():
        file = tmp_path / table["file"]
        assert table["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
        assert table["rows"] == pq.read_metadata(file).num_rows
        assert list(table["columns"]) == pq.read_schema(file).names
    assert "embedding" not in manifest["tables"]["items"]["columns"]


@pytest.mark.parametrize("format", stored.FORMATS)
def test_every_format_holds_what_to_arrow_gives(engine, tmp_path, format):
    snapshot = engine.snapshot()
    snapshot.export(tmp_path, format=format, vectors=True)
    assert read(tmp_path).equals(snapshot.to_arrow(vectors=True))
    assert read(tmp_path, "clusters")["size"].to_pylist() == [c.size for c in snapshot.clusters]


def test_other_libraries_read_the_text_formats(engine, tmp_path):
    snapshot = engine.snapshot()
    snapshot.export(tmp_path / "csv", format="csv")
    snapshot.export(tmp_path / "jsonl", format="jsonl")
    frame = pd.read_csv(tmp_path / "csv" / "items.csv", parse_dates=["time"])
    assert frame["cluster"].tolist() == snapshot.labels.tolist()
    assert frame["time"][0].timestamp() == START
    lines = pl.read_ndjson(tmp_path / "jsonl" / "items.jsonl")
    assert lines["metadata"].to_list() == list(snapshot.metadata)


def test_csv_text_cannot_run_as_a_formula(tmp_path):
    ids = ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", "plain"]
    engine = Engine(n_jobs=1)
    engine.ingest(blob(1, 6), ids=ids, metadata=ids)
    engine.snapshot().export(tmp_path, format="csv")
    for name in ("items.csv", "clusters.csv"):
        with (tmp_path / name).open(newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-x", "@", "\t"))]
    assert read(tmp_path)["id"].to_pylist() == [*(f"'{text}" for text in ids[:5]), "plain"]


@pytest.mark.parametrize("format", stored.FORMATS)
def test_metadata_that_json_lacks_is_spelled_out(tmp_path, format):
    deep = "end"
    for _ in range(300):
        deep = [deep]
    engine = Engine(n_jobs=1)
    metadata = [{1: b"\xff", None: float("nan")}, deep, -1e-9]
    engine.ingest(blob(1, 3), ids=[2**63 - 1, -(2**63), 0], metadata=metadata)
    engine.snapshot().export(tmp_path, format=format)
    table = read(tmp_path)
    assert table["id"].to_pylist() == [2**63 - 1, -(2**63), 0]
    spelled = [json.loads(text) for text in table["metadata"].to_pylist()]
    assert spelled == [{"1": "/w==", "null": None}, deep, -1e-9]


@pytest.mark.parametrize("format", stored.FORMATS)
def test_tiny_and_emptied_engines_export(tmp_path, format):
    engine, rows = Engine(n_jobs=1), 0
    for draw, size in enumerate([0, 1, 1, 2]):
        engine.ingest(blob(1, size, draw=draw))
        rows += size
        engine.snapshot().export(tmp_path, format=format, vectors=True)
        assert read(tmp_path)["id"].to_pylist() == list(range(rows))
    engine.remove(range(rows))
    engine.snapshot().export(tmp_path, format=format, vectors=True)
    assert len(read(tmp_path)) == len(read(tmp_path, "clusters")) == 0


def test_a_removed_item_is_in_no_later_export(engine, tmp_path):
    engine.ingest(blob(1, 1, draw=9), ids=["gone"], timestamps=[START], metadata=["a secret"])
    engine.snapshot().export(tmp_path / "out", format="jsonl", vectors=True)
    assert "a secret" in (tmp_path / "out" / "items.jsonl").read_text()
    engine.remove(["gone"])
    engine.snapshot().export(tmp_path / "out", format="jsonl", vectors=True)
    everything = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert "secret" not in everything
    assert "gone" not in everything


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "items.parquet"])
def test_a_folder_of_other_files_is_never_replaced(engine, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(CheckpointError, match="new or empty folder"):
        engine.snapshot().export(tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "{}")]


def test_an_export_with_an_added_file_is_not_replaced(engine, tmp_path):
    engine.snapshot().export(tmp_path)
    (tmp_path / "analysis.ipynb").write_text("mine")
    with pytest.raises(CheckpointError):
        engine.snapshot().export(tmp_path)
    assert (tmp_path / "analysis.ipynb").read_text() == "mine"


def test_a_write_that_fails_midway_leaves_the_earlier_export(engine, tmp_path, monkeypatch):
    engine.snapshot().export(tmp_path / "out")
    engine.remove(["item-0"])
    write_table = tables.write_table

    def fill_the_disk(path, *arguments):
        if path.stem == "clusters":
            raise OSError(28, "No space left on device")
        return write_table(path, *arguments)

    monkeypatch.setattr(tables, "write_table", fill_the_disk)
    with pytest.raises(CheckpointError, match="No space left"):
        engine.snapshot().export(tmp_path / "out")
    assert len(read(tmp_path / "out")) == 51
    assert [entry.name for entry in tmp_path.iterdir()] == ["out"]


def test_an_unknown_format_is_refused(engine, tmp_path):
    with pytest.raises(InputError, match="parquet, jsonl or csv"):
        engine.snapshot().export(tmp_path / "out", format="xlsx")
    assert not list(tmp_path.iterdir())


def test_vectors_and_metadata_are_never_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_BLOCK_BYTES", 100_000)
    engine = Engine(n_jobs=1)
    engine.ingest(blob(1, 1000, dimension=1024), metadata=[{"text": "x" * 4096}] * 1000)
    snapshot = engine.snapshot()
    assert snapshot.levels.size and snapshot.clusters  # Cached, so that only the export is traced.
    tracemalloc.start()
    snapshot.export(tmp_path, vectors=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000  # Vectors and metadata are 4 MB each.


@pytest.mark.parametrize("format", stored.FORMATS)
def test_version_1_exports_still_open(format):
    items = read(FIXTURES / f"v1-{format}").to_pylist()
    assert [row["cluster"] for row in items] == [0] * 6 + [1] * 6
    assert (items[0]["id"], items[0]["metadata"]) == ("a0", '{"text":"red apple"}')
    assert items[0]["time"] == datetime(2024, 1, 1, tzinfo=UTC)
    assert items[0]["embedding"] == [1.0, 0.0, 0.0]
    whole = from_export(FIXTURES / f"v1-{format}")
    assert [(one.name, one.keywords, one.themes) for one in whole.clusters] == [(None, (), ())] * 2
    assert (whole.themes.shape, whole.theme_layers) == ((12, 0), [])


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("items.csv", lambda path: path.write_text("id\n"), "changed or damaged"),
        ("clusters.csv", Path.unlink, "incomplete"),
        (
            "manifest.json",
            lambda path: path.write_text(path.read_text().replace('"version": 1', '"version": 2')),
            "Upgrade",
        ),
    ],
)
def test_a_damaged_or_newer_export_gets_a_clear_error(tmp_path, file, damage, message):
    folder = shutil.copytree(FIXTURES / "v1-csv", tmp_path / "copy")
    damage(folder / file)
    with pytest.raises(CheckpointError, match=message):
        stored.read_manifest(folder)
