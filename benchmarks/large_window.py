"""Cost, memory and pauses with large windows of synthetic embeddings.

python -m benchmarks.large_window [PART ...]

Each window runs in a process of its own, so that its peak memory is its alone. The part
`ten_million` takes about forty minutes, and runs only if it is named.
"""

import resource
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.datasets import SyntheticEmbeddings
from benchmarks.measuring import BATCH, run_parts, show, warm_up
from benchmarks.turns import Rival
from stream_cluster import Engine, ExportSchedule

DIMENSION = 384
RECALL_SAMPLE = 3000


class Service:
    """An engine that, once `busy`, writes two checkpoints and two exports in each turnover."""

    def __init__(self, window, dimension, folder):
        warm_up(SyntheticEmbeddings(dimension).take(8000)[0])
        self.engine, self.folder = Engine(window=window), Path(folder) / str(window)
        self.folder.mkdir(exist_ok=True)
        self.turnover, self.batches, self.exports = window // BATCH, 0, None
        self.saver, self.saves = ThreadPoolExecutor(1), []

    def busy(self):
        every = self.engine.window * 2 // 5
        self.exports = ExportSchedule(self.engine, self.folder / "out", every_items=every, keep=1)

    def ingest(self, X):
        self.engine.ingest(X)
        self.batches += 1
        if self.exports is not None:
            self.exports.poll()
            if self.batches % self.turnover in (self.turnover // 5, 3 * self.turnover // 5):
                self.saves.append(self.saver.submit(self.save))

    def finish(self):
        self.engine.internal.settle()
        self.exports.close(final=False)
        assert self.exports.exports and not self.exports.failures
        assert not any(save.exception() for save in self.saves)

    def save(self):
        self.engine.save(self.folder / "checkpoint")

    def checkpoint_bytes(self):
        return sum(file.stat().st_size for file in (self.folder / "checkpoint").rglob("*"))

    def load(self):
        self.engine = Engine.load(self.folder / "checkpoint")

    def memory(self):
        """Resident now, and at its peak."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return psutil.Process().memory_info().rss, peak

    def recall(self):
        """By brute force, a block at a time."""
        snapshot = self.engine.snapshot()
        X, rows = snapshot.vectors, np.random.default_rng(0).choice(len(snapshot), RECALL_SAMPLE)
        best = np.full(len(rows), -np.inf)
        for start in range(0, len(X), 10_000):
            cosines = X[rows] @ X[start : start + 10_000].T
            own = np.flatnonzero((start <= rows) & (rows < start + 10_000))
            cosines[own, rows[own] - start] = -np.inf
            best = np.maximum(best, cosines.max(axis=1))
        return np.mean(np.vecdot(X[rows], X[snapshot.first_neighbors[rows]]) >= best - 1e-6)


def fed(rivals, source, items):
    """Each one's seconds per batch."""
    stream = (source.take(BATCH)[0] for _ in range(items // BATCH))
    return np.array([[rival.seconds("ingest", X) for rival in rivals] for X in stream]).T


def show_memory(moment, used, window, dimension):
    measure = f"memory against the raw vectors, {moment}, window {window:,}"
    show(measure, used / (4 * dimension * window), f"{used / 1e6:,.0f} MB")


def show_pause(times, window):
    detail = f"{times.max() * 1e3:.0f} against {np.median(times) * 1e3:.0f} ms"
    show(f"slowest batch against the median, {window:,}", times.max() / np.median(times), detail)


def million(windows=(100_000, 1_000_000)):
    source = SyntheticEmbeddings(DIMENSION)
    with (
        tempfile.TemporaryDirectory() as folder,
        Rival(Service, windows[0], DIMENSION, folder) as small,
        Rival(Service, windows[1], DIMENSION, folder) as large,
    ):
        for rival, window in zip((small, large), windows, strict=True):
            fed([rival], source, window)
            show_memory("just full", rival.ask("memory")[0], window, DIMENSION)
            rival.ask("busy")
        costs, times = [], fed([small, large], source, windows[1])
        for rival, window, own in zip((small, large), windows, times, strict=True):
            costs.append((own.sum() + rival.seconds("finish")) / windows[1])
            show_pause(own, window)
            show_memory("peak", rival.ask("memory")[1], window, DIMENSION)
            show(f"first-neighbour recall, window {window:,}", rival.ask("recall"))
    rates = f"{1 / costs[1]:,.0f} against {1 / costs[0]:,.0f} items/s"
    show(f"cost per item, window {windows[1]:,} against {windows[0]:,}", costs[1] / costs[0], rates)


def ten_million(window=10_000_000, dimension=64):
    """Fills the window, and replaces a twentieth of it. It needs about 14 GB."""
    source = SyntheticEmbeddings(dimension)
    with tempfile.TemporaryDirectory() as folder:
        with Rival(Service, window, dimension, folder) as rival:
            (filling,) = fed([rival], source, window)
            (full,) = fed([rival], source, window // 20)
            first = filling[: len(filling) // 10].mean()
            for name, times in (("last half", filling[len(filling) // 2 :]), ("full", full)):
                rates = f"{BATCH / times.mean():,.0f} against {BATCH / first:,.0f} items/s"
                show(f"cost per item, {name} against the first tenth", times.mean() / first, rates)
            show_pause(np.append(filling, full), window)
            show_memory("now", rival.ask("memory")[0], window, dimension)
            taken, size = rival.seconds("save"), rival.ask("checkpoint_bytes")
            show("checkpoint against the raw vectors", size / (4 * dimension * window))
            show("time to save against time to fill", taken / filling.sum(), f"{taken:.0f} s")
            show_memory("peak", rival.ask("memory")[1], window, dimension)
            show(f"first-neighbour recall, window {window:,}", rival.ask("recall"))
        with Rival(Service, window, dimension, folder) as rival:
            taken = rival.seconds("load")
            show("time to load against time to fill", taken / filling.sum(), f"{taken:.0f} s")
            show_memory("peak of a load", rival.ask("memory")[1], window, dimension)


def flat_memory(window=20_000):
    source, resident = SyntheticEmbeddings(DIMENSION), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Rival(Service, window, DIMENSION, folder) as rival,
    ):
        rival.ask("busy")
        for _ in range(21):
            fed([rival], source, window)
            resident.append(rival.ask("memory")[0])
    early, late = np.mean(resident[3:8]), np.mean(resident[-5:])
    detail = f"{late / 1e6:.0f} against {early / 1e6:.0f} MB"
    show(f"memory in turnovers 16-20 against 3-7, window {window:,}", late / early, detail)


if __name__ == "__main__":
    run_parts([million, flat_memory, ten_million], sys.argv[1:] or ["million", "flat_memory"])
