"""Cluster a live stream of embeddings, with no k to choose and ids that stay put."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stream_cluster.base.errors import (
    CheckpointError,
    ContradictionError,
    InputError,
    RefreshError,
    ShardLostError,
    StreamClusterError,
)

if TYPE_CHECKING:
    from stream_cluster.base.results import (
        Cluster,
        Event,
        Exemplar,
        Explanation,
        Lesson,
        Matches,
        Quote,
        Reassignment,
        Update,
    )
    from stream_cluster.engine.engine import Engine
    from stream_cluster.engine.schedule import ExportSchedule
    from stream_cluster.engine.snapshot import Snapshot
    from stream_cluster.engine.spaces.spaces import Spaces

__all__ = [
    "CheckpointError",
    "Cluster",
    "ContradictionError",
    "Engine",
    "Event",
    "Exemplar",
    "Explanation",
    "ExportSchedule",
    "InputError",
    "Lesson",
    "Matches",
    "Quote",
    "Reassignment",
    "RefreshError",
    "ShardLostError",
    "Snapshot",
    "Spaces",
    "StreamClusterError",
    "Update",
]

_MODULES = {
    "Engine": "engine.engine",
    "ExportSchedule": "engine.schedule",
    "Snapshot": "engine.snapshot",
    "Spaces": "engine.spaces.spaces",
}


def __getattr__(name: str) -> Any:
    # On first use, so that the command line can print its help without loading numba.
    if name not in __all__:
        raise AttributeError(f"module 'stream_cluster' has no attribute {name!r}")
    return getattr(import_module(f"stream_cluster.{_MODULES.get(name, 'base.results')}"), name)


def __dir__() -> list[str]:
    return __all__
