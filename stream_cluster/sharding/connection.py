"""Find a Ray to run on: the one this process is connected to, one at an address, or a new one.

Left to its defaults, a new Ray looks up the route to a public DNS server, queries cloud metadata
addresses and reports to its makers. One that we start stays on loopback and does none of that.
"""

import atexit
import logging
import os
import shutil
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from stream_cluster.base.errors import InputError, StreamClusterError

QUIET_SWITCHES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Use loopback, and look up no route.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # Or a head node reports that reporting is off.
}
# On a machine with TPUs, Ray asks the metadata server about them unless told there are none.
QUIET_NODE: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}}

_CONNECT_SECONDS = 10
_connecting = threading.Lock()


def quiet_environment(home: Path) -> dict[str, str]:
    """Variables for a Ray that contacts nobody; prepares the empty folder `home` for them."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Without it, Ray probes for a cloud.
    return {
        "HOME": str(home),
        **QUIET_SWITCHES,
        # Packages and numba's cache must still be found under the real home.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
    }


def connect(address: str | None) -> Any:
    """The `ray` module, connected. The connection lasts as long as the process."""
    try:
        import ray
    except ImportError as error:
        raise InputError(
            f"Shards need Ray, which cannot be imported ({error}). Install stream-cluster with "
            'its ray extra: pip install ".[ray]" in its folder.'
        ) from error
    with _connecting:
        if not ray.is_initialized():
            address = address or os.environ.get("RAY_ADDRESS") or "local"
            with _signals_kept():
                if address == "local":
                    _start_local(ray)
                else:
                    _join(ray, address)
    return ray


def _join(ray: Any, address: str) -> None:
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if place.port is not None:  # Ray itself would go on trying for minutes.
            socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
        ray.init(address=address, logging_level=logging.WARNING)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise StreamClusterError(
            f"Cannot join the Ray cluster at {address!r}: {str(error).rstrip('.')}. Give the head "
            "node's HOST:PORT, and run on a machine that has joined the cluster."
        ) from error


def _start_local(ray: Any) -> None:
    home = Path(tempfile.mkdtemp(prefix="stream-cluster-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    variables = quiet_environment(home)
    before = {name: os.environ.get(name) for name in variables}
    constants = ray._private.ray_constants
    was_cluster = constants.ENABLE_RAY_CLUSTER
    try:
        os.environ.update(variables)
        constants.ENABLE_RAY_CLUSTER = False  # This process read the variable on import.
        ray.init(address="local", logging_level=logging.WARNING, **QUIET_NODE)
    finally:
        constants.ENABLE_RAY_CLUSTER = was_cluster
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _signals_kept() -> Iterator[None]:
    """`ray.init` takes SIGTERM over, which would cost a service its clean stop."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
