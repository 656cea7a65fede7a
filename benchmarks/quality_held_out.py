"""Sets that no constant was chosen on: other embedding models, and other images."""

from pathlib import Path

import numpy as np

from benchmarks.datasets import FASHION_MNIST, SHARED_DATA, fashion_mnist, shuffled, unit

EMBEDDED = Path(__file__).parent / "results" / "held-out"
MODELS = {  # With the prefix that each expects.
    "e5": ("intfloat/e5-small-v2", "query: "),
    "multilingual": ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ""),
    "mpnet": ("sentence-transformers/all-mpnet-base-v2", ""),
}
CLASSES = {"clinc150": 30, "googlenews": 40}
ROWS = 1500


def embed(name, model, path):
    from sentence_transformers import SentenceTransformer

    with np.load(SHARED_DATA / f"{name}.npz") as data:
        texts, y = data["text"], data["y"]
    rng, (source, prefix) = np.random.default_rng(5), MODELS[model]
    classes = rng.permutation(y.max() + 1)[: CLASSES[name]]
    rows = rng.permutation(np.flatnonzero(np.isin(y, classes)))[:ROWS]
    X = SentenceTransformer(source).encode([prefix + text for text in texts[rows]])
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, X=X, y=y[rows])


def held_out_sets():
    """Embeddings are made once and kept. Any other file of `X` and `y` there is scored too."""
    for name in CLASSES:
        for model in MODELS:
            if not (path := EMBEDDED / f"{name}_{model}.npz").exists():
                embed(name, model, path)
    for path in sorted(EMBEDDED.glob("*.npz")):
        with np.load(path) as data:
            yield path.stem, shuffled(unit(data["X"]), data["y"])
    if FASHION_MNIST.exists():
        X, y = (column[60_000:65_000] for column in fashion_mnist())
        yield "Fashion-MNIST, pixels", shuffled(unit(X), y)
