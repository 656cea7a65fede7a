"""The one thread that changes the engines: waiting requests become batches, and then replies."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import NOISE, ItemId
from stream_cluster.connectors.decoding import Item
from stream_cluster.connectors.loop import Outcome, apply
from stream_cluster.connectors.service.admission import Message, StreamBatch, admit
from stream_cluster.connectors.service.committed import Committed, UnavailableError
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.server import looks
from stream_cluster.server.backend import Write, engines_of, no_space
from stream_cluster.server.errors import RefusalError
from stream_cluster.server.local.admission import Admitted, Key, admitted, by_space, shape_for
from stream_cluster.server.local.journal_files import JournalFiles

_SHORT_BATCH_SECONDS = 0.02  # While there are readers, who wait for the batch under way.
_FEWEST_ITEMS = 32  # Below this, a batch takes hardly less time.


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
        self._taken: list[Write] = []

    def work(self, seconds: float) -> None:
        """Answer the requests that wait, or the first to come within `seconds`."""
        try:
            if (first := self._inbox.first(seconds)) is None:
                self._commit({})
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
        engines, named, count = engines_of(self._state), set[tuple[SpaceName, str]](), 0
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
                or (item.model is not None and self._state.progress.model is None)
                for item in requests[-1].items
            )
            if sets_shape:
                break
        return requests

    @property
    def _batch_size(self) -> int:
        most = self._settings.batch_size
        return min(most, int(self._short_batch)) if self._committed.has_readers else most

    def _store(self, requests: list[Admitted]) -> None:
        items = [item for request in requests for item in request.items]
        # An item that builds on a stored one must not find it expired by an earlier part.
        is_divisible = not any(item.action == "keep_vector" or item.partial for item in items)
        novelty: dict[Key, float] = {}
        while items:
            size = self._batch_size if is_divisible else len(items)
            part, items, started = items[:size], items[size:], time.monotonic()
            for space, outcome in self._commit(self._batches(part, requests[0].sent)).items():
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
            unchanged = len(request.keys) - len(request.items)
            request.write.done.set_result({"items": answers, "unchanged": unchanged})

    def _batches(self, items: list[Item], sent: float) -> dict[SpaceName, StreamBatch]:
        return {
            space: admit(
                [Message(None, sent, 0, own)], shape_for(self._state, space, own), self._state
            )
            for space, own in by_space(items).items()
        }

    def _pace(self, count: int, seconds: float) -> None:
        if count >= _FEWEST_ITEMS:
            fitting = count * _SHORT_BATCH_SECONDS / max(seconds, 1e-4)
            self._short_batch = max(_FEWEST_ITEMS, (3 * self._short_batch + fitting) / 4)

    def _placements(self, keys: list[Key]) -> dict[Key, tuple[int, float]]:
        engines, ids = engines_of(self._state), dict[SpaceName, list[ItemId]]()
        for space, id in keys:
            if space in engines:
                ids.setdefault(space, []).append(id)
        with engines.lock():
            found = engines.each(looks.placements, ids)
        return {(space, id): at for space, own in found.items() for id, at in own.items()}

    def _correct(self, write: Write) -> None:
        engines, space, correction = engines_of(self._state), write.space, write.correction
        assert correction is not None
        events: list[dict[str, Any]] = []
        try:
            if space not in engines:
                raise no_space(space)
            if engines.each(looks.check_correction, {space: correction})[space]:
                outcome = self._commit({space: StreamBatch(corrections=[correction])})[space]
                for reason in outcome.refusals.values():
                    raise RefusalError(reason)
                for update in outcome.updates:
                    events += [{"sequence": update.sequence, **asdict(e)} for e in update.events]
        except InputError as refusal:
            write.done.set_exception(refusal)
        else:
            write.done.set_result({"applied": True, "events": events})

    def _commit(self, batches: Mapping[SpaceName, StreamBatch]) -> dict[SpaceName, Outcome]:
        state, engines = self._state, engines_of(self._state)
        with engines.lock():
            outcomes = apply(engines, batches)
            if not any(outcome.updates for outcome in outcomes.values()):
                return outcomes
            rows = (batch.vectors for batch in batches.values() if batch.vectors is not None)
            state.progress.items += sum(map(len, rows))
            entry = state.close_batch()
        self._journal.append(entry)
        self._committed.advance(state.progress.batch)
        for space, outcome in outcomes.items():
            self._monitor.committed(batches.get(space) or StreamBatch(), outcome, time.time())
        return outcomes
