"""`stream-cluster cluster`: a file in, every row's cluster out."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_cluster.base.errors import CheckpointError, InputError
from stream_cluster.cli.flags import with_groups
from stream_cluster.cli.options import FileJob
from stream_cluster.state.whole_file import whole_file


def _result(*flags: str, help: str) -> Any:
    return typer.Option(*flags, help=help, metavar="PATH", rich_help_panel="Results")


@with_groups()
def cluster(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="Embeddings as .npy, .npz, JSON (Lines), CSV, Parquet, Arrow or word2vec text; "
            "a folder of Parquet, Delta Lake or Hugging Face data; or - for standard input.",
            allow_dash=True,
        ),
    ],
    output: Annotated[
        Path | None,
        _result(
            "--output",
            "-o",
            help="Write id,cluster for every row: .csv, .tsv, .jsonl, .json or .parquet. "
            "Without it, --report or --save, they go to standard output.",
        ),
    ] = None,
    report: Annotated[Path | None, _result("--report", help="Write an HTML report.")] = None,
    save: Annotated[
        Path | None, _result("--save", help="Write a checkpoint, for export, review or Python.")
    ] = None,
    *,
    job: FileJob,
) -> None:
    """Cluster the embeddings or texts in a file, and write each row's cluster (-1 for none).

    Example: stream-cluster cluster tickets.jsonl --keep text -o clusters.csv

    From text: stream-cluster cluster tickets.csv --text-field body --embed --report report.html
    """
    started = time.perf_counter()
    if output is None and report is None and save is None:
        output = Path("-")
    _check_distinct({"FILE": source, "--output": output, "--report": report, "--save": save})
    if report is not None and report.is_dir():
        raise InputError(f"{report} is a folder. Give --report a file name, such as report.html.")
    if save is not None:
        _check_save(save, [output, report])

    from stream_cluster.cli.file_job import clustered, report_title, say
    from stream_cluster.connectors.files.output import labels_format, write_labels

    output_format = labels_format(output) if output else ""
    has_file = (
        output is not None and str(output) != "-" and (output.is_file() or not output.exists())
    )
    rejected = Path(f"{output}.rejected.jsonl") if job.reading.skip_bad and has_file else None
    with ExitStack() as cleanup:
        # The labels are in place before the rest is tried, so that its failure cannot cost them.
        with ExitStack() as results:
            labels_file = results.enter_context(whole_file(output)) if output else None
            rejects_file = results.enter_context(whole_file(rejected)) if rejected else None
            run = cleanup.enter_context(
                clustered(source, job, for_report=bool(report), rejects_file=rejects_file)
            )
            if labels_file is not None:
                rows, spaced = run.labels.in_order(), run.engines.spaced
                named = None if job.label_field is None else run.categories()
                write_labels(labels_file, output_format, rows, spaced=spaced, categories=named)
        if rejected is not None and not run.rejects.count:
            rejected.unlink()
            rejected = None
        summary = run.summary(time.perf_counter() - started)
        if save is not None:
            run.save(save)
        if report is not None:
            title, text_field = report_title(source, job.space), job.records.text_field
            run.snapshot(job.space).report(report, text_field=text_field, title=title)

    written = [str(path) for path in (has_file and output, rejected, report, save) if path]
    if written:
        summary.append(f"Wrote {', '.join(written)}.")
    say(summary, to_stderr=(output is not None and not has_file) or str(report) == "-")


def _check_save(folder: Path, results: list[Path | None]) -> None:
    from stream_cluster.state.checkpoint import check_target

    for path in results:
        if path is not None and str(path) != "-" and folder.resolve() in path.resolve().parents:
            raise InputError(
                f"{path} is inside --save, which holds only a checkpoint. Move it out."
            )
    try:
        check_target(folder)
    except CheckpointError as error:
        raise InputError(f"--save: {error}") from None


def _check_distinct(paths: dict[str, Path | None]) -> None:
    seen: dict[Path, str] = {}
    for name, path in paths.items():
        if path is None or (name == "FILE" and str(path) == "-"):
            continue
        first = seen.setdefault(path.resolve(), name)
        if first != name:
            raise InputError(f"{name} would overwrite {first}: both are {path}. Choose another.")
