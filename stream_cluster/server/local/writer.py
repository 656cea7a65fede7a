"""The one thread that changes the engines: waiting requests become batches, and then replies."""

import math
import threading
import time
from collections import deque
from dataclasses import asdict

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import NOISE, ItemId
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.loop import Outcome
from stream_cluster.connectors.service.addressed import parse_addressed
from stream_cluster.connectors.service.admission import Message, StreamBatch, admit
from stream_cluster.connectors.service.committed import Committed, UnavailableError
from stream_cluster.connectors.service.future_times import FutureTimes
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.space_shapes import shapes_of
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.server import looks
from stream_cluster.server.backend import Write, no_space
from stream_cluster.server.errors import RefusalError
from stream_cluster.server.local.admission import Admitted, Key, admitted
from stream_cluster.server.local.journal_files import JournalFiles

# While there are readers, who wait for the batch under way. Shorter ones cost so much more per item
# that the writer never rests, and then every read waits.
_SHORT_BATCH_SECONDS = 0.04
_USUAL_WAITING = 8  # Requests.
_FEWEST_ITEMS = 100  # In a large window, a third of this many take two thirds as long.


class Inbox:
    """Requests that wait for the writer."""

    def __init__(self) -> None:
        self._waiting: deque[Write] = deque()
        self._changed = threading.Condition()
        self._is_open = False

    def __len__(self) -> int:
        return len(self._waiting)

    def submit(self, write: Write) -> None:
        with self._changed:
            if not self._is_open:
                raise UnavailableError(
                    "The service is starting, recovering or stopping. Try again."
                )
            self._waiting.append(write)
            self._changed.notify()

    def first(self, seconds: float = 0) -> Write | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, seconds)
            return self._waiting[0] if self._waiting else None

    def pop(self) -> Write:
        return self._waiting.popleft()

    def open(self) -> None:
        self._is_open = True

    def close(self) -> None:
        with self._changed:
            self._is_open = False
        while self._waiting:
            self.pop().done.set_exception(UnavailableError("The service is stopping. Try again."))


class Writer:
    def __init__(
        self,
        state: ServiceState,
        journal: JournalFiles,
        inbox: Inbox,
        committed: Committed,
        monitor: Monitor,
        settings: ServiceSettings,
    ) -> None:
        self._state, self._journal, self._inbox = state, journal, inbox
        self._committed, self._monitor, self._settings = committed, monitor, settings
        self._short_batch = float(_FEWEST_ITEMS)
        self._future_times = FutureTimes()
        self._taken: list[Write] = []

    def work(self, seconds: float) -> None:
        """Answer the requests that wait, or the first to come within `seconds`."""
        try:
            if (first := self._inbox.first(seconds)) is None:
                self._commit(StreamBatch())
            elif first.correction is not None:
                self._correct(self._take())
            else:
                self._store(self._gather())
        finally:
            for write in self._taken:
                if not write.done.done():
                    write.done.set_exception(
                        UnavailableError("The service failed during this request. Send it again.")
                    )
            self._taken = []

    def _take(self) -> Write:
        self._taken.append(self._inbox.pop())
        return self._taken[-1]

    def _gather(self) -> list[Admitted]:
        """Requests that can share a batch, as none bears on how another is judged."""
        requests: list[Admitted] = []
        engines, named, count = self._state.engines, set[tuple[SpaceName, str]](), 0
        while (write := self._inbox.first()) is not None and write.correction is None:
            own = {(item.space, str(item.id)) for item in write.items}
            if requests and (count + len(own) > self._batch_size or not named.isdisjoint(own)):
                break
            try:
                requests.append(admitted(self._take(), self._state, self._settings))
            except InputError as refusal:
                write.done.set_exception(refusal)
                break
            named, count = named | own, count + len(own)
            sets_shape = any(
                engines.facts(item.space).dimension is None
                or (item.model is not None and self._state.model(item.space) is None)
                for item in requests[-1].items
            )
            if sets_shape:
                break
        return requests

    @property
    def _batch_size(self) -> int:
        most = self._settings.batch_size
        backlog = max(1, len(self._inbox) / _USUAL_WAITING)  # Readers must not starve writers.
        return min(most, int(backlog * self._short_batch)) if self._committed.has_readers else most

    def _part_of(self, count: int) -> int:
        """Parts are even, as a small rest would take nearly as long as the others."""
        parts = max(1, round(count / self._batch_size))
        return min(math.ceil(count / parts), self._settings.batch_size)

    def _store(self, requests: list[Admitted]) -> None:
        items = [item for request in requests for item in request.items]
        # An item that builds on a stored one must not find it expired by an earlier part.
        is_divisible = not any(item.action == "keep_vector" or item.partial for item in items)
        novelty: dict[Key, float] = {}
        while items:
            size = self._part_of(len(items)) if is_divisible else len(items)
            part, items, started = items[:size], items[size:], time.monotonic()
            for space, outcome in self._commit(self._batch(part, requests[0].sent)).items():
                if (arrivals := outcome.arrivals) is not None:
                    keys = ((space, id) for id in arrivals.ids.tolist())
                    novelty.update(zip(keys, arrivals.novelty.tolist(), strict=True))
            self._pace(len(part), time.monotonic() - started)

        placed = self._placements([key for request in requests for key in request.keys])
        for request in requests:
            answers = []
            for key in request.keys:
                cluster, score = placed.get(key, (NOISE, None))
                score = novelty.get(key, score)
                answers.append(
                    {"id": key[1], "cluster": cluster, "novelty": score and round(score, 6)}
                )
            request.write.done.set_result({"items": answers, "unchanged": request.unchanged})

    def _batch(self, items: list[Item], sent: float) -> StreamBatch:
        messages, state = [Message(None, sent, 0, items)], self._state
        batch = admit(messages, shapes_of(messages, state, self._settings), state)
        self._future_times.limit_clocks(batch, state.engines)
        return batch

    def _pace(self, count: int, seconds: float) -> None:
        if count >= _FEWEST_ITEMS:
            fitting = count * _SHORT_BATCH_SECONDS / max(seconds, 1e-4)
            self._short_batch = max(_FEWEST_ITEMS, (3 * self._short_batch + fitting) / 4)

    def _placements(self, keys: list[Key]) -> dict[Key, tuple[int, float]]:
        engines, ids = self._state.engines, dict[SpaceName, list[ItemId]]()
        for space, id in keys:
            if space in engines:
                ids.setdefault(space, []).append(id)
        with engines.lock():
            found = engines.each(looks.placements, ids)
        return {(space, id): at for space, own in found.items() for id, at in own.items()}

    def _correct(self, write: Write) -> None:
        engines, batch = self._state.engines, StreamBatch()
        space, correction = parse_addressed(write.correction, engines.spaced)
        batch.add_correction(None, write.correction, engines.spaced)
        try:
            if space not in engines:
                raise no_space(space)
            is_news = engines.each(looks.check_correction, {space: correction})[space]
        except InputError as refusal:
            return write.done.set_exception(refusal)
        outcome = self._commit(batch)[space] if is_news else Outcome()
        if outcome.refusals:
            return write.done.set_exception(RefusalError(outcome.refusals[0]))
        events = [
            {"sequence": update.sequence, **asdict(event)}
            for update in outcome.updates
            for event in update.events
        ]
        return write.done.set_result({"applied": True, "events": events})

    def _commit(self, batch: StreamBatch) -> dict[SpaceName, Outcome]:
        outcomes, entry = self._state.apply(batch.spaces, {})
        if entry is not None:
            self._journal.append(entry)
            self._committed.advance(self._state.progress.batch)
            self._monitor.committed(batch, outcomes, time.time())
        return outcomes
