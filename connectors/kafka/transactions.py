"""One transaction at a time, committed exactly once, beside the thread that computes the next.

After any error or silence the producer is thrown away. If the claim is then another replica's,
this one is fenced. Otherwise a new producer ends whatever was open, and the claim tells whether the
transaction went through or must be sent again.

A quota looks like silence. So every acknowledgement counts as an answer, a transaction that ran out
of time gets more of it, and the batches after a slow one are smaller.
"""

import logging
import secrets
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kafka.errors import AuthorizationError, KafkaError, KafkaTimeoutError, RetriableError

from stream_cluster.connectors.kafka.claims import Claim
from stream_cluster.connectors.kafka.clients import (
    BATCH_BYTES,
    BrokerError,
    in_background,
)
from stream_cluster.connectors.kafka.helper import HelperLostError, Notice
from stream_cluster.connectors.kafka.messages import Outgoing
from stream_cluster.connectors.kafka.replica import Replica
from stream_cluster.connectors.kafka.sending import Transactor, lots
from stream_cluster.connectors.kafka.topics import TopicFacts, prepare_topics
from stream_cluster.connectors.service.errors import FencedError
from stream_cluster.connectors.service.journal import Entry
from stream_cluster.connectors.service.progress import Progress
from stream_cluster.connectors.service.state import ServiceState

_TRANSACTION_MS = 60_000
_MOST_STRETCH = 8  # Brokers allow a transaction 15 minutes.
_SLOW_SECONDS = 5.0
_SILENCE_SECONDS = 20.0
_SUCCESSOR_SECONDS = 5.0  # Time for whoever fenced us to commit its claim.
_STOP_GRACE_SECONDS = 10.0
_MOST_ATTEMPTS = 6  # Against a broker that answers; one that does not is waited for.

_log = logging.getLogger(__name__)


class LostTrackError(Exception):
    """The broker's record matches neither outcome, so memory cannot be trusted."""


@dataclass(kw_only=True)
class Transaction:
    progress: Progress  # After it. It is read when the transaction is begun.
    size: int = 0  # Input items answered.
    journal: list[tuple[bytes, bytes]] = field(default_factory=list)
    messages: Iterable[Outgoing] = ()  # Iterated again if the transaction is sent again.
    on_commit: Callable[["Receipt"], None] | None = None  # Called by `settle`.


@dataclass
class Receipt:
    """What one attempt has achieved so far."""

    journal_offset: int | None = None
    began: float = field(default_factory=time.monotonic)
    active: float = field(default_factory=time.monotonic)

    def touch(self) -> None:
        self.active = time.monotonic()


@dataclass
class _Attempt:
    transaction: Transaction
    claim: Claim
    receipt: Receipt
    done: "Future[None]"


class Committer:
    """For one turn of a replica. Once it has raised FencedError, it is of no more use."""

    def __init__(self, replica: Replica, facts: TopicFacts, is_elected: Callable[[], bool]) -> None:
        settings, self._is_elected = replica.settings, is_elected
        self._clients, self._group, self._helper = replica.clients, replica.group, replica.sending
        self._monitor, self._stop, self._readers = replica.monitor, replica.stop, replica.committed
        self._settings, self._name = settings, settings.name
        self._stretch = 1  # Multiplies the time limits.
        self.most_messages = settings.batch_size  # That the next batch should hold.
        self._request_bytes = max(facts.dead_letter_bytes, 1 << 20) + (64 << 10)
        self._batch_bytes = min(facts.batch_bytes, BATCH_BYTES)
        self._owner, self._serial = secrets.token_hex(8), 0
        self._producer: Transactor | None = None
        self._attempt: _Attempt | None = None
        self._give_up_at: float | None = None
        self.claim: Claim | None = None  # The last one known to be committed.
        self._has_taken_over = False

    def take_over(self) -> None:
        """Fence any other replica, and end the transaction that a killed one left open.

        Only the first call may find another's commits: memory does not hold any later ones.
        """
        self.check_not_succeeded()
        self.close()
        self._producer = producer = self._helper.keep(
            Transactor,
            self._clients,
            transactional_id=self._name,
            max_request_size=self._request_bytes,
            batch_size=self._batch_bytes,
            transaction_timeout_ms=_TRANSACTION_MS * self._stretch,
            delivery_timeout_ms=2 * _TRANSACTION_MS * self._stretch,
            request_timeout_ms=_TRANSACTION_MS // 2 * self._stretch,
        )
        fenced = in_background(lambda: self._helper.call(Transactor.fence, producer))
        self._wait(fenced, Receipt(), patience=65.0)
        found = self._group.claim(settled=True)
        if self._has_taken_over:
            self._yield_to_successor(found)
        self.claim, self._has_taken_over = found, True

    def check_not_succeeded(self) -> None:
        if self._has_taken_over:
            self._yield_to_successor(self._group.claim(settled=False))

    def begin(self, transaction: Transaction) -> None:
        """Settle the transaction before, then start this one in the background."""
        self.settle()
        self._attempt = self._start(replace(transaction, progress=replace(transaction.progress)))

    def record(self, state: ServiceState, entry: Entry) -> None:
        """Commit an entry that publishes nothing."""
        self.begin(
            Transaction(
                progress=state.progress,
                journal=entry.records(),
                on_commit=lambda receipt: state.written(receipt.journal_offset or 0),
            )
        )
        self.settle()

    def settle(self) -> None:
        """Return once everything begun is committed."""
        attempt, self._attempt = self._attempt, None
        if attempt is None:
            return
        for failures in range(1, _MOST_ATTEMPTS + 1):
            try:
                self._wait(attempt.done, attempt.receipt, _SILENCE_SECONDS * self._stretch)
                break
            except AuthorizationError:
                raise
            except KafkaError as error:
                if time.monotonic() - attempt.receipt.began > _SILENCE_SECONDS:
                    self._stretch = min(2 * self._stretch, _MOST_STRETCH)
                if self._went_through(attempt.claim, error):
                    break
                if failures == _MOST_ATTEMPTS:
                    raise
                attempt = self._start(attempt.transaction)
        self.claim = attempt.claim
        self._readers.advance(attempt.claim.batch)
        self._pace(attempt.transaction.size, attempt.receipt.active - attempt.receipt.began)
        if attempt.transaction.on_commit is not None:
            attempt.transaction.on_commit(attempt.receipt)

    def close(self) -> None:
        if self._producer is not None:
            with suppress(HelperLostError):
                self._helper.call(Transactor.close, self._producer)
        self._producer = None

    def _pace(self, size: int, seconds: float) -> None:
        if size and seconds > _SLOW_SECONDS:
            self.most_messages = min(self.most_messages, int(size * _SLOW_SECONDS / seconds) + 1)
        elif size and seconds < _SLOW_SECONDS / 2:
            self.most_messages = min(2 * self.most_messages, self._settings.batch_size)

    def _start(self, transaction: Transaction) -> _Attempt:
        self._serial += 1
        progress, receipt, producer = transaction.progress, Receipt(), self._producer
        assert producer is not None
        input_id = progress.bookmark["topic_ids"].get(self._settings.topics.input)
        place = progress.generation, progress.batch
        claim = Claim(self._owner, self._serial, *place, input_id=input_id)
        done = in_background(lambda: self._send(producer, transaction, claim, receipt))
        return _Attempt(transaction, claim, receipt, done)

    def _send(
        self, producer: Transactor, transaction: Transaction, claim: Claim, receipt: Receipt
    ) -> None:
        def acknowledged() -> None:
            receipt.touch()
            if transaction.size:  # Slow is not ill, and a restart would only begin it again.
                self._monitor.in_touch()

        call = self._helper.call
        call(Transactor.begin, producer, self._settings.topics.journal, transaction.journal)
        for lot in lots(transaction.messages):
            call(Transactor.send, producer, lot, Notice(acknowledged))
        read = claim.on(transaction.progress.bookmark["offsets"])
        receipt.journal_offset = call(Transactor.commit, producer, read, self._name)
        receipt.touch()
        if producer is self._producer:
            self._readers.advance(claim.batch)

    def _wait(self, done: "Future[None]", receipt: Receipt, patience: float) -> None:
        while not wait([done], timeout=0.2).done:
            self._heed_stop()
            if time.monotonic() - receipt.active > patience:
                raise KafkaTimeoutError(f"no answer in {patience:.0f} seconds")
        done.result()

    def _went_through(self, claim: Claim, error: KafkaError) -> bool:
        _log.warning("Batch %d may not be committed (%s). Checking.", claim.batch, error)
        self._monitor.retries.inc()
        before = self.claim
        self.close()
        # Anything but a network fault can mean a successor that has not yet claimed.
        suspicious = not isinstance(error, RetriableError)
        quiet_until = time.monotonic() + (_SUCCESSOR_SECONDS if suspicious else 0.5)
        next_warning = 0.0
        while True:
            try:
                self.check_not_succeeded()
                if time.monotonic() >= quiet_until:
                    prepare_topics(self._clients, self._settings)  # One may have been deleted.
                    if self._is_elected():  # Else it would fence the one that is.
                        self.take_over()
                        break
            except AuthorizationError:
                raise
            except (KafkaError, BrokerError) as trouble:
                if time.monotonic() >= next_warning:
                    _log.warning("Waiting for the broker. %s", trouble)
                    next_warning = time.monotonic() + 30
                quiet_until = max(quiet_until, time.monotonic() + 0.5)
            self._heed_stop()
            time.sleep(0.25)
        if self.claim not in (claim, before):
            raise LostTrackError(f"the group's offsets changed while batch {claim.batch} was sent")
        return self.claim == claim

    def _yield_to_successor(self, found: Claim | None) -> None:
        if found is not None and found != self.claim and found.owner != self._owner:
            raise FencedError

    def _heed_stop(self) -> None:
        self._monitor.pulse()
        if not self._stop.is_set():
            return
        self._give_up_at = self._give_up_at or time.monotonic() + _STOP_GRACE_SECONDS
        if time.monotonic() > self._give_up_at:
            raise BrokerError(
                f"Stopped while Kafka at {self._clients.address} was not answering. Nothing was "
                "lost: the next start goes on from the last commit."
            )
