"""Corrections that were read and not yet applied, and where each belongs in the input.

One that overtook its items waits, with those behind it, for the input that was sent before it.

A drop parts its space's messages into those before and after it. A message is *after* it if the
input did not yet hold it when the drop was read, or if its timestamp is later. A partition stops
at its first such message until the drop is applied. A timestamp in the future proves nothing.
It also stops at a later message of a new space that has no place, as the drop may free one.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.addressed import parse_addressed
from stream_cluster.connectors.service.admission import StreamBatch, may_have_overtaken
from stream_cluster.connectors.service.screening import Message
from stream_cluster.connectors.service.state import ServiceState

_MOST_BYTES = 16 << 20
_RECORD_BYTES = 500  # Beside its value.


@dataclass(slots=True)
class _Pending:
    record: Any
    space: SpaceName = None
    is_drop: bool = False
    ends: dict[int, int] | None = None  # Of the input's partitions, once it had been read.
    ends_at: float = float("inf")  # Unix seconds.

    def precedes(self, message: Message) -> bool:
        origin = message.origin
        if self.ends is not None and origin.offset >= self.ends[origin.partition]:
            return True
        return bool(0 <= self.record.timestamp < origin.timestamp <= 1000 * self.ends_at)


class PendingCorrections:
    def __init__(
        self, state: ServiceState, input_ends: Callable[[], dict[int, int] | None]
    ) -> None:
        self._state, self._input_ends = state, input_ends
        self._queue: deque[_Pending] = deque()
        self._drops: dict[SpaceName, list[_Pending]] = {}
        self._bytes = 0

    @property
    def records(self) -> list[Any]:
        return [pending.record for pending in self._queue]

    @property
    def has_room(self) -> bool:
        return self._bytes < _MOST_BYTES

    @property
    def has_drops(self) -> bool:
        return bool(self._drops)

    def add(self, records: Iterable[Any]) -> None:
        for record in records:
            self._queue.append(pending := _Pending(record))
            self._bytes += _size(record)
            with suppress(InputError):  # It is refused when its turn comes.
                space, correction = parse_addressed(record.value, self._state.engines.spaced)
                pending.space, pending.is_drop = space, correction is None
            if pending.is_drop:
                self._drops.setdefault(pending.space, []).append(pending)
        if self._drops:
            self._note_ends()

    def gate(self, taken: list[Message]) -> Callable[[Message], bool]:
        """Tells if each next message must wait for a drop. `taken` are not yet in the engines."""
        starting = self._new_spaces(taken)

        def holds(message: Message) -> bool:
            if self._holds(message, starting):
                return True
            if self._have_places(new := self._new_spaces([message]), starting):
                starting.update(new)
            return False

        return holds

    def release(
        self,
        batch: StreamBatch,
        unanswered: dict[int, int],
        heads: list[Message],
        taken: list[Message],
    ) -> None:
        """Add those that are due. `unanswered`: each partition's first offset after the batch."""
        state, dropped = self._state, set[SpaceName]()
        heads = [m for m in heads if m.origin.offset == unanswered[m.origin.partition]]
        starting = self._new_spaces(taken) if self._drops else set()
        while self._queue:
            pending = self._queue[0]
            if pending.space in dropped:  # A batch applies its drops last.
                return
            if pending.is_drop or may_have_overtaken(pending.record.value, batch, state):
                self._note_ends()
                stopped = {m.origin.partition for m in heads if self._holds(m, starting)}
                if pending.ends is None or any(
                    unanswered[partition] < end and partition not in stopped
                    for partition, end in pending.ends.items()
                ):
                    return
            batch.add_correction(pending.record, pending.record.value, state.engines.spaced)
            self._queue.popleft()
            self._bytes -= _size(pending.record)
            if pending.is_drop:
                dropped.add(pending.space)
                del self._drops[pending.space][0]
                if not self._drops[pending.space]:
                    del self._drops[pending.space]

    def _holds(self, message: Message, starting: set[SpaceName]) -> bool:
        spaces: Iterable[SpaceName] = (item.space for item in message.items)
        if not self._have_places(self._new_spaces([message]), starting):
            spaces = self._drops
        drops = (drop for space in spaces for drop in self._drops.get(space, ()))
        return any(drop.precedes(message) for drop in drops)

    def _new_spaces(self, messages: list[Message]) -> set[SpaceName]:
        named = {item.space for m in messages for item in m.items if item.action == "upsert"}
        return {space for space in named if space not in self._state.engines}

    def _have_places(self, new: set[SpaceName], starting: set[SpaceName]) -> bool:
        more = len(new - starting)
        return not more or self._state.engines.refusal(len(starting) + more) is None

    def _note_ends(self) -> None:
        """Without an answer, it is asked again with the next batch."""
        if self._queue[-1].ends is None and (ends := self._input_ends()) is not None:
            now = time.time()
            for pending in self._queue:
                if pending.ends is None:
                    pending.ends, pending.ends_at = ends, now


def _size(record: Any) -> int:
    return _RECORD_BYTES + len(record.value or b"")
