"""The threads that one engine computes on."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from stream_cluster.base.types import Floats
from stream_cluster.compute.cancelling import stop_if_cancelled

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(n_jobs: int) -> int:
    """scikit-learn's convention: -1 is every core, -2 all but one. A CPU quota counts."""
    if n_jobs > 0:
        return n_jobs
    return max(1, int(cpu_count()) + 1 + n_jobs)


class _SerialBlas:
    """Holds BLAS to one thread while any engine is at work.

    Its idle threads spin for tens of milliseconds after each product, which would take the cores
    from ours. The setting is global to the process, hence the count of users.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._controller: Any = None
        self._limit: Any = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._forget_users,
            )

    def _forget_users(self) -> None:
        """They were other threads, which a fork leaves behind."""
        if self._users:
            self._users = 0
            self._limit.restore_original_limits()
        self._lock.release()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()

_multiplying = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_multiplying.acquire,
        after_in_parent=_multiplying.release,
        after_in_child=_multiplying.release,
    )


def products(rows: Floats, others: Floats) -> Floats:
    """For work that outlasts a call, and so must leave the program's BLAS setting alone.

    A fork waits for it, as it would hang a product that runs on BLAS's own threads.
    """
    with _multiplying:
        return np.asarray(rows @ others.T)


class Workers:
    """Runs tasks that release the GIL on `count` threads, the caller's among them."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool: ThreadPoolExecutor | None = None
        self._process = 0

    def map(self, run: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Results in the order of the tasks, whichever thread took each."""
        stop_if_cancelled()
        numbered = list(enumerate(tasks))
        if self.count == 1 or len(numbered) < 2:
            return [run(task) for _, task in numbered]
        queue, results = iter(numbered), {}

        def drain() -> None:
            for number, task in queue:
                results[number] = run(task)

        helpers = [self.start(drain) for _ in range(min(self.count, len(numbered)) - 1)]
        try:
            drain()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        return [results[number] for number, _ in numbered]

    def beside(self, run: Callable[[], Result], is_worth_it: bool) -> Callable[[], Result]:
        """Start it on another thread if there is one. Call what is returned for its result."""
        return self.start(run).result if self.count > 1 and is_worth_it else run

    def start(self, run: Callable[[], Result]) -> Future[Result]:
        """Run beside the caller. Only for more than one worker."""
        if self._pool is None or self._process != os.getpid():  # Threads do not survive a fork.
            self._pool = ThreadPoolExecutor(self.count - 1, thread_name_prefix="stream-cluster")
            self._process = os.getpid()
        try:
            return self._pool.submit(run)
        except RuntimeError:  # The program is ending, and takes no more work for threads.
            done: Future[Result] = Future()
            done.set_result(run())
            return done

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None
