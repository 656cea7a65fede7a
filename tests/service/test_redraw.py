"""A redraw that is still running when the input ends."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from stream_cluster.clusters.auto.method import AutoMethod
from stream_cluster.clusters.auto.redraw import Redraw
from stream_cluster.compute.background import Background
from stream_cluster.compute.cancelling import stop_if_cancelled
from tests.auto.scenes import Scenes
from tests.service.harness import replayed, upserts


@pytest.mark.parametrize("is_stopped", [False, True])
def test_stop_at_end_publishes_it_unless_stopped(
    pipeline, service, monkeypatch, tmp_path, is_stopped
):
    began, may_end, run = threading.Event(), threading.Event(), Redraw.run

    def held(self):
        while threading.current_thread().name == "stream-cluster-redraw":
            began.set()
            stop_if_cancelled()
            if may_end.wait(0.005):
                break
        return run(self)

    landed, land = [], AutoMethod._land
    monkeypatch.setattr(AutoMethod, "_land", lambda *given: landed.append(1) or land(*given))
    monkeypatch.setattr(Redraw, "run", held)
    monkeypatch.setattr(Background, "wait", lambda _: None)  # Else the stream would wait for it.
    X, _ = Scenes(0, 128).topics([300] * 10)
    pipeline.send(upserts(X))
    flags = ("--index", "hnsw", "--n-jobs", 2, "--window", 2000, "--batch-size", 100)
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(service.to_end, pipeline, *flags, "--export-dir", tmp_path)
        try:
            pipeline.wait_for_answers(len(X))
            with pytest.raises(TimeoutError):
                done.result(1)
            assert began.is_set()
            landed.clear()
            (service.stop if is_stopped else may_end).set()
            done.result(60)
        finally:
            may_end.set()
    assert bool(landed) != is_stopped
    labels = replayed(pipeline.read())
    rows = pq.read_table(max(tmp_path.glob("export-*")) / "items.parquet").to_pylist()
    assert len(rows) == 2000 and all(labels[row["id"]] == row["cluster"] for row in rows)
