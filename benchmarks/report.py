"""How long a report of 100,000 items in 1,000 clusters takes to write, open and use,
and the live page's data to build.

python -m benchmarks.report [PAGE]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.datasets import SyntheticEmbeddings
from stream_cluster import Engine
from stream_cluster.report.data import draw, encoded
from stream_cluster.report.live import MOST_ITEMS, LivePage
from stream_cluster.server.glance import glance
from tests.report.browser import start_browser

ITEMS, TOPICS, BATCH = 100_000, 1_000, 1_000

ACTIONS = {
    "search every item's text": """
        const box = document.getElementById("search");
        box.value = document.querySelector("tr.cluster .name").textContent.split(",")[0];
        box.dispatchEvent(new Event("input"));""",
    "clear the search": """
        const box = document.getElementById("search");
        box.value = "";
        box.dispatchEvent(new Event("input"));""",
    "choose a cluster": 'document.querySelector("tr.cluster").click();',
    "show all": 'document.getElementById("show-all").click();',
    "zoom the map": 'document.querySelector(".zoom").firstChild.click();',
    "open a theme": 'document.querySelector(".group").click();',
}
UNTIL_DRAWN = """
    const [done, started] = [arguments[0], %s];
    %s
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));"""


def clustered():
    """Texts have 15 made-up words, 3 of them from the 6 of their topic."""
    rng, stream = np.random.default_rng(0), SyntheticEmbeddings(topics=TOPICS)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    words = np.array(["".join(parts) for parts in rng.choice(syllables, (26_000, 3))])
    engine = Engine(window=ITEMS)
    for _ in range(ITEMS // BATCH):
        X, y = stream.take(BATCH)
        own = 20_000 + 6 * y[:, None] + rng.integers(6, size=(BATCH, 3))
        picks = rng.permuted(np.hstack([own, rng.zipf(1.2, (BATCH, 12)) % 20_000]), axis=1)
        engine.ingest(X, metadata=[{"text": " ".join(row)} for row in words[picks]])
    if len(engine.snapshot().clusters) < TOPICS:
        engine.refresh("finch", n_clusters=TOPICS)
    return engine


def measure_live(engine):
    """CPU time, as the live page counts it when it decides how long to rest."""
    source = SyntheticEmbeddings(topics=TOPICS)

    def timed(name, call):
        started = time.thread_time()
        body = call()
        print(f"{name:<26}{time.thread_time() - started:8.2f} s{len(body) / 1e6:8.1f} MB")

    def drawn():
        return draw(engine.snapshot().contents(levels=False), None, MOST_ITEMS, spots)

    def glanced():
        return glance(engine, None).contents()

    spots = {}
    for name in ("live: the first map", "live: each later map"):
        timed(name, lambda: encoded(drawn().picture))
        engine.ingest(source.take(BATCH)[0])
    page = LivePage(glanced, lambda: engine.snapshot().contents(levels=False))
    name = page.news(engine.sequence, items=0).drawing_name  # So few are waited for.
    engine.ingest(source.take(BATCH)[0])
    timed("live: the figures", lambda: page.news(engine.sequence, ITEMS, fresh=True).body(name))
    cluster = engine.snapshot().clusters[0].id
    timed("live: open a cluster", lambda: page.items(cluster=cluster))
    timed("live: first search", lambda: page.items(words=["kabo"]))
    timed("live: later searches", lambda: page.items(words=["boka"]))


def measure(snapshot, page):
    print(f"{len(snapshot.ids):,} items, {len(snapshot.clusters):,} clusters")
    started = time.perf_counter()
    snapshot.report(page)
    print(f"{'write the page':<26}{time.perf_counter() - started:8.1f} s")
    print(f"{'size':<26}{page.stat().st_size / 1e6:8.1f} MB")
    with start_browser() as browser:
        browser.get(page.as_uri())
        print(f"{'open':<26}{browser.execute_async_script(UNTIL_DRAWN % (0, '')):8.0f} ms")
        for name, action in ACTIONS.items():
            script = UNTIL_DRAWN % ("performance.now()", action)
            print(f"{name:<26}{browser.execute_async_script(script):8.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, clustered() as engine:
        page = Path(sys.argv[1] if sys.argv[1:] else f"{folder}/r.html").resolve()
        measure(engine.snapshot(), page)
        measure_live(engine)
