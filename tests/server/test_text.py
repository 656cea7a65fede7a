"""Raw text in and as a query, with the real model."""

from importlib.util import find_spec

from stream_cluster.connectors.decoding import Layout, embedding
from tests.cli.test_text import TEXTS, loaded_once
from tests.server.running import served
from tests.support import require


def test_texts_are_clustered_and_queried(tmp_path, monkeypatch):
    require(find_spec("sentence_transformers"), "needs the text extra")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(embedding, "_loaded", loaded_once)
    layout = Layout(keep=("body",), embed_field="body", model=embedding.DEFAULT_MODEL)
    sent = [{"id": id, "body": text} for id, text in enumerate(TEXTS[:40])]
    with served(tmp_path, layout=layout) as client:
        client.post("/api/items", sent)
        assert client.post("/api/items", sent)["unchanged"] == 40
        [result] = client.post("/api/query", {"texts": [f"Help: {TEXTS[7]}"], "k": 1})["results"]
        assert result["neighbors"][0]["id"] == 7
        for path, body in [("items", [{"id": 99, "body": " "}]), ("query", {"texts": [""]})]:
            refused = client.send("POST", f"/api/{path}", json=body)
            assert refused.status_code == 422 and "is empty" in refused.text
