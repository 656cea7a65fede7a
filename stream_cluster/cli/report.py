"""`stream-cluster report`: one HTML page about a checkpoint, an export or a data file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli import options

if TYPE_CHECKING:
    from stream_cluster.report.contents import Contents

_FOR_ANY_SOURCE = ("source", "output", "text_field", "title")


def report(
    context: typer.Context,
    source: Annotated[
        Path,
        typer.Argument(
            help="A checkpoint, a state folder, an export, or a data file to cluster first.",
            allow_dash=True,
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The page to write.", metavar="PATH")
    ] = Path("report.html"),
    text_field: Annotated[
        str | None,
        typer.Option(
            help="The field with each item's text.",
            metavar="PATH",
            show_default="text, title and the like",
        ),
    ] = None,
    title: Annotated[
        str | None, typer.Option(help="The page's heading.", show_default="the source's name")
    ] = None,
    vector_field: options.VectorField = None,
    id_field: options.IdField = None,
    time_field: options.TimeField = None,
    time_format: options.TimeFormat = None,
    keep: options.Keep = None,
    vector_dtype: options.VectorDtype = "float32",
    dimension: options.Dimension = None,
    model: options.Model = None,
    model_field: options.ModelField = None,
    format: options.FileFormat = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_line: options.HeaderLine = None,
    skip_bad: options.SkipBad = False,
    batch_size: options.BatchSize = None,
    metric: options.Metric = "cosine",
    window: options.Window = 0,
    max_age: options.MaxAge = None,
    method: options.Method = "auto",
    refresh_every: options.RefreshEvery = None,
    n_clusters: options.NClusters = None,
    granularity: options.Granularity = 1.0,
    min_cluster_size: options.MinClusterSize = 5,
    index: options.Index = "auto",
    n_jobs: options.NJobs = -1,
    random_state: options.RandomState = 0,
) -> None:
    """Write one offline HTML page: a map, the clusters, their hierarchy and a timeline.

    The flags for reading and clustering apply only when SOURCE is a data file.
    """
    flags = dict(locals())
    if output.resolve() == source.resolve():
        raise InputError(f"The report would replace its source, {source}. Choose another --output.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give --output a file name, such as report.html.")

    from stream_cluster.report.page import write_page
    from stream_cluster.report.printing import counted

    contents = _saved(source, context) if _is_saved(source) else _clustered(source, flags)
    name = None if str(source) == "-" else f"Clusters in {source.resolve().name}"
    write_page(contents, output, text_field=text_field, title=title or name)
    items, clusters = counted(len(contents.ids), "item"), counted(len(contents.clusters), "cluster")
    typer.echo(f"Wrote {output}: {items}, {clusters}.", err=not output.is_file())


def _is_saved(source: Path) -> bool:
    """A folder is ours unless it is a Parquet data set."""
    from stream_cluster.state.export import find_export
    from stream_cluster.state.folder import checkpoints_in

    return source.is_dir() and bool(
        find_export(source) or checkpoints_in(source) or not any(source.rglob("*.parquet"))
    )


def _saved(source: Path, context: typer.Context) -> "Contents":
    from stream_cluster.report.contents import from_export, from_snapshot
    from stream_cluster.state.export import find_export

    for name in context.params:
        origin = context.get_parameter_source(name)
        if name not in _FOR_ANY_SOURCE and origin is not None and origin.name == "COMMANDLINE":
            raise InputError(
                f"--{name.replace('_', '-')} applies only to a data file, and {source} is "
                "already clustered. Leave the flag out."
            )
    if exported := find_export(source):
        return from_export(exported)

    from stream_cluster.cli.saved import open_saved

    return from_snapshot(open_saved(source).snapshot)


def _clustered(source: Path, flags: dict[str, Any]) -> "Contents":
    from stream_cluster.cli.cluster import cluster_file
    from stream_cluster.report.contents import from_snapshot

    with cluster_file(source, flags | {"report": flags["output"]}) as engine:
        return from_snapshot(engine.snapshot())
