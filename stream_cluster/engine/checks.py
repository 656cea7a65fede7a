"""Check a call's input against the engine as it is, before anything changes."""

import reprlib
from numbers import Integral
from typing import Any

import numpy as np

from stream_cluster.base import inputs
from stream_cluster.base.errors import InputError
from stream_cluster.base.results import read_only
from stream_cluster.base.types import Array
from stream_cluster.engine.core import Core
from stream_cluster.window import IdKind, Rows

_ID_KINDS = {"auto": "automatic", "int": "integers", "str": "strings"}


def checked_rows(core: Core, X: Any, ids: Any, timestamps: Any, metadata: Any) -> Rows | None:
    """None for an empty batch."""
    window = core.window
    vectors = inputs.as_vectors(X, core.settings.metric, window.dimension)
    count = len(vectors)
    kind: IdKind = "auto"
    if ids is None:
        ids = np.arange(window.items_seen, window.items_seen + count, dtype=np.int64)
    else:
        ids = inputs.as_ids(ids, count)
        kind = "str" if ids.dtype == object else "int"
    times = None if timestamps is None else inputs.as_times(timestamps, count)
    metadata = None if metadata is None else inputs.as_metadata(metadata, count)
    if count == 0:
        return None
    if window.id_kind not in (None, kind):
        raise InputError(
            f"This engine's ids are {_ID_KINDS[window.id_kind or kind]}, but from row 0 this "
            f"batch's are {_ID_KINDS[kind]}. Give ids the same way in every batch."
        )
    if times is None and core.settings.max_age is not None:
        raise InputError("max_age needs a time for every row. Pass timestamps=.")
    return Rows(ids=read_only(ids), id_kind=kind, vectors=vectors, times=times, metadata=metadata)


def checked_ids(core: Core, ids: Any) -> Array:
    """Ids to look up, refused if they are not of the engine's kind."""
    given, kind = inputs.as_ids(ids, None), core.window.id_kind
    if len(given) and kind is not None and (kind == "str") != (given.dtype == object):
        raise InputError(
            f"This engine's ids are {_ID_KINDS['str' if kind == 'str' else 'int']}, but "
            f"{given.tolist()[0]!r} is not. Give ids as they were ingested."
        )
    return given


def checked_topic(core: Core, given: Any) -> int:
    """The id that a live cluster or theme goes by."""
    if isinstance(given, Integral) and not isinstance(given, bool):
        if (cluster := core.partition.resolve(int(given))) >= 0:
            return cluster
        if core.partition.is_theme(int(given)):
            return int(given)
    raise InputError(
        f"{reprlib.repr(given)} is not the id of a live cluster or theme. "
        "Take ids from snapshot().clusters."
    )


def checked_columns(X: Any, known: Array | None) -> Array | None:
    """Vectors are read by position, so the same columns in another order would be misread."""
    names = inputs.column_names(X)
    if names is None:
        return None
    if known is not None and names != known.tolist() and sorted(names) == sorted(known):
        raise InputError(
            "X has the columns of the first batch in another order. Select them as "
            "X[list(engine.feature_names_in_)]."
        )
    return np.array(names, object)
