"""An export of 1,000,000 items: its time, its memory, and the longest it stalls another thread.

    python -m benchmarks.export

The items share 10,000 distinct vectors, which makes the window quick to fill. The tables are as
large as ever, but the FINCH levels are cheap, so they are built beforehand.
"""

import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.datasets import SyntheticEmbeddings
from stream_cluster import Engine

ITEMS, DISTINCT = 1_000_000, 10_000
EXPORTS = [("parquet", False), ("parquet", True), ("jsonl", False), ("csv", False)]


def filled():
    X, _ = SyntheticEmbeddings().take(DISTINCT)
    engine = Engine(window=ITEMS)
    for start in range(0, ITEMS, DISTINCT):
        numbers = np.arange(start, start + DISTINCT)
        engine.ingest(
            X,
            ids=[f"ticket-{number}" for number in numbers],
            timestamps=1.7e9 + numbers,
            metadata=[{"text": f"The text of ticket {n}, about a line long."} for n in numbers],
        )
    return engine.snapshot()


def watched(export):
    """CPU seconds, peak growth of resident memory, and the longest wait of a thread beside it."""

    def timed():
        started = time.thread_time()
        export()
        return time.thread_time() - started

    process, finished = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss
    last = time.perf_counter()
    stall = 0.0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(timed)
        future.add_done_callback(lambda _: finished.set())
        while not finished.wait(0.001):
            stall = max(stall, time.perf_counter() - last)
            peak = max(peak, process.memory_info().rss)
            last = time.perf_counter()
    return future.result(), peak - before, stall


def describe(snapshot):
    """What the first export of a snapshot builds, and later ones share."""
    for layer in (snapshot.clusters, *snapshot.theme_layers):
        assert all(one.keywords is not None for one in layer)


def show(name, size, seconds, memory, stall):
    print(f"{name:<22}{seconds:8.1f}{size / 1e6:12.0f}{memory / 1e6:14.0f}{stall * 1e3:11.0f}")


def main():
    snapshot = filled()
    with tempfile.TemporaryDirectory() as folder:
        print(f"{snapshot.levels.shape[1]} levels")
        Engine().snapshot().export(folder)  # Loads pyarrow.
        print(f"{'':<22}{'CPU, s':>8}{'MB written':>12}{'MB of memory':>14}{'stall, ms':>11}")
        show("describing", 0, *watched(lambda: describe(snapshot)))
        for format, vectors in EXPORTS:
            cost = watched(lambda f=format, v=vectors: snapshot.export(folder, format=f, vectors=v))
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            show(format + " with vectors" * vectors, size, *cost)


if __name__ == "__main__":
    main()
