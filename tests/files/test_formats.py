"""JSON, numpy, Parquet and the binary formats, as their usual writers save them."""

import io
import json
import random
import tracemalloc

import msgpack
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.files import json_reader, source
from tests.files.reading import (
    IDS,
    PACKED,
    TEXTS,
    TIMES,
    WIDE,
    X,
    assert_is_the_table,
    faults,
    opened,
    read,
    vectors,
)

RECORDS = PACKED.assign(created=TIMES.astype(str)).to_dict("records")
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


def jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


JSON_VARIANTS = {
    "lines": "\n".join(LINES) + "\n",
    "byte-order mark and crlf": "\ufeff" + "\r\n".join(LINES),
    "cr": "\r".join(LINES),
    "blank lines": "\n \n" + "\n\n".join(LINES) + "\n\n",
    "capitals": "\n".join(json.dumps({k.upper(): v for k, v in r.items()}) for r in RECORDS),
    "one list": json.dumps(RECORDS),
    "NaN in another field": json.dumps([record | {"score": np.nan} for record in RECORDS]),
    "indented list": json.dumps(RECORDS, indent=2),
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "list under a name": json.dumps({"items": RECORDS}, indent=1),
    "pandas": PACKED.to_json(orient="records", lines=True, date_format="iso", double_precision=15),
    "polars": pl.from_pandas(PACKED).write_ndjson(),
}


@pytest.mark.parametrize("name", ["items.jsonl", "items.JSON"])
@pytest.mark.parametrize("variant", JSON_VARIANTS)
def test_json_variants_read_alike(tmp_path, variant, name):
    (tmp_path / name).write_bytes(JSON_VARIANTS[variant].encode())
    assert_is_the_table(tmp_path / name)


@pytest.mark.parametrize("chunk", range(40, 60))
def test_a_record_may_straddle_the_read_buffer(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_reader, "_CHUNK", chunk)
    for variant in ("lines", "one list", "indented list"):
        (tmp_path / "items.json").write_bytes(JSON_VARIANTS[variant].encode())
        assert_is_the_table(tmp_path / "items.json")


def test_a_json_list_that_is_cut_off_is_refused(tmp_path):
    text = json.dumps(RECORDS[:2], indent=1)
    for end in range(1, len(text), 7):
        (tmp_path / "cut.json").write_text(text[:end])
        with pytest.raises(InputError, match=r"line \d+"):
            read(tmp_path / "cut.json")


def test_a_nan_in_a_json_list_is_one_bad_row(tmp_path):
    records = [RECORDS[0] | {"embedding": [np.nan] * 4}, *RECORDS[1:]]
    (tmp_path / "items.json").write_text(json.dumps(records, indent=1))
    assert list(faults(tmp_path / "items.json")) == ["line 2, record 1"]


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_BYTES", 1 << 20)
    path = jsonl(tmp_path / "long.jsonl", [RECORDS[0], {"text": "x" * (1 << 20)}])
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read(path)


def test_rows_that_differ_from_the_rest_are_the_bad_ones_even_if_first(tmp_path):
    good = {"id": "a", "embedding": [1, 2], "model": "small"}
    odd = [{"embedding": [1, 2, 3]}, {"id": 7}, {"model": "large"}]
    records = [good | change for change in odd] + [{"embedding": [1, 2]}] + [good] * 3
    found = faults(jsonl(tmp_path / "items.jsonl", records), model_field="model")
    assert found == {
        "line 1": "its vector has 3 numbers, but the other rows have 2",
        "line 2": "its id 7 is an integer, but each other row's is text",
        "line 3": "it was embedded by the model 'large', but the other rows by 'small'. If "
        "that field is not the embedding model, pass --model-field none",
        "line 4": "it has no id, but the other rows do",
    }


def test_row_numbers_count_the_rows_set_aside(tmp_path):
    with opened(jsonl(tmp_path / "items.jsonl", [[1, 2], None, [3, 4]])) as rows:
        assert [item.id for item in rows.good_items(skip_bad=True)] == [0, 2]
        assert rows.skipped == 1


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "f8", "f2", "i1"])
@pytest.mark.parametrize("order", "CF")
def test_numpy_dtypes_and_orders(tmp_path, dtype, order):
    array = (X * 20).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", array)
    np.savez_compressed(tmp_path / "x.npz", X=array, y=np.arange(12))
    for name in ("x.npy", "x.npz"):
        assert np.array_equal(vectors(tmp_path / name), array.astype(np.float32))


@pytest.mark.parametrize(("array", "expected"), [(X[0], X[:1]), (X[:, None, :], X)])
def test_a_single_vector_and_batches_of_one(tmp_path, array, expected):
    np.save(tmp_path / "x.npy", array)
    assert np.array_equal(vectors(tmp_path / "x.npy"), expected)


def test_npz_arrays_beside_the_vectors(tmp_path):
    np.savez(tmp_path / "x.npz", mine=X, ids=IDS, created=TIMES.to_numpy(), text=TEXTS)
    assert_is_the_table(tmp_path / "x.npz")


def npy_bytes(*arrays):
    data = io.BytesIO()
    for array in arrays:
        np.save(data, array)
    return data.getvalue()


def npz_bytes(**arrays):
    data = io.BytesIO()
    np.savez(data, **arrays)
    return data.getvalue()


REFUSED_FILES = {
    "pickled": ("x.npy", npy_bytes(np.array([[1.0], [1.0, 2.0]], object))),
    "cut off": ("x.npy", npy_bytes(X)[:-1]),
    "more data follows": ("x.npy", npy_bytes(X, X)),
    "not plain numbers": ("x.npy", npy_bytes(X.astype(complex))),
    "one vector per row": ("x.npy", npy_bytes(np.ones((2, 3, 4)))),
    "numpy's .npy format": ("x.npy", b"id,embedding\n"),
    "one of: a, b": ("x.npz", npz_bytes(a=X, b=X)),
    "there are 12 vectors": ("x.npz", npz_bytes(X=X, id=IDS[:5])),
    "damaged": ("x.npz", npz_bytes(X=X)[:-30]),
    "not Parquet": ("x.parquet", PACKED.to_parquet()[:-10]),
    "orient='records'": ("x.json", PACKED.drop(columns="id").to_json(date_format="iso").encode()),
    "Save it with to_json": ("x.json", PACKED.to_json(date_format="iso").encode()),
    "record 2: it is cut off": ("x.msgpack", (msgpack.packb(RECORDS[0]) * 2)[:-3]),
    "--dimension": ("x.f32", X.tobytes()),
    "--format": ("x.jsonl", npy_bytes(X)),
    "could run code": ("x.pkl", b""),
    "format is unknown": ("x.dat", b""),
}


@pytest.mark.parametrize("cause", REFUSED_FILES)
def test_a_file_that_cannot_be_read_is_explained(tmp_path, cause):
    name, content = REFUSED_FILES[cause]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_msgpack_and_raw_files(tmp_path):
    (tmp_path / "x.msgpack").write_bytes(b"".join(map(msgpack.packb, RECORDS)))
    assert_is_the_table(tmp_path / "x.msgpack")
    X.tofile(tmp_path / "x.bin")
    assert np.array_equal(vectors(tmp_path / "x.bin", format="float32", dimension=4), X)
    with pytest.raises(InputError, match="bytes are left"):
        read(tmp_path / "x.bin", format="float32", dimension=5)


@pytest.mark.parametrize("table", [PACKED, WIDE, WIDE.set_index("id")])
def test_parquet_from_pandas_and_polars(tmp_path, table):
    table.to_parquet(tmp_path / "pandas.parquet", row_group_size=5)
    assert_is_the_table(tmp_path / "pandas.parquet")
    pl.read_parquet(tmp_path / "pandas.parquet").write_parquet(tmp_path / "polars.parquet")
    assert_is_the_table(tmp_path / "polars.parquet")


@pytest.mark.parametrize("number", [pa.float16(), pa.float32(), pa.float64(), pa.int8()])
@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda number: pa.list_(number, 2)])
def test_parquet_list_columns(tmp_path, kind, number):
    column = pa.array([[1, -2], [3, 4]], pa.list_(pa.float32())).cast(kind(number))
    pq.write_table(pa.table({"id": [2**62 + 1, 5], "minilm": column}), tmp_path / "x.parquet")
    items = read(tmp_path / "x.parquet")
    assert [(i.id, i.vector.tolist()) for i in items] == [(2**62 + 1, [1, -2]), (5, [3, 4])]


def test_parquet_tensors_structs_and_folders(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X)
    pq.write_table(pa.table({"t": tensors}), tmp_path / "tensor.parquet")
    assert np.array_equal(vectors(tmp_path / "tensor.parquet"), X)
    pq.write_table(pa.table({"doc": [{"v": v} for v in X.tolist()]}), tmp_path / "struct.parquet")
    assert np.array_equal(vectors(tmp_path / "struct.parquet", vector_field="doc.v"), X)
    (tmp_path / "parts").mkdir()
    PACKED[:5].to_parquet(tmp_path / "parts" / "part-0.parquet")
    PACKED[5:].to_parquet(tmp_path / "parts" / "part-1.parquet")
    assert_is_the_table(tmp_path / "parts")


def test_parquet_nulls_do_not_shift_the_rows_after_them(tmp_path):
    column = [[1.0, 2.0], None, [3.0, None], [], [5.0], [6.0, 7.0]]
    pq.write_table(pa.table({"id": list("abcdef"), "embedding": column}), tmp_path / "x.parquet")
    assert list(faults(tmp_path / "x.parquet")) == ["row 1", "row 2", "row 3", "row 4"]
    with opened(tmp_path / "x.parquet") as rows:
        good = {item.id: item.vector.tolist() for item in rows.good_items(skip_bad=True)}
    assert good == {"a": [1, 2], "f": [6, 7]}


def write(path, table):
    if path.suffix == ".npy":
        np.save(path, table)
    elif path.suffix == ".npz":
        np.savez_compressed(path, X=table)
    elif path.suffix == ".msgpack":
        path.write_bytes(b"".join(msgpack.packb({"embedding": v.tobytes()}) for v in table))
    elif path.suffix == ".json":
        path.write_text(json.dumps([{"id": 1, "embedding": v} for v in table.tolist()]))
    elif path.suffix == ".jsonl":
        jsonl(path, ({"id": 1, "embedding": v} for v in table.tolist()))
    elif path.suffix == ".csv":
        pd.DataFrame(table).to_csv(path)
    elif path.suffix == ".arrow":
        pd.DataFrame({"id": "a", "embedding": list(table)}).to_feather(
            path, compression="uncompressed"
        )
    else:
        pd.DataFrame({"id": 1, "embedding": list(table)}).to_parquet(path)


@pytest.mark.parametrize(
    "suffix", ["npy", "npz", "msgpack", "json", "jsonl", "csv", "parquet", "arrow"]
)
@pytest.mark.filterwarnings("error")
def test_a_damaged_file_gives_rows_or_our_own_error(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    write(path, X)
    sound, rng = path.read_bytes(), random.Random(0)
    for _ in range(150):
        damaged = bytearray(sound[: rng.choice([len(sound), rng.randrange(1, len(sound))])])
        for _ in range(rng.randrange(3)):
            damaged[rng.randrange(len(damaged))] = rng.choice([*b'\0\n",[9', rng.randrange(256)])
        path.write_bytes(damaged)
        try:
            with opened(path) as rows:
                assert all(np.isfinite(item.vector).all() for item in rows.good_items(True))
        except InputError as refusal:
            assert path.name in str(refusal)


@pytest.mark.parametrize("suffix", ["npy", "npz", "msgpack"])
def test_a_large_file_is_never_held_whole(tmp_path, suffix):
    table = np.full((8_000, 1_024), 0.5, np.float32)
    write(tmp_path / f"x.{suffix}", table)
    tracemalloc.start()
    try:
        with opened(tmp_path / f"x.{suffix}") as rows:
            assert sum(1 for _ in rows.good_items()) == len(table)
        assert tracemalloc.get_traced_memory()[1] < table.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_a_text_file_gives_its_first_rows_before_it_is_all_read(tmp_path, suffix):
    write(tmp_path / f"x.{suffix}", np.tile(X, (1_500, 1)))
    with opened(tmp_path / f"x.{suffix}") as rows:
        next(rows.good_items())
        assert rows.fraction < 0.4


@pytest.mark.parametrize("suffix", ["npy", "npz", "csv", "parquet", "arrow", "jsonl"])
def test_packed_bits_are_refused_until_declared(tmp_path, suffix):
    bits = np.random.default_rng(0).integers(2, size=(12, 384))
    write(path := tmp_path / f"x.{suffix}", np.packbits(bits, axis=1))
    with pytest.raises(InputError, match="--vector-dtype bits"):
        read(path)
    assert np.array_equal(vectors(path, vector_dtype="bits") > 0, bits)


def test_raw_bits_and_bfloat16(tmp_path):
    bits = np.random.default_rng(0).integers(2, size=(12, 64))
    np.packbits(bits, axis=1).tofile(raw := tmp_path / "x.f32")
    assert np.array_equal(vectors(raw, vector_dtype="bits", dimension=64) > 0, bits)
    halves = (X.view(np.uint32) >> 16).astype(np.uint16)
    halves.tofile(raw)
    assert np.allclose(vectors(raw, vector_dtype="bfloat16", dimension=4), X, rtol=0.01)
    for stored in (halves, halves.view("V2")):
        np.save(path := tmp_path / "x.npy", stored)
        assert np.allclose(vectors(path, vector_dtype="bfloat16"), X, rtol=0.01)
    with pytest.raises(InputError, match="--vector-dtype bfloat16"):
        read(path)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_raw_file_of_another_float_type_is_refused(tmp_path, dtype):
    table = (np.random.default_rng(0).normal(size=(12, 384)) / 20).astype(dtype)
    table.tofile(raw := tmp_path / "x.f32")
    with pytest.raises(InputError, match=f"--vector-dtype {dtype}"):
        read(raw, dimension=384)
    assert np.allclose(vectors(raw, dimension=384, vector_dtype=dtype), table)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_two_models_in_one_table(tmp_path, suffix):
    path, models = tmp_path / f"x.{suffix}", ["one"] * 11 + ["two"]
    if suffix == "npz":
        np.savez(path, X=X, model=models)
    else:
        getattr(WIDE.assign(model=models), f"to_{suffix}")(path)
    with pytest.raises(InputError, match=r"model 'two'.*--model-field none"):
        read(path)
    assert np.array_equal(vectors(path, model_field="none"), X)


def notes(path):
    with opened(path) as rows:
        list(rows)
        return " ".join(rows.notes)


@pytest.mark.parametrize("suffix", ["npy", "jsonl", "parquet"])
def test_ids_and_labels_inside_a_matrix_stop_the_run(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    for place, matrix in (("first", np.c_[np.arange(12), X]), ("last", np.c_[X, [0, 1] * 6])):
        write(path, matrix)
        with pytest.raises(InputError, match=f"the {place} number .* --dimension 5 if"):
            read(path)
        assert np.array_equal(vectors(path, dimension=5), matrix)
    for plain in (X, np.round(X * 50), np.c_[X, np.zeros(12)]):
        write(path, plain)
        assert np.array_equal(vectors(path), plain)


def test_a_list_column_with_an_unusual_name_is_named_when_it_is_chosen(tmp_path):
    PACKED.rename(columns={"embedding": "tokens"}).to_parquet(path := tmp_path / "x.parquet")
    assert "The vector is column 'tokens'." in notes(path)


def test_unused_columns_of_ids_and_times_are_pointed_out(tmp_path):
    table = pd.DataFrame({"Ticket ID": list("abc"), "created_at": "2026-01-02", "status": "new"})
    table.assign(embedding=X[:3].tolist()).to_csv(path := tmp_path / "x.csv", index=False)
    assert notes(path).startswith("The ids are row numbers")
    assert "--id-field 'Ticket ID'" in notes(path) and "--time-field created_at" in notes(path)
