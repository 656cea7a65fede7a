"""`stream-cluster export`: a saved engine's items and clusters as tables."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_cluster.cli.options import OneSpace, TextField


def export(
    source: Annotated[
        Path, typer.Argument(help="A checkpoint, or a service's state folder, even one in use.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="The folder to write. An earlier export there is replaced.",
            metavar="FOLDER",
        ),
    ],
    format: Annotated[
        Literal["parquet", "jsonl", "csv"], typer.Option(help="The tables' format.")
    ] = "parquet",
    vectors: Annotated[
        bool, typer.Option("--vectors", help="Add each item's vector, as the column embedding.")
    ] = False,
    space: OneSpace = None,
    text_field: TextField = None,
) -> None:
    """Write a checkpoint's items and clusters as Parquet, JSON Lines or CSV."""
    from stream_cluster.cli.saved import open_saved
    from stream_cluster.report.printing import counted

    snapshot = open_saved(source, space, text_field).snapshot
    snapshot.export(output, format=format, vectors=vectors)
    items, clusters = counted(len(snapshot.ids), "item"), counted(len(snapshot.clusters), "cluster")
    typer.echo(f"Exported {items} and {clusters} to {output}")
