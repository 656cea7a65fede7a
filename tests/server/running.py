"""A real `serve` on loopback: on a thread of this process, or as a process of its own."""

import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import quote

import requests

from stream_cluster import Engine
from stream_cluster.connectors.decoding import Layout
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.server.access import Access
from stream_cluster.server.local.service import LocalService
from tests.support import blob


class Client:
    def __init__(self, url, token=None):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False  # No proxy.
        if token is not None:
            self.session.headers["Authorization"] = f"Bearer {token}"

    def send(self, method, path, **details):
        return self.session.request(method, self.url + path, timeout=120, **details)

    def get(self, path, **params):
        return answered(self.send("GET", path, params=params))

    def post(self, path, body, **params):
        return answered(self.send("POST", path, json=body, params=params))

    def item(self, id, **params):
        return self.get(item_path(id), **params)

    def remove(self, id, **params):
        return answered(self.send("DELETE", item_path(id), params=params))

    def every(self, path, **params):
        """All pages of a list."""
        rows, name = [], path.rpartition("/")[2]
        while True:
            page = self.get(path, **params)
            rows += page[name]
            if page["next"] is None:
                return rows
            params["cursor"] = page["next"]

    def labels(self, **params):
        """Every item's cluster."""
        ids = [-1, *(cluster["id"] for cluster in self.every("/api/clusters", **params))]
        lists = (self.every(f"/api/clusters/{id}/items", limit=1000, **params) for id in ids)
        return {item["id"]: item["cluster"] for items in lists for item in items}

    def is_well(self):
        with suppress(requests.ConnectionError):
            return self.send("GET", "/healthz").status_code == 200
        return False


def answered(response):
    assert response.ok, (response.status_code, response.text)
    return response.json()


def item_path(id):
    return f"/api/items/{quote(str(id), safe='')}"


def records(topic, count, draw=0, **fields):
    rows = enumerate(blob(topic, count, draw=draw).tolist())
    return [{"id": f"{topic}-{draw}-{n}", "embedding": vector, **fields} for n, vector in rows]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


@contextmanager
def served(state_dir, *, layout=None, tokens=(), names=(), load=None, engine=None, **settings):
    """`state_dir` may be a checkpoint; `tokens` are (text, Grant) pairs. Yields a `Client`."""
    port, stop, engine = free_port(), threading.Event(), engine or {}
    defaults, layout = Engine(n_jobs=1).get_params(), layout or Layout(keep=("text",))
    settings |= {"spaced": layout.spaced, "model": layout.model}
    service = LocalService(
        settings=ServiceSettings(
            name="serve", engine=defaults | engine, state_dir=state_dir, **settings
        ),
        layout=layout,
        access=Access("127.0.0.1", tokens, names),
        port=port,
        given=list(engine),
        seed=load,
    )
    client = Client(f"http://127.0.0.1:{port}", tokens[0][0] if tokens else None)
    with ThreadPoolExecutor(1) as pool, client.session:
        running = pool.submit(service.run, stop)
        try:
            wait_for(lambda: running.done() or client.is_well())
            if running.done():
                running.result()
            yield client
        finally:
            stop.set()
        running.result()


class Process:
    """`stream-cluster serve`, ready when this returns."""

    def __init__(self, folder, *flags, port=0, **popen):
        self.log = folder / "log"
        command = ["serve", "--state-dir", folder / "state", "--port", port, *flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "stream_cluster", *map(str, command)], stderr=log, **popen
            )
        try:
            self.url = wait_for(self._address, 240)
        except BaseException:
            self.kill()
            raise

    def _address(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(r"Ready: .* on (http://\S+)/", self.log.read_text())
        return found and found[1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
