"""Flags for a long-running service, wherever its items come from."""

import math
from pathlib import Path
from typing import Any, Literal

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli.config_file import apply_config
from stream_cluster.cli.flags import Group, flag, source_of, spelled
from stream_cluster.cli.options import Clustering, Records, SpaceLimits

_EXPORT_SECONDS = 300.0


class Recovery(Group, section="Recovery"):
    state_dir: Path | None = flag(
        None, "Keep checkpoints here. For run, a cache: Kafka has the state.", "DIR"
    )
    checkpoint_seconds: float = flag(300.0, "Checkpoint this often.", "SECONDS")
    checkpoint_items: int | None = flag(
        None,
        "And after this many items.",
        "N",
        min=1,
        show_default="a window's worth, at least 100000",
    )
    new_generation: bool = flag(
        False,
        "Drop all clusters and ids, and go on from the committed offsets. Pass it once.",
        envvar=None,  # Left set, a variable would drop the state at every start.
    )


class Scaling(Group, section="Scaling out"):
    shards: int | None = flag(
        None, "Spread the vectors, or whole spaces, over N Ray actors.", "N", min=1
    )
    ray_address: str | None = flag(
        None,
        "The Ray cluster for --shards.",
        "ADDRESS",
        show_default="RAY_ADDRESS, else a Ray of its own",
    )


class Exports(Group, section="Scheduled exports"):
    export_dir: Path | None = flag(None, "Export snapshots here.", "DIR")
    export_seconds: float | None = flag(
        None, "Export this often.", "SECONDS", show_default="300, unless --export-items is given"
    )
    export_items: int | None = flag(None, "Export after this many items.", "N", min=1)
    export_keep: int = flag(3, "Keep the last K exports.", "K", min=1)
    export_format: Literal["parquet", "jsonl", "csv"] = flag("parquet", "Of the tables.")
    export_vectors: bool = flag(False, "Include the vectors.")

    def schedule_settings(self) -> dict[str, Any]:
        usual_seconds = None if self.export_items else _EXPORT_SECONDS
        return {
            "every_seconds": self.export_seconds or usual_seconds,
            "every_items": self.export_items,
            "keep": self.export_keep,
            "format": self.export_format,
            "vectors": self.export_vectors,
        }


class Operation(Group, section="Operation"):
    config: Path | None = flag(
        None,
        "A TOML file of settings. Flags and STREAM_CLUSTER_* variables override it.",
        "FILE",
        is_eager=True,
        callback=apply_config,
    )
    print_settings: bool = flag(False, "Check and print the settings, then exit.")
    metrics_port: int | None = flag(None, "Serve metrics and health.", "PORT", min=0, max=65_535)
    metrics_host: str = flag("127.0.0.1", "The address to serve them on.", "HOST")
    log_format: Literal["text", "json"] = flag("text", "Of the log on standard error.")
    log_level: Literal["debug", "info", "warning", "error"] = flag(
        "info", "debug adds the Kafka client's warnings."
    )


class Service(Group):
    records: Records
    clustering: Clustering
    limits: SpaceLimits
    recovery: Recovery
    scaling: Scaling
    exports: Exports
    operation: Operation

    def settings(self, context: typer.Context, *, spaced: bool = False) -> dict[str, Any]:
        """Check the flags, and give the service's settings that no flag gives as it is."""
        from stream_cluster.base.settings import checked
        from stream_cluster.engine.spaces.limits import checked_limits

        values = self.values()
        for name in ("checkpoint_seconds", "export_seconds"):
            check_seconds(name, values[name])
        for prefix, folder in (("checkpoint_items", "state_dir"), ("export_", "export_dir")):
            if values[folder] is not None:
                values[folder] = values[folder].expanduser()
                continue
            for name in values:
                if name.startswith(prefix) and source_of(context, name) != "DEFAULT":
                    raise InputError(
                        f"{spelled(name)} needs {spelled(folder)}, the folder to write to."
                    )
        if self.scaling.ray_address is not None and self.scaling.shards is None:
            raise InputError("--ray-address needs --shards, the number of actors to start there.")
        for name in () if spaced else self.limits.values():
            if source_of(context, name) != "DEFAULT":
                raise InputError(f"{spelled(name)} needs --space-field.")
        engine = self.clustering.engine_settings() | self.scaling.values()
        engine["text_field"] = self.records.text_field
        engine = {name: checked(name, value) for name, value in engine.items()}
        return {
            "state_dir": values["state_dir"],
            "export_dir": values["export_dir"],
            "engine": engine | (checked_limits(self.limits.values()) if spaced else {}),
            "spaced": spaced,
            "model": self.records.model_name(),
            "export": self.exports.schedule_settings(),
        }


def check_seconds(name: str, seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"{spelled(name)} is {seconds}; give a number of seconds above 0.")
