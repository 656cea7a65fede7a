"""Whole spaces on Ray actors, which cluster them side by side.

Invariant: a space's backup holds exactly the changes whose results the driver has seen. So a lost
actor is rebuilt from the backups and given its orders again, and nothing is lost or doubled.
"""

import logging
import os
import pickle
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, cast

import numpy as np

from stream_cluster import sharding
from stream_cluster.base.errors import InputError, ShardLostError, StreamClusterError
from stream_cluster.base.settings import EMBEDDED, Settings
from stream_cluster.base.types import Array
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.safety import FairLock, signals_deferred
from stream_cluster.engine.spaces.actor import Report, SpaceActor
from stream_cluster.engine.spaces.backups import Backups
from stream_cluster.engine.spaces.census import Census
from stream_cluster.engine.spaces.host import A, Frozen, R, Record, Start
from stream_cluster.engine.spaces.machine import Machine
from stream_cluster.engine.spaces.stand_in import StandIn

Order = tuple[Any, ...]  # The name of a `SpaceActor`'s method, and its arguments.

_MESSAGE_BYTES = 32 << 20  # Of whole spaces on their way to or from an actor.
_NEW_SPACE_ITEMS = 100  # What a space weighs in placement, beside its items.
_REBUILDS = 3  # Within one call. More would mean that the call itself kills the actor.

_log = logging.getLogger("stream_cluster")


class RemoteHost:
    """See `Host`."""

    def __init__(self, settings: Settings, lock: FairLock) -> None:
        assert settings.shards is not None
        self.census, self._lock, self._process = Census(), lock, os.getpid()
        self.actors = sharding.RayActors(
            settings.shards, settings.ray_address, replace(settings, **EMBEDDED), kind=SpaceActor
        )
        self.owners: dict[str, int] = {}
        self._backups = Backups()
        self._changed_settings: dict[str, Any] = {}
        self._recorded: list[Record] | None = None
        self._tokens, self._released = count(), deque[int]()
        self._failure: str | None = None
        self._machines: dict[int, Machine] = {}  # By actor.

    def engine(self, name: str) -> Engine:
        return cast(Engine, StandIn(partial(self._run_on, name)))

    def each(
        self,
        function: Callable[[Engine, A], R],
        arguments: Mapping[str, A],
        starts: Mapping[str, Start],
    ) -> dict[str, R]:
        places = self._places(dict.fromkeys(starts, 0))
        shares: dict[int, dict[str, A]] = {}
        for name, argument in arguments.items():
            actor = places[name] if name in places else self.owners[name]
            shares.setdefault(actor, {})[name] = argument
        orders = {actor: ("each", function, share, starts) for actor, share in shares.items()}
        results = {name: r for part in self._ask(orders).values() for name, r in part.items()}
        return {name: results[name] for name in arguments}

    def machines(self) -> list[Machine]:
        if unknown := [actor for actor in range(self.actors.count) if actor not in self._machines]:
            answers = self._ask(dict.fromkeys(unknown, ("machines",)))
            self._machines |= {actor: machine for actor, (machine,) in answers.items()}
        counts = Counter(self._machines.values())
        return [machine._replace(processes=actors) for machine, actors in counts.items()]

    def spaces_on(self, machine: str) -> list[str]:
        return [
            name for name, actor in self.owners.items() if self._machines[actor].name == machine
        ]

    def discard(self, name: str) -> None:
        self._ask({self.owners[name]: ("discard", name)})
        self._backups.erase(name)
        self.census.forget(name)
        del self.owners[name]

    def configure(self, settings: dict[str, Any]) -> None:
        self._changed_settings |= settings
        self._ask_all("configure", settings)

    def record(self) -> None:
        self._recorded = self._recorded or []

    def drain(self) -> list[Record]:
        if not self._recorded:
            return []
        records, self._recorded = self._recorded, []
        return records

    def freeze(self) -> Frozen:
        token, owners = next(self._tokens), dict(self.owners)
        lots = list(self.census.lots(_MESSAGE_BYTES))

        def engines() -> Iterator[Iterable[Array]]:
            for lot in lots:
                held: dict[str, bytes] = {}
                for actor in {owners[name] for name in lot}:
                    held |= self._held(actor, token, [n for n in lot if owners[n] == actor])
                yield from ([np.frombuffer(held[name], np.uint8)] for name in lot)

        weakref.finalize(engines, self._released.append, token)
        self._ask_all("hold", token)
        return engines

    def restore(self, engines: Mapping[str, Array], overrides: dict[str, Any]) -> None:
        places = self._places({name: len(data) for name, data in engines.items()})
        shares: dict[int, dict[str, list[bytes]]] = {}
        size = 0
        for left, (name, data) in zip(reversed(range(len(engines))), engines.items(), strict=True):
            shares.setdefault(places[name], {})[name] = [data.tobytes()]
            size += len(data)
            if size >= _MESSAGE_BYTES or not left:
                self._ask({actor: ("take_in", own, overrides) for actor, own in shares.items()})
                shares, size = {}, 0

    def close(self) -> None:
        self._failure = "These spaces are closed, and their actors have ended."
        if self._process == os.getpid():
            self.actors.stop()
            self._backups.close()

    def _run_on(self, name: str, function: Callable[[Engine, A], R], argument: A) -> R:
        with self._lock():
            if name not in self.owners:
                raise InputError(f"The space {name!r} was dropped.")
            return self.each(function, {name: argument}, {})[name]

    def _places(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Each new space, largest first, goes to the actor that holds least."""
        loads, places = [0] * self.actors.count, {}
        for name, actor in self.owners.items() if sizes else ():
            loads[actor] += self.census.facts[name].items + _NEW_SPACE_ITEMS
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            places[name] = loads.index(min(loads))
            loads[places[name]] += sizes[name] + _NEW_SPACE_ITEMS
        return places

    def _held(self, actor: int, token: int, names: list[str]) -> dict[str, bytes]:
        """Without the lock, so that a checkpoint is written while the spaces go on."""
        held, error, _ = self._reply(self._send(actor, [("held", token, names)]))
        if held is None:
            raise error or ShardLostError("An actor was lost while its spaces were saved.")
        return cast(dict[str, bytes], held)

    def _ask_all(self, *order: Any) -> None:
        self._ask(dict.fromkeys(range(self.actors.count), order))

    def _ask(self, orders: Mapping[int, Order]) -> dict[int, Any]:
        if self._process != os.getpid():
            raise StreamClusterError(
                "Spaces with shards cannot be used after a fork. Make or load them in the process "
                "that uses them."
            )
        if self._failure is not None:
            raise ShardLostError(self._failure)
        while self._released:
            release = ("release", self._released.popleft())
            for actor in range(self.actors.count):
                self._send(actor, [release])
        messages = {actor: _message([order]) for actor, order in orders.items()}
        try:
            with signals_deferred():
                sent = {actor: self.actors.send(actor, data) for actor, data in messages.items()}
                answers = {a: self._answer(a, sent[a], messages[a]) for a in sent}
        except BaseException as error:  # Some actors may have made their changes, and others not.
            self._failure = f"A change of these spaces was cut short ({error}). Load a checkpoint."
            self.actors.stop()
            raise
        for _, raised in answers.values():
            if raised is not None:
                raise raised
        return {actor: result for actor, (result, _) in answers.items()}

    def _answer(self, actor: int, sent: Any, message: bytes) -> tuple[Any, Exception | None]:
        for rebuilds in count():
            try:
                if rebuilds:
                    self._rebuild(actor)
                    sent = self.actors.send(actor, message)
                return self._taken_in(actor, sent)
            except ShardLostError:
                if rebuilds == _REBUILDS:
                    raise
                _log.warning("Actor %d was lost. Rebuilding its spaces on a new one.", actor)
        raise AssertionError

    def _rebuild(self, actor: int) -> None:
        self.actors.replace(actor)
        self._machines.pop(actor, None)
        self._taken_in(actor, self._send(actor, [("configure", self._changed_settings)]))
        for lot in list(self.census.lots(_MESSAGE_BYTES)):
            backups = {n: self._backups.entries(n) for n in lot if self.owners[n] == actor}
            _, error = self._taken_in(actor, self._send(actor, [("take_in", backups, {})]))
            if error is not None:
                raise error

    def _send(self, actor: int, orders: list[Order]) -> Any:
        return self.actors.send(actor, _message(orders))

    def _reply(self, sent: Any) -> tuple[Any, Exception | None, list[Report]]:
        result, error, reports = pickle.loads(self.actors.wait([sent])[0])
        return result, error, reports

    def _taken_in(self, actor: int, sent: Any) -> tuple[Any, Exception | None]:
        result, error, reports = self._reply(sent)
        for name, facts, changes, whole, additions in reports:
            self.owners[name] = actor
            self.census.note(name, facts)
            if whole is not None:
                self._backups.erase(name)
            for entry in additions if whole is None else [whole]:
                self._backups.add(name, entry)
            if changes and self._recorded is not None:
                self._recorded.append((name, changes))
        return result, error


def _message(orders: list[Order]) -> bytes:
    return pickle.dumps(orders, pickle.HIGHEST_PROTOCOL)
