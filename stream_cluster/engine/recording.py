"""Recorded changes as bytes, for a journal, and back."""

from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np

from stream_cluster.base.conversions import objects, with_tuples
from stream_cluster.base.errors import CheckpointError
from stream_cluster.base.types import Array
from stream_cluster.clusters.history import event_from, event_record
from stream_cluster.clusters.partition import Decisions
from stream_cluster.engine.core import Change, Operation
from stream_cluster.window import Rows, Tick

FORMAT = 2


def joined(changes: list[bytes]) -> bytes:
    return bytes(msgpack.packb([FORMAT, changes]))


def unpacked(data: bytes) -> Iterator[Change]:
    version, changes = msgpack.unpackb(data) if data else (FORMAT, [])
    if version > FORMAT:
        raise CheckpointError(
            f"These changes have format {version}, and this release reads up to {FORMAT}. "
            "Upgrade stream-cluster to replay them."
        )
    return map(_unpack_change, changes)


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
# Fields of `Decisions` that are empty by default, and stored only when they are not. Each holds
# plain values, and comes back with tuples for lists.
_DECIDED_EXTRAS = ("themes", "lessons", "undrawn", "keywords", "sources")


def packed(change: Change) -> bytes:
    operation, decisions = change.operation, change.decisions
    rows = operation.rows and {
        "id_kind": operation.rows.id_kind,
        **{name: _pack_array(getattr(operation.rows, name)) for name in _ROW_ARRAYS},
    }
    record = {
        "sequence": change.sequence,
        "rows": rows,
        "removals": _pack_array(operation.removals),
        **({"evicts": True} if operation.evicts else {}),
        "clock": operation.tick.time,
        "clock_back": operation.tick.back,
        "advanced": operation.tick.advanced,
        "drops_strays": operation.tick.drops_strays,
        "correction": operation.correction,
        "keys": _pack_array(change.keys),
        "events": [event_record(event) for event in decisions.events],
        **{name: _pack_array(getattr(decisions, name)) for name in _DECIDED_ARRAYS},
        **{name: getattr(decisions, name) for name in _DECIDED_VALUES},
        **{name: value for name in _DECIDED_EXTRAS if (value := getattr(decisions, name))},
    }
    return bytes(msgpack.packb(record))


def _unpack_change(data: bytes) -> Change:
    record = msgpack.unpackb(data, strict_map_key=False)
    rows = record["rows"] and Rows(
        id_kind=record["rows"]["id_kind"],
        **{name: _unpack_array(record["rows"][name]) for name in _ROW_ARRAYS},
    )
    operation = Operation(
        rows=rows,
        removals=_unpack_array(record["removals"]),
        evicts=record.get("evicts", False),
        tick=Tick(  # Format 1 has only the time.
            record["clock"],
            back=record.get("clock_back", False),
            advanced=record.get("advanced", False),
            drops_strays=record.get("drops_strays", False),
        ),
        correction=record["correction"],
    )
    keys = _unpack_array(record["keys"])
    decisions = Decisions(
        slots=np.empty(len(keys), np.int32),  # Looked up once the window has taken the rows in.
        events=tuple(map(event_from, record["events"])),
        **{name: _unpack_array(record[name]) for name in _DECIDED_ARRAYS},
        **{name: record[name] for name in _DECIDED_VALUES},
        **{name: with_tuples(record[name]) for name in _DECIDED_EXTRAS if name in record},
    )
    return Change(record["sequence"], operation, decisions, keys)
