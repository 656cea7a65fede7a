"""Refusals shared by the estimators: scikit-learn's checks, raised as our own error."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from stream_cluster.base.errors import InputError
from stream_cluster.base.types import Array

METRICS = ("euclidean", "cosine")


class _WrongTypeError(InputError, TypeError):
    """scikit-learn's callers expect a TypeError for sparse matrices and for non-numbers."""


def checked_rows(estimator: Any, X: Any, *, fitting: bool) -> Array:
    """`X` as a finite float matrix. It may still be the caller's array: do not write to it."""
    try:
        rows: Array = validate_data(
            estimator, X, reset=fitting, dtype=[np.float64, np.float32], ensure_all_finite=False
        )
    except TypeError as error:
        raise _WrongTypeError(str(error)) from error
    except (ValueError, OverflowError) as error:
        raise InputError(str(error)) from error
    refuse_rows(~np.isfinite(rows).all(axis=1), "contains NaN or infinity")
    return rows


def refuse_rows(faulty: Array | np.bool_, fault: str) -> None:
    if faulty.any():
        raise InputError(f"Row {int(faulty.argmax())} of X {fault}. Drop or repair that row.")


def check_count(name: str, value: Any, *, least: int = 1, optional: bool = False) -> None:
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        alternative = " or None" if optional else ""
        raise InputError(
            f"{name} must be an integer of at least {least}{alternative}; got {value!r}."
        )


def check_number(name: str, value: Any, *, most: float = math.inf, zero: bool = False) -> None:
    """Accept a finite number above 0 (or at 0, with `zero`) and up to `most`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and number <= most and (number > 0 or (zero and number == 0))):
        bounds = ("of at least 0" if zero else "above 0") + (
            f" and at most {most}" if math.isfinite(most) else ""
        )
        raise InputError(f"{name} must be a number {bounds}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_enough_rows(n_clusters: int, n_samples: int, distinct: int) -> None:
    if n_clusters > distinct:
        raise InputError(
            f"n_clusters={n_clusters}, but X (n_samples={n_samples}) has only {distinct} distinct "
            f"row{'s' * (distinct != 1)}. Ask for 1 to {distinct} clusters."
        )


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    try:
        return np.random.default_rng(check_random_state(random_state).randint(2**31))
    except ValueError as error:
        raise InputError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a numpy random "
            f"generator; got {random_state!r}."
        ) from error
