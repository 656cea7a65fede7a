"""The public face of spaces. A batch is checked whole, and only then divided among them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from stream_cluster.base import inputs
from stream_cluster.base.conversions import objects
from stream_cluster.base.errors import InputError, ShardLostError
from stream_cluster.base.results import Update, read_only
from stream_cluster.base.space_names import MAX_ITEMS, MAX_SPACES, SpaceName, space_name
from stream_cluster.base.types import Array
from stream_cluster.engine.checks import checked_columns
from stream_cluster.engine.core import Operation
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.pieces import combined
from stream_cluster.engine.safety import signals_deferred
from stream_cluster.engine.spaces.limits import LIMITS
from stream_cluster.engine.spaces.many import ManyEngines
from stream_cluster.engine.spaces.packing import holds_spaces
from stream_cluster.engine.spaces.snapshot import SpacesSnapshot
from stream_cluster.engine.spaces.weights import batch_weight
from stream_cluster.state.checkpoint import read_checkpoint
from stream_cluster.state.folder import load_newest
from stream_cluster.window import IdKind, Rows

_ID_KINDS = {"auto": "automatic", "int": "integers", "str": "strings"}


class Spaces(Mapping[str, Engine]):
    """An engine per tenant, by name. Nothing crosses spaces. Safe to call from several threads.

    Args:
        max_spaces: A batch that would start more spaces than this is refused.
        max_items: Past this many items in all, the largest spaces' oldest items expire.
        max_memory: The same, in bytes or as text such as "4GB". By default, about half of the
            memory of the machine or container.
        settings: Any of `Engine`'s, for each space. `shards` places whole spaces on Ray actors.
    """

    def __init__(
        self,
        *,
        max_spaces: int = MAX_SPACES,
        max_items: int = MAX_ITEMS,
        max_memory: int | str | None = None,
        **settings: Any,
    ) -> None:
        self.internal = ManyEngines(
            max_spaces=max_spaces, max_items=max_items, max_memory=max_memory, **settings
        )
        self._columns: Array | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Open a checkpoint, or a service's state folder. `settings` replace the saved ones."""

        meta, arrays = load_newest(path, read_checkpoint)
        if not holds_spaces(meta):
            raise InputError(f"{path} holds one engine, not spaces. Use Engine.load.")
        spaces = cls()
        spaces.internal = ManyEngines.restored(meta, arrays, settings)
        try:
            spaces.internal.check_room()
        except BaseException:
            spaces.close()
            raise
        if "columns" in meta["extra"]:
            spaces._columns = objects(meta["extra"]["columns"])
        return spaces

    def ingest(
        self, X: Any, *, spaces: Any, ids: Any = None, timestamps: Any = None, metadata: Any = None
    ) -> dict[Any, Update]:
        """Add a batch. `spaces` names each row's space, or one for all of them.

        Returns an update for each space that changed, with its rows in the batch's order.
        """
        engines = self.internal
        with engines.lock():
            columns = checked_columns(X, self._columns)
            vectors = inputs.as_vectors(X, engines.settings.metric, None)
            count = len(vectors)
            places, as_given = _divided(spaces, count)
            batch = Rows(
                ids=np.zeros(count, np.int64) if ids is None else inputs.as_ids(ids, count),
                id_kind="auto",
                vectors=vectors,
                times=None if timestamps is None else inputs.as_times(timestamps, count),
                metadata=None if metadata is None else inputs.as_metadata(metadata, count),
            )
            if ids is not None:
                batch = replace(batch, id_kind="str" if batch.ids.dtype == object else "int")
            self._check(batch, places)
            parts = {name: self._part(batch, name, rows) for name, rows in places.items()}
            with signals_deferred():
                updates = engines.each(_ingest, parts)
                for name, evicted in engines.evict().items():
                    own = updates.get(name)
                    updates[name] = evicted if own is None else combined([own, evicted])
            if self._columns is None and count:
                self._columns = columns
            return {as_given.get(name, name): update for name, update in updates.items()}

    def drop(self, space: str | int) -> Update:
        """Erase a space. The update removes its items and ends its clusters."""
        return self.internal.drop(_name_or_none(space) or str(space))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one checkpoint of every space, atomically. Other threads go on meanwhile."""
        extra = {} if self._columns is None else {"columns": self._columns.tolist()}
        try:
            self.internal.capture(extra).write(path)
        except ShardLostError:  # A new capture rebuilds the actor.
            self.internal.capture(extra).write(path)

    def snapshot(self) -> SpacesSnapshot:
        """Every space as it is now, for one export of them all."""
        return self.internal.snapshot()

    @property
    def sequence(self) -> int:
        """It grows with every change of any space."""
        return self.internal.sequence

    @property
    def n_items_seen_(self) -> int:
        return self.internal.n_items_seen_

    def get_params(self) -> dict[str, Any]:
        return self.internal.get_params()

    def set_params(self, **settings: Any) -> Self:
        """Change the limits, or settings of every space, present and future."""
        with self.internal.lock():
            if "max_memory" in settings:
                self.internal.check_room(settings)
            self.internal.set_params(**settings)
        return self

    def close(self) -> None:
        """Stop refreshes and release the actors. Closed spaces take no more changes."""
        self.internal.close()

    def __getitem__(self, space: str | int) -> Engine:
        engine = self.internal.get(_name_or_none(space))
        if engine is None:
            raise KeyError(space)
        return engine

    def __iter__(self) -> Iterator[str]:
        return iter(cast(list[str], self.internal.names()))

    def __len__(self) -> int:
        return len(self.internal)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("Spaces cannot be pickled or copied. Use save and Spaces.load.")

    def __repr__(self) -> str:
        defaults = LIMITS | (Engine.__init__.__kwdefaults__ or {})
        chosen = [f"{k}={v!r}" for k, v in self.get_params().items() if v != defaults[k]]
        held = f"{len(self):,} spaces, {self.internal.item_count:,} items"
        return f"<Spaces({', '.join(chosen)}): {held}>"

    def _check(self, batch: Rows, places: dict[SpaceName, Array]) -> None:
        engines, width, new = self.internal, batch.vectors.shape[1], 0
        if (weight := batch_weight(batch)) > engines.limits.memory:
            raise InputError(
                f"This batch would take {weight / 1e6:,.0f} MB, and all spaces may take "
                f"{engines.limits.memory / 1e6:,.0f} MB. Send it in parts, or raise max_memory. "
                "Nothing was changed."
            )
        for name, rows in places.items():
            facts = engines.facts(name)
            is_new = name not in engines
            if batch.times is None and (engines.settings.max_age if is_new else facts.needs_times):
                raise InputError("max_age needs a time for every row. Pass timestamps=.")
            if is_new:
                new += 1
                fault = engines.refusal(new)
            elif facts.dimension != width:
                fault = (
                    f"it has {width} dimensions, but the items of the space {name!r} have "
                    f"{facts.dimension}; use the original embedding model, or drop the space"
                )
            else:
                fault = _id_kind_fault(name, facts.id_kind or batch.id_kind, batch.id_kind)
            if fault:
                raise InputError(f"Row {rows[0]} was refused: {fault}. Nothing was changed.")

    def _part(self, batch: Rows, name: SpaceName, rows: Array) -> Rows:
        part = batch.part(cast(slice, rows))
        if batch.id_kind == "auto":
            part.ids[:] = self.internal.facts(name).items_seen + np.arange(len(rows))
        read_only(part.ids)
        return part


def _ingest(engine: Engine, rows: Rows) -> Update:
    with engine.internal.changing():
        return engine.internal.change(Operation(rows=rows))


def _id_kind_fault(name: SpaceName, held: IdKind, given: IdKind) -> str | None:
    if held == given:
        return None
    return (
        f"the ids of the space {name!r} are {_ID_KINDS[held]}, but this batch's are "
        f"{_ID_KINDS[given]}; give ids the same way in every batch"
    )


def _name_or_none(space: Any) -> str | None:
    try:
        return space_name(space)
    except InputError:
        return None


def _divided(spaces: Any, count: int) -> tuple[dict[SpaceName, Array], dict[SpaceName, Any]]:
    """Each space's rows, and its name as the caller wrote it."""
    if isinstance(spaces, str | bytes) or not isinstance(spaces, Iterable):
        spaces = [spaces] * count
    column = inputs._as_column("spaces", spaces, count)
    if column.dtype.kind == "f" and np.isnan(column).any():  # A null among integers.
        raise InputError(f"Row {np.isnan(column).argmax()} was refused: it has no space.")
    rows: dict[SpaceName, list[int]] = {}
    as_given: dict[SpaceName, Any] = {}
    for row, value in enumerate(column.tolist()):
        try:
            name = value if type(value) is str and value in rows else space_name(value)
        except InputError as fault:
            raise InputError(f"Row {row} was refused: {fault}. Nothing was changed.") from None
        if name not in rows:
            rows[name], as_given[name] = [], value
        rows[name].append(row)
    return {name: np.array(own) for name, own in rows.items()}, as_given
