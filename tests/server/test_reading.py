"""Every reply is held against an engine that loads the same state."""

from collections import Counter
from dataclasses import asdict

import numpy as np
import orjson
import pytest

from stream_cluster import Engine
from tests.server.running import served
from tests.support import blob

WORDS = ["card lost stolen", "refund pending money", "pin blocked reset", "parcel late courier"]


@pytest.fixture(scope="module")
def engine():
    order = np.random.default_rng(0).permutation(240)
    X = np.concatenate([blob(topic, 60) for topic in range(4)])[order]
    with Engine() as engine:
        for rows in np.split(np.arange(240), 6):
            engine.ingest(
                X[rows],
                ids=[f"t/{row}" for row in rows],
                timestamps=1_700_000_000 + 600 * rows,
                metadata=[{"text": WORDS[topic]} for topic in order[rows] // 60],
            )
        engine.rename(engine.snapshot().clusters[0].id, "<b>Cards</b>")
        yield engine


@pytest.fixture(scope="module")
def client(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    engine.save(folder / "saved")
    with served(folder / "state", load=folder / "saved") as client:
        yield client


def test_clusters_are_the_snapshots(client, engine):
    listed, clusters = client.every("/api/clusters", limit=3), engine.snapshot().clusters
    assert len(clusters) >= 4
    assert [(c["id"], c["size"], c["name"], c["themes"], c["keywords"]) for c in listed] == [
        (c.id, c.size, c.name, list(c.themes), list(c.keywords)) for c in clusters
    ]
    assert [client.get(f"/api/clusters/{c['id']}") for c in listed] == listed


def test_items_are_the_snapshots(client, engine):
    snapshot = engine.snapshot()
    assert client.labels() == dict(zip(snapshot.ids, snapshot.labels, strict=True))
    cluster = snapshot.clusters[0]
    paged = client.every(f"/api/clusters/{cluster.id}/items", limit=7)
    assert [item["id"] for item in paged] == sorted(snapshot.ids[snapshot.labels == cluster.id])
    row = snapshot.ids.tolist().index(paged[0]["id"])
    assert client.item(paged[0]["id"]) == {
        "id": snapshot.ids[row],
        "cluster": cluster.id,
        "name": "<b>Cards</b>",
        "themes": list(cluster.themes),
        "time": snapshot.timestamps[row],
        "metadata": snapshot.metadata[row],
    }


@pytest.mark.parametrize("k", [1, 10, 100, 1000])
def test_a_query_is_the_engines(client, engine, k):
    X = np.concatenate([blob(1, 2, draw=9), blob(99, 1)])
    results = client.post("/api/query", {"embeddings": X.tolist(), "k": k})["results"]
    matches = engine.query(X, k)
    assert [result["cluster"] for result in results] == matches.labels.tolist()
    assert [result["novelty"] for result in results] == pytest.approx(matches.novelty)
    assert [[n["id"] for n in r["neighbors"]] for r in results] == matches.ids.tolist()
    distances = [[n["distance"] for n in r["neighbors"]] for r in results]
    np.testing.assert_allclose(distances, matches.distances, atol=1e-6)


def test_events_page_both_ways_and_filter(client, engine):
    history = engine.snapshot().contents().events
    expected = orjson.loads(orjson.dumps([{"sequence": at, **asdict(e)} for at, _, e in history]))
    assert len(expected) > 4
    assert client.every("/api/events", limit=2) == expected
    assert client.every("/api/events", limit=2, newest_first=True) == expected[::-1]
    assert client.every("/api/events", kind="renamed") == expected[-1:]
    assert client.every("/api/events", after=engine.sequence - 1) == expected[-1:]


def test_trends_count_arrivals(client, engine):
    snapshot = engine.snapshot()
    expected = Counter(zip(snapshot.labels, snapshot.timestamps // 86_400 * 86_400, strict=True))
    rows = client.every("/api/trends", every=86_400, limit=3)
    assert {(row["cluster"], row["period"]): row["arrivals"] for row in rows} == expected
    own = client.every("/api/trends", every=86_400, cluster=rows[-1]["cluster"])
    assert own == [row for row in rows if row["cluster"] == rows[-1]["cluster"]]


def test_the_page_is_served_and_not_sent_twice(client):
    shell = client.send("GET", "/")
    assert "default-src 'none'" in shell.headers["Content-Security-Policy"]
    first = client.send("GET", "/api/page")
    assert "Cards" in first.text
    again = client.send("GET", "/api/page", headers={"If-None-Match": first.headers["ETag"]})
    assert again.status_code == 304
    assert client.get("/api/page/access") == {"write": True, "spaces": None}
    assert "courier" in client.send("GET", "/api/page/items", params={"word": "parcel"}).text
    assert client.send("GET", "/api/page/questions").status_code == 200


def test_no_documentation_page_loads_from_elsewhere(client):
    assert [client.send("GET", path).status_code for path in ("/docs", "/redoc")] == [404, 404]
    assert "/api/items/{id}" in client.get("/openapi.json")["paths"]
