"""How good and how steady the default clusters are.

python -m benchmarks.quality [suite] [shuffles] [suite_peers] [constants] [text] [shapes] [order]
    [steady] [unrelated] [birth] [granularity] [pooled] [full_window] [held_out] [peers]
"""

import sys
from functools import cache
from statistics import mode

import numpy as np
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import (
    TEXT_SETS,
    SyntheticEmbeddings,
    gaussian_blobs,
    labelled_set,
    pooled_text_sets,
    shuffled,
    unit,
)
from benchmarks.measuring import batches, run_parts, show
from benchmarks.quality_constants import constants
from benchmarks.quality_held_out import held_out_sets
from benchmarks.quality_peers import PEERS, k_means
from benchmarks.quality_scores import (
    BATCH,
    LAYERS,
    ari,
    batch_size,
    best_layer_ari,
    clusters,
    final_ari,
    follow,
    second_half,
    stream,
    unplaced,
)
from benchmarks.quality_suite import families, family_means, show_families, show_row
from stream_cluster import Engine


def all_scores(X, y):
    with Engine(n_jobs=1) as engine:
        run = follow(engine, X, batch_size(len(X)), themes=True)
        final, best = ari(y, run.final), best_layer_ari(y, engine.snapshot())
        moved = len(engine.refresh().reassignments) / len(X)
        gain = ari(y, engine.snapshot().labels) - final
    return final, best, run.relabels, *run.rethemed, gain, moved


def suite():
    """ARI; changes per arrival; and what a plain refresh then gains and moves."""
    layers = (f"themes {layer + 1}" for layer in range(LAYERS))
    show_row("", ("clusters", "best", "relabels", *layers, "refresh", "moved"))
    show_row("all", family_means(all_scores, each_stream=True).mean(axis=0))


def shuffles():
    show_row("", (*families(), "all"))
    for seed in (1, 2):
        show_families(f"Shuffle {seed}", family_means(final_ari, seed))


def suite_peers():
    show_row("", (*families(), "all"))
    show_families("MiniBatchKMeans, true k", family_means(k_means_ari))


@cache
def text_set(name):
    return shuffled(*labelled_set(name))


@cache
def text_run(name):
    return stream(text_set(name)[0])


def text_ari(name):
    return ari(text_set(name)[1], text_run(name).final)


def k_means_ari(X, y):
    return max(ari(y, k_means(X, clusters(y), size)[0]) for size in (1024, 4096))


def each(values):
    return " ".join(f"{value:.3f}" for value in values)


def text():
    print("Sets in order:", *TEXT_SETS)
    rows = []
    for name in TEXT_SETS:
        (X, y), run = text_set(name), text_run(name)
        late = second_half(len(y))
        arrival = ari(y[late], run.arrival[late])
        noise = unplaced(y, run.final), unplaced(y[late], run.arrival[late])
        lead = text_ari(name) - k_means_ari(X, y)
        rows.append((text_ari(name), lead, arrival, run.relabels, *noise))
    measures = (
        ("Final ARI, mean", np.mean),
        ("Final ARI less MiniBatchKMeans with true k, worst set", np.min),
        ("Arrival ARI, mean", np.mean),
        ("Relabels per arrival, mean", np.mean),
        ("Share at -1 at the end, worst set", np.max),
        ("Share at -1 on arrival, worst set", np.max),
    )
    for (measure, summary), values in zip(measures, np.transpose(rows), strict=True):
        show(measure, summary(values), each(values))
    print("Clusters:", *(clusters(text_run(name).final) for name in TEXT_SETS))
    y = text_set("clinc150")[1]
    late = second_half(len(y))
    auroc = roc_auc_score(y[late] < 0, text_run("clinc150").novelty[late])
    show("Novelty AUROC, clinc150's out-of-scope rows", auroc)
    with Engine(n_jobs=1) as engine:
        follow(engine, text_set("banking77")[0], BATCH)
        placed = np.mean(engine.predict(text_set("googlenews")[0]) >= 0)
    show("Share of headlines that predict puts in banking77's clusters", placed)


def shapes():
    cases = {
        f"{count} blob(s) in {dimension} dimensions": gaussian_blobs(count, dimension)
        for dimension in (2, 5, 32, 384)
        for count in (1, 3, 20)
    }
    for noise in (0.03, 0.05, 0.1):
        cases[f"two moons, noise {noise}"] = make_moons(3000, noise=noise, random_state=0)
    cases["Aggregation"] = labelled_set("small/aggregation")
    for name, case in cases.items():
        X, y = shuffled(*case)
        labels = stream(X, metric="euclidean").final
        detail = f"{clusters(labels)} clusters, {(labels < 0).sum()} at -1"
        # ARI has no scale for one true class, so give the largest cluster's share.
        value = ari(y, labels) if y.max() else np.bincount(labels + 1)[1:].max() / len(y)
        show(f"{'ARI' if y.max() else 'Share in one cluster'}, {name}", value, detail)


def order():
    scores = []
    for name in TEXT_SETS:
        X, y = text_set(name)
        by_class = np.argsort(y, kind="stable")
        scores.append(ari(y[by_class], stream(X[by_class]).final))
    change = np.mean(scores) - np.mean([text_ari(name) for name in TEXT_SETS])
    show("Final ARI class by class less shuffled, mean", change, each(scores))


def steady(window=3000):
    for dimension in (2, 32, 384):
        X, _ = gaussian_blobs(20, dimension, rows=11 * window)
        with Engine(metric="euclidean", window=window, n_jobs=1) as engine:
            updates = [engine.ingest(batch) for batch in batches(X, BATCH)]
        late = updates[2 * window // BATCH :]
        changes = sum(r.old >= 0 for update in late for r in update.reassignments)
        events = sum(len(update.events) for update in late)
        measure = f"Id changes and events in ten turnovers, {dimension} dimensions"
        show(measure, changes + events, f"{changes} changes, {events} events")


def unrelated():
    pairs = (
        ("banking77", "stackoverflow"),
        ("clinc150", "stackoverflow"),
        ("googlenews", "banking77"),
        ("tweet89", "stackoverflow"),
        ("stackoverflow", "googlenews"),
    )
    for first, second in pairs:
        (X, y), other = text_set(first), text_set(second)[0]
        X, y = shuffled(np.concatenate([X, other]), np.append(y, np.full(len(other), -1)))
        change = ari(y, stream(X).final) - text_ari(first)
        show(f"Change in {first}'s ARI with {second} mixed in", change)


def birth(window=100_000):
    source, rng = SyntheticEmbeddings(), np.random.default_rng(1)
    with Engine(window=window) as engine:
        for _ in range(window // 1000):
            engine.ingest(source.take(1000)[0])
        for step in (1, 2, 5, 10):
            rows = unit(unit(rng.normal(size=(1, 384))) + 0.02 * rng.normal(size=(10, 384)))
            ids, born = [], set()
            for arrivals in batches(rows, step):
                update = engine.ingest(np.concatenate([arrivals, source.take(200)[0]]))
                ids += update.ids[:step].tolist()
                born |= {event.cluster for event in update.events if event.kind == "born"}
            labels = [engine.explain(item).cluster for item in ids]
            share = np.mean([label == mode(labels) and label in born for label in labels])
            show(f"Share of a new blob of 10 in a cluster born, {step} per batch", share)


def granularity():
    for name in ("banking77", "tweet89"):
        X, y = text_set(name)
        for value in (0.01, 0.1, 0.5, 1, 2, 10):
            labels = stream(X, granularity=value).final
            detail = f"{clusters(labels)} clusters, {np.mean(labels < 0):.0%} at -1"
            show(f"Final ARI, {name} at granularity {value}", ari(y, labels), detail)


def pooled():
    X, y = pooled_text_sets()
    with Engine(n_jobs=1) as engine:
        show_large("the five text sets pooled", engine, follow(engine, X, BATCH, themes=True), y)


def full_window(window=100_000):
    """The second half of the stream turns half of a full window over."""
    X, y = SyntheticEmbeddings().take(window * 3 // 2)
    with Engine(n_jobs=1) as engine:
        for batch in batches(X[: window // 2], 2 * BATCH):
            engine.ingest(batch)
        run = follow(engine, X[window // 2 :], 2 * BATCH, themes=True)
        show_large("1,000 made-up topics in a full window", engine, run, y[-window:])


def show_large(name, engine, run, y):
    detail = (
        f"{clusters(run.final)} clusters; best layer {best_layer_ari(y, engine.snapshot()):.3f}"
    )
    show(f"Final ARI, {name}", ari(y, run.final), detail)
    show("Relabels per arrival", run.relabels, f"themes {each(run.rethemed)}")


def held_out():
    """Nothing in the method was chosen by looking at these sets."""
    show_row("", ("clusters", "best", "k-means"))
    for name, (X, y) in held_out_sets():
        with Engine(n_jobs=1) as engine:
            final = follow(engine, X, batch_size(len(X))).final
            best = best_layer_ari(y, engine.snapshot())
        show_row(name, (ari(y, final), best, k_means_ari(X, y)))


def peers():
    for peer, (method, settings) in PEERS.items():
        runs = {setting: [] for setting in settings}
        for setting, rows in runs.items():
            for X, y in map(text_set, TEXT_SETS):
                (final, arrival), late = method(X, y.max() + 1, setting), second_half(len(y))
                on_arrival = np.nan if arrival is None else ari(y[late], arrival[late])
                rows.append((ari(y, final), on_arrival, unplaced(y, final)))
        best = max(settings, key=lambda setting: np.mean(runs[setting], axis=0)[0])
        final, arrival, noise = np.transpose(runs[best])
        detail = f"{each(final)}; arrival {arrival.mean():.3f}; at -1 {noise.mean():.2f}"
        show(f"Final ARI, {peer} ({best})", final.mean(), detail)


if __name__ == "__main__":
    parts = (suite, shuffles, suite_peers, constants, text, shapes, order, steady, unrelated, birth)
    run_parts((*parts, granularity, pooled, full_window, held_out, peers), sys.argv[1:])
