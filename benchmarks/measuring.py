"""What the speed benchmarks share: the baseline, recall, and how a figure is printed."""

import time

import hnswlib
import numpy as np

from benchmarks.datasets import unit
from stream_cluster import Engine
from stream_cluster.compute.workers import thread_count

BATCH = 1000
THREADS = thread_count(-1)


class PlainLoop:
    """Bare hnswlib (M=16, ef_construction=200, ef=50): add a batch, then query 16 for each row.

    To forget, it keeps two indexes of a `generation` of items each, and drops the older.
    """

    def __init__(self, dimension, generation, threads=THREADS):
        self.dimension, self.generation, self.threads = dimension, generation, threads
        self.indexes = []

    def ingest(self, X):
        if not self.indexes or self.indexes[-1].element_count + len(X) > self.generation:
            index = hnswlib.Index("cosine", self.dimension)
            index.init_index(self.generation, 16, 200)
            index.set_ef(50)
            index.set_num_threads(self.threads)
            self.indexes = [*self.indexes[-1:], index]
        self.indexes[-1].add_items(X)
        for index in self.indexes:
            index.knn_query(X, min(16, index.element_count))


def batches(X, size=BATCH):
    return (X[start : start + size] for start in range(0, len(X), size))


def seconds(run, *arguments):
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def warm_up(X):
    """Load every kernel, so that no timed run pays for it."""
    with Engine(window=5000) as engine:
        for batch in batches(X[:8000]):
            engine.ingest(batch)
        engine.ingest(X[:1])
        engine.predict(X[:1])
        assert engine.snapshot().levels.size


def first_neighbor_recall(snapshot, sample=20_000):
    """The share of rows whose first neighbour is as near as brute force's, under cosine."""
    X, found = unit(snapshot.vectors), snapshot.first_neighbors
    points = snapshot._graph.item_points
    rows = np.random.default_rng(0).permutation(len(X))[:sample]
    hits = 0
    for block in batches(rows, max(16, 30_000_000 // len(X))):
        cosines = X[block] @ X.T
        cosines[points[block, None] == points] = -np.inf
        hits += (cosines[np.arange(len(block)), found[block]] >= cosines.max(axis=1) - 1e-6).sum()
    return hits / len(rows)


def show(measure, value, detail=""):
    print(f"{measure:<62}{value:>9.3f}  {detail}", flush=True)


def run_parts(parts, chosen):
    """Run the named functions, or all of them."""
    by_name = {part.__name__: part for part in parts}
    for name in chosen or by_name:
        if name not in by_name:
            raise SystemExit(f"No part is called {name!r}; choose from {', '.join(by_name)}.")
        by_name[name]()
