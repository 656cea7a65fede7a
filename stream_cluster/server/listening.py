"""Answer requests on a thread beside the service's own."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from stream_cluster.base.errors import InputError
from stream_cluster.server.access import Access
from stream_cluster.server.api.app import build_app
from stream_cluster.server.backend import Backend

_PARTING_SECONDS = 2
# Above the 60 s of the usual proxies, which would else reuse a connection as it closes.
_KEEP_ALIVE_SECONDS = 75

_log = logging.getLogger(__name__)


@contextmanager
def listening(backend: Backend, access: Access, port: int) -> Iterator[str]:
    """Serve for the length of the block, and give the address. Port 0 takes a free one."""
    config = uvicorn.Config(
        build_app(backend, access),
        log_config=None,
        access_log=False,  # Addresses hold users' ids.
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_PARTING_SECONDS,
    )
    server, host = uvicorn.Server(config), access.host
    with _bound(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        _log.info("Serving the API and the live page on %s/", address)
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another port or address."
        ) from error
    # Connections inherit it. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
