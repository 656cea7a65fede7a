"""`stream-cluster inspect`: what a checkpoint, a state folder or an export holds."""

import json
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli.options import OneSpace, TextField

if TYPE_CHECKING:
    from stream_cluster.base.results import Cluster

Layers: TypeAlias = list[Sequence["Cluster"]]  # The clusters, then the themes, finest first.

_SERVICE_FACTS = ("name", "generation", "batch", "model", "offsets")


def inspect(
    source: Annotated[
        Path,
        typer.Argument(help="A checkpoint, a state folder (even one in use) or an export."),
    ],
    top: Annotated[
        int,
        typer.Option(help="List this many of the largest clusters or spaces.", min=0, metavar="N"),
    ] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    space: OneSpace = None,
    text_field: TextField = None,
) -> None:
    """Verify a checkpoint, state folder or export, and show what it holds."""
    from stream_cluster.cli.saved import SpaceNeededError
    from stream_cluster.state.export import find_export

    exported = find_export(source)
    if exported is not None and space is not None:
        raise InputError(f"{source} is an export, which has no spaces. Leave out --space.")
    if exported is not None and text_field is not None:
        raise InputError(
            f"{source} is an export, whose keywords are fixed. Leave out --text-field."
        )
    try:
        facts, layers = _export(exported) if exported else _checkpoint(source, space, text_field)
    except SpaceNeededError:
        _show_spaces(source, top, as_json)
        return
    if as_json:
        largest, *themes = (_largest(layer, top) for layer in layers)
        facts |= {
            "themes": list(map(len, layers[1:])),
            "largest": largest,
            "largest_themes": themes,
        }
        typer.echo(json.dumps(facts, indent=2))
        return
    _show(facts)
    _show_layers(layers, top, facts.get("settings", {}).get("text_field"))


def _largest(clusters: Sequence["Cluster"], top: int) -> list[dict[str, Any]]:
    return [
        {
            "id": one.id,
            "size": one.size,
            "exemplars": [item.id for item in one.exemplars],
            "name": one.name,
            "keywords": one.keywords,
            "themes": one.themes,
        }
        for one in sorted(clusters, key=lambda cluster: (-cluster.size, cluster.id))[:top]
    ]


def _show_layers(layers: Layers, top: int, text_field: str | None) -> None:
    from stream_cluster.report.printing import cluster_lines

    for depth, layer in enumerate(layers):
        noun = "theme" if depth else "cluster"
        if lines := cluster_lines(layer, top, text_field=text_field, noun=noun):
            heading = [f"Themes, layer {depth - 1}"] if depth else []
            typer.echo("\n".join(["", *heading, *lines]))


def _show(facts: dict[str, Any]) -> None:
    from stream_cluster.report.printing import printable

    service = facts.pop("service", None) or {}
    for name, value in (facts | _service_lines(service)).items():
        if value is not None:
            typer.echo(f"{name.replace('_', ' ').capitalize():<20}{printable(_spelled(value))}")


def _show_spaces(source: Path, top: int, as_json: bool) -> None:
    from stream_cluster.cli.saved import folder_size, open_engines
    from stream_cluster.report.printing import printable

    checkpoint, engines, extra = open_engines(source)
    service = extra.get("service")
    with closing(engines):
        spaces = {name: engines.facts(name) for name in engines.names()}
        facts = {
            "checkpoint": str(checkpoint),
            "written": _moment((service or {}).get("written_at")),
            "bytes": folder_size(checkpoint),
            "spaces": len(spaces),
            "items": engines.item_count,
            "clusters": engines.cluster_count,
            "settings": engines.get_params(),
            "service": service and {name: service.get(name) for name in _SERVICE_FACTS},
        }
    largest = sorted(spaces.items(), key=lambda pair: -pair[1].items)[:top]
    if as_json:
        facts["largest"] = [
            {"space": n, "items": f.items, "clusters": f.clusters} for n, f in largest
        ]
        typer.echo(json.dumps(facts, indent=2))
        return
    _show(facts)
    if largest:
        typer.echo(f"\n{'items':>10}{'clusters':>10}  space")
    for name, own in largest:
        typer.echo(f"{own.items:>10,}{own.clusters:>10,}  {printable(str(name))}")
    typer.echo("\nFor one space's clusters, pass --space NAME.")


def _service_lines(service: dict[str, Any]) -> dict[str, Any]:
    # The generation is a name, which people will search their messages for: no separators.
    return {
        f"service {name}": str(value) if name == "generation" else value
        for name, value in service.items()
    }


def _checkpoint(
    source: Path, space: str | None, text_field: str | None
) -> tuple[dict[str, Any], Layers]:
    import numpy as np

    from stream_cluster.cli.saved import open_saved
    from stream_cluster.report.text import item_texts

    saved = open_saved(source, space, text_field)
    snapshot, service = saved.snapshot, saved.service
    if text_field is not None:
        item_texts(snapshot.metadata.tolist(), text_field)  # Refuses a field that no item has.
    times = snapshot.timestamps
    facts = {
        "checkpoint": str(saved.checkpoint),
        **({} if space is None else {"space": space}),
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
    return facts, [snapshot.clusters, *snapshot.theme_layers]


def _export(folder: Path) -> tuple[dict[str, Any], Layers]:
    from stream_cluster.report.contents import exported_clusters, exported_themes
    from stream_cluster.state.export import read_manifest

    manifest = read_manifest(folder)
    names = ("format", "sequence", "items", "clusters", "unclustered", "dimension", "metric")
    facts = {
        "export": str(folder),
        "written": manifest["created"],
        "bytes": sum(table["bytes"] for table in manifest["tables"].values()),
        **{name: manifest[name] for name in (*names, "vectors")},
    }
    if "spaces" in manifest:  # Cluster ids repeat across spaces.
        return facts | {"spaces": manifest["spaces"]}, [[]]
    return facts, [exported_clusters(folder, manifest), *exported_themes(folder, manifest)]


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
