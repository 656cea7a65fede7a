"""No reply shows a change before its commit."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

from stream_cluster.connectors.service import committed
from tests.server.running import Client, records, served


def test_replies_wait_for_the_disk(tmp_path, monkeypatch):
    syncing, may_go_on, real = threading.Event(), threading.Event(), os.fsync

    def slow(descriptor):
        syncing.set()
        may_go_on.wait(120)
        real(descriptor)

    with served(tmp_path) as client, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(os, "fsync", slow)
        monkeypatch.setattr(committed, "_PATIENCE_SECONDS", 0.05)
        writing = pool.submit(Client(client.url).post, "/api/items", records(0, 10))
        try:
            assert syncing.wait(120)
            paths = ("items/0-0-0", "items/absent", "clusters", "events", "trends", "page")
            assert {client.send("GET", f"/api/{path}").status_code for path in paths} == {503}
            query = {"embeddings": [records(0, 1)[0]["embedding"]]}
            assert client.send("POST", "/api/query", json=query).status_code == 503
            assert not writing.done()
        finally:
            may_go_on.set()
        assert writing.result()["items"][0]["cluster"] == client.item("0-0-0")["cluster"]
