"""An engine's settings, checked."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import timedelta
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import numpy as np

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Metric

METHODS = ("auto", "finch", "fcbg", "rosc")
MOST_SHARDS = 512  # Their cells are numbered in 16 bits.

# Where an engine runs is no part of its state: a checkpoint must not make us contact anyone.
EMBEDDED: dict[str, Any] = {"shards": None, "ray_address": None}


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    metric: Metric
    window: int | None
    max_age: float | None
    method: str
    refresh_every: int | None
    n_clusters: int | None
    granularity: float
    min_cluster_size: int
    index: str
    n_jobs: int
    random_state: int | None
    text_field: str | None = None
    shards: int | None = None
    ray_address: str | None = None

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "Settings":
        given = {"text_field": None} | EMBEDDED | given
        settings = cls(**{each.name: checked(each.name, given[each.name]) for each in fields(cls)})
        if settings.ray_address is not None and settings.shards is None:
            raise InputError("ray_address is of no use without shards. Give a number of shards.")
        if settings.shards is not None and "ray" not in sys.modules and find_spec("ray") is None:
            raise InputError(
                "Shards need Ray, which is not installed. Install stream-cluster with its ray "
                'extra: pip install ".[ray]" in its folder.'
            )
        return settings


def checked(name: str, value: Any) -> Any:
    """The value as a plain Python one, or an error that says what is allowed."""
    if name == "max_age" and isinstance(value, timedelta | np.timedelta64):
        value = float(np.timedelta64(value) / np.timedelta64(1, "s"))
    accepts, allowed = _RULES[name]
    if not accepts(value):
        raise InputError(f"{name}={value!r} is not valid: use {allowed}.")
    if isinstance(value, Integral):
        return int(value)
    return float(value) if isinstance(value, Real) else value


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_count(value: Any) -> bool:
    return _is_integer(value) and 1 <= value < 2**31


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


_Rule = tuple[Callable[[Any], bool], str]


def _one_of(*choices: str) -> _Rule:
    return (lambda v: isinstance(v, str) and v in choices), " or ".join(map(repr, choices))


def _optional(accepts: Callable[[Any], bool], allowed: str) -> _Rule:
    return (lambda v: v is None or accepts(v)), allowed


_RULES: dict[str, _Rule] = {
    "metric": _one_of("cosine", "euclidean"),
    "window": _optional(_is_count, "a whole number of items from 1, or None to keep all"),
    "max_age": _optional(_is_positive, "a positive number of seconds, or None"),
    "method": _one_of(*METHODS),
    "refresh_every": _optional(_is_count, "a whole number of items from 1, or None"),
    "n_clusters": _optional(_is_count, "a whole number from 1, or None"),
    "granularity": (_is_positive, "a positive number; 1 is the default and higher is finer"),
    "min_cluster_size": (_is_count, "a whole number from 1"),
    "index": _one_of("auto", "hnsw", "exact"),
    "n_jobs": (lambda v: _is_integer(v) and v != 0, "a number of threads, or -1 for every core"),
    "random_state": _optional(
        lambda v: _is_integer(v) and 0 <= v < 2**32, "a whole number from 0 to 2**32 - 1, or None"
    ),
    "text_field": _optional(
        lambda v: isinstance(v, str) and v.isprintable() and bool(v),
        "the name of a field of the metadata, or None to find it",
    ),
    "shards": _optional(
        lambda v: _is_count(v) and v <= MOST_SHARDS,
        f"a whole number from 1 to {MOST_SHARDS}, or None to run without Ray",
    ),
    "ray_address": _optional(
        lambda v: isinstance(v, str) and bool(v.strip()), "the Ray head node's HOST:PORT, or None"
    ),
}
