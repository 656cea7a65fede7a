"""Accuracy of FCBG, ROSC, ADP and ADPE, and the cost of a refresh.

python -m benchmarks.batch_methods [fcbg] [rosc] [adp] [refresh] [--rows 100000]
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import (
    adjusted_mutual_info_score,
    adjusted_rand_score,
    pairwise_distances_argmin,
)

from benchmarks.datasets import SyntheticEmbeddings, labelled_set
from stream_cluster import Engine
from stream_cluster.batch import ADP, ADPE, FCBG, ROSC
from stream_cluster.batch._readout import k_means, spectral_rows
from stream_cluster.batch._robust_spectral import similarities

REFRESHES = ("finch", "fcbg", "rosc")


def load(name):
    if name == "moons":
        return make_moons(2000, noise=0.06, random_state=0)
    if name == "digits":
        return load_digits(return_X_y=True)
    return labelled_set(name if name == "banking77" else f"small/{name}")


def ami(y, labels):
    return adjusted_mutual_info_score(y, labels, average_method="max")


def mean_score(score, model, X, y, seeds, **fit):
    runs = (model.set_params(random_state=seed).fit_predict(X, **fit) for seed in range(seeds))
    return np.mean([score(y, labels) for labels in runs])


def show(name, *cells):
    texts = (cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells)
    print(f"{name:24}" + "".join(f"{text:>13}" for text in texts), flush=True)


def fcbg():
    variants = ("auto", "embedding", "stable", "paper")
    show("FCBG, ARI of 3 seeds", *variants, "k-means")
    for name in ("moons", "digits", "palm25", "banking77"):
        X, y = load(name)
        k = len(set(y))
        models = [*(FCBG(k, variant=variant) for variant in variants), KMeans(k, n_init=1)]
        show(name, *(mean_score(adjusted_rand_score, m, X, y, 3) for m in models))


def plain_normalised_cuts(X, k):
    """ROSC's own last step, applied to its similarities."""
    coordinates = spectral_rows(similarities(X)[0], k)
    return k_means(coordinates, np.ones(len(X)), k, np.random.default_rng(0))


def rosc():
    show("ROSC, AMI", "stable", "paper", "its s.d.", "ncut", "plain NCut")
    for name, neighbors, seeds in [
        ("coil20", 4, 5),
        *(("syn1", neighbors, 50) for neighbors in (4, 5, 6)),
        *(("syn2", neighbors, 50) for neighbors in (4, 5)),
    ]:
        X, y = load(name)
        k = len(set(y))

        def score(variant, seed=0, X=X, y=y, k=k, neighbors=neighbors):
            model = ROSC(k, variant=variant, n_neighbors=neighbors, random_state=seed)
            return ami(y, model.fit_predict(X))

        paper = [score("paper", seed) for seed in range(seeds)]  # Only its start is random.
        scores = score("stable"), np.mean(paper), np.std(paper), score("ncut")
        show(f"{name}, K={neighbors}", *scores, ami(y, plain_normalised_cuts(X, k)))


def random_questions(X, y, budget, seed):
    """Random points, placed as ADP places them; every row then follows its nearest placed one."""
    known = []
    for point in np.random.default_rng(seed).permutation(len(X)):
        known.sort(key=lambda other: np.linalg.norm(X[other] - X[point]))
        classes = list(dict.fromkeys(y[known]))
        budget -= classes.index(y[point]) + 1 if y[point] in classes else len(classes)
        if budget < 0:
            break
        known.append(point)
    return y[known][pairwise_distances_argmin(X, X[known])]


def adp():
    show("ARI, questions", "ADP", "ADP paper", "ADPE", "ADPE paper", "random")
    for name, budget in [
        ("digits", 100),
        ("gene_armstrong_v2", 25),
        ("gene_armstrong_v2", 100),
        ("gene_su", 100),
        ("gene_su", 300),
    ]:
        X, y = load(name)
        scores = [
            mean_score(
                adjusted_rand_score,
                estimator(budget, variant=variant),
                X,
                y,
                seeds,
                oracle=lambda a, b, y=y: y[a] == y[b],
            )
            for estimator, seeds in ((ADP, 1), (ADPE, 5))
            for variant in ("robust", "paper")
        ]
        chance = [adjusted_rand_score(y, random_questions(X, y, budget, seed)) for seed in range(5)]
        show(f"{name}, {budget}", *scores, np.mean(chance))


def timed(rows):
    """By method: seconds, CPU seconds, the whole process's peak gigabytes so far, and ARI."""
    stream, engine, y = SyntheticEmbeddings(topics=100), Engine(window=None), []
    for start in range(0, rows, 1000):
        X, topics = stream.take(min(1000, rows - start))
        engine.ingest(X)
        y.extend(topics)

    def measure(run, labels):
        started, cpu = time.perf_counter(), time.process_time()
        result = run()
        spent = time.perf_counter() - started, time.process_time() - cpu
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        return *spent, peak, adjusted_rand_score(y, labels(result))

    with Engine() as small:  # So that no timed run loads a kernel.
        small.ingest(stream.take(5000)[0])
        small.refresh("finch", n_clusters=100)
    results = {
        method: measure(
            partial(engine.refresh, method, n_clusters=100), lambda _: engine.snapshot().labels
        )
        for method in REFRESHES
    }
    baseline = partial(KMeans(100, n_init=1, random_state=0).fit, engine.snapshot().vectors)
    return results | {"k-means": measure(baseline, lambda model: model.labels_)}


def refresh(rows):
    def in_new_process(rows):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(timed, rows).result()

    whole, tenth = in_new_process(rows), in_new_process(rows // 10)
    columns = "seconds", "x k-means", "x a tenth", "CPU seconds", "x k-means", "x a tenth"
    show(f"{rows:,} x 384, k=100", *columns, "peak GB", "ARI")
    for method, result in whole.items():
        times = [
            (
                result[clock],
                result[clock] / whole["k-means"][clock],
                result[clock] / tenth[method][clock],
            )
            for clock in (0, 1)
        ]
        show(method, *times[0], *times[1], *result[2:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="fcbg, rosc, adp, refresh; all by default")
    parser.add_argument("--rows", type=int, default=100_000, help="size of the refreshed window")
    arguments = parser.parse_args()
    # Refresh comes first: a child's peak memory starts from its parent's.
    parts = {"refresh": lambda: refresh(arguments.rows), "fcbg": fcbg, "rosc": rosc, "adp": adp}
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    warnings.filterwarnings("ignore", "FCBG did not converge")
    for name, run in parts.items():
        if name in (arguments.parts or parts):
            run()
            print()


if __name__ == "__main__":
    main()
