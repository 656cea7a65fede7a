"""What the long-running commands share: signals, logging and the interpreter's tuning."""

import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from stream_cluster.base.errors import StreamClusterError
from stream_cluster.cli.exits import exit_code
from stream_cluster.cli.service_options import Operation

_log = logging.getLogger(__name__)


def stop_on_signal() -> threading.Event:
    """A signal asks for a clean stop. A second Ctrl-C kills, which is safe too."""
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From a thread, because the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, request_stop)
    signal.signal(signal.SIGTERM, request_stop)
    return stop


@contextmanager
def logged_errors(operation: Operation) -> Iterator[None]:
    """Start the log. Under --log-format json, the error that ends the command is a line of it."""
    from stream_cluster.connectors.service.logs import configure_logging

    configure_logging(operation.log_format, operation.log_level)
    try:
        yield
    except StreamClusterError as error:
        if operation.log_format == "text":
            raise
        code = exit_code(error)
        _log.error("%s", error, extra={"facts": {"exit_code": code}})
        raise typer.Exit(code) from None


def tune_interpreter() -> None:
    # The engine takes the GIL back after every kernel, and must not wait 5 ms for other threads.
    sys.setswitchinterval(0.0005)
    # A batch's messages die with it. The usual threshold would have them scanned again and again.
    gc.set_threshold(30_000)
