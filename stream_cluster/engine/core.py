"""One change, from its inputs to its `Update`: window, neighbours, hierarchy, clusters.

A change is made by deciding and then applying. A replay applies recorded decisions instead, and
reaches the same items, labels, aliases, corrections and next id; only the links may differ.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.errors import CheckpointError, ShardLostError, StreamClusterError
from stream_cluster.base.results import Event, Reassignment, Update, read_only
from stream_cluster.base.settings import Settings
from stream_cluster.base.types import Array, Floats, Labels
from stream_cluster.clusters.corrections import Corrections
from stream_cluster.clusters.decider import Decider
from stream_cluster.clusters.memory import Memory
from stream_cluster.clusters.partition import Decisions, Partition
from stream_cluster.clusters.refresh import Drawing
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import where
from stream_cluster.compute.background import Background
from stream_cluster.compute.workers import Workers, serial_blas, thread_count
from stream_cluster.engine.clock import Clock
from stream_cluster.engine.narrator import Narrator
from stream_cluster.engine.pieces import combined, pieces
from stream_cluster.neighbors.graph import NeighborGraph, Relinked
from stream_cluster.neighbors.links import Links
from stream_cluster.neighbors.space import LocalSpace, Space
from stream_cluster.window import Rows, Tick, Window, WindowChange

_ROWS_WORTH_THREADS = 16
_NO_TICK = Tick()


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """The checked inputs of one change."""

    rows: Rows | None = None
    removals: Array | None = None
    evicts: bool = False  # The removals expire, so lessons and keywords outlast them.
    tick: Tick = _NO_TICK  # For rows with times, the `Clock` decides it.
    clock_limit: float | None = None
    correction: dict[str, Any] | None = None
    events: tuple[Event, ...] = ()  # A person's doing. They are recorded among the decisions'.


class Change(NamedTuple):
    """A change as it is recorded. Slots differ after a load, so keys name the decided points."""

    sequence: int  # The pieces of one batch share it.
    operation: Operation
    decisions: Decisions
    keys: Array


class Core:
    """Not thread-safe: `Internal` holds the lock."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.sequence = 0
        self.typical_distance: float | None = None
        self.workers = Workers(thread_count(settings.n_jobs))
        self.window = Window(settings.window, settings.max_age)
        self.partition = Partition(self.window, settings.min_cluster_size)
        self.corrections = Corrections(self.window, self.partition)
        self.memory = Memory(self.window, self.partition)
        self._narrator = self._new_narrator()
        self.live = self._graph(1, None)  # Replaced once the dimension is known.
        self._decider: Decider | None = None
        self._clock: Clock | None = None
        self._failure: BaseException | None = None

    def new_graph(self, dimension: int) -> LiveGraph:
        return self._graph(dimension, self.settings.shards)

    def _graph(self, dimension: int, shards: int | None) -> LiveGraph:
        settings, links = self.settings, Links()
        seed, space_of = settings.random_state or 0, (dimension, settings.metric, settings.index)
        space: Space
        if shards is None:
            space = LocalSpace(*space_of, links, self.workers, seed)
        else:
            from stream_cluster.sharding import sharded_space

            space = sharded_space(shards, settings.ray_address, *space_of, links, seed)
        graph = NeighborGraph(links, space, settings.metric == "cosine", self.workers)
        return LiveGraph(self.window, graph, settings.metric)

    def _new_narrator(self) -> Narrator:
        return Narrator(self.window, self.partition, self.memory.captions, self.settings.text_field)

    @property
    def decider(self) -> Decider:
        if self._decider is None:
            self._decider = Decider(
                self.settings, self.live, self.partition, self.corrections, self.memory.history
            )
        return self._decider

    @property
    def has_result(self) -> bool:
        return self._decider is not None and self._decider.has_result

    @property
    def is_redrawing(self) -> bool:
        """Whether a redraw is running, or has yet to land."""
        redraw = None if self._decider is None else self._decider.redraw
        return redraw is not None and not redraw.is_lost

    def wait_for_redraw(self) -> None:
        if self._decider is not None and (redraw := self._decider.redraw) is not None:
            redraw.wait()

    @property
    def background(self) -> list[Background[Any]]:
        return [] if self._decider is None else self._decider.background

    def reconfigure(self, settings: Settings) -> None:
        self.workers.close()
        self.workers.count = thread_count(settings.n_jobs)
        self.window.size, self.window.max_age = settings.window, settings.max_age
        if settings.text_field != self.settings.text_field:
            self.memory.captions.keywords.clear()
        if settings.granularity != self.settings.granularity:
            self.live.unsettle()
        self.settings = settings
        self._narrator = self._new_narrator()
        self._drop_decider()

    def check_sound(self) -> None:
        if self._failure is not None:
            kind = (
                ShardLostError if isinstance(self._failure, ShardLostError) else StreamClusterError
            )
            raise kind(
                f"An earlier change was cut short by {type(self._failure).__name__}, so this "
                "engine's state cannot be trusted. Load a checkpoint or start a new engine."
            ) from self._failure

    def change(
        self, operation: Operation, drawing: Drawing | None, note: Callable[[Change], None]
    ) -> Update:
        """`note` is told each piece as it is made."""
        *earlier, last = [None] if operation.rows is None else pieces(operation.rows, self.window)
        with self._changing(operation):
            self.sequence += 1
            updates = [self._make(operation, rows, drawing, note, False) for rows in earlier]
            return combined([*updates, self._make(operation, last, drawing, note, bool(earlier))])

    def _make(
        self,
        operation: Operation,
        rows: Rows | None,
        drawing: Drawing | None,
        note: Callable[[Change], None],
        ends_pieces: bool,
    ) -> Update:
        decider, tick = self.decider, operation.tick
        if drawing is not None:
            decider.schedule.forget()
        if rows is not None and rows.times is not None:
            self._clock = self._clock or Clock(self.window)
            tick = self._clock.tick(rows.times, operation.clock_limit)
        if rows is not operation.rows or tick is not operation.tick:
            operation = replace(operation, rows=rows, tick=tick)
        change, relinked = self._take_in(operation)
        decisions = decider.decide(
            rows, change, relinked, drawing, self.typical_distance, ends_pieces
        )
        keys = self.window.points.table.keys[decisions.slots]
        if operation.events:
            decisions = replace(decisions, events=operation.events + decisions.events)
        reassignments = self.partition.apply(decisions, change.stored)
        decisions = self._narrator.described(decisions, change.stored)
        note(Change(self.sequence, operation, decisions, keys))
        return self._finish(operation, change, decisions, reassignments)

    def replay(self, batch: list[Change]) -> Update:
        """Apply the recorded pieces of one change."""
        if batch[0].sequence != self.sequence + 1:
            raise CheckpointError(
                f"Change {batch[0].sequence} cannot follow change {self.sequence}: the journal "
                "and the checkpoint do not belong together."
            )
        with self._changing(batch[0].operation):
            self._drop_decider()
            self.sequence, self._clock = self.sequence + 1, None
            return combined([self._remake(piece) for piece in batch])

    def _remake(self, recorded: Change) -> Update:
        change, _ = self._take_in(recorded.operation)
        recorded.decisions.slots[:] = self.window.points.table.find(recorded.keys)
        if (recorded.decisions.slots < 0).any():
            raise StreamClusterError(
                f"Change {recorded.sequence} names vectors that are not in the window: the "
                "journal and the checkpoint do not belong together."
            )
        reassignments = self.partition.apply(recorded.decisions, change.stored)
        return self._finish(recorded.operation, change, recorded.decisions, reassignments)

    def predict(self, vectors: Floats) -> Labels:
        if self.live.size == 0 or len(vectors) == 0:
            return np.full(len(vectors), -1, np.int64)
        with serial_blas() if len(vectors) >= _ROWS_WORTH_THREADS else nullcontext():
            return self.decider.predict(vectors)

    def close(self) -> None:
        self._drop_decider()
        self.live.graph.space.close()
        self.workers.close()

    def _drop_decider(self) -> None:
        if self._decider is not None:
            self._decider.close()
        self._decider = None

    @contextmanager
    def _changing(self, operation: Operation) -> Iterator[None]:
        rows = operation.rows
        if rows is not None and self.window.dimension is None:
            self.live, self._decider = self.new_graph(rows.vectors.shape[1]), None
        few = rows is not None and len(rows.ids) < _ROWS_WORTH_THREADS
        try:
            with nullcontext() if few else serial_blas():
                yield
        except BaseException as failure:
            self._failure = failure
            raise

    def _take_in(self, operation: Operation) -> tuple[WindowChange, Relinked]:
        rows, removals, live = operation.rows, operation.removals, self.live
        change = self.window.apply(rows, removals, operation.tick)
        if operation.evicts:
            expired, removals = np.concatenate([change.removed, change.expired]), None
            change = change._replace(removed=self.window.no_ids(), expired=expired)
        self.partition.absorb(change)
        self.memory.forget(rows, removals, change)
        self.corrections.lapse(rows, removals, change)
        if operation.correction is not None:
            self.corrections.apply(operation.correction, live)

        vectors = np.empty((0, 0), np.float32) if rows is None else rows.vectors
        if len(change.added) < len(vectors):
            vectors = vectors[change.added_rows]
        ranks = self.window.points.oldest_copy
        relinked = live.graph.apply(change.added, vectors, change.dropped, change.reweighted, ranks)
        affected = np.concatenate([change.added, change.dropped, relinked.touched])
        live.first_level.update(affected, live.graph.links.arrays, ranks)
        return change, relinked

    def _finish(
        self,
        operation: Operation,
        change: WindowChange,
        decisions: Decisions,
        reassignments: tuple[Reassignment, ...],
    ) -> Update:
        self.typical_distance = decisions.typical_distance
        self.corrections.follow(decisions)
        self.memory.remember(decisions, self.sequence)
        labels = self.partition.labels[change.row_slots]
        if len(decisions.unstored_labels):
            labels[where(change.row_slots < 0)] = decisions.unstored_labels
            labels = labels[change.winners]
        self.live.graph.space.settle()
        return Update(
            sequence=self.sequence,
            ids=read_only(self.window.no_ids() if operation.rows is None else operation.rows.ids),
            labels=read_only(labels),
            novelty=read_only(decisions.novelty),
            reassignments=reassignments,
            removed=read_only(change.removed),
            expired=read_only(change.expired),
            events=decisions.events,
        )
