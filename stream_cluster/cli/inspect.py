"""`stream-cluster inspect`: what a checkpoint, a state folder or an export holds."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

_SERVICE_FACTS = ("name", "generation", "batch", "model", "offsets")


def inspect(
    source: Annotated[
        Path,
        typer.Argument(help="A checkpoint, a state folder (even one in use) or an export."),
    ],
    top: Annotated[
        int, typer.Option(help="List this many of the largest clusters.", min=0, metavar="N")
    ] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Verify a checkpoint, state folder or export, and show what it holds."""
    from stream_cluster.report.printing import cluster_lines, printable
    from stream_cluster.state.export import find_export

    exported = find_export(source)
    facts, clusters = _checkpoint(source) if exported is None else _export(exported)
    if as_json:
        largest = sorted(clusters, key=lambda cluster: (-cluster.size, cluster.id))[:top]
        facts["largest"] = [
            {"id": one.id, "size": one.size, "exemplars": [item.id for item in one.exemplars]}
            for one in largest
        ]
        typer.echo(json.dumps(facts, indent=2))
        return
    service = facts.pop("service", None) or {}
    for name, value in (facts | _service_lines(service)).items():
        if value is not None:
            typer.echo(f"{name.replace('_', ' ').capitalize():<20}{printable(_spelled(value))}")
    if lines := cluster_lines(clusters, top):
        typer.echo("\n".join(["", *lines]))


def _service_lines(service: dict[str, Any]) -> dict[str, Any]:
    # The generation is a name, which people will search their messages for: no separators.
    return {
        f"service {name}": str(value) if name == "generation" else value
        for name, value in service.items()
    }


def _checkpoint(source: Path) -> tuple[dict[str, Any], Any]:
    import numpy as np

    from stream_cluster.cli.saved import open_saved

    saved = open_saved(source)
    snapshot, service = saved.snapshot, saved.service
    times = snapshot.timestamps
    facts = {
        "checkpoint": str(saved.checkpoint),
        "written": _moment((service or {}).get("written_at")),
        "bytes": saved.bytes,
        "sequence": snapshot.sequence,
        "items": len(snapshot.ids),
        "items_seen": saved.items_seen,
        "clusters": len(snapshot.clusters),
        "unclustered": int((snapshot.labels < 0).sum()),
        "dimension": snapshot.dimension,
        "oldest_item": None if times is None else _moment(np.nanmin(times)),
        "newest_item": None if times is None else _moment(np.nanmax(times)),
        "settings": saved.settings,
        "service": service and {name: service.get(name) for name in _SERVICE_FACTS},
    }
    return facts, snapshot.clusters


def _export(folder: Path) -> tuple[dict[str, Any], Any]:
    from stream_cluster.report.contents import exported_clusters
    from stream_cluster.state.export import read_manifest

    manifest = read_manifest(folder)
    names = ("format", "sequence", "items", "clusters", "unclustered", "dimension", "metric")
    facts = {
        "export": str(folder),
        "written": manifest["created"],
        "bytes": sum(table["bytes"] for table in manifest["tables"].values()),
        **{name: manifest[name] for name in (*names, "vectors")},
    }
    return facts, exported_clusters(folder, manifest)


def _moment(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items() if item is not None)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
