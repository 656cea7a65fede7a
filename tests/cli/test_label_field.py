"""--label-field, run as the command line runs it."""

import numpy as np
import pandas as pd
import pytest

from stream_cluster import Engine
from tests.support import blob

X = np.stack([blob(seed, 60, spread=0.5) for seed in range(4)], axis=1).reshape(240, -1)
TOPIC = np.arange(240) % 4
NAMES = np.array(["Cards", "Cards", "=Loans", None])[TOPIC]  # One spans two topics; one is unknown.
TABLE = pd.DataFrame(
    {
        "id": range(240),
        "at": 1.7e9 + np.arange(240),
        "queue": np.where(np.arange(240) < 20, NAMES, None),
        "embedding": X.tolist(),
    }
)


def save(table):
    table.to_json("items.jsonl", orient="records", lines=True)


def names(found):
    return found["name"].fillna("").tolist()


@pytest.mark.parametrize("flags", ["", "--window 60", "--time-field at --max-age 60"])
def test_labelled_rows_teach_the_rest(command, flags):
    save(TABLE)
    code, out, _ = command(f"cluster items.jsonl --label-field queue -o out.parquet {flags}")
    assert code == 0 and "15 rows taught 2 categories." in out and "category: Cards" in out
    found = pd.read_parquet("out.parquet")
    assert names(found) == [name or "" for name in NAMES]
    assert found.cluster[TOPIC == 3].min() >= 0


def test_every_format_gives_the_same_names(command):
    table = TABLE.assign(queue=TABLE.queue.map({"Cards": 7, "=Loans": 8}))  # Floats, with NaN.
    save(table)
    table.to_csv("items.csv", index=False)
    table.to_parquet("items.parquet")
    np.savez("items.npz", X=X, queue=table.queue.fillna(-1).to_numpy(int))
    for suffix in ("jsonl", "csv", "parquet", "npz"):
        assert command(f"cluster items.{suffix} --label-field queue -o out.parquet")[0] == 0
        assert names(pd.read_parquet("out.parquet")) == ["7", "7", "8", ""] * 60, suffix


def test_the_checkpoint_keeps_the_categories_and_csv_keeps_them_text(command):
    save(TABLE)
    assert command("cluster items.jsonl --label-field queue -o out.csv --save saved")[0] == 0
    assert names(pd.read_csv("out.csv"))[:4] == ["Cards", "Cards", "'=Loans", ""]
    assert [lesson.name for lesson in Engine.load("saved").lessons()] == ["Cards", "=Loans"]


def test_each_space_has_its_own_categories(command):
    other = TABLE.assign(tenant="b", queue=TABLE.queue.replace("Cards", "Karten"))
    save(pd.concat([TABLE.assign(tenant="a"), other]))
    command("cluster items.jsonl --label-field queue --space-field tenant -o out.parquet")
    found = names(pd.read_parquet("out.parquet"))
    assert (found[236], found[476]) == ("Cards", "Karten")


@pytest.mark.parametrize(
    ("label", "cause"),
    [(None, "no row has a --label-field"), (["a"], "is a list"), ("a\nb", "not one line")],
)
def test_labels_that_are_no_use_are_refused(command, label, cause):
    save(TABLE.assign(queue=[label] * 240))
    code, _, error = command("cluster items.jsonl --label-field queue -o out.csv")
    assert code == 2 and cause in error
