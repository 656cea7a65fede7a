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
    text_field: str | None,
    *,
    for_report: bool,
    rejects_file: IO[bytes] | None = None,
) -> Iterator["FileRun"]:
    if job.clustering.max_age is not None and job.records.time_field is None:
        raise InputError("--max-age needs --time-field, the path of each row's time.")
    usual = USUAL_FIELDS if for_report and text_field is None else ()
    layout = job.records.layout(text_field or "", text_names=usual)
    with open_rows(source, layout, job.reading.file_options()) as rows:
        # Only now, as the engine takes seconds to import, and the file may be refused.
        from stream_cluster.cli.file_run import FileRun

        with closing(FileRun(job, text_field, rejects_file)) as run:
            run.read(rows)
            yield run


def say(lines: list[str], *, to_stderr: bool) -> None:
    for line in lines:
        # The lines quote the user's data, which must not steer the terminal.
        shown = "".join(letter if letter.isprintable() else " " for letter in line)
        typer.echo(shown, err=to_stderr)
