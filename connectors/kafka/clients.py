"""Making Kafka clients, and waiting on them without hanging."""

import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import (
    AuthorizationError,
    KafkaConfigurationError,
    KafkaError,
    KafkaTimeoutError,
    RetriableError,
)

from stream_cluster.base.errors import InputError, StreamClusterError
from stream_cluster.connectors.kafka.oauth import TokenError, TokenProvider

T = TypeVar("T")

BATCH_BYTES = 512 << 10  # Large, as one record batch is in flight per partition.

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")
_PATIENCE_SECONDS = 60.0  # Longer than a cluster takes to replace a broker that went silent.

_COMMON = {
    "client_id": "stream-cluster",
    "bootstrap_timeout_ms": 5_000,
    "socket_connection_setup_timeout_ms": 5_000,
    "reconnect_backoff_max_ms": 1_000,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
}
_CONSUMER = {
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "heartbeat_interval_ms": 250,  # How soon a standby learns that the one at work has left.
    "metadata_max_age_ms": 3_000,  # How soon it turns from a silent broker to the new leader.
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


class BrokerError(StreamClusterError):
    """The broker cannot be reached, or refuses what the service needs."""

    exit_code = 5


class UnreachableError(BrokerError):
    """No connection could be made, which time may mend."""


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
        self._tokens = None
        if options.get("sasl_mechanism") == "OAUTHBEARER":
            self._tokens = self._options["sasl_oauth_token_provider"] = TokenProvider(options)

    def admin(self) -> KafkaAdminClient:
        return self._connect(KafkaAdminClient, {})

    def consumer(self, **settings: Any) -> KafkaConsumer:
        return self._connect(KafkaConsumer, _CONSUMER | settings)

    def producer(self, **settings: Any) -> KafkaProducer:
        return self._connect(KafkaProducer, _PRODUCER | settings)

    def _connect(self, kind: Any, settings: dict[str, Any]) -> Any:
        """The client would stake its whole deadline on one server, so each is tried in turn."""
        merged = _COMMON | settings | self._options
        config = {name: value for name, value in merged.items() if name in kind.DEFAULT_CONFIG}
        if self._tokens is not None:
            try:
                self._tokens.token()  # Here, as the client would report only a timeout.
            except TokenError as error:
                raise UnreachableError(
                    f"Cannot get a token for Kafka: {error}. Check the sasl_oauthbearer_ options."
                ) from None
        servers = self._servers
        for number, server in enumerate(servers):
            try:
                client = kind(**config, bootstrap_servers=server)
            except (KafkaConfigurationError, ValueError) as error:
                raise InputError(f"The Kafka client refused its options: {error}") from error
            except (KafkaError, OSError) as error:
                failure = error
            else:
                self._servers = servers[number:] + servers[:number]
                return client
        raise UnreachableError(
            f"Cannot connect to a Kafka broker at {self.address}: "
            f"{self._cause(server) or failure}. Check that it is running, the address, "
            "and the TLS and SASL options."
        ) from failure

    def _cause(self, server: str) -> str | None:
        """The client reports a closed port, a certificate or a password alike, as a timeout."""
        options, address = self._options, urlsplit(f"//{server}")
        if options.get("proxy_url") or options.get("socks5_proxy"):
            return None
        try:
            with socket.create_connection((address.hostname, address.port or 9092), 1) as plain:
                if "SSL" in options.get("security_protocol", ""):
                    context = ssl.create_default_context(cafile=options.get("ssl_cafile"))
                    context.check_hostname = options.get("ssl_check_hostname", True)
                    if certificate := options.get("ssl_certfile"):
                        key = options.get("ssl_keyfile"), options.get("ssl_password", "")
                        context.load_cert_chain(certificate, *key)
                    context.wrap_socket(plain, server_hostname=address.hostname).close()
        except OSError as error:
            return str(error)
        if "SASL" in options.get("security_protocol", ""):
            return "Authentication did not succeed, though the broker takes connections"
        return None


def patiently(work: Callable[[], T]) -> T:
    """Repeat a question that may have gone to a broker that is silent or not up to date."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(RetriableError):
            return work()
        time.sleep(0.25)
    return work()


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
    try:
        producer.close(timeout=0)
    except KafkaError:  # It stays open until its sends have ended or timed out.
        in_background(producer.close)


@contextmanager
def broker_errors(address: str) -> Iterator[None]:
    """Let no client error reach the user as a traceback."""
    try:
        yield
    except AuthorizationError as error:
        raise BrokerError(
            f"Kafka refused access: {error}. docs/kafka-settings.md lists the ACLs needed."
        ) from error
    except KafkaError as error:
        raise BrokerError(f"Kafka at {address} failed: {error}.") from error
