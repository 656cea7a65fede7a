"""Texts to vectors, through sentence-transformers."""

import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Floats
from stream_cluster.connectors.decoding.items import Item, Layout

DEFAULT_MODEL = "all-MiniLM-L6-v2"
_USUAL_PUBLISHER = "sentence-transformers/"  # The library adds it to a name that has none.
_WEIGHTS = (".safetensors", ".bin")
# A model reads only its first tokens, but its tokenizer would go through all of a long text.
_MOST_CHARACTERS_PER_TOKEN = 32


def model_name(model: str) -> str:
    """What a state remembers. A folder goes by its weights, as it may be moved or retrained."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return model.removeprefix(_USUAL_PUBLISHER)
    digest = xxhash.xxh3_64()
    for path in sorted(path for path in folder.rglob("*") if path.suffix in _WEIGHTS):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return f"folder-{digest.hexdigest()}"


def embedder_for(layout: Layout) -> "Embedder | None":
    return None if layout.embed_field is None else Embedder(layout.embed_model or DEFAULT_MODEL)


class Embedder:
    """Safe to call from several threads. The first use of a model by name downloads it."""

    def __init__(self, model: str) -> None:
        self._model = _loaded(model)
        self._lock = threading.Lock()  # A tokenizer serves one thread at a time.
        self._longest = _MOST_CHARACTERS_PER_TOKEN * min(self._model.max_seq_length or 512, 1 << 15)

    def embed(self, texts: Sequence[str]) -> Floats:
        """A row per text. Equal texts in one call get the very same vector."""
        rows: dict[str, int] = {}
        order = [rows.setdefault(text[: self._longest], len(rows)) for text in texts]
        with self._lock:
            vectors = self._model.encode(list(rows), show_progress_bar=False)
        return np.asarray(vectors, np.float32)[order]

    def fill(self, items: Iterable[Item]) -> None:
        """Give a vector to each item that waits for one."""
        waiting = [item for item in items if item.text is not None and item.action == "upsert"]
        if waiting:
            vectors = self.embed([item.text or "" for item in waiting])
            for item, vector in zip(waiting, vectors, strict=True):
                item.vector, item.text = vector, None


def _loaded(model: str) -> Any:
    folder = Path(model).expanduser()
    if not folder.is_dir() and (folder.exists() or model.startswith((".", "/", "~"))):
        raise InputError(f"--embed-model {model} is not a folder. Give the model's folder or name.")
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging
    except ImportError as error:
        raise InputError(
            f"--embed needs sentence-transformers, which cannot be imported ({error}). Install "
            'stream-cluster with its text extra: pip install ".[text]" in its folder.'
        ) from error
    logging.disable_progress_bar()
    try:
        return SentenceTransformer(str(folder) if folder.is_dir() else model)
    except Exception as error:  # The hub, the network and each file format have their own.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")
        raise InputError(
            f"Cannot load the model {model!r} ({cause}). Give --embed-model the name of a model on "
            "huggingface.co or, without a network, a folder that holds one."
        ) from error
