"""`stream-cluster serve`: the engine behind an HTTP API, with no Kafka."""

import json
import threading
from pathlib import Path

import typer

from stream_cluster.base.errors import InputError
from stream_cluster.cli.flags import Group, flag, source_of, with_groups
from stream_cluster.cli.http_options import SECTION, Callers
from stream_cluster.cli.running import logged_errors, stop_on_signal, tune_interpreter
from stream_cluster.cli.service_options import Service, check_seconds

_NOT_PRINTED = ("config", "print_settings", "token")


class HttpService(Group, section=SECTION):
    # Kubernetes sets STREAM_CLUSTER_PORT, to an address, for a Service named stream-cluster.
    port: int = flag(
        8000, "0 takes a free one.", "PORT", min=0, max=65_535, envvar="STREAM_CLUSTER_HTTP_PORT"
    )
    host: str = flag(
        "127.0.0.1",
        "The address to listen on; any other needs a token.",
        "HOST",
        envvar="STREAM_CLUSTER_HTTP_HOST",
    )
    load: Path | None = flag(
        None, "Start an empty --state-dir from a copy of this checkpoint.", "CHECKPOINT"
    )
    callers: Callers
    batch_size: int = flag(1000, "The most items that the engine takes at a time.", "N", min=1)
    max_time_ahead: float = flag(86_400.0, "Refuse items dated further ahead.", "SECONDS")
    service: Service


@with_groups(first=("state_dir", "port", "load", "window", "keep", "config"), window=100_000)
def serve(context: typer.Context, flags: HttpService) -> None:
    """Cluster items sent over HTTP, answer queries, and show a live page.

    POST /api/items takes JSON such as [{"id": "t-1", "embedding": [0.1, ...]}].
    """
    stop = stop_on_signal()
    with logged_errors(flags.service.operation):
        _serve(flags, context, stop)


def _serve(flags: HttpService, context: typer.Context, stop: threading.Event) -> None:
    from stream_cluster.connectors.service.settings import ServiceSettings

    access, service = flags.callers.access(flags.host), flags.service
    if flags.values()["state_dir"] is None:
        raise InputError("serve needs --state-dir, the folder that keeps its items and clusters.")
    check_seconds("max_time_ahead", flags.max_time_ahead)
    layout = service.records.layout()
    checked = service.settings(context, spaced=layout.spaced)
    settings = flags.into(ServiceSettings, name="serve", **checked)
    if service.operation.print_settings:
        shown = {key: value for key, value in flags.values().items() if key not in _NOT_PRINTED}
        typer.echo(json.dumps(shown | {"keep": layout.keep}, default=str, indent=2, sort_keys=True))
        return

    from stream_cluster.server.local.service import LocalService

    tune_interpreter()
    LocalService(
        settings=settings,
        layout=layout,
        access=access,
        port=flags.port,
        given=[name for name in settings.engine if source_of(context, name) != "DEFAULT"],
        seed=flags.load and flags.load.expanduser(),
    ).run(stop)
