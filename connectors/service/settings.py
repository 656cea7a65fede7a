"""What an operator tells a service."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceSettings:
    name: str
    engine: dict[str, Any]  # Engine's keywords.
    model: str | None = None
    dimension: int | None = None
    spaced: bool = False
    keep_shape: bool = False

    batch_size: int = 1000
    max_time_ahead: float = 86_400.0

    state_dir: Path | None = None
    checkpoint_seconds: float = 300.0
    checkpoint_items: int | None = None
    new_generation: bool = False

    export_dir: Path | None = None
    export: dict[str, Any] = field(default_factory=dict)  # ExportSchedule's keywords.

    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = None
