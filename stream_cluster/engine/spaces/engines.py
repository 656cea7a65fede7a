"""One interface to a stream's engines, with spaces or without, for connectors and commands.

Without spaces there is one space, `None`, and what is recorded and saved is its engine's own.
"""

import os
from collections.abc import Callable, Container, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from stream_cluster.base.errors import InputError
from stream_cluster.base.results import Update
from stream_cluster.base.space_names import SpaceName
from stream_cluster.engine.capture import restore
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.safety import FairLock
from stream_cluster.engine.schedule import Watched
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.engine.spaces.census import Facts
from stream_cluster.engine.spaces.host import A, R
from stream_cluster.engine.spaces.limits import LIMITS
from stream_cluster.engine.spaces.many import ManyEngines
from stream_cluster.engine.spaces.packing import holds_spaces
from stream_cluster.state.checkpoint import read_checkpoint


class Captured(Protocol):
    def write(self, path: str | os.PathLike[str]) -> None: ...


class Engines(Watched, Protocol):
    spaced: bool
    lock: FairLock  # That of every space's engine too.

    def names(self) -> list[SpaceName]: ...

    def __len__(self) -> int: ...

    def __contains__(self, space: object) -> bool: ...

    def get(self, space: SpaceName) -> Engine | None:
        """For a space on an actor, a stand-in that forwards each call."""

    def facts(self, space: SpaceName) -> Facts:
        """Never asks an actor. An unknown space has those of an empty engine."""

    @property
    def item_count(self) -> int: ...

    @property
    def cluster_count(self) -> int: ...

    def refusal(self, new_spaces: int) -> str | None:
        """The reason to give an item if this many more spaces are too many."""

    def check_room(self, settings: Mapping[str, Any] = {}) -> None:
        """Raise InputError if the memory limit, or that in `settings`, would wipe the spaces."""

    def each(
        self, function: Callable[[Engine, A], R], arguments: Mapping[SpaceName, A]
    ) -> dict[SpaceName, R]:
        """Call a module's function where each engine lives. A new space stays if it gets rows."""

    def poll(self, but: Container[SpaceName]) -> dict[SpaceName, Update]:
        """Land the redraws and refreshes that have finished, in all spaces but these."""

    def evict(self) -> dict[SpaceName, Update]:
        """Expire the oldest items of the largest spaces, if they are past a limit."""

    def drop(self, space: SpaceName) -> Update:
        """Erase a space. The update removes its items and ends its clusters."""

    def get_params(self) -> dict[str, Any]: ...

    def set_params(self, **settings: Any) -> None: ...

    def record(self) -> None:
        """From now on, keep every change and drop until it is drained."""

    def drain(self) -> bytes: ...

    def replay(self, data: bytes) -> list[tuple[SpaceName, Update]]: ...

    def capture(self, extra: dict[str, Any]) -> Captured: ...

    def close(self) -> None: ...


def new_engines(spaced: bool, **settings: Any) -> Engines:
    return ManyEngines(**settings) if spaced else OneEngine(Engine(**_without_limits(settings)))


def load_engines(
    checkpoint: Path, *, only: Container[SpaceName] | None = None, **settings: Any
) -> tuple[Engines, dict[str, Any]]:
    """Whichever kind one checkpoint holds, and the `extra` that it was captured with.

    `only` leaves all other spaces on the disk.
    """
    meta, arrays = read_checkpoint(checkpoint)
    if holds_spaces(meta):
        return ManyEngines.restored(meta, arrays, settings, only), meta["extra"]
    core, extra = restore(meta, arrays, _without_limits(settings))
    engine = Engine(**asdict(core.settings))
    engine.internal.start(core)
    return OneEngine(engine), extra


def _without_limits(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in LIMITS}


class OneEngine:
    spaced = False

    def __init__(self, engine: Engine) -> None:
        self.engine, self.lock = engine, engine.internal.lock

    def names(self) -> list[SpaceName]:
        return [None]

    def __len__(self) -> int:
        return 1

    def __contains__(self, space: object) -> bool:
        return space is None

    def get(self, space: SpaceName) -> Engine | None:
        return self.engine if space is None else None

    def facts(self, space: SpaceName) -> Facts:
        return Facts.of(self.engine.internal.core) if space is None else Facts()

    @property
    def item_count(self) -> int:
        return self.facts(None).items

    @property
    def cluster_count(self) -> int:
        return self.facts(None).clusters

    @property
    def sequence(self) -> int:
        return self.engine.sequence

    @property
    def n_items_seen_(self) -> int:
        return self.engine.n_items_seen_

    def snapshot(self) -> Snapshot:
        return self.engine.snapshot()

    def refusal(self, new_spaces: int) -> str | None:
        return "it names a space, but this stream has none" if new_spaces else None

    def check_room(self, settings: Mapping[str, Any] = {}) -> None:
        """Only its window limits one engine."""

    def each(
        self, function: Callable[[Engine, A], R], arguments: Mapping[SpaceName, A]
    ) -> dict[SpaceName, R]:
        if fault := self.refusal(len(arguments.keys() - {None})):
            raise InputError(f"An item was refused: {fault}. Nothing was changed.")
        return {space: function(self.engine, argument) for space, argument in arguments.items()}

    def poll(self, but: Container[SpaceName]) -> dict[SpaceName, Update]:
        update = None if None in but else self.engine.internal.poll()
        return {} if update is None else {None: update}

    def evict(self) -> dict[SpaceName, Update]:
        return {}

    def drop(self, space: SpaceName) -> Update:
        raise InputError("This stream has no spaces to drop: it runs without --space-field.")

    def get_params(self) -> dict[str, Any]:
        return self.engine.get_params()

    def set_params(self, **settings: Any) -> None:
        self.engine.set_params(**_without_limits(settings))

    def record(self) -> None:
        self.engine.internal.record()

    def drain(self) -> bytes:
        return self.engine.internal.drain()

    def replay(self, data: bytes) -> list[tuple[SpaceName, Update]]:
        return [(None, update) for update in self.engine.internal.replay(data)]

    def capture(self, extra: dict[str, Any]) -> Captured:
        return self.engine.internal.capture(extra)

    def close(self) -> None:
        self.engine.close()
