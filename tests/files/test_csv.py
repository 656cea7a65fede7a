"""CSV as people save it reads as the clean file does, or is refused with the cause."""

import base64
import csv
import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_cluster.base.errors import InputError
from tests.files.reading import (
    ABOUT,
    DIMENSIONS,
    IDS,
    PACKED,
    WIDE,
    X,
    assert_is_the_table,
    faults,
    read,
    vectors,
)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="items.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return save


def text_of(table, **settings):
    return table.to_csv(**{"index": False, "lineterminator": "\n", **settings})


def rows_of(table, between):
    parts = [text_of(table[:5]), text_of(table[5:], header=False)]
    return between.join(parts)


VARIANTS = {
    "clean": text_of,
    "byte-order mark": lambda t: "\ufeff" + text_of(t),
    "crlf": lambda t: text_of(t, lineterminator="\r\n"),
    "cr": lambda t: text_of(t, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no final newline": lambda t: text_of(t).rstrip(),
    "semicolons": lambda t: text_of(t, sep=";"),
    "tabs": lambda t: text_of(t, sep="\t"),
    "pipes": lambda t: text_of(t, sep="|"),
    "decimal commas": lambda t: text_of(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: text_of(t, decimal=","),
    "exponents": lambda t: text_of(t, float_format="%.9E"),
    "all quoted": lambda t: text_of(t, quoting=csv.QUOTE_ALL),
    "space after separator": lambda t: text_of(t, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "pandas index": lambda t: text_of(t, index=True),
    "pandas index saved twice": lambda t: text_of(t.reset_index(names="Unnamed: 0"), index=True),
    "capitals": lambda t: text_of(t.rename(columns=str.upper)),
    "names as words": lambda t: text_of(t.rename(columns=lambda n: n.replace("_", " ") + " ")),
    "reversed columns": lambda t: text_of(t[t.columns[::-1]]),
    "extra column": lambda t: text_of(t.assign(score=np.linspace(0, 1, len(t)))),
    "trailing separator": lambda t: text_of(t.assign(**{"": ""})),
    "empty rows": lambda t: "\n" + rows_of(t, "\n   \n,,,,\n") + "\n\n",
    "title": lambda t: "Tickets, March 2024\n\n" + text_of(t),
    "padded title": lambda t: "Tickets" + "," * (t.shape[1] - 1) + "\n" + text_of(t),
    "export details": lambda t: "Exported,2024-04-01\nRows,12\n\n" + text_of(t),
    "sep line": lambda t: "sep=;\n" + text_of(t, sep=";"),
    "two files joined": lambda t: text_of(t[:5]) + text_of(t[5:]),
    "day first": lambda t: text_of(t, date_format="%d/%m/%Y %H:%M"),
    "month first": lambda t: text_of(t, date_format="%m/%d/%Y %I:%M %p"),
    "month names": lambda t: text_of(t, date_format="%d %b %Y %H:%M"),
}


@pytest.mark.parametrize("table", [WIDE, PACKED], ids=["number per column", "vector per cell"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(saved, table, variant):
    assert_is_the_table(saved(VARIANTS[variant](table)))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("column", ["embedding", "ada_v2"])
@pytest.mark.parametrize(
    "write",
    [
        lambda v: "[" + ",".join(map(str, v)) + "]",
        lambda v: "{" + ",".join(map(str, v)) + "}",
        lambda v: np.array2string(v, max_line_width=20),
        repr,
        lambda v: str(list(v)),
        lambda v: " ".join(map(str, v)),
        lambda v: base64.b64encode(v.tobytes()).decode(),
    ],
)
def test_a_vector_printed_in_a_cell(saved, write, column, separator):
    table = ABOUT.assign(**{column: [write(vector) for vector in X]})
    assert_is_the_table(saved(text_of(table, sep=separator)))


def test_other_writers_and_encodings(saved, tmp_path):
    pl.from_pandas(WIDE).write_csv(tmp_path / "polars.CSV")
    assert_is_the_table(tmp_path / "polars.CSV")
    (tmp_path / "items.csv.gz").write_bytes(gzip.compress(text_of(WIDE).encode()))
    assert_is_the_table(tmp_path / "items.csv.gz")
    for encoding in ("cp1252", "utf-16"):
        path = saved(text_of(WIDE), encoding=encoding)
        assert_is_the_table(path, encoding=encoding)
        with pytest.raises(InputError, match="--encoding"):
            read(path)


def test_postgres_copy_without_a_header(saved):
    lines = [f"{id}\t[{','.join(map(str, v))}]\n" for id, v in zip(IDS, X, strict=True)]
    items = read(saved("".join(lines), "dump.tsv"), id_field="0")
    assert [item.id for item in items] == IDS
    assert np.array_equal([item.vector for item in items], X)


@pytest.mark.parametrize("settings", [{}, {"delimiter": ","}, {"header": "made by numpy"}])
def test_savetxt_loses_no_row_to_a_header(tmp_path, settings):
    np.savetxt(tmp_path / "x.txt", X, **settings)
    assert np.array_equal(vectors(tmp_path / "x.txt"), X)


def frame(*names):
    return pd.DataFrame(X, columns=names or None)


NOT_DIMENSIONS = {
    "unnamed index": text_of(frame(), index=True),
    "shuffled index": text_of(frame().set_axis(np.arange(12)[::-1] * 7), index=True),
    "numbered header": text_of(frame()),
    "id and label": text_of(frame().assign(id=range(12), label=[0, 1] * 6)),
    "y": text_of(frame("x1", "x2", "x3", "x4").assign(y=np.linspace(0, 1, 12))),
    "unknown whole numbers": text_of(frame(*DIMENSIONS).assign(stars=[4, 5] * 6)),
    "named dimensions": text_of(frame(*"xyzw").assign(userId=range(12), target=[0.0, 1.0] * 6)),
    "text at the edges": text_of(
        frame().assign(kind="a b").set_axis(["w"] * 12), header=False, index=True
    ),
}


@pytest.mark.parametrize("case", NOT_DIMENSIONS)
def test_no_id_or_label_becomes_a_dimension(saved, case):
    assert np.array_equal(vectors(saved(NOT_DIMENSIONS[case])), X)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        (text_of(pd.DataFrame(np.c_[np.arange(12), X]), header=False), "1:4"),
        (text_of(pd.DataFrame(np.c_[X, np.zeros(12)])), "0:3"),
        (text_of(frame(*"abcd").assign(species=[0, 1] * 6)), "a:d"),
        (text_of(frame("a0", "a1", "a2", "a3").assign(b0=0.5, b1=1.5)), "a0:a3"),
        (text_of(frame("p_0_0", "p_0_1", "p_1_0", "p_1_1")), "p_0_0:p_1_1"),
        (text_of(pd.DataFrame({"title_v": X.tolist(), "body_v": (X * 2).tolist()})), "title_v"),
    ],
    ids=["id first", "label last", "unknown name", "two runs", "a grid", "two vectors"],
)
def test_when_in_doubt_the_refusal_gives_a_flag_that_works(saved, text, fix):
    with pytest.raises(InputError, match=f"--vector-field {fix}"):
        read(saved(text))
    assert np.array_equal(vectors(saved(text), vector_field=fix), X)


def test_a_dimension_that_is_always_zero_does_not_hide_a_label(saved):
    rows = np.c_[X, np.zeros(12), X]
    path = saved(text_of(pd.DataFrame(np.c_[rows, np.arange(12) % 3])))
    with pytest.raises(InputError, match="--vector-field 0:8 to leave it out"):
        read(path)
    assert np.allclose(vectors(saved(text_of(pd.DataFrame(rows)))), rows)


def test_choosing_columns(saved):
    path = saved(text_of(WIDE))
    assert np.array_equal(vectors(path, vector_field="DIM_*"), X)
    assert np.array_equal(vectors(path, vector_field="dim_3,dim_0:dim_1"), X[:, [3, 0, 1]])


def test_a_path_reaches_into_a_json_cell(saved):
    table = PACKED.assign(meta='{"lang": "en"}')
    assert read(saved(text_of(table)), keep=("meta.lang",))[0].metadata == {"meta.lang": "en"}


HEAD = "id,d0,d1\na,0.5,1.5\n"
TAIL = "z,2.5,3.5\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b,0.5,\n", "'d1' is empty"),
        ("b,0.5,#DIV/0!\n", "#DIV/0!"),
        ("b,NaN,1.5\n", "NaN"),
        ("b,1_0,1.5\n", "1_0"),
        ('b,"1,234.5",1.5\n', "thousands"),
        ("b,0.5\n", "2 fields"),
        ("b,0,5,1,5\n", "5 fields"),
        (",0.5,1.5\n", "id is empty"),
        ('"b"c,0.5,1.5\n', "quote"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_spares_the_rest(saved, line, cause):
    path = saved(HEAD + "\n" + line + TAIL)
    found = faults(path)
    assert list(found) == ["line 4"]
    assert cause in found["line 4"]


def test_a_bad_first_row_is_not_taken_for_the_header(saved):
    assert list(faults(saved("id,d0,d1\n-,kg,m\na,0.5,1.5\n" + TAIL))) == ["line 2"]


def test_totals_are_not_an_item(saved):
    assert "totals" in faults(saved(HEAD + TAIL + "Total,3,5\n"))["line 4"]


def test_numpy_s_short_printing_is_refused_as_lost_data(saved):
    table = pd.DataFrame({"id": [1, 2], "ada": list(np.random.default_rng(0).random((2, 1536)))})
    with pytest.raises(InputError, match=r"line 2: .*lost when it was saved"):
        read(saved(text_of(table)))


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("id;d0;d1\na;1,234;5,678\n", {}, "decimals or thousands"),
        ("id,embedding\na,[0.5,1.5]\nb,[2.5,3.5]\n", {}, "in quotes"),
        ("id,text\n1,hello\n2,goodbye\n", {}, "--text-field text --embed"),
        ("id,d0,d0,d1\na,0.5,1.5,2.5\n", {}, "two columns are named 'd0'"),
        (HEAD, {"keep": ("body",)}, "--keep 'body' names no column"),
        ("id,t,d0,d1\na,45322.5,0.5,1.5\n", {"time_field": "t"}, "--time-format excel"),
        ("id,t,d0,d1\na,01/02/2024,0.5,1.5\n", {"time_field": "t"}, "line 2: .*day or the month"),
        (HEAD, {"delimiter": "::"}, "one character"),
        (HEAD, {"encoding": "klingon"}, "unknown"),
        (HEAD, {"header_line": 9}, "no row starts"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_explained(saved, text, flags, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(text), **flags)


def test_flags_settle_what_is_ambiguous(saved):
    assert vectors(saved("id;d0;d1\na;1,250;5,500\n"), decimal=",").tolist() == [[1.25, 5.5]]
    counting = saved("0,1,2\n0.5,1.5,2.5\n")
    assert len(read(counting)) == 1
    assert len(read(counting, header_line=0)) == 2


@pytest.mark.parametrize("missing", ["", "NULL", "\\N", "nan"])
def test_a_first_row_without_its_vector_is_a_bad_row_and_not_the_header(tmp_path, missing):
    rows = PACKED[["id", "embedding"]].to_csv(index=False, header=False)
    (path := tmp_path / "dump.csv").write_text(f"first,{missing}\n{rows}")
    assert list(faults(path, id_field="0")) == ["line 1"]


def test_a_first_row_of_nan_is_a_bad_row_and_not_the_header(tmp_path):
    np.savetxt(path := tmp_path / "x.csv", np.vstack([X[0] * np.nan, X]), delimiter=",")
    assert list(faults(path)) == ["line 1"]


def test_the_commas_in_a_tuple_are_not_the_separator(tmp_path):
    table = PACKED.assign(embedding=[tuple(row) for row in X.tolist()])
    table.to_csv(path := tmp_path / "x.tsv", sep="\t", index=False)
    assert_is_the_table(path)


@pytest.mark.parametrize("index", [True, False])
def test_a_series_without_a_name_has_0_for_its_header(tmp_path, index):
    series = pd.Series(X.tolist(), index=[f"t{id}" for id in IDS])
    series.to_csv(path := tmp_path / "x.csv", index=index)
    assert np.array_equal(vectors(path), X)


def test_the_advice_leaves_out_every_column_before_the_first_fraction(tmp_path):
    wide = np.tile(X, 4)
    table = pd.concat([ABOUT[["id", "text", "label"]], pd.DataFrame(wide)], axis=1)
    table.to_csv(path := tmp_path / "x.csv", header=False, index=False)
    with pytest.raises(InputError, match="--vector-field 3:18 to leave"):
        read(path)
    assert np.array_equal(vectors(path, vector_field="3:18"), wide)
