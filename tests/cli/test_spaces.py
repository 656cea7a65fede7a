"""--space-field and --space, run as the command line runs them."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_cluster import Spaces
from tests.support import blob

TENANTS = ["acme", "=1+1", "../b,c"]
X = np.stack([blob(seed, 60, spread=0.5) for seed in range(4)], axis=1).reshape(240, -1)
TABLE = pd.DataFrame(
    {
        "id": np.arange(240) // 3,  # Every tenant uses every id.
        "tenant": TENANTS * 80,
        "text": [f"{['apples', 'pears', 'plums'][row % 3]} topic{row % 4}" for row in range(240)],
        "embedding": X.tolist(),
    }
)


def save(table, name="items.jsonl"):
    table.to_json(name, orient="records", lines=True)


def labels(name):
    return pd.read_json(name, lines=True)


@pytest.fixture
def saved(command):
    save(TABLE)
    code, out, _ = command("cluster items.jsonl --space-field tenant --keep text --save saved")
    assert code == 0 and "in 3 spaces" in out


@pytest.mark.parametrize("flags", ["", "--batch-size 25", "--window 30", "--n-clusters 2"])
def test_a_space_gets_the_labels_of_a_file_of_its_own(command, flags):
    save(TABLE)
    assert command(f"cluster items.jsonl --space-field tenant -o all.jsonl {flags}")[0] == 0
    found = labels("all.jsonl")
    assert found[["space", "id"]].values.tolist() == TABLE[["tenant", "id"]].values.tolist()
    for tenant in TENANTS:
        save(TABLE[TABLE.tenant == tenant], "own.jsonl")
        command(f"cluster own.jsonl -o own-labels.jsonl {flags}")
        own = labels("own-labels.jsonl").cluster.tolist()
        assert found[found.space == tenant].cluster.tolist() == own
        assert max(own) >= 1


def test_every_format_gives_the_same_spaces(command):
    save(TABLE)
    TABLE.to_csv("items.csv", index=False)
    TABLE.to_parquet("items.parquet")
    np.savez("items.npz", X=X, id=TABLE.id, tenant=np.array(TABLE.tenant, str))
    names = ("jsonl", "csv", "parquet", "npz")
    printed = [command(f"cluster items.{name} --space-field tenant")[1] for name in names]
    first, *others = (list(csv.reader(text.splitlines())) for text in printed)
    assert others == [first] * 3
    assert [row[0] for row in first[:4]] == ["space", "acme", "'=1+1", "../b,c"]


def test_a_row_without_a_space_or_past_the_limit_is_bad(command):
    save(TABLE.assign(tenant=TABLE.tenant.mask(TABLE.index == 4)))
    code, _, error = command("cluster items.jsonl --space-field tenant")
    assert code == 2 and "line 5: it has no space" in error
    _, out, _ = command(
        "cluster items.jsonl --space-field tenant --max-spaces 2 --skip-bad -o o.csv"
    )
    assert "81 bad rows" in out and "limit of 2 spaces" in out
    assert len(pd.read_csv("o.csv")) == 159


def test_export_report_and_inspect_show_one_space(command, saved):
    assert command("export saved --space acme -o tables --format jsonl")[0] == 0
    assert command("report saved --space acme -o saved.html")[0] == 0
    assert command("report items.jsonl --space-field tenant --space acme -o file.html")[0] == 0
    for name in ("tables/items.jsonl", "saved.html", "file.html"):
        assert "apples" in Path(name).read_text() and "plums" not in Path(name).read_text()
    facts = json.loads(command("inspect saved --space acme --json")[1])
    assert (facts["space"], facts["items"]) == ("acme", 80)
    facts = json.loads(command("inspect saved --json")[1])
    assert (facts["spaces"], facts["items"]) == (3, 240)
    assert "../b,c" in command("inspect saved")[1]


def test_review_corrects_one_space_and_keeps_the_others(command, saved):
    before = {name: engine.sequence for name, engine in Spaces.load("saved").items()}
    assert "Saved 1 answer" in command("review saved --space acme -n 1", b"y\n")[1]
    after = {name: engine.sequence for name, engine in Spaces.load("saved").items()}
    assert after == before | {"acme": before["acme"] + 1}


@pytest.mark.parametrize("words", ["export saved -o x", "report saved", "review saved"])
def test_a_missing_or_unknown_space_lists_those_there_are(command, saved, words):
    for flag, cause in (("", "Name one with --space"), ("--space x", "no space 'x'")):
        code, _, error = command(f"{words} {flag}")
        assert code == 2 and cause in error and "'acme'" in error
    command("cluster items.jsonl --save saved")
    assert "Leave out --space" in command(f"{words} --space acme")[2]
