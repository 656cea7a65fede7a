"""Writing to a service's topics: embeddings to its input, corrections to its corrections."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

import msgpack
import orjson
from kafka import KafkaProducer
from kafka.errors import KafkaError, MessageSizeTooLargeError

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.kafka.clients import (
    BrokerError,
    Clients,
    broker_errors,
    discard,
    patiently,
    within,
)
from stream_cluster.connectors.kafka.sending import send_confirmed
from stream_cluster.connectors.kafka.settings import check_topic
from stream_cluster.connectors.kafka.topics import MOST_REPLICAS, create_missing, describe
from stream_cluster.connectors.service.addressed import parse_addressed
from stream_cluster.connectors.service.committed import UnavailableError

_CORRECTION_KEY = b"correction"  # One key, one order.
_SEND_SECONDS = 10.0
_UNCHANGED = "__debezium_unavailable_value"


def encode(item: Item, format: str) -> tuple[bytes, bytes | None]:
    """An item's key and value, as `run --format FORMAT` reads them with no other flag."""
    key = str(item.id).encode()
    if item.action == "delete":
        return key, None
    binary = None if item.vector is None else item.vector.astype("<f4", copy=False).tobytes()
    if format == "float32":
        if binary is None:
            raise InputError(f"Item {item.id!r} keeps its vector, which float32 cannot say.")
        return key, binary
    vector = _UNCHANGED if binary is None else item.vector if format == "json" else binary
    message = (item.metadata or {}) | {"id": item.id, "embedding": vector}
    if item.time is not None:
        message["time"] = item.time
    if item.model is not None:
        message["model"] = item.model
    if format == "json":
        return key, orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
    return key, msgpack.packb(message)


def ensure_topic(
    clients: Clients, topic: str, partitions: int | None, replication_factor: int | None
) -> None:
    check_topic(topic)

    def ensure() -> None:
        with closing(clients.admin()) as admin:
            most = min(len(admin.describe_cluster()["brokers"]), MOST_REPLICAS)
            create_missing(admin, {topic: (partitions or -1, {})}, replication_factor or most)

    with broker_errors(clients.address):
        patiently(ensure)


def send_all(
    clients: Clients, topic: str, messages: Iterable[tuple[bytes | None, bytes | None]]
) -> int:
    """Send (key, value) pairs in order, and return their count once the broker has them all."""
    producer = clients.producer(linger_ms=5)
    count = 0

    def counted() -> Iterator[tuple[str, bytes | None, bytes | None]]:
        nonlocal count
        for key, value in messages:
            yield topic, key, value
            count += 1

    with broker_errors(clients.address):
        try:
            send_confirmed(producer, counted())
        except MessageSizeTooLargeError as error:
            raise InputError(
                f"A message is too large, after {count:,} were sent. Keep fewer fields, or raise "
                "both the topic's max.message.bytes and -X max_request_size=BYTES."
            ) from error
        except InputError as error:
            raise InputError(f"{error} The {count:,} before it were sent.") from error
        finally:
            discard(producer)
    return count


def paced(items: Iterable[Item], per_second: float) -> Iterator[Item]:
    start = time.monotonic()
    for number, item in enumerate(items):
        time.sleep(max(0.0, start + number / per_second - time.monotonic()))
        yield item


def send_corrections(
    clients: Clients, topic: str, corrections: Iterable[Mapping[str, Any]]
) -> None:
    """Send corrections such as {"op": "answer", "a": 1, "b": 2, "same": True}, in order."""
    values = []
    for entry in corrections:
        values.append(orjson.dumps(entry, option=orjson.OPT_SERIALIZE_NUMPY))
        parse_addressed(values[-1], spaced="space" in entry or entry.get("op") == "drop")
    check_topic(topic)
    with broker_errors(clients.address), closing(clients.admin()) as admin:
        if not describe(admin, [topic]):
            raise BrokerError(
                f"The topic {topic!r} does not exist at {clients.address}. A service creates its "
                "corrections topic, by default OUTPUT-corrections, when it first starts."
            )
    send_all(clients, topic, ((_CORRECTION_KEY, value) for value in values))


class CorrectionSender:
    """Sends one correction at a time, from any thread. It connects when the first comes."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic, self._lock = clients, topic, threading.Lock()
        self._producer: KafkaProducer | None = None

    def send(self, value: bytes) -> None:
        try:
            within(_SEND_SECONDS, lambda: self._send(value))
        except MessageSizeTooLargeError:
            raise InputError(f"The correction is too large for the topic {self._topic}.") from None
        except (KafkaError, BrokerError) as error:
            raise UnavailableError(
                f"Kafka did not confirm the correction ({error}). It may still arrive."
            ) from error

    def close(self) -> None:
        if self._producer is not None:
            discard(self._producer)

    def _send(self, value: bytes) -> None:
        with self._lock:
            producer = self._producer = self._producer or self._clients.producer(linger_ms=0)
        producer.send(self._topic, value, _CORRECTION_KEY).get()
