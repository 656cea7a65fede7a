"""The data that the benchmarks run on."""

import gzip
from pathlib import Path

import numpy as np

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
TEXT_SETS = ("banking77", "clinc150", "googlenews", "tweet89", "stackoverflow")


def unit(X):
    X = X.astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def shuffled(X, y, seed=0):
    order = np.random.default_rng(seed).permutation(len(X))
    return X[order], y[order]


def labelled_set(name):
    """A set in its stored order; text embeddings at unit length."""
    with np.load(SHARED_DATA / f"{name}.npz") as data:
        X, y = data["X"].astype(np.float32), data["y"]
    return (X if name.startswith("small/") else unit(X)), y


def text_sets_in_turn():
    """The five text sets one after another, each shuffled, with labels kept apart."""
    parts = [shuffled(*labelled_set(name)) for name in TEXT_SETS]
    labels = [np.where(y < 0, -1, y + 1000 * number) for number, (_, y) in enumerate(parts)]
    return np.concatenate([X for X, _ in parts]), np.concatenate(labels)


def pooled_text_sets():
    return shuffled(*text_sets_in_turn())


def fashion_mnist():
    def read(kind, header):
        files = [FASHION_MNIST / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
        return np.concatenate(
            [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files]
        )

    pixels = read("images-idx3", 16).reshape(-1, 784).astype(np.float32) / 255
    return pixels, read("labels-idx1", 8).astype(np.int32)


class SyntheticEmbeddings:
    """An endless stream that looks like embeddings.

    Topics have uneven (Zipf) sizes and sit in a 48-d subspace; each spreads over 12 directions
    of its own, under a little noise in all of them. Rows have unit length.
    """

    def __init__(self, dimension=384, topics=1000, seed=0):
        self._rng = rng = np.random.default_rng(seed)
        basis = unit(rng.normal(size=(48, dimension)))
        self._centres = unit(rng.normal(size=(topics, 48)) @ basis)
        self._directions = unit(rng.normal(size=(256, dimension)))
        self._own = np.array([rng.choice(256, 12, replace=False) for _ in range(topics)])
        shares = 1 / np.arange(10, topics + 10)
        self._shares = shares / shares.sum()

    def take(self, rows):
        rng, dimension = self._rng, self._centres.shape[1]
        y = rng.choice(len(self._shares), rows, p=self._shares)
        spread = np.zeros((rows, len(self._directions)), np.float32)
        np.put_along_axis(spread, self._own[y], rng.normal(scale=0.2, size=(rows, 12)), axis=1)
        noise = rng.standard_normal((rows, dimension), np.float32) * (0.15 / dimension**0.5)
        return unit(self._centres[y] + spread @ self._directions + noise), y


def gaussian_blobs(count, dimension, rows=3000, seed=0):
    """Blobs of unit variance, with centres at least 10 apart."""
    rng, centres = np.random.default_rng(seed), []
    while len(centres) < count:
        centre = rng.uniform(-1, 1, dimension) * 10 * count ** (1 / dimension)
        if all(np.linalg.norm(centre - other) >= 10 for other in centres):
            centres.append(centre)
    y = rng.integers(count, size=rows)
    return (np.array(centres)[y] + rng.normal(size=(rows, dimension))).astype(np.float32), y
