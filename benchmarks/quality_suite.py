"""The quality suite: six families of labelled streams, each family counting the same."""

from functools import cache

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.datasets import SHARED_DATA, labelled_set, shuffled, unit


def mixed(name, seed):
    X, y = labelled_set(name)
    return shuffled(unit(X) if name.startswith("small/") else X, y, seed)


def rows_where(keep, X, y):
    return X[keep], y[keep]


def of_first_classes(count, X, y):
    return rows_where((y >= 0) & (y < count), X, y)


def few_of_each_class(most, X, y):
    firsts = [np.flatnonzero(y == label)[:most] for label in np.unique(y)]
    return rows_where(np.sort(np.concatenate(firsts)), X, y)


def log_streams(lines=2000):
    """One for each system, in the order in which it logged."""
    X, y = labelled_set("logs")
    with np.load(SHARED_DATA / "logs.npz") as data:
        systems = [name.split("_")[0] for name in data["label_names"][y[::lines]]]
    parts = np.split(X, len(systems)), np.split(y, len(systems))
    return dict(zip(systems, zip(*parts, strict=True), strict=True))


@cache
def families(seed=0):
    """Family -> stream -> rows and classes. `seed` picks the shuffle."""
    names = ("banking77", "clinc150", "googlenews", "stackoverflow")
    banking, clinc, news, titles = (mixed(name, seed) for name in names)
    pixels, digits = load_digits(return_X_y=True)
    return {
        "intents": {"banking77": banking, "clinc150": clinc},
        "stories": {
            "googlenews": news,
            "tweet89": mixed("tweet89", seed),
            "tweet89 by e5": mixed("tweet89_e5", seed),
        },
        "broad": {
            "agnews": mixed("agnews", seed),
            "stackoverflow": titles,
            "stackoverflow, 2 tags": of_first_classes(2, *titles),
        },
        "small": {
            "banking77, 300 rows": rows_where(slice(300), *banking),
            "banking77, 1,000 rows": rows_where(slice(1000), *banking),
            "googlenews, 6 a story": few_of_each_class(6, *news),
            "clinc150, 5 intents": of_first_classes(5, *clinc),
        },
        "logs": log_streams(),
        "images": {
            "coil20": mixed("small/coil20", seed),
            "palm25": mixed("small/palm25", seed),
            "digits": shuffled(unit(pixels), digits, seed),
        },
    }


def show_row(name, figures):
    cells = (f"{cell:>10}" if isinstance(cell, str) else f"{cell:10.3f}" for cell in figures)
    print(f"{name:<36}{''.join(cells)}", flush=True)


def family_means(score, seed=0, each_stream=False):
    """A row for each family: the mean of `score(X, y)` over its streams."""
    means = []
    for family, streams in families(seed).items():
        scores = []
        for name, (X, y) in streams.items():
            scores.append(score(X, y))
            if each_stream:
                show_row(f"  {name}", scores[-1])
        means.append(np.mean(scores, axis=0))
        if each_stream:
            show_row(family, means[-1])
    return np.array(means)


def show_families(name, means):
    show_row(name, [*means, np.mean(means)])
