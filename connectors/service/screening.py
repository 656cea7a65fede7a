"""The checks on a decoded message that need no engine, so that a helper process can make them."""

import time
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.inputs import time_fault, vector_faults
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.service.settings import ServiceSettings


class Message(NamedTuple):
    origin: Any  # What its source knows it by.
    sent: float  # Unix seconds.
    size: int  # In bytes.
    items: list[Item]


def screen(messages: list[Message], settings: ServiceSettings) -> None:
    """Give each new row a time, and turn those that no window would take into faults."""
    by_dimension: dict[int, list[Item]] = {}
    now = time.time()
    for _, sent, _, items in messages:
        for item in items:
            if item.id is None and item.action not in ("fault", "nothing"):
                refuse(item, "it has no id; give it an id field or a key, or set --id-field")
            elif item.action in ("upsert", "keep_vector"):
                item.time = seconds = sent if item.time is None else item.time
                ahead = seconds - min(sent, now)
                if fault := time_fault(seconds):
                    refuse(item, fault)
                elif ahead > settings.max_time_ahead:
                    refuse(
                        item,
                        f"its time, {seconds:.0f}, is {ahead:,.0f} seconds after the message was "
                        "sent; fix the sender's clock, or raise --max-time-ahead",
                    )
                elif item.vector is not None:
                    by_dimension.setdefault(len(item.vector), []).append(item)
    for items in by_dimension.values():
        vectors = np.array([item.vector for item in items], np.float32)
        for row, reason in vector_faults(vectors, settings.engine["metric"]).items():
            refuse(items[row], reason)


def refuse(item: Item, reason: str) -> None:
    item.action, item.reason, item.time = "fault", reason, None
