"""Folders as Spark, Delta Lake and Hugging Face leave them."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_cluster.base.errors import InputError
from tests.files.reading import IDS, PACKED, X, assert_is_the_table, read

TABLE = pa.Table.from_pandas(PACKED)


def kept(path, *names):
    return {item.id: [item.metadata[name] for name in names] for item in read(path, keep=names)}


def test_partition_columns_can_be_kept_and_are_never_dimensions(tmp_path):
    about = {"year": [2025, 2026] * 6, "shop": ["007", "a/b=c d", None] * 4}
    table = pa.table({"id": IDS, **about, **dict(zip("abcd", X.T, strict=True))})
    pq.write_to_dataset(table, tmp_path, partition_cols=list(about))
    assert kept(tmp_path, *about) == {
        id: row for id, *row in zip(IDS, *about.values(), strict=True)
    }
    assert np.array_equal([i.vector for i in sorted(read(tmp_path), key=lambda i: i.id)], X)


@pytest.mark.parametrize("name", ["month={}/part-0.parquet", "part-{}.parquet"])
def test_numbered_parts_are_read_in_counting_order(tmp_path, name):
    for row in range(12):
        (path := tmp_path / name.format(row + 1)).parent.mkdir(exist_ok=True)
        PACKED[row : row + 1].to_parquet(path, index=False)
    assert_is_the_table(tmp_path)


def test_parts_may_differ_only_in_columns_that_are_not_read(tmp_path):
    PACKED[:0].to_parquet(tmp_path / "0.parquet")
    PACKED[:5].to_parquet(tmp_path / "1.parquet")
    PACKED[5:].drop(columns="label").to_parquet(tmp_path / "2.parquet")
    assert_is_the_table(tmp_path)
    with pytest.raises(InputError, match=r"2\.parquet, unlike .* no 'label'"):
        read(tmp_path, keep=("label",))


@pytest.fixture
def delta():
    return pytest.importorskip("deltalake")


def test_a_delta_table_gives_its_live_rows(tmp_path, delta):
    table = TABLE.append_column("shop", pa.array(["a b%20/c", "007"] * 6))
    delta.write_deltalake(tmp_path, table[:8], partition_by=["shop"])
    delta.DeltaTable(tmp_path).delete("id = '003'")
    delta.DeltaTable(tmp_path).update(new_values={"text": "edited"}, predicate="id = '004'")
    delta.DeltaTable(tmp_path).create_checkpoint()
    later = table[8:].append_column("stars", pa.array([5] * 4))
    delta.write_deltalake(tmp_path, later, mode="append", schema_mode="merge")

    live = pa.table(delta.DeltaTable(tmp_path).scan()).to_pylist()
    names = ("text", "shop", "stars")
    assert kept(tmp_path, *names) == {row["id"]: [row[name] for name in names] for row in live}
    ids = [item.id for item in read(tmp_path)]
    assert len(ids) == 11 and sorted(ids[-4:]) == IDS[8:]
    with pytest.raises(InputError, match="Name the table's own folder"):
        read(tmp_path / "shop=007")


def amend_log(folder, protocol, change):
    log = folder / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    for action in actions:
        action.get("protocol", {}).update(minReaderVersion=3, minWriterVersion=7)
        action.get("protocol", {}).update(readerFeatures=protocol, writerFeatures=protocol)
        action.get("add", {}).update(change)
    log.write_text("\n".join(map(json.dumps, actions)))


def test_rows_that_a_deletion_vector_marks_are_not_read(tmp_path, delta):
    rows = np.tile(X, (100, 1))
    delta.write_deltalake(tmp_path, pa.table({"id": range(1200), "embedding": rows.tolist()}))
    bitmap = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 44, "cardinality": 6}
    amend_log(tmp_path, ["deletionVectors"], {"deletionVector": vector})
    assert [item.id for item in read(tmp_path)] == sorted({*range(1200)} - {3, 4, 7, 11, 18, 29})


def test_a_delta_table_that_cannot_be_read_rightly_is_refused(tmp_path, delta):
    delta.write_deltalake(tmp_path, TABLE.drop_columns("created"))
    amend_log(tmp_path, ["somethingNew"], {})
    with pytest.raises(InputError, match=r"Delta .*somethingNew"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("_delta_log/0.json", "install the 'delta' extra"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
    ],
)
def test_a_table_s_files_are_never_read_without_its_log(tmp_path, monkeypatch, log, cause):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    table = tmp_path / "table"
    for path in (table / log, table / "data/day=1/0.parquet"):
        path.parent.mkdir(parents=True)
        PACKED.to_parquet(path)
    with pytest.raises(InputError, match=cause):
        read(table)
    for folder in (tmp_path, table / "data", table / "data/day=1"):
        with pytest.raises(InputError, match="deleted rows"):
            read(folder)
    assert_is_the_table(table / "data/day=1/0.parquet")


def save_arrow(path, table, new=pa.ipc.new_stream):
    path.parent.mkdir(exist_ok=True)
    with new(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=5)


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_both_forms_of_an_arrow_file(tmp_path, new):
    save_arrow(tmp_path / "x.arrow", TABLE, new)
    assert_is_the_table(tmp_path / "x.arrow")


def test_a_saved_hugging_face_dataset_is_its_listed_shards(tmp_path):
    def save_split(folder):
        shards = {"b.arrow": TABLE[:7], "a.arrow": TABLE[7:]}
        for name, table in {**shards, "cache-1f.arrow": TABLE}.items():
            save_arrow(folder / name, table)
        listed = [{"filename": name} for name in shards]
        (folder / "state.json").write_text(json.dumps({"_data_files": listed}))
        (folder / "dataset_info.json").write_text("{}")

    save_split(tmp_path / "train")
    assert_is_the_table(tmp_path / "train")
    assert_is_the_table(tmp_path)
    save_split(tmp_path / "test")
    with pytest.raises(InputError, match=r"several splits. Name one: .*test, .*train"):
        read(tmp_path)
