"""Flags for the HTTP API, beside Kafka or alone."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from stream_cluster.cli.flags import Group, flag

if TYPE_CHECKING:
    from stream_cluster.connectors.decoding import Layout
    from stream_cluster.connectors.decoding.embedding import Embedder
    from stream_cluster.connectors.service.committed import Committed, Frontend, SendCorrection
    from stream_cluster.connectors.service.monitor import Monitor
    from stream_cluster.server.access import Access

SECTION = "HTTP API"


class Callers(Group, section=SECTION):
    token: str | None = flag(
        None,
        "Require this bearer token. STREAM_CLUSTER_TOKEN keeps it out of `ps`.",
        "TOKEN",
        show_default=False,
    )
    token_file: Path | None = flag(
        None, "A TOML file of tokens, which may be read-only or for one space.", "FILE"
    )
    allow_host: list[str] | None = flag(
        None, "A name that callers reach the service by. Repeat it, or use commas.", "NAME"
    )

    def access(self, host: str) -> "Access":
        from stream_cluster.server.access import Access, Grant, read_tokens

        tokens = [] if self.token is None else [(self.token.strip(), Grant())]
        if self.token_file is not None:
            tokens += read_tokens(self.token_file.expanduser())
        names = (name.strip() for name in ",".join(self.allow_host or ()).split(","))
        return Access(host, tokens, filter(None, names))


class HttpBeside(Group, section=SECTION):
    http_port: int | None = flag(
        None, "Serve the API and the live page.", "PORT", min=0, max=65_535
    )
    http_host: str = flag("127.0.0.1", "The address for them; any other needs a token.", "HOST")
    callers: Callers

    def frontend(self, layout: "Layout", embedder: "Embedder | None") -> "Frontend | None":
        if (port := self.http_port) is None:
            return None
        access = self.callers.access(self.http_host)

        def serve(
            committed: "Committed", monitor: "Monitor", send: "SendCorrection | None"
        ) -> AbstractContextManager[object]:
            from stream_cluster.server.backend import Backend
            from stream_cluster.server.listening import listening

            backend = Backend(
                committed=committed,
                monitor=monitor,
                layout=layout,
                embedder=embedder,
                send_correction=send,
            )
            return listening(backend, access, port)

        return serve
