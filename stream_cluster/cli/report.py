"""`stream-cluster report`: one HTML page about a checkpoint, an export or a data file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli.flags import source_of, spelled, with_groups
from stream_cluster.cli.options import FileJob

if TYPE_CHECKING:
    from stream_cluster.report.contents import Contents


@with_groups()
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
    title: Annotated[
        str | None, typer.Option(help="The page's heading.", show_default="the source's name")
    ] = None,
    *,
    job: FileJob,
) -> None:
    """Write one offline HTML page: a map, the clusters, their hierarchy and a timeline.

    The flags for reading and clustering apply only when SOURCE is a data file.
    """
    if output.resolve() == source.resolve():
        raise InputError(f"The report would replace its source, {source}. Choose another --output.")
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give --output a file name, such as report.html.")

    from stream_cluster.cli.file_job import report_title
    from stream_cluster.report.page import write_page
    from stream_cluster.report.printing import counted

    is_saved = _is_saved(source)
    contents = _saved(source, job, context) if is_saved else _clustered(source, job)
    title = title or report_title(source, job.space)
    write_page(contents, output, text_field=job.records.text_field, title=title)
    items, clusters = counted(len(contents.ids), "item"), counted(len(contents.clusters), "cluster")
    typer.echo(f"Wrote {output}: {items}, {clusters}.", err=not output.is_file())


def _is_saved(source: Path) -> bool:
    """A folder is ours unless it holds data files."""
    from stream_cluster.state.export import find_export
    from stream_cluster.state.folder import checkpoints_in

    data = (path.suffix in (".parquet", ".pq", ".arrow", ".feather") for path in source.rglob("*"))
    return source.is_dir() and bool(find_export(source) or checkpoints_in(source) or not any(data))


def _saved(source: Path, job: FileJob, context: typer.Context) -> "Contents":
    from stream_cluster.report.contents import from_export
    from stream_cluster.state.export import find_export, read_manifest

    for name in sorted(job.values().keys() - {"text_field", "space"}):
        if source_of(context, name) == "COMMANDLINE":
            raise InputError(
                f"{spelled(name)} applies only to a data file, and {source} is "
                "already clustered. Leave the flag out."
            )
    if exported := find_export(source):
        if job.space is not None or "spaces" in read_manifest(exported):
            raise InputError(
                f"{source} is an export, and a report on one space needs a checkpoint or a state "
                "folder with --space, or that space's own export without."
            )
        return from_export(exported)

    from stream_cluster.cli.saved import open_saved

    return open_saved(source, job.space, job.records.text_field).snapshot.contents()


def _clustered(source: Path, job: FileJob) -> "Contents":
    from stream_cluster.cli.file_job import clustered, say

    with clustered(source, job, for_report=True) as run:
        say(run.remarks(), to_stderr=True)
        return run.snapshot(job.space).contents()
