"""What answers and taught categories gain on a live engine, whether they last, and their cost.

python -m benchmarks.corrections [gain] [lasting] [cost] [many] [categories] [--sets banking77 ...]

The true labels answer. Rows are streamed and scored as in the quality benchmark.
"""

import argparse
import copy
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks.datasets import TEXT_SETS, labelled_set, shuffled, unit
from stream_cluster import Engine

BATCH = 500
ANSWERS = 500
ROUND = 10


@cache
def load(name):
    return shuffled(*(load_digits(return_X_y=True) if name == "digits" else labelled_set(name)))


def stream(engine, X):
    return [engine.ingest(X[start : start + BATCH]) for start in range(0, len(X), BATCH)]


def streamed(X):
    engine = Engine(n_jobs=1)
    stream(engine, X)
    return engine


def score(engine, y):
    labels = engine.snapshot().labels
    y = y[: len(labels)]
    alone = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return adjusted_rand_score(y[y >= 0], alone[y >= 0])


def answer(engine, y, pairs):
    answers = [(a, b, bool(y[a] == y[b] >= 0)) for a, b in pairs]
    for a, b, same in answers:
        engine.answer(a, b, same=same)
    return answers


def interview(engine, y, total=ANSWERS, at_once=ROUND):
    rounds = range(total // at_once)
    return [given for _ in rounds for given in answer(engine, y, engine.questions(at_once))]


def holding(engine, answers):
    labels = engine.snapshot().labels
    return sum((labels[a] == labels[b]) == same for a, b, same in answers)


def show(name, *cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{name:16}" + "".join(f"{text:>14}" for text in texts), flush=True)


def gain(names):
    show("ARI", "no answers", "100", "500", "gain", "500 at once", "500 random")
    for name in names:
        X, y = load(name)
        engine = streamed(X)
        before, at_once, random = score(engine, y), copy.deepcopy(engine), copy.deepcopy(engine)
        interview(engine, y, 100)
        early = score(engine, y)
        interview(engine, y, ANSWERS - 100)
        interview(at_once, y, at_once=ANSWERS)
        answer(random, y, np.random.default_rng(0).choice(len(y), (ANSWERS, 2), False).tolist())
        after = score(engine, y)
        show(name, before, early, after, after - before, score(at_once, y), score(random, y))


def lasting(names):
    """Answer with two thirds of the rows in; then the rest, a restart and a refresh."""
    show(
        "ARI",
        "uncorrected",
        "more data",
        "restart",
        "refresh",
        "answers held",
        "relabels",
        "uncorrected",
    )
    for name in names:
        X, y = load(name)
        first = len(X) * 2 // 3
        engine = streamed(X[:first])
        plain = copy.deepcopy(engine)
        answers = interview(engine, y)
        relabels = [
            sum(
                moved.old >= 0
                for update in stream(each, X[first:-1])
                for moved in update.reassignments
            )
            / (len(X) - first)
            for each in (engine, plain)
        ]
        scores, held = [score(plain, y), score(engine, y)], [holding(engine, answers)]
        with tempfile.TemporaryDirectory() as folder:
            engine.save(Path(folder) / "checkpoint")
            engine = Engine.load(Path(folder) / "checkpoint")
            for change in (lambda e=engine, X=X: e.ingest(X[-1:]), engine.refresh):
                change()
                scores.append(score(engine, y))
                held.append(holding(engine, answers))
        show(name, *scores, f"{min(held)} of {len(answers)}", *relabels)


def cost(names):
    """CPU time, with the two engines taking turns on the last third of the rows."""

    def seconds(run, *arguments):
        started = time.process_time()
        run(*arguments)
        return time.process_time() - started

    show("CPU time", "questions, ms", "answer, ms", "ingest ratio")
    for name in names:
        X, y = load(name)
        first = len(X) * 2 // 3
        engine, plain = streamed(X[:first]), streamed(X[:first])
        interview(engine, y, ANSWERS - ROUND, ANSWERS - ROUND)
        asking = seconds(engine.questions, ROUND)
        answering = seconds(answer, engine, y, engine.questions(ROUND)) / ROUND
        batches = np.array_split(X[first:], range(BATCH, len(X) - first, BATCH))
        spent = np.sum([[seconds(e.ingest, rows) for e in (engine, plain)] for rows in batches], 0)
        show(name, f"{1000 * asking:.0f}", f"{1000 * answering:.0f}", spent[0] / spent[1])


def many(names):
    """CPU time of 100 and of 1,000 answers about random pairs, in a window of up to 20,000.

    A few answers also redraw the whole window, most of them early. Medians leave those out.
    """
    show("CPU time", "100, s", "1,000, s", "ratio", "median of 100", "of 1,000, ms")
    for name in names:
        X, y = (column[:20_000] for column in load(name))
        engine, spent = streamed(X), []
        pairs = np.random.default_rng(0).choice(len(y), (min(1000, len(y) // 2), 2), False).tolist()
        answer(copy.deepcopy(engine), y, pairs[:20])  # Loads the compiled code.
        for pair in pairs:
            started = time.process_time()
            answer(engine, y, [pair])
            spent.append(time.process_time() - started)
        first, every = sum(spent[:100]), sum(spent)
        show(
            name, first, every, every / first, *(1000 * np.median(s) for s in (spent[:100], spent))
        )


class Named(NamedTuple):
    """Shares of the arrivals of taught classes, and last of those of the others."""

    right: float
    by_centroid: float  # Right, if each took the name of the nearest mean of examples.
    unnamed: float
    swallowed: float


def named_rightly(X, y, window, seed, examples=5, share=1.0):
    """Teach a `share` of the classes; after three turnovers and a reload, score the next window."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.flatnonzero(y >= 0))[: 5 * window]
    X, y = X[order], y[order]
    classes = rng.permutation(np.unique(y[:window]))
    classes = classes[: round(share * len(classes))]
    taught = [np.flatnonzero(y[:window] == label)[:examples] for label in classes]
    engine, ids = Engine(window=window, n_jobs=1), np.concatenate(taught)
    stream(engine, X[:window])
    engine.teach(ids, y[ids].astype(str))
    stream(engine, X[window : 4 * window])
    with tempfile.TemporaryDirectory() as folder:
        engine.save(Path(folder) / "checkpoint")
        engine = Engine.load(Path(folder) / "checkpoint")
    centroids = unit(np.array([X[rows].mean(axis=0) for rows in taught]))
    X, y = X[4 * window :], y[4 * window :]
    labels = np.concatenate([update.labels for update in stream(engine, X)])
    class_of = {lesson.cluster: int(lesson.name) for lesson in engine.lessons()}
    found, known = np.array([class_of.get(label, -1) for label in labels]), np.isin(y, classes)
    return Named(
        np.mean((found == y)[known]),
        np.mean((classes[(X @ centroids.T).argmax(axis=1)] == y)[known]),
        np.mean(found[known] < 0),
        np.mean(found[~known] >= 0) if not known.all() else np.nan,
    )


def categories(names):
    """Means of three draws, in a window of a fifth of the rows or 2,500."""
    show("Arrivals", "examples", "classes", "right", "by centroid", "unnamed", "swallowed")
    for name in names:
        X, y = load(name)
        window = min(2500, np.sum(y >= 0) // 5)
        for examples, share in ((5, 1.0), (5, 0.5), (1, 0.2)):
            draws = [named_rightly(X, y, window, seed, examples, share) for seed in range(3)]
            show(name, examples, f"{share:.0%}", *np.mean(draws, axis=0))


def main():
    parts = {part.__name__: part for part in (gain, lasting, cost, many, categories)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(parts)}; all by default")
    parser.add_argument("--sets", nargs="+", choices=(*TEXT_SETS, "digits"))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    for name in arguments.parts or parts:
        parts[name](arguments.sets or (*TEXT_SETS, "digits"))
        print()


if __name__ == "__main__":
    main()
