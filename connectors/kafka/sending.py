"""Sending many messages in bounded memory, and knowing that every one arrived."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

_UNACKNOWLEDGED_MESSAGES = 10_000
_UNACKNOWLEDGED_BYTES = 16 << 20


def send_confirmed(
    producer: KafkaProducer,
    messages: Iterable[tuple[str, bytes | None, bytes | None]],
    on_acknowledged: Callable[[Any], None] = lambda _: None,
) -> None:
    """Send (topic, key, value) in order; return once the broker has them all, or raise."""
    sent: list[Any] = []
    size = 0
    try:
        for topic, key, value in messages:
            sent.append(producer.send(topic, value, key).add_callback(on_acknowledged))
            size += len(value or b"")
            if len(sent) >= _UNACKNOWLEDGED_MESSAGES or size >= _UNACKNOWLEDGED_BYTES:
                _confirm(producer, sent)
                sent, size = [], 0
    finally:  # After one send has failed, the next raises an error that does not say why.
        _confirm(producer, sent)


def _confirm(producer: KafkaProducer, sent: list[Any]) -> None:
    with suppress(KafkaError):  # It raises when a batch is split. The futures know the outcome.
        producer.flush()
    for future in sent:
        future.get()
