"""How per-point loops are compiled.

Users wait for every kernel on their first run, so kernels are few, plain and called with one
signature each. They release the GIL; threads come from a pool, not from `parallel=True`.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def _cached(function: Function, **options: Any) -> Function:
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # With no folder to write to, each process compiles for itself.
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile with strict floating point, so that infinities and ties behave."""
    return _cached(function, nogil=True, error_model="numpy")


# Without numba's runtime a kernel cannot allocate, but it compiles faster and threads do not
# contend for the reference counts of the arrays they share.
_BARE = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def bare_kernel(function: Function) -> Function:
    """A kernel that only fills arrays it is given."""
    return _cached(function, **_BARE)


def step(function: Function) -> Function:
    """Part of a kernel, callable only from compiled code."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_BARE)(function))


def summing_step(function: Function) -> Function:
    """A step whose sum may be reordered, which lets it use vector instructions."""
    compile_ = numba.njit(no_cpython_wrapper=True, fastmath={"reassoc"}, **_BARE)
    return cast(Function, compile_(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow. Loading from the cache raises no event."""

    said = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("stream_cluster."):
            self.said = True
            logging.getLogger("stream_cluster").warning(
                "stream-cluster is compiling its inner loops; later runs load them from a cache. "
                "If every run says this, set NUMBA_CACHE_DIR to a writable folder."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
