"""An engine's lock, and all that connectors and the command line may ask of it besides its calls.

Every change passes through here, so none is left unrecorded and none leaves a stale snapshot.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from stream_cluster.base.errors import InputError, StreamClusterError
from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import Update
from stream_cluster.base.settings import EMBEDDED, Settings
from stream_cluster.base.types import Floats, ItemId
from stream_cluster.clusters.refresh import Drawing
from stream_cluster.compute.arrays import where
from stream_cluster.compute.workers import serial_blas
from stream_cluster.engine.capture import Capture, restore
from stream_cluster.engine.checks import checked_ids, checked_rows
from stream_cluster.engine.core import Change, Core, Operation
from stream_cluster.engine.recording import joined, packed, unpacked
from stream_cluster.engine.safety import FairLock, signals_deferred
from stream_cluster.engine.snapshot import Snapshot
from stream_cluster.neighbors.exact import nearest_distances
from stream_cluster.window import IdKind

_FIXED_BY_DATA = ("metric", *EMBEDDED)
_RECALL_SAMPLE = 64
_ROUNDING = 1 + 1e-4


class Internal:
    def __init__(self, core: Core) -> None:
        self.lock = FairLock()
        self._recorded: list[bytes] | None = None
        self.start(core)

    def start(self, core: Core) -> None:
        self.core, self._process = core, os.getpid()
        self._snapshot: Snapshot | None = None
        self._closed = False
        self._unmet: str | None = None  # Why the settings last given cannot take effect.

    def close(self) -> None:
        with self.lock():
            self._closed, self._snapshot = True, None  # A snapshot keeps shards alive.
            if not self._shards_are_inherited:
                self.core.close()

    @contextmanager
    def reading(self) -> Iterator[Core]:
        with self.lock():
            self.core.check_sound()
            if self._shards_are_inherited:
                raise StreamClusterError(
                    "An engine with shards cannot be used after a fork. Make or load it in the "
                    "process that uses it."
                )
            yield self.core

    @contextmanager
    def changing(self) -> Iterator[Core]:
        with self.reading() as core:
            if self._closed:
                raise StreamClusterError("This engine is closed. Load a checkpoint to go on.")
            if self._unmet is not None:
                raise InputError(self._unmet)
            yield core

    def change(self, operation: Operation, drawing: Drawing | None = None) -> Update:
        """Call it within `changing`, where the operation was checked."""
        with signals_deferred():
            self._snapshot = None
            return self.core.change(operation, drawing, self._note)

    def ingest(
        self, X: Any, ids: Any, timestamps: Any, metadata: Any, clock: float | None = None
    ) -> Update:
        """The engine's clock does not move forward past `clock`."""
        with self.changing() as core:
            rows = checked_rows(core, X, ids, timestamps, metadata)
            return self.change(Operation(rows=rows, clock_limit=clock))

    def poll(self) -> Update | None:
        """Land a redraw or refresh that has finished in the background."""
        with self.changing() as core:
            return self.change(Operation()) if core.has_result else None

    def settle(self) -> Update | None:
        """At the end of a stream: wait for the redraw that may be running, and land it."""
        with self.changing() as core:
            core.wait_for_redraw()
            return self.poll()

    def reconfigure(self, settings: Settings) -> None:
        """Items that a smaller window or age leaves out expire with the next change."""
        with self.lock(), signals_deferred():
            core, self._unmet = self.core, None
            if self._closed or settings == core.settings:
                return
            for name in _FIXED_BY_DATA if core.sequence else ():
                if getattr(settings, name) != getattr(core.settings, name):
                    way = (
                        "save and load with it" if name in EMBEDDED else "call fit to start afresh"
                    )
                    self._unmet = (
                        f"{name} cannot change once the engine holds data. Set it back to "
                        f"{getattr(core.settings, name)!r}, or {way}."
                    )
                    return
            if core.sequence and settings.index == core.settings.index:
                core.reconfigure(settings)
                self._snapshot = None
            else:
                self.start(restore(*self.capture({}).in_memory(), asdict(settings))[0])
                core.close()

    def snapshot(self) -> Snapshot:
        with self.reading() as core:
            if self._snapshot is None:
                self._snapshot = Snapshot(core)
            return self._snapshot

    def capture(self, extra: dict[str, Any]) -> Capture:
        with self.reading() as core:
            return Capture(core, extra)

    def record(self) -> None:
        """From now on, keep every change until it is drained."""
        self._recorded = self._recorded or []

    def drain(self) -> bytes:
        """Every change since the last drain; empty if there was none."""
        with self.lock():
            changes, self._recorded = self._recorded, []
        return joined(changes) if changes else b""

    def replay(self, data: bytes) -> list[Update]:
        """Make the changes that another engine drained, without deciding anything."""
        with self.changing() as core, signals_deferred():
            self._snapshot = None
            batches = groupby(unpacked(data), lambda change: change.sequence)
            return [core.replay(list(pieces)) for _, pieces in batches]

    @property
    def dimension(self) -> int | None:
        return self.core.window.dimension

    @property
    def id_kind(self) -> IdKind | None:
        return self.core.window.id_kind

    @property
    def clock(self) -> float | None:
        return self.core.window.clock

    @property
    def cluster_count(self) -> int:
        return len(self.core.partition.sizes)

    def stored(self, ids: Any) -> dict[ItemId, tuple[Floats, Any, float | None]]:
        """The vector, metadata and time of those of these items that are in the window."""
        with self.reading() as core:
            items, rows = core.window.items, core.window.find(checked_ids(core, ids))
            rows = rows[rows >= 0]
            vectors = core.live.graph.space.take(items.slots[rows])
            times = [None if math.isnan(time) else time for time in items.times[rows].tolist()]
            metadata = map(unpack_metadata, items.metadata[rows])
            found = zip(vectors, metadata, times, strict=True)
            return dict(zip(items.ids[rows].tolist(), found, strict=True))

    def sampled_recall(self) -> float:
        """The share of a few random points whose first neighbour an exact search confirms."""
        with self.reading() as core:
            live, ranks = core.live, core.window.points.oldest_copy
            if live.size < 2:
                return 1.0
            rng, held = np.random.default_rng(core.sequence), where(ranks >= 0)
            rows = rng.choice(len(held), min(_RECALL_SAMPLE, live.size), replace=False)
            slots, space = held[rows], live.graph.space
            found = live.distances[slots, 0]
            if core.settings.shards is not None:  # Each searches its own vectors.
                nearest = space.scan(space.take(slots), slots, ranks).lists.distances[:, 0]
                return float(np.mean(found <= nearest * _ROUNDING))
            stored = space.freeze(held)
        with serial_blas():  # It reads every vector, so not under the lock.
            nearest = nearest_distances(stored.take, len(held), rows.astype(np.int32), live.metric)
        return float(np.mean(found <= nearest * _ROUNDING))

    @property
    def _shards_are_inherited(self) -> bool:
        return self.core.settings.shards is not None and self._process != os.getpid()

    def _note(self, change: Change) -> None:
        if self._recorded is not None:
            self._recorded.append(packed(change))
