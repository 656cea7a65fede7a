"""The engine's speed and recall, as ratios from one run.

python -m benchmarks.speed [PART ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import numpy as np

from benchmarks import datasets
from benchmarks.measuring import (
    BATCH,
    PlainLoop,
    batches,
    first_neighbor_recall,
    run_parts,
    seconds,
    show,
    warm_up,
)
from benchmarks.quality_scores import ami
from benchmarks.turns import Feeder, Rival, totals_in_turns
from stream_cluster import Engine

ONE_ROW_CALLS = 2000
FIRST_RESULT = """
import numpy as np
from stream_cluster import Engine
Engine().ingest(np.random.default_rng(0).normal(size=(1000, 384))).labels
"""


def pooled():
    return datasets.pooled_text_sets()[0]


def synthetic():
    return datasets.SyntheticEmbeddings(1536).take(30_000)[0]


def engine_fed(data, batch=BATCH, settings=()):
    warm_up(X := data())
    return Feeder(Engine(**dict(settings)), X, batch)


def loop_fed(data, generation):
    X = data()
    return Feeder(PlainLoop(X.shape[1], generation), X, BATCH)


def recall_of(engine):
    return first_neighbor_recall(engine.snapshot())


def rates(rows, ours, theirs):
    return f"{rows / ours:,.0f} against {rows / theirs:,.0f} items/s"


def kept():
    X = pooled()
    with Rival(engine_fed, pooled) as engine, Rival(loop_fed, pooled, 2 * len(X)) as plain:
        ours, theirs = totals_in_turns([engine, plain], len(X), BATCH)
        show("ingest against the plain loop, all kept", theirs / ours, rates(len(X), ours, theirs))
        show("first-neighbour recall, all kept", engine.ask("apply", recall_of))


def one_row():
    """In one process: waking another for each row would take as long as the row."""
    warm_up(X := pooled())
    with Engine() as engine:
        plain = PlainLoop(X.shape[1], 2 * len(X))
        for batch in batches(X):
            engine.ingest(batch)
            plain.ingest(batch)
        engine.internal.settle()
        # Nudged, so that they are new vectors and take the full path.
        first, second, third = np.split(X[: 3 * ONE_ROW_CALLS, None], 3)
        times = [
            [
                seconds(engine.ingest, datasets.unit(a + 0.3 * b)),
                seconds(engine.predict, datasets.unit(c + 0.3 * b)),
                seconds(plain.ingest, datasets.unit(a + 0.3 * b)),
            ]
            for a, b, c in zip(first, second, third, strict=True)
        ]
    *own, theirs = np.mean(times, axis=0)
    for call, ours in zip(("ingest", "predict"), own, strict=True):
        detail = f"{ours * 1e6:.0f} against {theirs * 1e6:.0f} microseconds"
        show(f"one-row {call} against an add and query, all kept", ours / theirs, detail)


def windowed(window=20_000):
    rows = len(pooled())
    with (
        Rival(engine_fed, pooled, BATCH, {"window": window}) as engine,
        Rival(loop_fed, pooled, window) as whole,
        Rival(loop_fed, pooled, window // 2) as halves,
    ):
        ours, *others = totals_in_turns([engine, whole, halves], rows, BATCH)
        for generation, theirs in zip((window, window // 2), others, strict=True):
            measure = f"window {window:,} against two generations of {generation:,}"
            show(measure, theirs / ours, rates(rows, ours, theirs))
        show(f"first-neighbour recall, window {window:,}", engine.ask("apply", recall_of))


def wide():
    rows = len(synthetic())
    with Rival(engine_fed, synthetic) as engine, Rival(loop_fed, synthetic, rows) as plain:
        ours, theirs = totals_in_turns([engine, plain], rows, BATCH)
        show("ingest against the plain loop, 1,536-d", theirs / ours, rates(rows, ours, theirs))
        show("first-neighbour recall, 1,536-d", engine.ask("apply", recall_of))


def small_batches():
    rows, sizes = len(pooled()), (BATCH, 100, 10)
    with ExitStack() as stack:
        rivals = [stack.enter_context(Rival(engine_fed, pooled, size)) for size in sizes]
        large, *others = totals_in_turns(rivals, rows, BATCH)
    for size, small in zip(sizes[1:], others, strict=True):
        show(f"batches of {size} against {BATCH:,}", large / small, rates(rows, small, large))


def threads():
    rows = len(pooled())
    with (
        Rival(engine_fed, pooled, BATCH, {"n_jobs": 1}) as single,
        Rival(engine_fed, pooled, BATCH, {"n_jobs": 2}) as double,
    ):
        one, two = totals_in_turns([single, double], rows, BATCH)
    show("two threads against one", one / two, rates(rows, two, one))


class Replayer:
    """Takes a stream in once, and can then replay its journal or take it in again."""

    def __init__(self, batch):
        warm_up(X := pooled())
        with Engine() as first:
            first.internal.record()
            self.journal = [first.ingest(x) and first.internal.drain() for x in batches(X, batch)]
        self.engine, self.batch = Engine(), batch

    def feed(self, start, stop):
        for entry in self.journal[start // self.batch : -(-stop // self.batch)]:
            self.engine.internal.replay(entry)

    def finish(self):
        self.engine.predict(np.ones((1, self.engine.n_features_in_)))  # Ready to answer.


def replay():
    rows = len(pooled())
    for batch in (BATCH, 100):
        with Rival(Replayer, batch) as replayer, Rival(engine_fed, pooled, batch) as engine:
            ours, theirs = totals_in_turns([replayer, engine], rows, BATCH)
        measure = f"time to replay against time to ingest, batches of {batch:,}"
        show(measure, ours / theirs, f"{ours:.1f} against {theirs:.1f} s")


def recall():
    def after(name, stream, **settings):
        with Engine(**settings) as engine:
            for batch in stream:
                engine.ingest(batch)
            found = first_neighbor_recall(engine.snapshot())
            show(f"first-neighbour recall, {name}", found)

    after("Fashion-MNIST", batches(datasets.fashion_mnist()[0]))
    in_turn, X = datasets.text_sets_in_turn()[0], pooled()
    after("sets in turn", batches(in_turn))
    after("sets in turn, window 20,000", batches(in_turn), window=20_000)
    # A row comes round again only long after it has expired.
    laps = (batch for _ in range(3) for batch in batches(X))
    after("20 turnovers of 10,000", laps, window=10_000)


def hierarchy():
    from finch import FINCH

    from stream_cluster.hierarchy.finch import exact_levels

    X, _ = datasets.pooled_text_sets()
    engine = Engine()
    for batch in batches(X[:-BATCH]):
        engine.ingest(batch)
    assert engine.snapshot().levels.size
    start = time.perf_counter()
    engine.ingest(X[-BATCH:])
    levels = engine.snapshot().levels
    ours = time.perf_counter() - start

    FINCH(X[:21_000], verbose=False)  # Large enough to compile its approximate search.
    start = time.perf_counter()
    rerun = FINCH(X, verbose=False)[0]
    theirs = time.perf_counter() - start
    detail = f"{ours:.2f} s, the batch included, against {theirs:.1f} s"
    show("whole hierarchy against rerunning finch-clust", theirs / ours, detail=detail)

    # Each is held to exact FINCH on the rows that it clusters: ours counts a duplicate once.
    points = engine.snapshot()._graph.item_points
    distinct = X[np.unique(points, return_index=True)[1]]
    pairs = (levels, exact_levels(distinct, "cosine")[points]), (rerun, exact_levels(X, "cosine"))
    for level in range(min(array.shape[1] for pair in pairs for array in pair)):
        ours, theirs = (ami(a[:, level], b[:, level]) for a, b in pairs)
        show(f"AMI with exact FINCH, level {level}", ours, detail=f"finch-clust: {theirs:.3f}")


def start_up():
    def process(code, **environment):
        start = time.perf_counter()
        command, environment = [sys.executable, "-c", code], os.environ | environment
        subprocess.run(command, env=environment, check=True, stderr=subprocess.DEVNULL)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        first = process(FIRST_RESULT, NUMBA_CACHE_DIR=cache)
        runs = [
            (process(FIRST_RESULT, NUMBA_CACHE_DIR=cache), process("import sklearn.cluster"))
            for _ in range(5)
        ]
    warm, theirs = np.median(runs, axis=0)
    for name, ours in (("warm cache", warm), ("first run ever", first)):
        detail = f"{ours:.2f} against {theirs:.2f} s"
        show(f"first result against importing sklearn, {name}", ours / theirs, detail=detail)


if __name__ == "__main__":
    against_loop = [kept, windowed, wide, one_row]
    others = [small_batches, threads, replay, recall, hierarchy, start_up]
    run_parts(against_loop + others, sys.argv[1:])
