"""The few principal directions in which hnswlib compares vectors.

The index only has to land near a query, since candidates are rescored in full. So it gets the
narrowest projection that keeps most of a sample's nearest neighbours near, or none.
"""

from dataclasses import dataclass

import numpy as np

from stream_cluster.base.types import Floats

_WIDTHS = (64, 128, 256)
_PROBES = 256
_SHORTLIST = 16
_KEPT_NEIGHBORS = 0.9  # Share of probes whose nearest neighbour must stay in their shortlist.
_STALE_BELOW = 0.75  # Share of the variance it kept when it was fitted.


@dataclass(frozen=True, slots=True)
class Projection:
    centre: Floats
    axes: Floats | None  # None: vectors are indexed whole.
    unit: bool  # Directions, not positions, are compared.
    kept_variance: float = 1.0

    @property
    def width(self) -> int:
        return len(self.centre) if self.axes is None else self.axes.shape[1]

    def __call__(self, vectors: Floats) -> Floats:
        if self.axes is None:
            return vectors
        projected: Floats = (vectors - self.centre) @ self.axes
        if self.unit:
            projected /= np.sqrt(np.vecdot(projected, projected))[:, None] + 1e-30
        return projected

    def is_stale_for(self, vectors: Floats) -> bool:
        if self.axes is None:
            return False
        return _kept_variance(vectors - self.centre, self.axes) < _STALE_BELOW * self.kept_variance


def fit_projection(sample: Floats, cosine: bool, rng: np.random.Generator) -> Projection:
    """`sample` is in random order, and at unit length under cosine."""
    centre = sample.mean(axis=0)
    widths = [width for width in _WIDTHS if 1.5 * width <= sample.shape[1]]
    if len(sample) >= 4 * _PROBES:
        centred = sample - centre
        nearest = _shortlists(centred, 1)
        for width in widths:
            axes = _principal_axes(centred[_PROBES:], width, rng)  # The probes stay unseen.
            candidate = Projection(centre, axes, cosine, _kept_variance(centred[:_PROBES], axes))
            kept = (_shortlists(candidate(sample), _SHORTLIST) == nearest).any(axis=1)
            if kept.mean() >= _KEPT_NEIGHBORS:
                return candidate
    return Projection(centre, None, False)


def _principal_axes(centred: Floats, width: int, rng: np.random.Generator) -> Floats:
    """By subspace iteration: any basis of nearly the right subspace will do."""
    centred = centred / (np.abs(centred).max() or np.float32(1))  # Products must not overflow.
    axes = rng.standard_normal((centred.shape[1], width), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0].astype(np.float32)
    return axes


def _kept_variance(centred: Floats, axes: Floats) -> float:
    total = np.square(centred).sum(dtype=np.float64)
    return float(np.square(centred @ axes).sum(dtype=np.float64) / total) if total else 1.0


def _shortlists(vectors: Floats, length: int) -> Floats:
    """The nearest other rows to each probe."""
    gaps = np.einsum("ij,ij->i", vectors, vectors) - 2 * (vectors[:_PROBES] @ vectors.T)
    np.fill_diagonal(gaps, np.inf)
    return np.asarray(np.argpartition(gaps, length - 1, axis=1)[:, :length])
