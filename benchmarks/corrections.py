"""What answers gain on a live engine, whether they last, and what they cost.

python -m benchmarks.corrections [gain] [lasting] [cost] [--sets banking77 digits ...]

The true labels answer. Rows are streamed and scored as in the quality benchmark.
"""

import argparse
import copy
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks.datasets import TEXT_SETS, labelled_set, shuffled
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


def main():
    parts = {part.__name__: part for part in (gain, lasting, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="gain, lasting, cost; all by default")
    parser.add_argument("--sets", nargs="+", choices=(*TEXT_SETS, "digits"))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    for name in arguments.parts or parts:
        parts[name](arguments.sets or (*TEXT_SETS, "digits"))
        print()


if __name__ == "__main__":
    main()
