"""Each example runs as a script would, in a folder of its own."""

import json
import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tests.support import require

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Returns what the script printed, and its variables."""

    def run(name, needs=()):
        for module in needs:
            require(find_spec(module), f"needs {module}; see docs/integrations.md")
        monkeypatch.setattr(sys, "argv", [name])
        variables = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out, variables

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    return run


def test_the_service_resumes_with_the_same_clusters(run, tmp_path):
    first, _ = run("python_service.py")
    second, _ = run("python_service.py")
    assert first.count("born") == 6
    assert "Resuming after 4000 items" in second
    assert "born" not in second
    exports = sorted((tmp_path / "service-data" / "exports").iterdir())
    manifest = json.loads((exports[-1] / "manifest.json").read_text())
    assert (manifest["items"], manifest["clusters"]) == (5000, 6)
    assert len(exports) <= 3


def test_sentences_fall_into_their_topics(run, tmp_path):
    printed, variables = run("sentences.py", needs=["sentence_transformers"])
    snapshot = variables["snapshot"]
    assert 8 <= len(snapshot.clusters) <= 12  # The tickets were written on ten topics.
    cluster = int(re.search(r"belongs in cluster (\d+)", printed)[1])
    texts = [item["text"] for item in snapshot.metadata[snapshot.labels == cluster]]
    assert "My delivery is five days late" in texts
    assert '"keywords":["password' in (tmp_path / "sentences-report.html").read_text()


def test_bertopic_names_the_engines_clusters(run):
    printed, variables = run(
        "bertopic_online.py", needs=["sentence_transformers", "bertopic", "hdbscan"]
    )
    assert re.search(r"belongs in \d+_.*(parcel|package|delivery)", printed)
    model = variables["topic_model"]
    assert model.get_topic_info()["Count"].sum() == 120

    model.partial_fit(["zebra"], np.random.default_rng(0).normal(size=(1, 384)))
    assert model.hdbscan_model.labels_.tolist() == model.topics_ == [-1]
