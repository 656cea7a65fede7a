"""Making Kafka clients, and waiting on them without hanging."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError, KafkaTimeoutError

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.service.errors import BrokerError

T = TypeVar("T")

BATCH_BYTES = 512 << 10  # Large, as one record batch is in flight per partition.

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")
_TELLING = re.compile("sasl|ssl|certificate", re.IGNORECASE)

_COMMON = {
    "client_id": "stream-cluster",
    "bootstrap_timeout_ms": 5_000,
    "reconnect_backoff_max_ms": 1_000,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
}
_CONSUMER = {
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "metadata_max_age_ms": 3_000,  # How soon an added partition is seen.
    # One fetch is in flight per broker, so waiting on idle partitions holds up the busy ones.
    "fetch_max_wait_ms": 50,
    "fetch_max_bytes": 16 << 20,
    "max_partition_fetch_bytes": 4 << 20,
}
_PRODUCER = {
    "batch_size": BATCH_BYTES,
    "linger_ms": 100,  # Whoever is in a hurry flushes.
    "retry_backoff_ms": 5,  # A transaction often finds the one before it still completing.
}


class Clients:
    """The address and options that all of one process's clients share."""

    def __init__(self, bootstrap_servers: str, options: Mapping[str, Any] = {}) -> None:
        self._servers = [server.strip() for server in bootstrap_servers.split(",")]
        for server in self._servers:
            match = _ADDRESS.fullmatch(server)
            if not match or int(match[2] or 0) > 65_535:
                raise InputError(
                    "--bootstrap-servers takes HOST:PORT, or several with commas between them, "
                    "and no scheme. For TLS or SASL, set -X security_protocol=..."
                )
        self.address = ",".join(self._servers)
        self._options = dict(options)

    def admin(self) -> KafkaAdminClient:
        return self._connect(KafkaAdminClient, {})

    def consumer(self, **settings: Any) -> KafkaConsumer:
        return self._connect(KafkaConsumer, _CONSUMER | settings)

    def producer(self, **settings: Any) -> KafkaProducer:
        return self._connect(KafkaProducer, _PRODUCER | settings)

    def _connect(self, kind: Any, settings: dict[str, Any]) -> Any:
        merged = _COMMON | settings | self._options | {"bootstrap_servers": self._servers}
        config = {name: value for name, value in merged.items() if name in kind.DEFAULT_CONFIG}
        complaints = _Complaints()
        logger = logging.getLogger("kafka")
        logger.addHandler(complaints)
        try:
            return kind(**config)
        except (KafkaConfigurationError, ValueError) as error:
            raise InputError(f"The Kafka client refused its options: {error}") from error
        except (KafkaError, OSError) as error:
            raise BrokerError(
                f"Cannot connect to a Kafka broker at {self.address}: {complaints.cause or error}. "
                "Check that it is running, the address, and the TLS and SASL options."
            ) from error
        finally:
            logger.removeHandler(complaints)


class _Complaints(logging.Handler):
    """The client reports a refused password or certificate as a timeout, and only logs why."""

    cause: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            cause = str(record.args[1]).rstrip(".")
            # A later attempt may see only the broker hanging up, which says less.
            if self.cause is None or _TELLING.search(cause):
                self.cause = cause


def in_background(work: Callable[[], T]) -> "Future[T]":
    """Several client calls have no timeout, so they run on a thread that can be abandoned."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="kafka-call", daemon=True).start()
    return future


def within(seconds: float, work: Callable[[], T]) -> T:
    try:
        return in_background(work).result(seconds)
    except TimeoutError:
        raise KafkaTimeoutError(f"no answer in {seconds:.0f} seconds") from None


def discard(producer: KafkaProducer) -> None:
    """Close a producer without waiting for what it still holds."""
    with suppress(KafkaError):
        producer.close(timeout=0)
        return
    # close() gives up if its flush times out, and the sender would go on retrying for ever.
    producer._sender.force_close()
    producer._closed = True


def is_refusal(error: BaseException) -> bool:
    """Whether an ACL said no. Later calls wrap that in a plain KafkaError, hence the text."""
    return "AuthorizationFailed" in f"{error!r} {error}"


@contextmanager
def broker_errors(address: str) -> Iterator[None]:
    """Let no client error reach the user as a traceback."""
    try:
        yield
    except KafkaError as error:
        if is_refusal(error):
            raise BrokerError(
                f"Kafka refused access: {error}. docs/operations.md lists the ACLs needed."
            ) from error
        raise BrokerError(f"Kafka at {address} failed: {error}.") from error
