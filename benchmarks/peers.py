"""Speed beside quality on the quality suite, when each batch is labelled before the next comes.

python -m benchmarks.peers [--plot PLOT.png] [--tune]

Everything runs on one thread, is timed in CPU seconds, and takes each stream in turn. Peers that
need k are told the true one. Each runs at the setting with the best mean ARI on this very suite,
which favours the peers; `--tune` tries the others again. The engine runs with its defaults.
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import batches, warm_up
from benchmarks.quality_peers import threshold_loop
from benchmarks.quality_scores import BATCH, ari
from benchmarks.quality_suite import families, show_row
from stream_cluster import Engine


def in_batches(X):
    return batches(X, min(BATCH, len(X) // 10))


# Each of these labels every batch as it comes, and returns the final labels of all rows.


def stream_cluster(X, k, _):
    with Engine(n_jobs=1) as engine:
        for batch in in_batches(X):
            engine.ingest(batch)
        return engine.snapshot().labels


def mini_batch_k_means(X, k, reassignment_ratio):
    from sklearn.cluster import MiniBatchKMeans

    model = MiniBatchKMeans(k, reassignment_ratio=reassignment_ratio, random_state=0)
    first = max(k, len(next(in_batches(X))))  # It cannot start on fewer than k rows.
    for batch in (X[:first], *batches(X[first:], min(BATCH, len(X) // 10))):
        model.partial_fit(batch)  # It sets `labels_`.
    return model.predict(X)


def centroid_loop(X, k, similarity):
    return threshold_loop(X, k, similarity)[0]


def betula(X, k, method):
    from betula_cluster import Betula

    model = Betula(k, feature="spherical", method=method)
    for batch in in_batches(X):
        model.partial_fit(batch).partial_fit().predict(batch)
    return model.predict(X)


def fishdbc(X, k, min_cluster_size):
    from fishdbc import FISHDBC

    model = FISHDBC.from_metric("cosine", float32=True)
    for batch in in_batches(X):
        model.update(batch, num_threads=1)
        labels = model.cluster(min_cluster_size=min_cluster_size).labels
    return labels


class Method(NamedTuple):
    run: Callable
    settings: tuple  # The best first.


METHODS = {
    "stream-cluster": Method(stream_cluster, (None,)),
    "MiniBatchKMeans, told k": Method(mini_batch_k_means, (0.0, 0.01)),
    "Centroid loop": Method(centroid_loop, (0.5, 0.4, 0.6, 0.7)),
    "FISHDBC": Method(fishdbc, (10, 5, 25)),
    "betula-cluster, told k": Method(betula, ("ward", "kmeans")),
}


class Result(NamedTuple):
    """Each has an entry for each family, and a last for the whole suite."""

    ari: np.ndarray  # Families count the same.
    rate: np.ndarray  # All items over all CPU seconds.


def measure(runs):
    """`runs` maps a name to a function and its setting."""
    X, y = families()["intents"]["banking77"]
    warm_up(X)
    for run, setting in runs.values():
        run(X[:2000], 10, setting)  # Loads its library.

    scores, seconds, rows = np.zeros((3, len(runs), len(families())))
    for family, streams in enumerate(families().values()):
        for X, y in streams.values():
            k = len(np.unique(y[y >= 0]))
            for method, (run, setting) in enumerate(runs.values()):
                with threadpool_limits(1):
                    started = time.process_time()
                    labels = run(X, k, setting)
                    seconds[method, family] += time.process_time() - started
                scores[method, family] += ari(y, np.asarray(labels)) / len(streams)
                rows[method, family] += len(X)
    return {
        name: Result(np.append(own, own.mean()), np.append(n / spent, n.sum() / spent.sum()))
        for name, own, spent, n in zip(runs, scores, seconds, rows, strict=True)
    }


def show(results):
    show_row("Final ARI", (*families(), "all"))
    for name, result in results.items():
        show_row(name, result.ari)
    show_row("Items per CPU second", (*families(), "all"))
    for name, result in results.items():
        show_row(name, [f"{rate:,.0f}" for rate in result.rate])


def plot(results, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for place, (name, result) in enumerate(results.items()):
        point = result.rate[-1], result.ari[-1]
        axes.scatter(*point, s=80, color="#6b7385" if place else "#3f73d8", zorder=3)
        style = {"ha": "center", "weight": "normal" if place else "bold"}
        axes.annotate(name, point, (0, 9), textcoords="offset points", **style)
    axes.set(xscale="log", xlabel="items per CPU second, each batch labelled", ylim=(0.3, 0.9))
    axes.set(ylabel="final ARI, mean of six families", title="Quality against speed")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(x=0.2)
    axes.grid(alpha=0.3)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", help="where to draw the result")
    parser.add_argument("--tune", action="store_true", help="run the peers at every setting")
    arguments = parser.parse_args()
    runs = {name: (run, settings[0]) for name, (run, settings) in METHODS.items()}
    if arguments.tune:
        peers = list(METHODS.items())[1:]
        runs = {f"{name}: {one}": (run, one) for name, (run, settings) in peers for one in settings}
    results = measure(runs)
    show(results)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
