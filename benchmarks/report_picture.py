"""Draw docs/report.png: a made-up week of support tickets that ends with a new problem.

python -m benchmarks.report_picture    (needs the `text` extra and Chromium)

A ticket is two model-written sentences on one subject, from examples/tickets.txt or from below.
"""

import tempfile
from datetime import UTC, datetime
from itertools import permutations
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.cluster import AgglomerativeClustering

from stream_cluster import Engine
from tests.report.browser import resize, start_browser

ROOT = Path(__file__).parents[1]
MONDAY, HOUR = datetime(2026, 3, 2, tzinfo=UTC).timestamp(), 3600
NEW_PROBLEM = (
    "My gift card balance shows zero",
    "The gift card I got last week is suddenly empty",
    "I never used this gift card",
    "All the credit on my gift card has vanished",
    "Please restore my gift card balance",
    "The balance page says my gift card is worth nothing",
    "There was 50 euros on the gift card yesterday",
    "Who emptied my gift card?",
)


def week(embed):
    """Texts and their times, in order."""
    rng = np.random.default_rng(0)
    sentences = np.array((ROOT / "examples/tickets.txt").read_text().splitlines())
    subjects = AgglomerativeClustering(10).fit_predict(embed(sentences.tolist()))

    def tickets(some, count, first_hour, last_hour):
        pairs = rng.permutation(list(permutations(some, 2)))[:count]
        ended = np.where(np.char.endswith(pairs, "?"), pairs, np.char.add(pairs, "."))
        hours = rng.uniform(first_hour, last_hour, len(pairs))
        return list(zip(MONDAY + HOUR * hours, map(" ".join, ended), strict=True))

    rows = tickets(NEW_PROBLEM, 44, 158, 161)
    for subject in range(10):
        rows += tickets(sentences[subjects == subject], rng.integers(60, 130), 0, 161)
    rows += tickets([one for one in sentences if "crash" in one and " app" in one], 30, 132, 134)
    times, texts = zip(*sorted(rows), strict=True)
    return list(texts), np.array(times)


def clustered(texts, X, times):
    engine = Engine()
    for start in range(0, len(texts), 5):
        rows = slice(start, start + 5)
        ids = [f"T-{4100 + row}" for row in range(len(texts))[rows]]
        engine.ingest(X[rows], ids=ids, timestamps=times[rows], metadata=texts[rows])
    return engine


def photograph(engine, picture):
    with tempfile.TemporaryDirectory() as folder, start_browser() as browser:
        page = Path(folder, "report.html")
        engine.snapshot().report(page, title="Support tickets")
        resize(browser, 1360, 876)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        browser.get(page.as_uri())
        browser.find_element("css selector", "[data-sort=trend]").click()
        browser.save_screenshot(picture)


if __name__ == "__main__":
    embed = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode
    texts, times = week(embed)
    photograph(clustered(texts, embed(texts), times), ROOT / "docs/report.png")
