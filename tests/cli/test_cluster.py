"""`stream-cluster cluster`, run as the command line runs it."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_cluster import Engine
from stream_cluster.state.spreadsheet import spreadsheet_safe
from tests.support import blob

# Three topics, taking turns.
X = np.stack([blob(seed, 20) for seed in range(3)], axis=1).reshape(60, -1)
TOPICS = np.arange(60) % 3
RECORDS = [
    {"id": f"{row:03d}", "embedding": vector, "text": f"topic {TOPICS[row]}"}
    for row, vector in enumerate(X.tolist())
]


@pytest.fixture
def run(command):
    return lambda arguments, stdin=b"": command(f"cluster {arguments}", stdin)


def save(records, name="items.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def labels(name="out.csv"):
    with Path(name).open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "cluster"]
    return [(id, int(cluster)) for id, cluster in rows]


def assert_are_the_topics(clusters, topics=TOPICS):
    assert -1 not in clusters
    assert len(set(zip(clusters, topics, strict=True))) == len(set(clusters)) == len(set(topics))


def files():
    return sorted(path.name for path in Path().iterdir())


def test_every_row_gets_its_cluster_in_input_order(run):
    save(RECORDS)
    code, out, _ = run("items.jsonl -o out.csv --keep text")
    assert code == 0
    ids, clusters = zip(*labels(), strict=True)
    assert list(ids) == [record["id"] for record in RECORDS]
    assert_are_the_topics(clusters)
    assert "60 rows of 32 dimensions" in out and "3 clusters" in out and "topic 2" in out
    assert files() == ["items.jsonl", "out.csv"]


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.parquet", "x.csv"])
def test_without_ids_rows_are_numbered(run, name):
    np.save("x.npy", X)
    np.savez("x.npz", X=X, y=TOPICS)
    pd.DataFrame({"embedding": list(X)}).to_parquet("x.parquet")
    pd.DataFrame(X).assign(label=TOPICS).to_csv("x.csv")
    assert run(f"{name} -o out.csv")[0] == 0
    ids, clusters = zip(*labels(), strict=True)
    assert list(map(int, ids)) == list(range(60))
    assert_are_the_topics(clusters)


def test_standard_input_to_standard_output(run):
    code, out, err = run("- --format parquet", stdin=pd.DataFrame(RECORDS).to_parquet())
    assert code == 0 and "3 clusters" in err
    assert_are_the_topics(pd.read_csv(io.StringIO(out))["cluster"].tolist())


def test_the_real_command_in_a_pipe():
    lines = "".join(json.dumps(record) + "\n" for record in RECORDS)
    command = [sys.executable, "-m", "stream_cluster", "cluster", "-"]
    root = Path(__file__).parents[2]
    done = subprocess.run(
        command, input=lines, capture_output=True, text=True, cwd=root, check=True
    )
    assert done.stdout.startswith("id,cluster\n000,") and len(done.stdout.splitlines()) == 61


@pytest.mark.parametrize(
    "ids", [[f"{row:03d}" for row in range(60)], [2**62 + row for row in range(60)]]
)
def test_other_outputs_keep_the_type_of_ids(run, ids):
    save(record | {"id": id} for record, id in zip(RECORDS, ids, strict=True))
    for name in ("out.parquet", "out.jsonl", "out.json"):
        assert run(f"items.jsonl -o {name}")[0] == 0
    assert pd.read_parquet("out.parquet")["id"].tolist() == ids
    listed = json.loads(Path("out.json").read_text())
    assert [row["id"] for row in listed] == ids
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == listed


@pytest.mark.parametrize("window", [0, 90])
def test_labels_are_the_latest_that_the_engine_gave(run, window):
    rng = np.random.default_rng(0)
    stream = np.concatenate([blob(seed, 60, spread=0.5) for seed in range(5)])
    stream = stream[np.argsort(np.arange(300) + rng.normal(size=300) * 50)]
    ids = rng.integers(250, size=300).tolist()
    np.savez("x.npz", X=stream, id=ids)
    assert run(f"x.npz -o out.csv --window {window} --batch-size 10 --n-jobs 1")[0] == 0

    latest, moves = {}, 0
    with Engine(window=window or None, n_jobs=1) as engine:
        for start in range(0, 300, 10):
            update = engine.ingest(stream[start : start + 10], ids=ids[start : start + 10])
            latest.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
            latest.update((move.id, move.new) for move in update.reassignments)
            moves += len(update.reassignments)
        final = engine.snapshot()
    assert moves and all(
        latest[id] == label for id, label in zip(final.ids, final.labels, strict=True)
    )
    assert labels() == [(str(id), latest[id]) for id in ids]


def test_max_age_follows_the_time_field(run):
    save(record | {"at": f"2024-01-31T10:{row:02d}:00Z"} for row, record in enumerate(RECORDS))
    assert run("items.jsonl --time-field at --max-age 1770 --save state")[0] == 0
    with Engine.load("state") as engine:
        assert engine.snapshot().ids.tolist() == [record["id"] for record in RECORDS[30:]]


@pytest.mark.parametrize("stray", [0, 3_000, 5_999])
def test_one_row_dated_far_ahead_does_not_empty_the_window(run, stray):
    stream = np.stack([blob(seed, 2_000) for seed in range(3)], axis=1).reshape(6_000, -1)
    times = np.datetime64("2026-01-05T10:00:00") + np.arange(6_000)
    times[stray] += np.timedelta64(36 * 365, "D")
    np.savez("x.npz", X=stream, at=times)
    assert run("x.npz -o out.csv --time-field at --max-age 1000 --save state --n-jobs 1")[0] == 0
    clusters = [cluster for _, cluster in labels()]
    assert_are_the_topics(np.delete(clusters, stray), np.delete(np.arange(6_000) % 3, stray))
    with Engine.load("state") as engine:
        assert {*range(5_000, 5_999)} <= set(engine.snapshot().ids.tolist())


def test_rows_that_leave_a_small_window_within_their_batch_keep_their_labels(run):
    np.save("x.npy", np.stack([blob(seed, 400) for seed in range(3)], axis=1).reshape(1_200, -1))
    assert run("x.npy -o out.csv --window 90")[0] == 0
    assert_are_the_topics([cluster for _, cluster in labels()], np.arange(1_200) % 3)


@pytest.mark.parametrize("method", ["finch", "fcbg"])
def test_a_batch_method_draws_the_final_clusters(run, method):
    save(RECORDS)
    assert run(f"items.jsonl -o out.csv --method {method} --n-clusters 3")[0] == 0
    assert_are_the_topics([cluster for _, cluster in labels()])


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_a_change_feed_keeps_vectors_and_removes_once(run, batch_size):
    unchanged = {"embedding": "__debezium_unavailable_value"}
    feed = [{"op": "c", "after": record} for record in RECORDS]
    feed += [
        {"op": "u", "after": RECORDS[0] | unchanged | {"text": "edited"}},
        {"op": "u", "after": RECORDS[3] | {"text": unchanged["embedding"]}},
        {"op": "d", "before": RECORDS[1], "after": None},
        None,
        {"schema": None, "payload": {"op": "d", "before": RECORDS[1], "after": None}},
        {"schema": None, "payload": None},
        {"op": "d", "before": RECORDS[2], "after": None},
        {"op": "c", "after": RECORDS[2]},
    ]
    save(feed)
    code, out, _ = run(f"items.jsonl -o out.csv --keep text --save state --batch-size {batch_size}")
    assert code == 0 and "deleted 2 items" in out
    with Engine.load("state") as engine:
        snapshot = engine.snapshot()
        ids = snapshot.ids.tolist()
        assert sorted(ids) == [record["id"] for record in RECORDS if record["id"] != "001"]
        assert np.array_equal(snapshot.vectors[ids.index("000")], X[0])
        assert snapshot.metadata[ids.index("000")] == {"text": "edited"}
        assert snapshot.metadata[ids.index("003")] == {"text": "topic 0"}
        assert dict(labels()) == {"001": -1, **dict(zip(ids, snapshot.labels, strict=True))}
    assert len(labels()) == 63


def save_with_bad_rows():
    bad = [
        '{"id": "cut", "embedding": [0.1, 0.',
        json.dumps({"id": "nan", "embedding": [float("nan")] * 32}),
        json.dumps({"id": "zero", "embedding": [0] * 32}),
        json.dumps({"id": "short", "embedding": [1, 2]}),
    ]
    lines = list(map(json.dumps, RECORDS))
    Path("items.jsonl").write_text("\n".join(lines[:50] + bad + lines[50:]))
    return bad


def test_a_bad_row_stops_the_run_and_leaves_the_old_output(run):
    save_with_bad_rows()
    Path("out.csv").write_text("earlier")
    code, out, err = run("items.jsonl -o out.csv --batch-size 10 --save state --report r.html")
    assert (code, out) == (2, "")
    assert err.startswith("Error: items.jsonl, line 51: ") and "--skip-bad" in err
    assert Path("out.csv").read_text() == "earlier"
    assert files() == ["items.jsonl", "out.csv"]


def test_skip_bad_sets_rows_aside_with_their_reasons(run):
    bad = save_with_bad_rows()
    code, out, _ = run("items.jsonl -o out.csv --skip-bad")
    assert code == 0 and "4 bad rows" in out and "out.csv.rejected.jsonl" in out
    assert [id for id, _ in labels()] == [record["id"] for record in RECORDS]
    rejected = list(map(json.loads, Path("out.csv.rejected.jsonl").read_text().splitlines()))
    assert [row["place"] for row in rejected] == [f"line {line}" for line in range(51, 55)]
    assert [row["text"].rstrip() for row in rejected] == bad
    for row, cause in zip(rejected, ["cut off", "NaN", "zero vector", "2 numbers"], strict=True):
        assert cause in row["reason"]

    save(RECORDS)
    assert run("items.jsonl -o out.csv --skip-bad")[0] == 0
    assert files() == ["items.jsonl", "out.csv"]


@pytest.mark.parametrize("name", ["items.jsonl", "x.csv", "x.npz"])
def test_a_report_finds_the_text_by_its_usual_name(run, name):
    save(RECORDS)
    table = pd.DataFrame(RECORDS)
    table.rename(columns=str.title).to_csv("x.csv")
    np.savez("x.npz", X=X, text=table["text"].tolist())
    code, out, _ = run(f"{name} --report r.html")
    assert code == 0 and "topic 2" in out
    assert Path("r.html").read_text(encoding="utf-8").lower().startswith("<!doctype html")


def test_a_save_folder_with_other_files_is_refused_before_the_run(run):
    save(RECORDS)
    for _ in range(2):
        assert run("items.jsonl --save state")[0] == 0
    Path("state/notes.txt").touch()
    code, _, err = run("items.jsonl -o out.csv --save state")
    assert code == 2 and "new or empty folder" in err
    assert files() == ["items.jsonl", "state"] and Path("state/notes.txt").exists()


def test_a_failed_save_does_not_cost_the_labels(run):
    save(RECORDS)
    code, _, err = run("items.jsonl -o out.csv --save items.jsonl/state")
    assert code == 1 and "state" in err and len(labels()) == 60


def test_each_result_is_on_the_disk_before_it_takes_its_name(run, monkeypatch):
    save_with_bad_rows()
    names, synced, fsync = ["out.csv", "out.csv.rejected.jsonl", "r.html"], [], os.fsync

    def watched(descriptor):
        fsync(descriptor)
        status = os.fstat(descriptor)
        synced.append((status.st_ino, status.st_size, files()))

    monkeypatch.setattr(os, "fsync", watched)
    assert run("items.jsonl -o out.csv --skip-bad --report r.html")[0] == 0
    for name in names:
        whole = (Path(name).stat().st_ino, Path(name).stat().st_size)
        assert any((inode, size) == whole and name not in seen for inode, size, seen in synced)
        assert any(inode == Path().stat().st_ino and name in seen for inode, _, seen in synced)


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\tx", "\r=1", " =1", "\uff1d1"]
)
def test_a_formula_is_defused(text):
    assert spreadsheet_safe(text) == "'" + text


def test_users_text_stays_text(run):
    ids = ["=1+1", "a;=1+1", "a\r=1", 'say "hi", ok', "-7", "caf\u00e9"]
    save({"id": id, "embedding": X[0].tolist(), "text": "\x1b[2Jhello"} for id in ids)
    code, out, _ = run("items.jsonl -o out.csv --keep text")
    assert code == 0 and "hello" in out and "\x1b" not in out
    assert [id for id, _ in labels()] == ["'=1+1", *ids[1:]]
    assert '"a;=1+1"' in Path("out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("nowhere.jsonl", "does not exist"),
        ("empty.csv -o out.csv", "no rows"),
        ("items.jsonl -o items.jsonl", "would overwrite"),
        ("items.jsonl -o .", "is a folder"),
        ("items.jsonl -o items.jsonl/out.csv", "Cannot write"),
        ("items.jsonl -o state/out.csv --save state", "inside --save"),
        ("items.jsonl --save empty.csv", "is a file"),
        ("items.jsonl -o out.xlsx", ".parquet"),
        ("items.jsonl -o out.csv --n-clusters 61", "60"),
        ("items.jsonl -o - --report -", "would overwrite"),
        ("items.jsonl --max-age 60", "--time-field"),
        ("items.jsonl --granularity -1", "granularity"),
        ("items.jsonl --vector-field vec", "--vector-field 'embedding'"),
        ("items.jsonl -o out.csv --dimension 3 --skip-bad", "every row is bad"),
        ("items.jsonl --metric manhattan", "euclidean"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(run, arguments, advice):
    save(RECORDS)
    Path("empty.csv").touch()
    code, out, err = run(arguments)
    assert (code, out) == (2, "")
    assert advice in err
    assert files() == ["empty.csv", "items.jsonl"]


def test_help_imports_nothing_heavy():
    script = (
        "import sys, stream_cluster.cli; "
        "print(sorted({'numba', 'pyarrow', 'sklearn', 'scipy', 'kafka'} & set(sys.modules)))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "[]\n"
