"""What runs on a Ray actor: a host that reports all that the driver needs to rebuild it."""

import pickle
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.settings import Settings
from stream_cluster.engine.capture import Capture
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.safety import FairLock
from stream_cluster.engine.spaces.census import Facts
from stream_cluster.engine.spaces.host import LocalHost, Start
from stream_cluster.engine.spaces.packing import packed

# A backup starts afresh once its changes are this many times the space, so it follows the window.
_BACKUP_GROWTH = 2
_LEAST_BACKUP_BYTES = 1 << 18


class Report(NamedTuple):
    name: str
    facts: Facts
    changes: bytes  # For the journal.
    whole: bytes | None  # The packed engine, to replace its backup.
    additions: list[bytes]  # Otherwise, the changes to add to its backup.


class SpaceActor(LocalHost):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, FairLock())
        self.record()
        self._backups: dict[str, tuple[Settings, int]] = {}  # With the bytes added since.
        self._touched: dict[str, list[bytes]] = {}  # With the changes that were replayed.
        self._frozen: dict[int, dict[str, Capture]] = {}

    def run(self, message: bytes) -> bytes:
        """The last order's result, or the error that ended them, and the spaces' reports."""
        result = error = None
        try:
            for method, *arguments in pickle.loads(message):
                result = getattr(self, method)(*arguments)
        except Exception as raised:
            error = raised
        changes, touched, self._touched = dict(self.drain()), self._touched, {}
        reports = [
            self._report(name, replayed, changes.get(name, b""))
            for name, replayed in touched.items()
            if name in self.census.facts
        ]
        return pickle.dumps((result, error, reports), pickle.HIGHEST_PROTOCOL)

    def each(
        self,
        function: Callable[[Engine, Any], Any],
        arguments: Mapping[str, Any],
        starts: Mapping[str, Start],
    ) -> dict[str, Any]:
        self._touched |= {name: [] for name in arguments}
        return super().each(function, arguments, starts)

    def changed(self, name: str, facts: Facts, replayed: bytes = b"") -> None:
        super().changed(name, facts)
        if replayed:
            self._touched[name].append(replayed)

    def discard(self, name: str) -> None:
        super().discard(name)
        self._backups.pop(name, None)

    def take_in(self, backups: Mapping[str, list[bytes]], overrides: dict[str, Any]) -> None:
        for name, (whole, *additions) in backups.items():
            self._touched[name] = []
            self.restore({name: np.frombuffer(whole, np.uint8)}, overrides)
            for changes in additions:
                self.engine(name).internal.replay(changes)

    def hold(self, token: int) -> None:
        self._frozen[token] = {name: self._capture(name) for name in self.census.facts}

    def held(self, token: int, names: list[str]) -> dict[str, bytes] | None:
        """None if this actor has replaced the one that held them."""
        if token not in self._frozen:
            return None
        return {name: _joined(self._frozen[token][name]) for name in names}

    def release(self, token: int) -> None:
        self._frozen.pop(token, None)

    def _capture(self, name: str) -> Capture:
        return self.engine(name).internal.capture({})

    def _report(self, name: str, replayed: list[bytes], changes: bytes) -> Report:
        facts, settings = self.census.facts[name], self.engine(name).internal.core.settings
        additions = [*replayed, changes] if changes else replayed
        backed_up, added = self._backups.get(name, (None, 0))
        added += sum(map(len, additions))
        if backed_up is settings and added <= _BACKUP_GROWTH * facts.size + _LEAST_BACKUP_BYTES:
            self._backups[name] = settings, added
            return Report(name, facts, changes, None, additions)
        self._backups[name] = settings, 0
        return Report(name, facts, changes, _joined(self._capture(name)), [])


def _joined(capture: Capture) -> bytes:
    return b"".join(part.data for part in packed(capture))
