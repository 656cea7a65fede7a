"""The keywords of a snapshot's clusters and themes, read when the first is asked for.

Nothing here holds a vector, so keeping a `Cluster` does not keep its snapshot.
"""

import numpy as np

from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.types import Array, Labels
from stream_cluster.compute.arrays import spread
from stream_cluster.compute.once import once
from stream_cluster.report.keywords import KEYWORDS, Vocabulary
from stream_cluster.report.text import beginning, likeliest_field, texts_at

MOST_TEXTS = 20_000  # Past this many, a sample is read.
_LEAST_PER_CLUSTER = 16
_FIELD_SAMPLE = 2_000


class WindowTexts:
    def __init__(self, packed_metadata: Array, labels: Labels, text_field: str | None) -> None:
        self._packed, self._labels, self._text_field = packed_metadata, labels, text_field

    @once
    def rows(self) -> Array:
        """Those with metadata: all, or the same share of each cluster's, but not too few."""
        rows = np.flatnonzero(self._packed.astype(bool))
        if len(rows) <= MOST_TEXTS:
            return rows
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[np.argsort(self._labels[rows], kind="stable")]
        _, starts, sizes = np.unique(self._labels[rows], return_index=True, return_counts=True)
        quotas = np.maximum(sizes * MOST_TEXTS // len(rows), _LEAST_PER_CLUSTER)
        return np.sort(rows[np.arange(len(rows)) < np.repeat(starts + quotas, sizes)])

    @once
    def vocabulary(self) -> Vocabulary:
        packed = self._packed[self.rows]
        sample = map(unpack_metadata, spread(packed, _FIELD_SAMPLE))
        texts = texts_at(map(unpack_metadata, packed), self._text_field or likeliest_field(sample))
        return Vocabulary(map(beginning, texts))


class LayerKeywords:
    def __init__(self, texts: WindowTexts, labels: Labels) -> None:
        self._texts, self._labels = texts, labels

    def of(self, id: int) -> tuple[str, ...]:
        return tuple(self._by_id.get(id, ()))

    @once
    def _by_id(self) -> dict[int, list[str]]:
        labels = self._labels[self._texts.rows]
        ids = np.unique(labels[labels >= 0])
        groups = np.where(labels >= 0, np.searchsorted(ids, labels), -1)
        keywords = self._texts.vocabulary.keywords(groups, len(ids), KEYWORDS)
        return dict(zip(ids.tolist(), keywords, strict=True))
