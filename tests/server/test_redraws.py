"""A large window is redrawn beside the stream, as it is by default."""

import shutil
import threading

import numpy as np

from tests.server.running import served, wait_for

ENGINE = {"n_jobs": 2, "index": "hnsw"}
REDRAW = "stream-cluster-redraw"


def test_a_redraw_lands_and_is_journaled_while_nothing_is_sent(tmp_path, monkeypatch):
    rng, may_end, run = np.random.default_rng(0), threading.Event(), threading.Thread.run
    centres = rng.normal(size=(60, 16))

    def held(thread):
        if thread.name == REDRAW:
            may_end.wait(60)
        run(thread)

    def items(first, count, topics):
        X = centres[rng.integers(topics, size=count)] + 0.15 * rng.normal(size=(count, 16))
        return [{"id": id, "embedding": x} for id, x in enumerate(X.tolist(), first)]

    def is_redrawing():
        return any(thread.name == REDRAW for thread in threading.enumerate())

    def sequence():
        return client.get("/api/events")["sequence"]

    with served(tmp_path / "live", engine=ENGINE) as client:
        client.post("/api/items", items(0, 4000, topics=30))
        monkeypatch.setattr(threading.Thread, "run", held)
        for first in range(4000, 12_000, 100):
            client.post("/api/items", items(first, 100, topics=60))
            if is_redrawing():
                break
        assert is_redrawing()
        before = sequence()
        may_end.set()
        wait_for(lambda: sequence() > before, 30)
        landed = sequence(), client.labels()
        shutil.copytree(tmp_path / "live", tmp_path / "killed")
    with served(tmp_path / "killed", engine=ENGINE) as client:
        assert (sequence(), client.labels()) == landed
