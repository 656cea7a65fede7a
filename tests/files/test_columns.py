"""A few numbers beside a text or a vector are not taken for the vector."""

import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_cluster.base.errors import InputError
from tests.files.reading import IDS, TEXTS, X, read, vectors

FACTS = pd.DataFrame({"id": IDS, "hours": X[:, 0], "score": X[:, 1]})


@pytest.fixture(params=["csv", "parquet"])
def saved(request, tmp_path):
    def save(table):
        path = tmp_path / f"x.{request.param}"
        getattr(table, f"to_{request.param}")(path, index=False)
        return path

    return save


@pytest.mark.parametrize("flags", [{}, {"keep": ("id",)}, {"text_names": ("text",)}])
@pytest.mark.parametrize(
    "table",
    [
        FACTS.assign(text="Help"),
        FACTS.assign(complaint="The printer is jammed"),
        FACTS.assign(complaint=pd.Categorical(["The printer is jammed"] * 12)),
        FACTS.assign(naiyou="\u30ed\u30b0\u30a4\u30f3\u3067\u304d\u307e\u305b\u3093"),
        FACTS.assign(text=TEXTS).rename(columns={"hours": "score1", "score": "score2"}),
        FACTS.assign(features=json.dumps({"type": 1, "values": X[0].tolist()})),
    ],
)
def test_two_numbers_beside_a_text_are_not_its_embedding(saved, table, flags):
    with pytest.raises(InputError, match=r"it has text.*pass --vector-field \w+:\w+") as error:
        read(saved(table), **flags)
    advised = re.search(r"pass --vector-field (\w+:\w+)", str(error.value))[1]
    assert np.array_equal(vectors(saved(table), vector_field=advised), X[:, :2])


@pytest.mark.parametrize(
    ("names", "beside"),
    [
        (["width", "height"], {}),
        (["sepal_length", "sepal_width"], {"species": "Iris setosa", "date": "on 3 May at noon"}),
        (["x", "y"], {"text": TEXTS}),
        (["Lat", "Lon"], {"name": "Rio de Janeiro"}),
        (["UMAP1", "UMAP2"], {"text": TEXTS}),
        (["0", "1"], {"text": TEXTS}),
    ],
)
def test_a_table_of_two_dimensions_is_read(saved, names, beside):
    table = FACTS.set_axis(["id", *names], axis=1).assign(**beside)
    assert np.array_equal(vectors(saved(table)), X[:, :2])


def test_a_spark_vector_beside_two_numbers(tmp_path):
    def save(features):
        table = pa.Table.from_pandas(FACTS).append_column("features", pa.array(features))
        pq.write_table(table, tmp_path / "x.parquet")
        return tmp_path / "x.parquet"

    dense = [{"type": 1, "size": None, "indices": None, "values": v} for v in X.tolist()]
    assert np.array_equal(vectors(save(dense)), X)
    with pytest.raises(InputError, match="sparse"):
        read(save([{"type": 0, "size": 9, "indices": [1], "values": [0.5]}] * 12))
    with pytest.raises(InputError, match="If column 'features' holds the vector"):
        read(save([vector.tobytes() for vector in X]))


def test_an_id_among_pixels_is_not_a_dimension(tmp_path):
    rng = np.random.default_rng(0)
    pixels = rng.integers(17, size=(12, 16))
    np.savetxt(path := tmp_path / "x.csv", np.c_[rng.integers(9_999, size=12), pixels], "%d", ",")
    with pytest.raises(InputError, match="--vector-field 1:16 to leave it out"):
        read(path)
