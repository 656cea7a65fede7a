"""`serve` with a full window: how fast it answers under ingest, and what an open page costs.

python -m benchmarks.http [latency] [page]
"""

import gc
import os
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import orjson
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.datasets import SyntheticEmbeddings
from benchmarks.measuring import run_parts, seconds, show
from stream_cluster import Engine
from tests.server.running import Process

WINDOW = 100_000
PER_REQUEST = 100
WRITERS = 8
READS_PER_SECOND = 20  # Of each kind.
PAGE_POLL_SECONDS = 3
SECONDS = 60
TURN_SECONDS = 45  # With a page open, or none.


class Stream:
    """Embeddings, each with a text: four words of its topic's own, and eight common ones."""

    def __init__(self):
        self._source, self._rng = SyntheticEmbeddings(), np.random.default_rng(0)
        self._words = ["".join(word) for word in self._rng.choice([*"aeiklmnorstu"], (12_000, 7))]
        self._lock, self.taken = threading.Lock(), 0
        self.common_word = self._words[1]  # In nine texts of ten.
        self.queries = self._source.take(1000)[0]

    def take(self, count):
        with self._lock:
            X, y = self._source.take(count)
            own = 2_000 + 10 * y[:, None] + self._rng.integers(10, size=(count, 4))
            words = np.hstack([own, self._rng.zipf(1.3, (count, 8)) % 2_000]).tolist()
            first, self.taken = self.taken, self.taken + count
        texts = [" ".join(self._words[word] for word in row) for row in words]
        return [f"t-{first + row}" for row in range(count)], X, texts


class Load:
    def __init__(self, service, stream):
        self._address, self._stream = service.url.removeprefix("http://"), stream
        self._server, self._local = psutil.Process(service.process.pid), threading.local()
        self._queries, self._etag = stream.queries, ""
        self.page_updates, self.list_updates, self.maps = 0, 0, [""]
        self._cluster, self._fetched_at = None, {}  # By list, the ETag that it is up to date with.

    def ask(self, method, path, body=None, **headers):
        if not hasattr(self._local, "connection"):
            self._local.connection = HTTPConnection(self._address, timeout=300)
        data = body and orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        headers["Content-Type"] = "application/json"
        self._local.connection.request(method, path, data, headers)
        reply = self._local.connection.getresponse()
        content = reply.read()
        assert reply.status in (200, 204, 304), content
        return reply, content

    def write(self):
        rows = zip(*self._stream.take(PER_REQUEST), strict=True)
        self.ask("POST", "/api/items", [{"id": i, "embedding": v, "text": t} for i, v, t in rows])

    def query(self):
        self.ask("POST", "/api/query", {"embeddings": [random.choice(self._queries)], "k": 10})

    def look_up(self):
        age = int(WINDOW * random.uniform(0.4, 0.8))
        self.ask("GET", f"/api/items/t-{self._stream.taken - age}")

    def poll_page(self):
        """As a page does that has the largest cluster open, and a search for a common word."""
        path = f"/api/page?drawing={self.maps[-1]}"
        reply, content = self.ask("GET", path, **{"If-None-Match": self._etag})
        self._etag = reply.headers["ETag"]
        if reply.status == 200:
            self.page_updates += 1
            news = orjson.loads(content)
            if drawing := news.get("drawing"):
                self.maps.append(drawing["name"])
            clusters = [cluster["id"] for cluster in news["figures"]["clusters"]]
            self._cluster = self._cluster if self._cluster in clusters else clusters[0]
            self.ask("GET", "/api/corrections")
        for wanted in (f"cluster={self._cluster}", f"word={self._stream.common_word}"):
            if self._fetched_at.get(wanted) != self._etag:
                path = f"/api/page/items?{wanted}&again={wanted in self._fetched_at}"
                if self.ask("GET", path)[0].status == 200:
                    self._fetched_at[wanted] = self._etag
                    self.list_updates += 1

    @contextmanager
    def page_open(self):
        def keep_open():
            while not closed.is_set():
                self.poll_page()
                closed.wait(PAGE_POLL_SECONDS)

        closed = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            polling = pool.submit(keep_open)
            try:
                yield
            finally:
                closed.set()
            polling.result()

    def flat_out(self, duration):
        """Items per second, and the server's CPU seconds per item."""
        start, taken, cpu = time.monotonic(), self._stream.taken, self._cpu()

        def keep_writing(_):
            while time.monotonic() < start + duration:
                self.write()

        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(keep_writing, range(WRITERS)))
        items = self._stream.taken - taken
        return items / (time.monotonic() - start), (self._cpu() - cpu) / items

    def _cpu(self):
        return sum(self._server.cpu_times()[:2])


def at_rate(request, per_second, duration):
    """Latencies, counted from when each request was due, so that a stall counts for all."""
    gaps = np.random.default_rng().exponential(1 / per_second, int(per_second * duration))

    def timed(due):
        request()
        return time.monotonic() - due

    with ThreadPoolExecutor(2 * WRITERS) as pool:
        sent = []
        for due in time.monotonic() + gaps.cumsum():
            time.sleep(max(0, due - time.monotonic()))
            sent.append(pool.submit(timed, due))
        return np.array([each.result() for each in sent])


@cache
def full_window():
    scratch, stream = tempfile.TemporaryDirectory(), Stream()
    with Engine(window=WINDOW) as engine:
        for _ in range(WINDOW // 1000):
            ids, X, texts = stream.take(1000)
            metadata, times = [{"text": text} for text in texts], np.full(1000, time.time())
            engine.ingest(X, ids=ids, timestamps=times, metadata=metadata)
        engine.save(Path(scratch.name) / "saved")
    return scratch, stream


@contextmanager
def loaded_service():
    scratch, stream = full_window()
    flags = ["--load", Path(scratch.name) / "saved", "--keep", "text"]
    # The clients make their vectors with BLAS, whose idle threads would spin on a whole core.
    with Process(Path(scratch.name), *flags) as service, threadpool_limits(1):
        load = Load(service, stream)
        gc.freeze()  # Or the client's own collections would count as the server's delay.
        load.query()
        load.flat_out(SECONDS / 6)
        yield load
    print(f"Load average: {os.getloadavg()[0]:.1f}, of which this benchmark makes about 2.")


def latency():
    with loaded_service() as load:
        rate, _ = load.flat_out(SECONDS / 2)
        show("Items per second, flat out", rate)
        at_half_load(load, rate)
        with load.page_open():
            at_half_load(load, rate, ", page open")


def at_half_load(load, full_rate, case=""):
    rates = {
        load.query: READS_PER_SECOND,
        load.look_up: READS_PER_SECOND,
        load.write: full_rate / 2 / PER_REQUEST,
    }
    with ThreadPoolExecutor() as pool:
        timed = pool.map(at_rate, rates, rates.values(), [SECONDS] * len(rates))
        for request, taken in zip(rates, timed, strict=True):
            median, tail, worst = np.percentile(1000 * taken, [50, 99, 100])
            detail = f"median {median:.0f}, worst {worst:.0f}, of {len(taken):,}"
            show(f"{request.__name__} at half load{case}: 99th percentile, ms", tail, detail=detail)


def page():
    with loaded_service() as load:
        show("Seconds to open the page first", seconds(load.poll_page))
        while not load.maps[-1]:  # The first map also loads libraries.
            time.sleep(0.5)
            load.poll_page()
        load.page_updates, load.list_updates, load.maps = 0, 0, load.maps[-1:]
        figures = {False: [], True: []}
        for is_open in 2 * (False, True, True, False):  # So a steady drift of the machine cancels.
            with load.page_open() if is_open else nullcontext():
                figures[is_open].append(load.flat_out(TURN_SECONDS))
        rate, cpu = np.mean(figures[True], axis=0) / np.mean(figures[False], axis=0)
        rates = [[round(rate) for rate, _ in figures[is_open]] for is_open in (True, False)]
        show("Items per second with a page open, against none", rate, detail=f"{rates}")
        updates = (
            f"{load.page_updates} updates, {load.list_updates} lists and "
            f"{len(load.maps) - 1} maps in {4 * TURN_SECONDS} s"
        )
        show("CPU per item, likewise", cpu, detail=updates)


if __name__ == "__main__":
    run_parts([latency, page], sys.argv[1:])
