"""A stream with spaces: their limits, and what is recorded and saved of them together."""

import logging
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from typing import Any, Self, cast

import msgpack
from xxhash import xxh3_64_intdigest

from stream_cluster.base.errors import CheckpointError, InputError, StreamClusterError
from stream_cluster.base.results import Update
from stream_cluster.base.settings import EMBEDDED, Settings
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import Array
from stream_cluster.engine.core import Operation
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.pieces import combined
from stream_cluster.engine.safety import FairLock, signals_deferred
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.engine.spaces.census import NO_FACTS, Facts
from stream_cluster.engine.spaces.host import (
    A,
    Host,
    LocalHost,
    R,
    Start,
    check_changeable,
    measure,
    rebuild,
)
from stream_cluster.engine.spaces.limits import LIMITS, Limits, checked_limits
from stream_cluster.engine.spaces.packing import SpacesCapture, stored_engines
from stream_cluster.engine.spaces.snapshot import SpacesSnapshot
from stream_cluster.engine.spaces.weights import oldest_beyond

_JOURNAL_FORMAT = 1
_BYTES_AT_ONCE = 32 << 20  # Of whole spaces that an actor sends back.

_log = logging.getLogger("stream_cluster")


class ManyEngines:
    """See `Engines`, which says what each call does."""

    spaced = True

    def __init__(self, **given: Any) -> None:
        self.lock = FairLock()
        self._given = LIMITS | Engine().get_params() | given
        self.settings = _checked(self._given)
        self._host = _new_host(self.settings, self.lock)
        self.limits = Limits(self._host, self._given)
        self._journal: list[tuple[str, bytes | None]] | None = None  # None for changes: a drop.
        self._dropped: dict[int, Start] = {}  # By a hash of the name.
        self._dropped_changes = 0  # The sum of their sequences.
        self._limits_reached: set[str] = set()
        self._closed = False

    @classmethod
    def restored(
        cls,
        meta: dict[str, Any],
        arrays: Mapping[str, Array],
        overrides: dict[str, Any],
        only: Container[SpaceName] | None = None,
    ) -> Self:
        stored = stored_engines(meta, arrays)
        stored = {name: data for name, data in stored.items() if only is None or name in only}
        if "metric" in overrides:
            raise InputError("A checkpoint's metric cannot be changed; start new spaces.")
        engines = cls(**meta["settings"] | EMBEDDED | overrides)
        engines._dropped = {hashed: Start(*start) for hashed, *start in meta["dropped"]}
        engines._dropped_changes = sum(start.sequence for start in engines._dropped.values())
        try:
            engines.limits.check_fits(meta["weight"] if only is None else 0)
            engines._host.restore(stored, engines._engine_settings(overrides))
        except BaseException:
            engines.close()
            raise
        return engines

    def names(self) -> list[SpaceName]:
        with self.lock():
            return list(self._host.census.facts)

    def __len__(self) -> int:
        return len(self._host.census.facts)

    def __contains__(self, space: object) -> bool:
        return space in self._host.census.facts

    def get(self, space: SpaceName) -> Engine | None:
        with self.lock():
            return self._host.engine(cast(str, space)) if space in self else None

    def facts(self, space: SpaceName) -> Facts:
        return self._host.census.facts.get(cast(str, space), NO_FACTS)

    @property
    def item_count(self) -> int:
        return self._host.census.items

    @property
    def cluster_count(self) -> int:
        return self._host.census.clusters

    @property
    def sequence(self) -> int:
        return self._host.census.sequence + self._dropped_changes

    @property
    def n_items_seen_(self) -> int:
        return self._host.census.items_seen

    def snapshot(self) -> SpacesSnapshot:
        with self.lock():
            snapshots: dict[str, Snapshot] = {}
            for lot in list(self._host.census.lots(_BYTES_AT_ONCE)):
                snapshots |= self._host.each(_snapshot, dict.fromkeys(lot), {})
            return SpacesSnapshot(snapshots, self.sequence)

    def refusal(self, new_spaces: int) -> str | None:
        with self.lock():
            return self.limits.refusal(new_spaces)

    def check_room(self, settings: Mapping[str, Any] = {}) -> None:
        with self.lock():
            limits = self.limits
            if settings.get("max_memory", self._given["max_memory"]) != self._given["max_memory"]:
                limits = Limits(self._host, {**self._given, **settings})
            limits.check_room()

    def each(
        self, function: Callable[[Engine, A], R], arguments: Mapping[SpaceName, A]
    ) -> dict[SpaceName, R]:
        with self._changing():
            if fault := self.refusal(sum(name not in self for name in arguments)):
                raise InputError(f"An item was refused: {fault}. Nothing was changed.")
            return self._each(function, arguments)

    def poll(self, but: Container[SpaceName]) -> dict[SpaceName, Update]:
        with self._changing():
            names = [name for name in self._host.census.drawing if name not in but]
            polled = self._each(_poll, dict.fromkeys(names))
            return {name: update for name, update in polled.items() if update is not None}

    def evict(self) -> dict[SpaceName, Update]:
        with self._changing():
            updates = self._evict("max_items", _keep_count, self.limits.most_items())
            for name, update in self._evict(
                "max_memory", _keep_weight, self.limits.most_weight()
            ).items():
                updates[name] = combined([updates[name], update]) if name in updates else update
            self._free_slack()
            return updates

    def drop(self, space: SpaceName) -> Update:
        with self._changing(), signals_deferred():
            if space is None or space not in self:
                raise InputError(f"There is no space {space!r}: it never came, or was dropped.")
            update = self._drop(space)
            if self._journal is not None:
                self._journal.append((space, None))
            return update

    def get_params(self) -> dict[str, Any]:
        return dict(self._given)

    def set_params(self, **given: Any) -> None:
        with self._changing():
            settings = _checked(self._given | given)
            check_changeable(self.settings, settings)
            self._given, self.settings = self._given | given, settings
            self.limits = Limits(self._host, self._given)
            changed = self._engine_settings(given)
            self._host.configure(changed)
            for lot in list(self._host.census.lots(_BYTES_AT_ONCE)) if changed else ():
                self._each(_set_params, dict.fromkeys(lot, changed))

    def record(self) -> None:
        with self.lock():
            self._journal = self._journal or []
            self._host.record()

    def drain(self) -> bytes:
        with self.lock():
            if self._journal is None:
                return b""
            records, self._journal = [*self._journal, *self._host.drain()], []
        return msgpack.packb({"format": _JOURNAL_FORMAT, "spaces": records}) if records else b""

    def replay(self, data: bytes) -> list[tuple[SpaceName, Update]]:
        updates: list[tuple[SpaceName, Update]] = []
        with self._changing(), signals_deferred():
            for is_drop, records in groupby(_records(data), lambda record: record[1] is None):
                if is_drop:
                    updates += [(name, self._drop(name)) for name, _ in records]
                    continue
                changes: dict[str, list[bytes]] = {}
                for name, recorded in records:
                    changes.setdefault(name, []).append(recorded)
                for space, made in self._each(_replay, changes).items():
                    updates += [(space, update) for update in made]
            self.limits.check_fits(self._host.census.needed)
            self._free_slack()
        return updates

    def capture(self, extra: dict[str, Any]) -> SpacesCapture:
        with self.lock():
            settings = {k: v for k, v in asdict(self.settings).items() if k not in EMBEDDED}
            meta = {
                "settings": settings | self.limits.values,
                "spaces": self.names(),
                "dropped": [(hashed, *start) for hashed, start in self._dropped.items()],
                "weight": self._host.census.needed,
                "extra": extra,
            }
            return SpacesCapture(meta, self._host.freeze())

    def close(self) -> None:
        with self.lock():
            self._closed = True
            self._host.close()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self.lock():
            if self._closed:
                raise StreamClusterError("These spaces are closed. Load a checkpoint to go on.")
            yield

    def _each(
        self, function: Callable[[Engine, A], R], arguments: Mapping[Any, A]
    ) -> dict[SpaceName, R]:
        if not arguments:
            return {}
        new = [name for name in arguments if name not in self]
        starts = {name: self._dropped.get(_hashed(name), Start()) for name in new}
        try:
            return cast(dict[SpaceName, R], self._host.each(function, arguments, starts))
        finally:
            for name in filter(self.__contains__, new):
                self._dropped_changes -= self._dropped.pop(_hashed(name), Start()).sequence

    def _evict(
        self, limit: str, keep: Callable[[Engine, int], Update | None], most: dict[str, int]
    ) -> dict[SpaceName, Update]:
        if most and limit not in self._limits_reached:
            self._limits_reached.add(limit)
            held = f"{self.limits.values[limit]:,} items" if limit == "max_items" else None
            _log.warning(
                "The spaces hold over %s in all, so from now on the largest lose their oldest "
                "items. To keep them, raise %s (--%s).",
                *(held or f"{self.limits.memory / 1e6:,.0f} MB", limit, limit.replace("_", "-")),
            )
        return {name: update for name, update in self._each(keep, most).items() if update}

    def _free_slack(self) -> None:
        self._each(rebuild, dict.fromkeys(self.limits.to_rebuild()))

    def _drop(self, name: str) -> Update:
        if self._journal is not None:
            self._journal += self._host.drain()
        update = self._each(_remove_all, {name: None})[name]
        self._host.drain()  # The journal has the drop, and needs no list of what it removed.
        # Should the name come back, readers must not take its new clusters or changes for old ones.
        self._dropped[_hashed(name)] = Start(self.facts(name).next_id, update.sequence)
        self._dropped_changes += update.sequence
        self._host.discard(name)
        return update

    def _engine_settings(self, names: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in asdict(self.settings).items() if k in names and k not in EMBEDDED}


def _new_host(settings: Settings, lock: FairLock) -> Host:
    if settings.shards is None:
        return LocalHost(settings, lock)
    from stream_cluster.engine.spaces.remote import RemoteHost

    return RemoteHost(settings, lock)


def _checked(given: dict[str, Any]) -> Settings:
    known = [*(Engine.__init__.__kwdefaults__ or {}), *LIMITS]
    for name in given.keys() - set(known):
        raise InputError(f"Spaces has no setting {name!r}; it has {', '.join(known)}.")
    checked_limits(given)
    return Settings.checked(given)


def _hashed(name: str) -> int:
    return xxh3_64_intdigest(name.encode())


def _records(data: bytes) -> list[Any]:
    stored = msgpack.unpackb(data) if data else {"format": _JOURNAL_FORMAT, "spaces": []}
    if not isinstance(stored, dict):
        raise CheckpointError("These changes were made without spaces, and cannot be replayed.")
    if stored["format"] > _JOURNAL_FORMAT:
        raise CheckpointError(
            f"These changes have spaces format {stored['format']}, and this release reads up to "
            f"{_JOURNAL_FORMAT}. Upgrade stream-cluster to replay them."
        )
    return list(stored["spaces"])


def _set_params(engine: Engine, settings: dict[str, Any]) -> None:
    engine.set_params(**settings)


def _snapshot(engine: Engine, _: None) -> Snapshot:
    with engine.internal.reading() as core:
        return Snapshot(core)  # Not the engine's own, which it would keep until its next change.


def _poll(engine: Engine, _: None) -> Update | None:
    return engine.internal.poll()


def _replay(engine: Engine, changes: list[bytes]) -> list[Update]:
    return [update for data in changes for update in engine.internal.replay(data)]


def _remove_all(engine: Engine, _: None) -> Update:
    items = engine.internal.core.window.items
    return engine.remove(items.ids[items.rows()])


def _keep_count(engine: Engine, count: int) -> Update:
    return _expire_oldest(engine, len(engine.internal.core.window.items) - count)


def _keep_weight(engine: Engine, weight: int) -> Update | None:
    count = oldest_beyond(engine.internal.core, weight)
    update = _expire_oldest(engine, count) if count else None
    measure(engine)
    return update


def _expire_oldest(engine: Engine, count: int) -> Update:
    with engine.internal.changing() as core:
        items = core.window.items
        oldest = items.ids[items.rows()[:count]]
        return engine.internal.change(Operation(removals=oldest, evicts=True))
