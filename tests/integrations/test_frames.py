"""pandas, polars and Arrow go in; Arrow comes out."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_cluster import Engine, InputError
from tests.support import blob

X = np.vstack([blob(1, 12, dimension=8), blob(2, 8, dimension=8)])
WIDE = {f"d{n}": X[:, n] for n in range(8)}
LISTS = pa.array(X.tolist(), pa.list_(pa.float32()))
FIXED = LISTS.cast(pa.list_(pa.float32(), 8))
TIMES = [datetime(2025, 3, 1, tzinfo=UTC) + timedelta(minutes=n) for n in range(20)]
TABLE = pa.table(
    {
        "id": [f"t{n}" for n in range(20)],
        "number": range(100, 120),
        "embedding": LISTS,
        "time": pa.array(TIMES, pa.timestamp("us", tz="Europe/Paris")),
        "text": [f"ticket {n}" for n in range(20)],
    }
)

FORMS = {
    "pandas frame": pd.DataFrame(WIDE),
    "pandas nullable frame": pd.DataFrame(WIDE).astype("Float32"),
    "pandas series of arrays": pd.Series(list(X), index=range(50, 70)),
    "pandas Arrow series": pd.Series(pd.arrays.ArrowExtensionArray(LISTS)),
    "polars frame": pl.DataFrame(WIDE),
    "polars list series": pl.Series(LISTS),
    "polars array series": pl.Series(FIXED),
    "polars frame of one list column": pl.DataFrame({"embedding": pl.Series(LISTS)}),
    "polars frame of one array column": pl.DataFrame({"embedding": pl.Series(FIXED)}),
    "Arrow table": pa.table(WIDE),
    "Arrow record batch": pa.record_batch(WIDE),
    "Arrow lists": LISTS,
    "Arrow fixed-size lists": FIXED,
    "Arrow chunks": pa.chunked_array([LISTS[:7], LISTS[7:]]),
    "Arrow table of one list column": pa.table({"embedding": LISTS}),
}


@pytest.mark.parametrize("form", FORMS)
def test_vectors_in_any_form_arrive_unchanged(form):
    engine = Engine(n_jobs=1)
    assert engine.ingest(FORMS[form]).labels.tolist() == Engine().ingest(X).labels.tolist()
    assert np.array_equal(engine.snapshot().vectors, X)


@pytest.mark.parametrize("id_column", ["id", "number"])
@pytest.mark.parametrize("convert", [pa.table, pa.Table.to_pandas, pl.DataFrame])
def test_columns_serve_as_ids_times_and_metadata(convert, id_column):
    frame, engine = convert(TABLE), Engine(n_jobs=1)
    engine.ingest(
        frame["embedding"],
        ids=frame[id_column],
        timestamps=frame["time"],
        metadata=convert(TABLE.select(["text"])),
    )
    table = engine.snapshot().to_arrow(vectors=True)
    assert table["id"].equals(TABLE[id_column])
    assert table["time"].to_pylist() == TIMES
    assert table["embedding"].equals(TABLE["embedding"])
    assert json.loads(table["metadata"][3].as_py()) == {"text": "ticket 3"}
    assert pl.DataFrame(table)["cluster"].to_list() == table.to_pandas()["cluster"].tolist()


@pytest.mark.parametrize("convert", [pa.table, pa.Table.to_pandas, pl.DataFrame])
def test_a_null_vector_or_a_text_column_is_refused(convert):
    holed = convert(pa.table({"embedding": [[1.0, 2.0], None]}))
    with pytest.raises(ValueError, match="Row 1"):
        Engine().ingest(holed["embedding"])
    with pytest.raises(ValueError, match="numbers"):
        Engine().ingest(convert(pa.table({"id": ["1", "2"], "x": [1.0, 2.0]})))


@pytest.mark.parametrize("convert", [pa.table, pa.Table.to_pandas, pl.DataFrame])
def test_a_whole_table_is_refused_with_what_to_pass(convert):
    with pytest.raises(InputError, match="the column of embeddings alone"):
        Engine().ingest(convert(TABLE))
    with pytest.raises(InputError, match="'user_id' looks like an id"):
        Engine().ingest(convert(pa.table({"user_id": range(20), **WIDE})))


def test_the_index_that_arrow_adds_does_not_become_a_dimension():
    shuffled = pd.DataFrame(WIDE).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="__index_level_0__"):
        Engine().ingest(pa.table(shuffled))


@pytest.mark.parametrize("convert", [pa.table, pd.DataFrame, pl.DataFrame])
def test_columns_in_another_order_are_refused(convert):
    engine, backwards = Engine(n_jobs=1), convert(dict(reversed(WIDE.items())))
    engine.ingest(convert(WIDE))
    for call in (engine.ingest, engine.predict):
        with pytest.raises(InputError, match="another order"):
            call(backwards)
    assert engine.sequence == 1
    assert engine.fit(backwards).feature_names_in_.tolist() == list(WIDE)[::-1]


def test_a_dicts_values_and_keys_and_plain_dates_go_in():
    by_id, engine = {f"t{n}": row for n, row in enumerate(X)}, Engine(n_jobs=1)
    engine.ingest(by_id.values(), ids=by_id.keys(), timestamps=[date(1970, 1, 2)] * 20)
    snapshot = engine.snapshot()
    assert np.array_equal(snapshot.vectors, X)
    assert snapshot.ids.tolist() == list(by_id)
    assert set(snapshot.timestamps) == {86400}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"X": np.ma.masked_greater(X, 0.1)}, "masked"),
        ({"X": {"a": X[0]}}, "ids=X.keys"),
        ({"ids": set(range(20))}, "no order"),
        ({"ids": np.arange(20).astype("datetime64[ns]")}, "id is a time"),
        ({"ids": pl.Series([*range(19), None])}, "Row 19 .* id is missing"),
        ({"timestamps": [-1e15] * 20}, "before the year 1740"),
        ({"timestamps": [10**400] * 20}, "not a time"),
    ],
)
def test_what_would_be_misread_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Engine().ingest(**{"X": X, **arguments})


def test_fit_refuses_more_clusters_than_rows():
    with pytest.raises(InputError, match="range is 1 to 20"):
        Engine(n_clusters=21).fit(X)


def test_a_checkpoint_remembers_the_order_of_columns(tmp_path):
    frame = pd.DataFrame(X[:, :3], columns=["x", "y", "z"])
    Engine().partial_fit(frame).save(tmp_path)
    with pytest.raises(InputError, match="another order"):
        Engine.load(tmp_path).ingest(frame[["z", "x", "y"]])
