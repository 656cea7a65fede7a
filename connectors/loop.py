"""The step that files, Kafka and HTTP share: a batch per space in, an outcome per space out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.base.results import Update
from stream_cluster.base.space_names import SpaceName
from stream_cluster.base.types import Array, ItemId
from stream_cluster.connectors.corrections import Correction
from stream_cluster.engine.engine import Engine
from stream_cluster.engine.spaces.engines import Engines


@dataclass(kw_only=True)
class Batch:
    """What the engine is to do next. A source subclasses it to tell its sink more."""

    vectors: Array | None = None  # None: no rows.
    ids: Array | Sequence[ItemId] | None = None
    timestamps: Array | Sequence[float] | None = None
    metadata: Sequence[Any] | None = None
    removals: Sequence[ItemId] = ()  # Applied after the rows.
    corrections: Sequence[Correction] = ()  # Applied after the removals.
    drop: bool = False  # Last, erase the whole space.
    clock: float | None = None  # The engine's clock does not move forward past it.


_PLAIN_FIELDS = [each.name for each in fields(Batch)]


@dataclass
class Outcome:
    """What the engine made of a batch."""

    arrivals: Update | None = None  # For the rows; also the first of `updates`.
    updates: list[Update] = field(default_factory=list)
    refusals: dict[int, str] = field(default_factory=dict)  # By position in `corrections`.


def apply(engines: Engines, batches: Mapping[SpaceName, Batch]) -> dict[SpaceName, Outcome]:
    """An outcome for each batch, and for other spaces that lost items to a limit or refreshed."""
    with engines.lock():
        engines.check_room()  # They may have been loaded here, or their actors moved.
        work = {
            space: _plain(batch)
            for space, batch in batches.items()
            if space in engines or batch.vectors is not None
        }
        outcomes = engines.each(_apply, work)
        for space, batch in batches.items():
            if space not in work:
                positions, reason = range(len(batch.corrections)), f"There is no space {space!r}."
                outcomes[space] = Outcome(refusals=dict.fromkeys(positions, reason))
            elif batch.drop and space in engines:
                outcomes[space].updates.append(engines.drop(space))
        for later in (engines.poll(but=work), engines.evict()):
            for space, update in later.items():
                outcomes.setdefault(space, Outcome()).updates.append(update)
        return outcomes


def is_redrawing(engines: Engines) -> bool:
    """Whether a redraw has yet to land. Once it has finished, any `apply` lands it."""
    with engines.lock():
        drawing = [space for space in engines.names() if engines.facts(space).is_drawing]
        return any(engines.each(_is_redrawing, dict.fromkeys(drawing)).values())


def _is_redrawing(engine: Engine, _: None) -> bool:
    return engine.internal.core.is_redrawing


def _plain(batch: Batch) -> Batch:
    """Without what a source added for its sink, which an actor need not be sent."""
    return Batch(**{name: getattr(batch, name) for name in _PLAIN_FIELDS})


def _apply(engine: Engine, batch: Batch) -> Outcome:
    outcome = Outcome()
    if batch.vectors is not None:
        outcome.arrivals = engine.internal.ingest(
            batch.vectors, batch.ids, batch.timestamps, batch.metadata, clock=batch.clock
        )
        outcome.updates.append(outcome.arrivals)
    elif (refreshed := engine.internal.poll()) is not None:
        outcome.updates.append(refreshed)
    if len(batch.removals):
        outcome.updates.append(engine.remove(batch.removals))
    for position, correction in enumerate(batch.corrections):
        try:
            outcome.updates.append(correction.apply(engine))
        except InputError as refusal:
            outcome.refusals[position] = str(refusal)
    return outcome
