"""How a command ends when it fails."""

import sys
from typing import NoReturn

import typer

from stream_cluster.base.errors import InputError, StreamClusterError


def exit_code(error: StreamClusterError) -> int:
    return getattr(error, "exit_code", 2 if isinstance(error, InputError) else 1)


def fail(message: str, code: int) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    sys.exit(code)
