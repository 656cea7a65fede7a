"""Shards as Ray actors."""

from collections.abc import Callable, Sequence
from typing import Any

from stream_cluster.base.errors import ShardLostError, StreamClusterError
from stream_cluster.sharding.connection import connect
from stream_cluster.sharding.shard import Shard, packed

_START_SECONDS = 300
_START_ATTEMPTS = 3
# Enough to keep shards off nodes that offer no CPU. Asking for a whole core would leave them
# waiting for ever on a small cluster, or on one that has just lost a node.
_CORES = 0.01


class RayActors:
    """Ray neither restarts them nor retries a call: a new actor would be an empty one."""

    def __init__(self, count: int, address: str | None, *settings: Any, kind: type = Shard) -> None:
        """Each is a `kind(*settings)`, whose `run` takes a pickled list of orders."""
        self.count = count
        self._ray = ray = connect(address)
        remote = ray.remote(
            num_cpus=_CORES, scheduling_strategy="SPREAD", max_restarts=0, enable_task_events=False
        )(kind)
        self._new_actor: Callable[[], Any] = lambda: remote.remote(*settings)
        self._handles: list[Any] = [self._new_actor() for _ in range(count)]
        try:
            for shard in range(count):
                self._await_start(shard)
        except BaseException:
            self.stop()
            raise

    def send(self, shard: int, message: bytes) -> Any:
        self._check_connected()
        try:
            return self._handles[shard].run.remote(message)
        except self._ray.exceptions.RayError as error:
            raise _lost(error) from error

    def wait(self, handles: Sequence[Any]) -> list[bytes]:
        self._check_connected()
        try:
            return list(self._ray.get(list(handles)))
        except self._ray.exceptions.RayError as error:
            raise _lost(error) from error

    def replace(self, shard: int) -> None:
        """Start an empty actor in place of a lost one."""
        self._check_connected()
        self._handles[shard] = self._new_actor()
        self._await_start(shard)

    def stop(self) -> None:
        """An actor ends with its last handle. Unlike `ray.kill`, that is safe in a finalizer."""
        self._handles = []

    def _check_connected(self) -> None:
        if not self._handles:
            raise _lost("the actors have been stopped")
        if not self._ray.is_initialized():  # Any call would start a new Ray, with its defaults.
            raise _lost("this process has disconnected from Ray")

    def _await_start(self, shard: int) -> None:
        """Until Ray notices that a node is lost, it places actors there. Those are replaced."""
        errors = self._ray.exceptions
        for attempts_left in reversed(range(_START_ATTEMPTS)):
            try:
                self._ray.get(self.send(shard, packed([])), timeout=_START_SECONDS)
                break
            except errors.GetTimeoutError as error:
                raise StreamClusterError(
                    f"Ray did not start {self.count} shards within {_START_SECONDS} seconds. "
                    "Check with `ray status` that the cluster has a node with free CPU."
                ) from error
            except errors.RayError as error:
                if getattr(error, "actor_init_failed", False):
                    raise StreamClusterError(
                        f"A shard could not start ({_cause(error)}). Install this release of "
                        "stream-cluster on every node of the Ray cluster."
                    ) from error
                if not attempts_left:
                    raise _lost(error) from error
                self._handles[shard] = self._new_actor()


def _cause(error: object) -> str:
    return str(error).strip().splitlines()[-1][:300].rstrip(".")


def _lost(error: object) -> ShardLostError:
    return ShardLostError(
        f"A shard was lost ({_cause(error)}). Load a checkpoint to go on; `stream-cluster run` "
        "does so by itself."
    )
