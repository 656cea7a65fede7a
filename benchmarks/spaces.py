"""What spaces cost: memory, the speed of interleaved tenants, and the driver's CPU with actors.

python -m benchmarks.spaces [memory] [interleaved] [actors]

It puts itself in a network namespace first (tests/sharding/isolation.py). Speeds are in CPU time on
one thread. SCALE=0.1 runs with a tenth of the spaces and items.
"""

import gc
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks import datasets
from benchmarks.measuring import run_parts, show, warm_up
from stream_cluster import Engine, Spaces
from tests.sharding import isolation

SCALE = float(os.environ.get("SCALE", "1"))


def uneven(spaces, rows, rng):
    """Each row's space. Sizes follow Zipf's law, and every space gets a row if it can."""
    shares = 1 / np.arange(1, spaces + 1)
    drawn = rng.choice(spaces, max(rows - spaces, 0), p=shares / shares.sum())
    return rng.permutation(np.concatenate([np.arange(spaces), drawn]))[:rows]


def cpu_seconds(run, *arguments, **named):
    start = time.process_time()
    run(*arguments, **named)
    return time.process_time() - start


def memory():
    count, items, batch = int(10_000 * SCALE), int(1_000_000 * SCALE), int(50_000 * SCALE)
    source, process = datasets.SyntheticEmbeddings(), psutil.Process()
    names, raw = uneven(count, items, np.random.default_rng(0)), items * 384 * 4
    warm_up(source.take(8000)[0])
    gc.collect()
    start, threads, most = process.memory_info().rss, threading.active_count(), 0
    with Spaces(window=None) as spaces, tempfile.TemporaryDirectory() as folder:
        for at in range(0, items, batch):
            part = names[at : at + batch]
            spaces.ingest(source.take(len(part))[0], spaces=part)
            most = max(most, process.memory_info().rss - start)
        sizes = np.bincount(names)
        detail = f"{items:,} items; sizes {sizes.min()} to {sizes.max():,}"
        show(f"memory of {len(spaces):,} spaces against the raw vectors", most / raw, detail=detail)
        show("  threads added", threading.active_count() - threads)
        show("  CPU seconds to capture them", cpu_seconds(spaces.internal.capture, {}))
        show("  CPU seconds to save them", cpu_seconds(spaces.save, Path(folder) / "saved"))
        show("  files in the checkpoint", len(list((Path(folder) / "saved").iterdir())))


def interleaved():
    count, X = int(1000 * SCALE), datasets.pooled_text_sets()[0]
    rng, rows = np.random.default_rng(0), 70 * count
    warm_up(X)
    streams = {
        "one": np.zeros(rows, int),
        "even": rng.integers(count, size=rows),
        "uneven": uneven(count, rows, rng),
    }
    groups, at = {kind: Spaces(n_jobs=1) for kind in streams}, 0
    costs = {kind: Counter() for kind in streams}
    # Untimed batches fill the spaces. Taking turns lets a busy machine slow all alike.
    for turn, size in enumerate([20, 20, *[1] * 5, 5, 10, 5, *[1] * 5]):
        part, at = slice(at, at + size * count), at + size * count
        for kind, names in streams.items():
            seconds = cpu_seconds(groups[kind].ingest, X[part], spaces=names[part])
            costs[kind][size * count] += seconds * (turn >= 2) / (10 * count)
    # One large space redraws seldom, so its cost is taken over all the timed batches.
    base = costs.pop("one").total() / 3
    for kind, own in costs.items():
        for size in (count, 5 * count, 10 * count):
            detail = f"{own[size] * 1e6:.0f} against {base * 1e6:.0f} us an item"
            measure = f"speed of {count:,} {kind} spaces against one, batches of {size:,}"
            show(measure, base / own[size], detail=detail)


def actors():
    X, rng = datasets.pooled_text_sets()[0], np.random.default_rng(0)
    warm_up(X)
    with isolation.local_cluster(0, 4) as cluster:
        for count, size in ((100, 1000), (1000, 10_000), (1000, 1000)):
            names = uneven(count, 40_000, rng)
            place = {"shards": 4, "ray_address": cluster.address}
            with Engine(n_jobs=1) as one, Spaces(n_jobs=1, **place) as placed:
                costs = np.zeros(2)
                for at in range(0, len(names), size):
                    rows, is_timed = slice(at, at + size), at >= len(names) / 2
                    costs[0] += is_timed * cpu_seconds(one.ingest, X[rows])
                    costs[1] += is_timed * cpu_seconds(placed.ingest, X[rows], spaces=names[rows])
            detail = "{:.0f} and {:.0f} us an item".format(*costs / len(names) * 2e6)
            measure = f"driver's CPU against an engine's, {count:,} spaces, batches of {size:,}"
            show(measure, costs[1] / costs[0], detail=detail)


if __name__ == "__main__":
    if isolation.faults():
        command = [sys.executable, "-m", "benchmarks.spaces", *sys.argv[1:]]
        sys.exit(isolation.obstacle() or isolation.run_isolated(command).returncode)
    # Memory comes first: what the other parts have freed would hide its growth.
    chosen = sorted(sys.argv[1:], key=lambda name: name != "memory")
    run_parts([memory, interleaved, actors], chosen)
