import numpy as np

from stream_cluster import Engine
from tests.support import blob


def test_a_snapshot_prints_its_largest_clusters_first():
    engine = Engine(n_jobs=1)
    for seed in range(12):
        engine.ingest(blob(seed, 10 + seed), metadata=[{"text": f"topic {seed}"}] * (10 + seed))
    lines = str(engine.snapshot()).splitlines()
    assert lines[0].startswith("Snapshot: 186 items, 12 clusters, 0 in no cluster")
    assert lines[2].split()[1:] == ["21", "topic", "topic", "11"]  # Keyword, then exemplar.
    assert lines[-1].endswith("and 2 more clusters")
    for html in (engine._repr_html_(), engine.snapshot()._repr_html_()):
        assert html.count("<tr>") == 11
        assert "186 items" in html


def test_users_text_adds_no_markup_and_no_control_codes():
    engine = Engine(n_jobs=1)
    engine.ingest(
        np.vstack([blob(1, 6), blob(2, 6)]),
        ids=[f"<b>{n}" for n in range(12)],
        metadata=["<script>\x1b[2J" + "long " * 100] * 6 + [None] * 6,
    )
    text, html = repr(engine.snapshot()), engine._repr_html_()
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) < 100
    assert "<script>" not in html and "<b>" not in html
    assert "&lt;script&gt;" in html and "&lt;b&gt;" in html


def test_a_new_engine_prints():
    engine = Engine(window=7)
    assert "window=7" in repr(engine)
    assert "no items yet" in engine._repr_html_()
    assert "0 items" in repr(engine.snapshot())
