"""Data and guards shared by the tests."""

import os
from pathlib import Path

import numpy as np
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def require(available, reason):
    """Skip on a machine that lacks something; under .ci/run, nothing may be lacking."""
    if available:
        return
    if os.environ.get("REQUIRE_ALL_TESTS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


def labelled_set(name):
    """`X` as float32 and `y` of a set such as "banking77" or "small/coil20"."""
    path = SHARED_DATA / f"{name}.npz"
    require(path.exists(), f"needs ../shared/data/{name}.npz")
    with np.load(path) as data:
        return data["X"].astype(np.float32), data["y"]


def blob(seed, size, dimension=32, spread=0.05, draw=0):
    """Unit vectors scattered tightly round the direction that `seed` picks."""
    centre = np.random.default_rng(seed).normal(size=dimension)
    scatter = np.random.default_rng([seed, draw, 1]).normal(size=(size, dimension))
    rows = centre / np.linalg.norm(centre) + spread * scatter / np.sqrt(dimension)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
