"""The `stream-cluster` command. Each subcommand is a module of its name beside this one.

Those modules import the engine inside their functions, so that `--help` and a mistyped flag
answer at once.
"""

import io
import os
import sys
from typing import Annotated

import typer

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.cli import cluster, demo, export, inspect, produce, report, review, run, serve
from stream_cluster.cli.exits import exit_code, fail
from stream_cluster.cli.flags import SectionedCommand

app = typer.Typer(
    name="stream-cluster",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import PackageNotFoundError, version

        try:
            typer.echo(f"stream-cluster {version('stream-cluster')}")
        except PackageNotFoundError:
            typer.echo("stream-cluster (a checkout that is not installed)")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Cluster a live stream of embeddings, with no k to choose and ids that stay put."""


# Commands, in the order that --help lists them.
for _command in (
    demo.demo,
    cluster.cluster,
    run.run,
    serve.serve,
    produce.produce,
    export.export,
    report.report,
    review.review,
    inspect.inspect,
):
    _summary = str(_command.__doc__).splitlines()[0]
    app.command(cls=SectionedCommand, short_help=_summary)(_command)


def main() -> None:
    """Run the command. A mistake of the user's ends in a message, never in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Users' text may not fit the terminal's encoding.
    try:
        app(prog_name="stream-cluster")
    except StreamClusterError as error:
        fail(str(error), exit_code(error))
    except BrokenPipeError:
        # Python flushes standard output on exit, which would fail a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except MemoryError:
        fail("Out of memory. Keep fewer items with --window.", 1)
