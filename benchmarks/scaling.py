"""A sharded window on a Ray cluster of local nodes: what it finds and what it costs.

python -m benchmarks.scaling [PART ...]

It puts itself in a network namespace first (tests/sharding/isolation.py). Costs are CPU time: with
more actors than cores, the clock on the wall says nothing.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from sklearn.metrics import adjusted_rand_score

from benchmarks import datasets
from benchmarks.measuring import BATCH, batches, first_neighbor_recall, run_parts, show
from stream_cluster import Engine
from tests.sharding import isolation
from tests.sharding.streams import space_of

NODES = (0, 4, 4)  # Cores that each node offers; the driver's offers none.
WARM_UP = 5000  # Items. Until then, a new process is loading its compiled code.


class Costs(NamedTuple):
    actors: np.ndarray  # CPU seconds, Ray's threads included.
    driver: float
    bytes_moved: float
    queries: float
    shard_queries: float
    moves: float

    @classmethod
    def so_far(cls, engine):
        space = space_of(engine)
        actors = np.array([status.cpu_seconds for status in space.crew.statuses()])
        moved = space.crew.bytes_sent + space.crew.bytes_received
        counts = space.queries, space.shard_queries, space.moves
        return cls(actors, time.process_time(), moved, *counts)

    def per_item(self, before, items):
        return Costs(*((now - then) / items for now, then in zip(self, before, strict=True)))


def new_engine(cluster, shards, **settings):
    return Engine(shards=shards, ray_address=shards and cluster.address, n_jobs=1, **settings)


def feed(engine, X, size=BATCH):
    for batch in batches(X, size):
        engine.ingest(batch)


def final_ari(labels, y):
    """Each item in no cluster counts as a cluster of its own."""
    labels = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return adjusted_rand_score(y[y >= 0], labels[y >= 0])


def levels():
    X = datasets.pooled_text_sets()[0][:15_000]
    with isolation.local_cluster(*NODES) as cluster:
        found = {}
        for shards in (None, 1, 2, 4):
            with new_engine(cluster, shards, index="exact", window=10_000) as engine:
                feed(engine, X)
                found[shards] = engine.snapshot().levels
    expected = found.pop(None)
    for shards, ours in found.items():
        same = (ours == expected).all(axis=1).mean() if ours.shape == expected.shape else 0
        show(f"rows with the embedded engine's levels, {shards} shards", same)


def quality():
    X, y = datasets.pooled_text_sets()
    with isolation.local_cluster(*NODES) as cluster:
        for shards in (None, 4):
            with new_engine(cluster, shards, index="hnsw") as engine:
                feed(engine, X, 500)
                snapshot, name = engine.snapshot(), f"{shards} shards" if shards else "embedded"
                show(f"first-neighbour recall, {name}", first_neighbor_recall(snapshot))
            ari = final_ari(snapshot.labels, y)
            if shards is None:
                embedded = ari
            show(f"final ARI, {name}", ari, detail=f"{ari - embedded:+.3f}")


def largest_share(engine):
    """By the driver's map: asking the actors after each batch would add to their costs."""
    space = space_of(engine)
    held = np.bincount(space._placement.owners[space._cells.of >= 0])
    return held.max() / held.sum()


def compare_costs(X, window):
    items = len(X) - WARM_UP
    with new_engine(None, None, index="hnsw", window=window) as engine:
        feed(engine, X[:WARM_UP])
        start = time.process_time()
        feed(engine, X[WARM_UP:])
        show("embedded engine's CPU per item, us", (time.process_time() - start) / items * 1e6)
        show("  first-neighbour recall", first_neighbor_recall(engine.snapshot(), sample=5000))
    with isolation.local_cluster(*NODES) as cluster:
        for shards in (1, 4, 8):
            with new_engine(cluster, shards, index="hnsw", window=window) as engine:
                feed(engine, X[:WARM_UP])
                before, share = Costs.so_far(engine), 0
                for batch in batches(X[WARM_UP:]):
                    engine.ingest(batch)
                    share = max(share, largest_share(engine))
                cost = Costs.so_far(engine).per_item(before, items)
                recall = first_neighbor_recall(engine.snapshot(), sample=5000)
            if shards == 1:
                alone = cost.actors.max()
            show_costs(shards, cost, alone)
            show("  largest share of the window", share)
            show("  first-neighbour recall", recall)


def show_costs(shards, cost, alone):
    busiest = cost.actors.max()
    detail = f"{busiest * 1e6:.0f} us per item; all actors {cost.actors.sum() * 1e6:.0f} us"
    show(f"busiest actor's CPU, {shards} shards against 1", busiest / alone, detail=detail)
    show("  driver's CPU per item, us", cost.driver * 1e6)
    show("  kB moved per item", cost.bytes_moved / 1e3)
    show("  shards asked per search", cost.shard_queries / cost.queries)
    show("  points that changed shard, per item", cost.moves)


def costs():
    """The text sets mixed, into a window that holds them all."""
    compare_costs(datasets.pooled_text_sets()[0], window=100_000)


def drift():
    """The text sets one after another, through a window that turns over."""
    compare_costs(datasets.text_sets_in_turn()[0], window=20_000)


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def memory(window=200_000):
    """Fill a window of 4 shards, replace a quarter of it, and save and load it."""
    source = datasets.SyntheticEmbeddings()
    raw, items = window * source.take(1)[0].nbytes, window + window // 4
    with isolation.local_cluster(*NODES) as cluster, tempfile.TemporaryDirectory() as folder:
        with new_engine(cluster, 4, window=window) as engine:
            for _ in range(WARM_UP // BATCH):
                engine.ingest(source.take(BATCH)[0])
            actors = [psutil.Process(each.process) for each in space_of(engine).crew.statuses()]
            start = psutil.Process().memory_info().rss
            actors_start = [each.memory_info().rss for each in actors]
            share = drawing = 0
            for seen in range(WARM_UP, items, BATCH):
                if seen == window:
                    before, drawing = Costs.so_far(engine), 0
                began = time.process_time()
                batch = source.take(BATCH)[0]
                drawing += time.process_time() - began
                engine.ingest(batch)
                share = max(share, largest_share(engine))
            cost = Costs.so_far(engine).per_item(before, items - window)
            grown = peak_memory() - start
            in_actors = sum(each.memory_info().rss for each in actors) - sum(actors_start)
            show(f"largest share in one of 4 actors, window {window:,}", share)
            detail = f"{grown / window:.0f} B per item, from {start / 1e6:.0f} MB"
            show("peak growth of the driver against the raw vectors", grown / raw, detail=detail)
            detail = (
                f"{in_actors / window:.0f} B per item, from {np.mean(actors_start) / 1e6:.0f} MB"
            )
            show("growth of the actors against the raw vectors", in_actors / raw, detail=detail)
            driver = cost.driver - drawing / (items - window)
            show("with the window full: driver's CPU per item, us", driver * 1e6)
            show("  all actors' CPU per item, us", cost.actors.sum() * 1e6)
            show("  kB moved per item", cost.bytes_moved / 1e3)
            show("  shards asked per search", cost.shard_queries / cost.queries)
            began = time.process_time()
            engine.save(checkpoint := Path(folder) / "checkpoint")
            show("saving: driver's CPU per item, us", (time.process_time() - began) / window * 1e6)
            show("  peak growth of the driver", (peak_memory() - start) / raw)
        began = time.process_time()
        with Engine.load(checkpoint, shards=4, ray_address=cluster.address) as engine:
            engine.ingest(source.take(BATCH)[0])  # Waits for the indexes.
            cost = Costs.so_far(engine)
        show("loading: driver's CPU per item, us", (cost.driver - began) / window * 1e6)
        show("  all actors' CPU per item, us", cost.actors.sum() / window * 1e6)


if __name__ == "__main__":
    if isolation.faults():
        command = [sys.executable, "-m", "benchmarks.scaling", *sys.argv[1:]]
        sys.exit(isolation.obstacle() or isolation.run_isolated(command).returncode)
    # Memory comes first: it reads this process's peak.
    chosen = sorted(sys.argv[1:], key=lambda name: name != "memory")
    run_parts([memory, levels, quality, costs, drift], chosen)
