"""The engine's speed and recall, as ratios from one run.

python -m benchmarks.speed [PART ...]
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks import datasets
from benchmarks.measuring import (
    BATCH,
    PlainLoop,
    batches,
    first_neighbor_recall,
    run_parts,
    seconds,
    seconds_in_turns,
    show,
    warm_up,
)
from benchmarks.quality_scores import ami
from stream_cluster import Engine

ONE_ROW_CALLS = 2000
FIRST_RESULT = """
import numpy as np
from stream_cluster import Engine
Engine().ingest(np.random.default_rng(0).normal(size=(1000, 384))).labels
"""


def against_plain_loop(name, X, window):
    warm_up(X)
    engine = Engine() if window is None else Engine(window=window)
    plain = PlainLoop(X.shape[1], len(X) + ONE_ROW_CALLS, window)
    ours, theirs = seconds_in_turns([engine, plain], batches(X)).sum(axis=1)
    rates = f"{len(X) / ours:,.0f} against {len(X) / theirs:,.0f} items/s"
    show(f"ingest against the plain loop, {name}", theirs / ours, detail=rates)
    recall = first_neighbor_recall(engine.snapshot())
    show(f"first-neighbour recall, {name}", recall)
    return engine, plain


def one_row(name, engine, plain, X):
    # Nudged, so that they are new vectors and take the full path.
    rows = datasets.unit(X[:ONE_ROW_CALLS] + 0.3 * X[ONE_ROW_CALLS : 2 * ONE_ROW_CALLS])
    calls = (engine.predict, engine.ingest, plain.ingest)
    times = [[seconds(call, row) for call in calls] for row in batches(rows, 1)]
    predict, ingest, theirs = np.mean(times, axis=0)
    for call, ours in (("ingest", ingest), ("predict", predict)):
        detail = f"{ours * 1e6:.0f} against {theirs * 1e6:.0f} microseconds"
        show(f"one-row {call} against an add and query, {name}", ours / theirs, detail=detail)


def kept():
    X, _ = datasets.pooled_text_sets()
    one_row("all kept", *against_plain_loop("all kept", X, None), X)


def windowed():
    X, _ = datasets.pooled_text_sets()
    one_row("window 20,000", *against_plain_loop("window 20,000", X, 20_000), X)


def wide():
    X, _ = datasets.SyntheticEmbeddings(1536).take(30_000)
    against_plain_loop("1,536-d synthetic", X, None)


def recall():
    def after(name, stream, **settings):
        with Engine(**settings) as engine:
            for batch in stream:
                engine.ingest(batch)
            found = first_neighbor_recall(engine.snapshot())
            show(f"first-neighbour recall, {name}", found)

    after("Fashion-MNIST", batches(datasets.fashion_mnist()[0]))
    in_turn, pooled = datasets.text_sets_in_turn()[0], datasets.pooled_text_sets()[0]
    after("sets in turn", batches(in_turn))
    after("sets in turn, window 20,000", batches(in_turn), window=20_000)
    # A row comes round again only long after it has expired.
    laps = (batch for _ in range(3) for batch in batches(pooled))
    after("20 turnovers of 10,000", laps, window=10_000)


def threads():
    X, _ = datasets.pooled_text_sets()
    warm_up(X)
    one, two = seconds_in_turns([Engine(n_jobs=1), Engine(n_jobs=2)], batches(X)).sum(axis=1)
    rates = f"{len(X) / two:,.0f} against {len(X) / one:,.0f} items/s"
    show("two threads against one", one / two, detail=rates)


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
    run_parts([kept, windowed, wide, recall, threads, hierarchy, start_up], sys.argv[1:])
