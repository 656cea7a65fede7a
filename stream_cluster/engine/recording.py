"""The service's door to an engine: record its changes, replay them, capture its state."""

import math
import os
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from stream_cluster.base.conversions import objects
from stream_cluster.base.errors import CheckpointError
from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import Update
from stream_cluster.base.types import Array, Floats, ItemId
from stream_cluster.clusters.history import event_from, event_record
from stream_cluster.clusters.partition import Decisions
from stream_cluster.compute.arrays import where
from stream_cluster.engine.capture import Capture, restore
from stream_cluster.engine.core import Operation, Step
from stream_cluster.engine.engine import Engine
from stream_cluster.state.checkpoint import read_checkpoint
from stream_cluster.window import IdKind, Rows

FORMAT = 1
_RECALL_SAMPLE = 64


class Recorder:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._steps: list[bytes] = []
        engine._on_step = lambda step: self._steps.append(_packed(step))

    @staticmethod
    def load(path: str | os.PathLike[str], **runtime: Any) -> tuple[Engine, dict[str, Any]]:
        """`runtime` may hold only settings that a replay does not depend on."""
        core, extra = restore(*read_checkpoint(Path(path)), runtime)
        return Engine._around(core), extra

    def drain(self) -> bytes:
        """Every change since the last drain; empty if there was none."""
        steps, self._steps = self._steps, []
        return msgpack.packb([FORMAT, steps]) if steps else b""

    def replay(self, data: bytes) -> list[Update]:
        version, steps = msgpack.unpackb(data) if data else (FORMAT, [])
        if version > FORMAT:
            raise CheckpointError(
                f"These changes have format {version}, and this release reads up to {FORMAT}. "
                "Upgrade stream-cluster to replay them."
            )
        updates = []
        with self.engine._using(changing=True) as core:
            for step in map(_unpacked, steps):
                if step.sequence != core.sequence + 1:
                    raise CheckpointError(
                        f"Change {step.sequence} cannot follow change {core.sequence}: the journal "
                        "and the checkpoint do not belong together."
                    )
                updates.append(core.replay(step))
        return updates

    def capture(self, extra: dict[str, Any]) -> Capture:
        with self.engine._using() as core:
            return Capture(core, extra)

    def ingest(
        self, X: Any, ids: Any, timestamps: Any, metadata: Any, clock: float | None = None
    ) -> Update:
        """`clock` stands in for the newest time in the batch; -inf leaves the clock alone."""
        with self.engine._using(changing=True) as core:
            operation = self.engine._arrival(core, X, ids, timestamps, metadata)
            if clock is not None:
                held = clock if math.isfinite(clock) else None
                operation = Operation(rows=operation.rows, clock=held)
            return self.engine._change(core, operation)

    def poll(self) -> Update | None:
        """Land a background refresh that has finished."""
        with self.engine._using() as core:
            if core.settings.refresh_every is None or not core.decider.schedule.finished:
                return None
            return self.engine._change(core, Operation())

    @property
    def dimension(self) -> int | None:
        return self.engine._core.window.dimension

    @property
    def id_kind(self) -> IdKind | None:
        return self.engine._core.window.id_kind

    @property
    def clock(self) -> float | None:
        return self.engine._core.window.clock

    @property
    def cluster_count(self) -> int:
        return len(self.engine._core.partition.sizes)

    def stored(self, ids: Any) -> dict[ItemId, tuple[Floats, Any, float | None]]:
        """The vector, metadata and time of those of these items that are in the window."""
        with self.engine._using() as core:
            items, rows = core.window.items, core.window.find(self.engine._known_ids(core, ids))
            rows = rows[rows >= 0]
            vectors = core.live.graph.space.take(items.slots[rows])
            times = [None if math.isnan(time) else time for time in items.times[rows].tolist()]
            metadata = map(unpack_metadata, items.metadata[rows])
            found = zip(vectors, metadata, times, strict=True)
            return dict(zip(items.ids[rows].tolist(), found, strict=True))

    def sampled_recall(self) -> float:
        """The share of a few random points whose first neighbour an exact search confirms."""
        with self.engine._using() as core:
            live, ranks = core.live, core.window.points.oldest_copy
            if live.size < 2:
                return 1.0
            rng, space = np.random.default_rng(core.sequence), live.graph.space
            slots = rng.choice(where(ranks >= 0), min(_RECALL_SAMPLE, live.size), replace=False)
            nearest = space.scan(space.take(slots), slots, ranks).lists.distances[:, 0]
            return float(np.mean(live.distances[slots, 0] <= nearest * (1 + 1e-4)))


def _pack_array(array: Array | None) -> Any:
    if array is None:
        return None
    if array.dtype == object:
        return {"values": array.tolist()}
    little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return {"dtype": little.dtype.str, "shape": array.shape, "data": little.tobytes()}


def _unpack_array(record: Any) -> Any:
    if record is None:
        return None
    if "values" in record:
        return objects(record["values"])
    stored = np.frombuffer(record["data"], record["dtype"]).reshape(record["shape"])
    return stored.astype(stored.dtype.newbyteorder("="))


_ROW_ARRAYS = ("ids", "vectors", "times", "metadata")
_DECIDED_ARRAYS = ("groups", "labels", "unstored_labels", "novelty")
_DECIDED_VALUES = ("next_id", "smallest", "typical_distance")


def _packed(step: Step) -> bytes:
    operation, decisions = step.operation, step.decisions
    rows = operation.rows and {
        "id_kind": operation.rows.id_kind,
        **{name: _pack_array(getattr(operation.rows, name)) for name in _ROW_ARRAYS},
    }
    record = {
        "sequence": step.sequence,
        "rows": rows,
        "removals": _pack_array(operation.removals),
        "clock": operation.clock,
        "correction": operation.correction,
        "keys": _pack_array(step.keys),
        "events": [event_record(event) for event in decisions.events],
        **{name: _pack_array(getattr(decisions, name)) for name in _DECIDED_ARRAYS},
        **{name: getattr(decisions, name) for name in _DECIDED_VALUES},
    }
    return bytes(msgpack.packb(record))


def _unpacked(data: bytes) -> Step:
    record = msgpack.unpackb(data, strict_map_key=False)
    rows = record["rows"] and Rows(
        id_kind=record["rows"]["id_kind"],
        **{name: _unpack_array(record["rows"][name]) for name in _ROW_ARRAYS},
    )
    operation = Operation(
        rows=rows,
        removals=_unpack_array(record["removals"]),
        clock=record["clock"],
        correction=record["correction"],
    )
    keys = _unpack_array(record["keys"])
    decisions = Decisions(
        slots=np.empty(len(keys), np.int32),  # Looked up once the window has taken the rows in.
        events=tuple(map(event_from, record["events"])),
        **{name: _unpack_array(record[name]) for name in _DECIDED_ARRAYS},
        **{name: record[name] for name in _DECIDED_VALUES},
    )
    return Step(record["sequence"], operation, decisions, keys)
