"""The engines of some spaces, in this process."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from stream_cluster.base.errors import InputError
from stream_cluster.base.results import Update
from stream_cluster.base.settings import EMBEDDED, Settings
from stream_cluster.base.types import Array
from stream_cluster.compute.background import Background
from stream_cluster.compute.workers import serial_blas
from stream_cluster.engine.capture import restore
from stream_cluster.engine.core import Core, Operation
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.internal import Internal
from stream_cluster.engine.safety import FairLock, signals_deferred
from stream_cluster.engine.spaces.census import Census, Facts
from stream_cluster.engine.spaces.machine import Machine, this_machine
from stream_cluster.engine.spaces.packing import packed, unpacked
from stream_cluster.engine.spaces.weights import Scale, kept_events

A = TypeVar("A")
R = TypeVar("R")

Record = tuple[str, bytes]  # A space, and changes that its engine drained.
Frozen = Callable[[], Iterable[Iterable[Array]]]


class Start(NamedTuple):
    """Where a new space's counts begin. Those of a name that returns go on where they ended."""

    next_id: int = 0
    sequence: int = 0


class Host(Protocol):
    """Where engines live. The caller holds the lock that the host was given."""

    census: Census

    def engine(self, name: str) -> Engine: ...

    def each(
        self,
        function: Callable[[Engine, A], R],
        arguments: Mapping[str, A],
        starts: Mapping[str, Start],
    ) -> dict[str, R]:
        """`starts` has the spaces that are new."""

    def machines(self) -> list[Machine]: ...

    def spaces_on(self, machine: str) -> list[str]: ...

    def discard(self, name: str) -> None: ...

    def configure(self, settings: dict[str, Any]) -> None:
        """Change the settings of spaces yet to start."""

    def record(self) -> None: ...

    def drain(self) -> list[Record]: ...

    def freeze(self) -> Frozen:
        """Every engine as it is now, to be packed later in the census's order."""

    def restore(self, engines: Mapping[str, Array], overrides: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


def check_changeable(before: Settings, after: Settings) -> None:
    for name in ("metric", *EMBEDDED):
        if getattr(after, name) != getattr(before, name):
            raise InputError(f"{name} cannot change once spaces are made or loaded.")


class _Member(Internal):
    """Tells its host of every change, also of one made through `spaces[name]`."""

    def __init__(self, core: Core, name: str, host: "LocalHost") -> None:
        super().__init__(core)
        self.lock, self._name, self._host = host.lock, name, host
        self.scale = Scale(core)

    def close(self) -> None:
        """A space ends only with a drop or with all the others: a closed one would block them."""

    def end(self) -> None:
        super().close()

    def reconfigure(self, settings: Settings) -> None:
        check_changeable(self.core.settings, settings)
        with self.lock():
            super().reconfigure(settings)
            self.report()

    def report(self, replayed: bytes = b"") -> None:
        self._host.changed(self._name, Facts.of(self.core, self.scale.weigh(self.core)), replayed)

    def rebuild(self) -> None:
        """Give back the slack, by loading the space afresh."""
        history, settings = self.core.memory.history, asdict(self.core.settings)
        self.core.memory.history = replace(
            history, events=history.events[-kept_events(self.core) :]
        )
        stored = self.capture({}).in_memory()
        self.core.close()
        self.start(Core(self.core.settings))  # Else it would be in memory three times.
        try:
            self.start(restore(*stored, settings)[0])
        except BaseException:
            self.end()
            raise
        self.core.workers.close()
        self.scale = Scale(self.core)
        self.report()

    @contextmanager
    def reading(self) -> Iterator[Core]:
        with super().reading() as core:
            try:
                yield core
            finally:
                core.workers.close()  # So that an idle space holds no thread.

    def change(self, operation: Operation, *arguments: Any, **named: Any) -> Update:
        update = super().change(operation, *arguments, **named)
        self.scale.add(operation.rows)
        self.report()
        if self.core.background:
            self._host.pace_refreshes(self.core)
        return update

    def replay(self, data: bytes) -> list[Update]:
        with self.lock():
            updates = super().replay(data)
            self.scale.add_at_most(len(data))
            self.report(data)
            return updates


def rebuild(engine: Engine, _: None) -> None:
    cast(_Member, engine.internal).rebuild()


def measure(engine: Engine) -> None:
    member = cast(_Member, engine.internal)
    member.scale.measure(member.core)
    member.report()


class LocalHost:
    def __init__(self, settings: Settings, lock: FairLock) -> None:
        self.census, self.lock = Census(), lock
        self._settings = asdict(settings)
        self._engines: dict[str, Engine] = {}
        self._undrained: dict[str, None] | None = None  # None while nothing is recorded.
        self._refreshes: list[Background[Any]] = []
        self._machine = this_machine()

    def engine(self, name: str) -> Engine:
        return self._engines[name]

    def each(
        self,
        function: Callable[[Engine, A], R],
        arguments: Mapping[str, A],
        starts: Mapping[str, Start],
    ) -> dict[str, R]:
        with signals_deferred(), serial_blas():
            return {
                name: function(self._engines[name], argument)
                if name in self._engines
                else self._start(name, starts[name], function, argument)
                for name, argument in arguments.items()
            }

    def machines(self) -> list[Machine]:
        return [self._machine]

    def spaces_on(self, machine: str) -> list[str]:
        return list(self.census.facts)

    def changed(self, name: str, facts: Facts, replayed: bytes = b"") -> None:
        self.census.note(name, facts)
        if self._undrained is not None:
            self._undrained[name] = None

    def pace_refreshes(self, core: Core) -> None:
        """A refresh or redraw is a thread, so a change waits while `n_jobs` others run."""
        known = dict.fromkeys([*self._refreshes, *core.background])
        self._refreshes = [work for work in known if work.is_running]
        if len(self._refreshes) > core.workers.count:
            self._refreshes[0].wait()

    def discard(self, name: str) -> None:
        internal = cast(_Member, self._engines.pop(name).internal)
        self.census.forget(name)
        if self._undrained is not None:
            self._undrained.pop(name, None)
        internal.end()
        internal.drain()
        internal.start(Core(internal.core.settings))  # A caller may still hold the engine.
        internal.end()

    def configure(self, settings: dict[str, Any]) -> None:
        self._settings |= settings

    def record(self) -> None:
        self._undrained = self._undrained or {}
        for engine in self._engines.values():
            engine.internal.record()

    def drain(self) -> list[Record]:
        if not self._undrained:
            return []
        names, self._undrained = self._undrained, {}
        return [(name, data) for name in names if (data := self._engines[name].internal.drain())]

    def freeze(self) -> Frozen:
        captures = [self._engines[name].internal.capture({}) for name in self.census.facts]
        return lambda: map(packed, captures)

    def restore(self, engines: Mapping[str, Array], overrides: dict[str, Any]) -> None:
        with serial_blas():
            for name, data in engines.items():
                core, _ = restore(*unpacked(data), overrides)
                core.workers.close()
                self._adopt(name, Engine(**asdict(core.settings)), core).report()

    def close(self) -> None:
        for engine in self._engines.values():
            cast(_Member, engine.internal).end()

    def _start(self, name: str, start: Start, function: Callable[[Engine, A], R], argument: A) -> R:
        engine = Engine(**self._settings)
        core = engine.internal.core
        core.partition.next_id, core.sequence = start
        self._adopt(name, engine, core)
        try:
            return function(engine, argument)
        finally:
            if engine.internal.dimension is None:  # A space appears only with its first item.
                self.discard(name)

    def _adopt(self, name: str, engine: Engine, core: Core) -> _Member:
        engine._internal = member = _Member(core, name, self)
        if self._undrained is not None:
            engine.internal.record()
        self._engines[name] = engine
        return member
