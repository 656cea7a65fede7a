"""Made-up embeddings whose right clusters are known."""

import numpy as np

from benchmarks.datasets import unit


class Scenes:
    """Each scene gives rows and their true classes. Class -1 is related to nothing."""

    def __init__(self, seed, dimension):
        self.rng, self.dimension = np.random.default_rng(seed), dimension

    def strangers(self, count):
        return unit(self.rng.normal(size=(count, self.dimension)))

    def near(self, centres, cosine):
        """A row for each centre. Two rows near one centre have about this cosine."""
        return unit(np.sqrt(cosine) * centres + np.sqrt(1 - cosine) * self.strangers(len(centres)))

    def narrowed(self, X, cosine):
        """As from a model that gives even unrelated items this cosine."""
        return unit(np.sqrt(cosine) * self.strangers(1) + np.sqrt(1 - cosine) * X)

    def topics(self, sizes, strangers=0, cosine=0.6):
        y = np.repeat(np.arange(len(sizes)), sizes)
        X = np.vstack([self.near(self.strangers(len(sizes))[y], cosine), self.strangers(strangers)])
        order = self.rng.permutation(len(X))
        return X[order], np.append(y, np.full(strangers, -1))[order]

    def resent(self, topics, size, times, blur):
        """Every row comes several times, never quite the same."""
        X, y = self.topics([size] * topics)
        rows = self.rng.permutation(len(X) * times) % len(X)
        X, jitter = X[rows], self.rng.normal(size=(len(rows), self.dimension))
        if blur == "noise":
            X = X + 1e-7 * jitter
        elif blur == "length":
            X = X * self.rng.uniform(0.2, 5, (len(X), 1))
        elif blur == "float16":
            X = (X * (1 + 2e-4 * jitter)).astype(np.float16)
        return X.astype(np.float32), y[rows]

    def bursts(self, people, bursts, frames):
        shots, y = self.topics([bursts] * people, cosine=0.67)
        return self.near(np.repeat(shots, frames, axis=0), 0.97), np.repeat(y, frames)

    def log_lines(self, templates, hosts, rows):
        """A line is mostly its template, a little its host, and a trace of its own."""
        y, host = self.rng.integers(templates, size=rows), self.rng.integers(hosts, size=rows)
        parts = self.narrowed(self.strangers(templates), 0.25)[y], self.strangers(hosts)[host]
        return self.near(np.sqrt(0.875) * parts[0] + np.sqrt(0.125) * parts[1], 0.97), y

    def families(self, count, topics, size):
        """Topics that come in families. The classes are (family, topic)."""
        centres = self.near(np.repeat(self.strangers(count), topics, axis=0), 0.4)
        topic = self.rng.permutation(count * topics * size) % (count * topics)
        return self.near(centres[topic], 0.7), (topic // topics, topic)
