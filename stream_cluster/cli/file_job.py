"""Start a run over a data file, for the commands that cluster one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli.options import FileJob
from stream_cluster.connectors.files import open_rows
from stream_cluster.report.text import USUAL_FIELDS

if TYPE_CHECKING:
    from stream_cluster.cli.file_run import FileRun


@contextmanager
def clustered(
    source: Path,
    job: FileJob,
    *,
    for_report: bool,
    rejects_file: IO[bytes] | None = None,
) -> Iterator["FileRun"]:
    if job.clustering.max_age is not None and job.records.time_field is None:
        raise InputError("--max-age needs --time-field, the path of each row's time.")
    if job.space is not None and job.records.space_field is None:
        raise InputError("--space needs --space-field, the path of each row's space.")
    if for_report and job.space is None and job.records.space_field is not None:
        raise InputError(
            "A report shows one space. Name it with --space, or --save them all and then run "
            "`stream-cluster report FOLDER --space NAME` for each."
        )
    usual = USUAL_FIELDS if for_report and job.records.text_field is None else ()
    layout = job.records.layout(text_names=usual, label_field=job.label_field)
    with open_rows(source, layout, job.reading.file_options()) as rows:
        # Only now, as the engine takes seconds to import, and the file may be refused.
        from stream_cluster.cli.file_run import FileRun

        with closing(FileRun(job, rejects_file)) as run:
            run.read(rows)
            yield run


def report_title(source: Path, space: str | None) -> str | None:
    if space is not None:
        return f"Clusters of {space}"
    return None if str(source) == "-" else f"Clusters in {source.resolve().name}"


def say(lines: list[str], *, to_stderr: bool) -> None:
    for line in lines:
        # The lines quote the user's data, which must not steer the terminal.
        shown = "".join(letter if letter.isprintable() else " " for letter in line)
        typer.echo(shown, err=to_stderr)
