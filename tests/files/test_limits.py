"""An oversize vector is refused before it is parsed."""

import gzip
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.files import arrow_parts, source
from tests.files.reading import read, vectors


@pytest.mark.parametrize("count", [65_537, 76_800])
def test_a_csv_line_of_too_many_numbers(tmp_path, count):
    (path := tmp_path / "x.csv").write_text(",".join(["0.5"] * count))
    with pytest.raises(InputError, match=f"{count:,} .*limit.* 65,536"):
        read(path)


def test_a_csv_line_at_the_limit_is_read(tmp_path):
    (path := tmp_path / "x.csv").write_text(",".join(["0.5"] * 65_536))
    assert vectors(path).shape == (1, 65_536)


@pytest.mark.parametrize(
    ("name", "start", "number", "end"),
    [
        ("x.csv.gz", "", "0.5,", "1"),
        ("x.csv.gz", 'id,embedding\na,"[', "0.5,", '1]"'),
        ("x.vec.gz", "word ", "0.5 ", "1"),
        ("x.jsonl.gz", '{"embedding": [', "0.5,", "1]}"),
        ("x.json.gz", '[{"embedding": [\n', "0.5,\n", "1]}]"),
    ],
)
def test_a_small_gzip_of_many_numbers(tmp_path, monkeypatch, name, start, number, end):
    monkeypatch.setattr(source, "MAX_LIST_LENGTH", 70_000)
    text = (start + number * 2_000_000 + end).encode()
    (tmp_path / name).write_bytes(gzip.compress(text, 1))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"line \d: .*limit for a vector is 65,536"):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(text)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("good_rows", [0, 1_000])
def test_a_huge_parquet_list_is_told_from_the_footer(tmp_path, monkeypatch, good_rows):
    monkeypatch.setattr(arrow_parts, "MAX_LIST_LENGTH", 100_000)
    ends = np.r_[np.arange(good_rows + 1) * 2, 1_000_000]
    huge = pa.ListArray.from_arrays(ends, np.ones(ends[-1], np.float32))
    table = pa.table({"embedding": huge, "small": [[1.0, 2.0]] * len(huge)})
    pq.write_table(table, tmp_path / "x.parquet")
    with pytest.raises(InputError, match="'embedding' has 1,000,000 numbers"):
        read(tmp_path / "x.parquet")
    assert len(read(tmp_path / "x.parquet", vector_field="small")) == len(huge)
