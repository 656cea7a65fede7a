"""--embed with the real model, and the way to it from a file without vectors."""

import csv
import json
import shlex
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_cluster import Engine
from stream_cluster.connectors.decoding import Layout, MessageDecoder, embedding
from stream_cluster.engine.spaces.engines import load_engines
from tests.support import require

TEXTS = (Path(__file__).parents[2] / "examples" / "tickets.txt").read_text().splitlines()
TABLE = pd.DataFrame({"id": range(100, 220), "status": "open", "body": TEXTS})
loaded_once = cache(embedding._loaded)


@pytest.fixture
def model(monkeypatch):
    require(find_spec("sentence_transformers"), "needs the text extra")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(embedding, "_loaded", loaded_once)
    return loaded_once(embedding.DEFAULT_MODEL)


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


SPELLINGS = {
    "commas.csv": lambda name: TABLE.to_csv(name, index=False),
    "excel.csv": lambda name: TABLE.to_csv(name, index=False, sep=";", encoding="utf-8-sig"),
    "tabs.tsv": lambda name: TABLE.to_csv(name, sep="\t"),
    "quoted.csv": lambda name: TABLE.to_csv(name, index=False, quoting=csv.QUOTE_ALL),
    "no-numbers.csv": lambda name: TABLE[["status", "body"]].to_csv(name, index=False, sep=";"),
    "one column.csv": lambda name: TABLE[["body"]].to_csv(name, index=False),
    "typed.csv": lambda name: write(name, "\n".join(["body", *TEXTS])),
    "titled.csv": lambda name: write(name, "Tickets of May\n\n" + TABLE.to_csv(index=False)),
    "dated.csv": lambda name: TABLE.assign(at="2024-05-01 10:00", hours=1.5).to_csv(name),
    "lines.jsonl": lambda name: TABLE.to_json(name, orient="records", lines=True),
    "table.parquet": lambda name: TABLE.to_parquet(name),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_without_vectors_shows_a_command_that_works(command, model, name):
    SPELLINGS[name](name)
    code, _, error = command(["cluster", name])
    program, *advised = shlex.split(error.splitlines()[-1])
    assert (code, program) == (2, "stream-cluster"), error
    assert advised == [
        "cluster",
        name,
        "--text-field",
        "body",
        "--embed",
        "--report",
        "report.html",
    ]
    code, out, error = command([*advised, "--save", "saved"])
    assert code == 0 and "120 rows of 384 dimensions" in out, error
    assert "password" in Path("report.html").read_text()
    snapshot = Engine.load("saved").snapshot()
    assert [kept["body"] for kept in snapshot.metadata] == TEXTS
    assert np.allclose(snapshot.vectors[:2], model.encode(TEXTS[:2]), atol=1e-5)


def test_a_file_with_one_text_on_each_line_loses_none(command, model):
    write("t.txt", "\n".join(TEXTS))
    _, *advised = shlex.split(command("cluster t.txt")[2].splitlines()[-1])
    assert "Read 120 rows" in command(advised)[1]


def test_a_nested_text_is_advised_by_its_path(command):
    write("t.jsonl", '{"id": 1, "doc": {"title": "Card", "body": "My card is lost"}}')
    assert "--text-field doc.body --embed" in command("cluster t.jsonl")[2]


def test_empty_texts_are_bad_rows_and_long_ones_are_not(command, model):
    texts = ["My card is lost", "", "  ", "line one\nline two", "word " * 200_000]
    pd.DataFrame({"id": list("abcde"), "body": texts}).to_csv("t.csv", index=False)
    code, _, error = command("cluster t.csv --text-field body --embed")
    assert code == 2 and "line 3: its text, in 'body', is empty" in error
    _, out, _ = command("cluster t.csv --text-field body --embed --skip-bad")
    assert [line[0] for line in out.splitlines()[1:]] == ["a", "d", "e"]


def test_a_checkpoint_remembers_the_model_and_a_folder_goes_by_its_weights(command, model):
    TABLE[:6].to_csv("t.csv", index=False)
    model.save("mine", create_model_card=False)
    names, vectors = [], []
    for flags in ("--embed", "--embed --embed-model mine"):
        assert command(f"cluster t.csv --text-field body {flags} --save saved")[0] == 0
        engines, extra = load_engines(Path("saved"))
        names.append(extra["model"])
        vectors.append(engines.get(None).snapshot().vectors)
    assert np.allclose(*vectors, atol=1e-5)
    assert names[0] == embedding.model_name("sentence-transformers/all-MiniLM-L6-v2")
    assert names[1] == embedding.model_name(str(Path("mine").rename("moved")))
    Path("moved/model.safetensors").write_bytes(b"retrained")
    assert embedding.model_name("moved") != names[1]
    assert (
        "Cannot load the model" in command("cluster t.csv --text-field body --embed-model moved")[2]
    )


def test_messages_are_embedded_together_and_an_unchanged_text_is_not_again(model):
    layout = Layout(embed_field="doc.body", model="m")
    records = [{"doc": {"body": text}} for text in ("lost card", 7, "a longer text", "lost card")]
    records.append({"op": "u", "after": {"id": 1, "doc": {"body": "__debezium_unavailable_value"}}})
    decoder = MessageDecoder(layout)
    items = [item for each in records for item in decoder.decode(b"1", json.dumps(each).encode())]
    embedding.embedder_for(layout).fill(items)
    assert [item.action for item in items] == ["upsert", "fault", "upsert", "upsert", "keep_vector"]
    assert np.array_equal(items[0].vector, items[3].vector)
    assert (items[0].model, items[0].metadata) == ("m", {"doc.body": "lost card"})
    assert items[4].partial and items[4].vector is None


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--embed", "needs --text-field"),
        ("--embed --text-field bdy", "names no column. It has columns 'id', 'status', 'body'"),
        ("--embed --text-field body --model m", "--embed-model"),
        ("--embed --text-field body --vector-field v", "leave out --vector-field"),
        ("--text-field body --embed-model ./absent", "not a folder"),
    ],
)
def test_a_mistaken_flag_is_named(command, flags, cause):
    TABLE.to_csv("t.csv", index=False, sep=";")
    code, _, error = command(f"cluster t.csv {flags}")
    assert code == 2 and cause in error
