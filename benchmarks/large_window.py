"""Cost, memory and pauses with large windows of synthetic embeddings.

python -m benchmarks.large_window [PART ...]

Each window runs in a process of its own, so that its peak memory is its alone.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.datasets import SyntheticEmbeddings
from benchmarks.measuring import BATCH, first_neighbor_recall, run_parts, seconds, show, warm_up
from stream_cluster import Engine, ExportSchedule

DIMENSION = 384


def turn_over(engine, source, items, folder=None):
    """Seconds per batch. With a folder, two checkpoints and two exports are written meanwhile."""
    if folder is None:
        return [seconds(engine.ingest, source.take(BATCH)[0]) for _ in range(items // BATCH)]
    exports = ExportSchedule(engine, Path(folder) / "exports", every_items=int(0.4 * items), keep=1)
    count, saves = items // BATCH, []

    def step(number, batch):
        engine.ingest(batch)
        exports.poll()
        if number in (count // 5, 3 * count // 5):
            saves.append(saver.submit(engine.save, Path(folder) / "checkpoint"))

    with ThreadPoolExecutor(1) as saver:
        times = [seconds(step, number, source.take(BATCH)[0]) for number in range(count)]
    exports.close(final=False)
    assert exports.exports and not exports.failures and not any(s.exception() for s in saves)
    return times


def full_window(window):
    source = SyntheticEmbeddings(DIMENSION)
    warm_up(source.take(8000)[0])
    engine = Engine(window=window)
    turn_over(engine, source, window)
    with tempfile.TemporaryDirectory() as folder:
        times = np.array(turn_over(engine, source, window, folder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return times, peak, first_neighbor_recall(engine.snapshot(), sample=2000)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def million():
    costs = []
    for window in (100_000, 1_000_000):
        times, peak, recall = in_new_process(full_window, window)
        median = np.median(times)
        costs.append(times.mean())
        detail = f"{times.max() * 1e3:.0f} against {median * 1e3:.0f} ms"
        measure = f"slowest batch against the median, window {window:,}"
        show(measure, times.max() / median, detail=detail)
        measure = f"peak memory against the raw vectors, window {window:,}"
        raw = 4 * DIMENSION * window
        show(measure, peak / raw, detail=f"{peak / 1e6:,.0f} MB")
        show(f"first-neighbour recall, window {window:,}", recall)
    rates = f"{BATCH / costs[1]:,.0f} against {BATCH / costs[0]:,.0f} items/s"
    show("cost per item, window 1,000,000 against 100,000", costs[1] / costs[0], detail=rates)


def resident_per_turnover(window, turnovers):
    source, engine, resident = SyntheticEmbeddings(DIMENSION), Engine(window=window), []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(turnovers + 1):
            turn_over(engine, source, window, folder)
            resident.append(psutil.Process().memory_info().rss)
    return resident[1:]


def flat_memory():
    resident = in_new_process(resident_per_turnover, 20_000, 20)
    early, late = np.mean(resident[2:7]), np.mean(resident[-5:])
    detail = f"{late / 1e6:.0f} against {early / 1e6:.0f} MB"
    show("memory in turnovers 16-20 against 3-7, window 20,000", late / early, detail=detail)


if __name__ == "__main__":
    run_parts([million, flat_memory], sys.argv[1:])
