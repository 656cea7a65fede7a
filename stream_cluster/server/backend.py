"""What the API needs of a service, with Kafka or without."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.decoding import Item, Layout
from stream_cluster.connectors.decoding.embedding import Embedder
from stream_cluster.connectors.service.committed import Committed, SendCorrection
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.engine.engine import Engine
from stream_cluster.server.errors import not_found

A = TypeVar("A")
R = TypeVar("R")


@dataclass(kw_only=True)
class Write:
    """One request's items, or its correction. `done` gives the reply once it is on the disk."""

    items: list[Item] = field(default_factory=list)
    correction: bytes | None = None  # As the corrections topic would carry it.
    done: Future[dict[str, Any]] = field(default_factory=Future)


@dataclass(frozen=True, kw_only=True)
class Backend:
    committed: Committed
    monitor: Monitor
    layout: Layout
    embedder: Embedder | None = None
    submit: Callable[[Write], None] | None = None  # Without Kafka.
    send_correction: SendCorrection | None = None  # With it.

    def with_engine(
        self, space: SpaceName, look: Callable[[Engine], R], *, urgent: bool = False
    ) -> R:
        """`look` runs here, and the engine may change between its calls."""

        def in_state(state: ServiceState) -> R:
            if (engine := state.engines.get(space)) is None:
                raise no_space(space)
            return look(engine)

        return self.committed.read(in_state, urgent=urgent)

    def at_engine(
        self, space: SpaceName, look: Callable[[Engine, A], R], argument: A, *, urgent: bool = True
    ) -> R:
        """`look`, a module's function, runs under the lock where the engine lives."""

        def in_state(state: ServiceState) -> R:
            engines = state.engines
            with engines.lock():
                if space not in engines:
                    raise no_space(space)
                return engines.each(look, {space: argument})[space]

        return self.committed.read(in_state, urgent=urgent)


def no_space(space: SpaceName) -> Exception:
    return not_found(f"There is no space {space!r}: it has had no item, or was dropped.")
