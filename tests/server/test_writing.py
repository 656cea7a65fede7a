import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_cluster import Engine
from stream_cluster.connectors.decoding import Layout
from stream_cluster.server.api import views
from tests.server.running import Client, item_path, records, served, wait_for
from tests.support import blob


@pytest.fixture
def client(tmp_path):
    with served(tmp_path / "state") as client:
        yield client


def metric(client, name):
    text = client.send("GET", "/metrics").text
    return float(re.search(rf"^stream_cluster_{name} (\S+)", text, re.MULTILINE)[1])


def test_an_empty_service_answers_every_read(client):
    for path in ("/api/clusters", "/api/clusters/-1/items", "/api/events", "/api/trends"):
        assert client.every(path) == []
    assert client.every("/api/spaces") == []
    [result] = client.post("/api/query", {"embeddings": [[1, 2]]})["results"]
    assert (result["cluster"], result["neighbors"]) == (-1, [])
    assert client.send("GET", "/api/items/1").status_code == 404
    assert client.send("GET", "/api/page").status_code == 200
    assert client.remove("a")["unchanged"] == 1
    assert client.post("/api/items", []) == {"items": [], "unchanged": 0}


def test_the_reply_gives_each_items_cluster_in_order(client):
    sent = records(0, 90, text="a") + records(1, 90, text="b")
    client.get("/api/clusters")  # With a reader about, the request is taken in parts.
    answers = client.post("/api/items", sent)["items"]
    assert metric(client, "batches_total") > 1
    assert [answer["id"] for answer in answers] == [record["id"] for record in sent]
    assert {answer["id"]: answer["cluster"] for answer in answers} == client.labels()
    assert len({answers[0]["cluster"], answers[-1]["cluster"], -1}) == 3
    assert all(0 <= answer["novelty"] <= 1 for answer in answers)


def test_a_retry_changes_nothing_even_after_a_restart(tmp_path):
    sent = records(0, 30, text="a")
    sent += [
        sent[0] | {"text": "edited"},
        {"op": "d", "before": {"id": sent[1]["id"]}, "after": None},
    ]
    with served(tmp_path) as client:
        first = client.post("/api/items", sent)
        with ThreadPoolExecutor(4) as pool:
            more = records(1, 30)
            list(pool.map(lambda _: Client(client.url).post("/api/items", more), range(4)))
        before = client.item(sent[0]["id"])
    with served(tmp_path) as client:
        again = client.post("/api/items", sent)
        assert again["unchanged"] == len(sent)
        assert [a["cluster"] for a in again["items"]] == [a["cluster"] for a in first["items"]]
        assert client.item(sent[0]["id"]) == before
        assert before["metadata"] == {"text": "edited"}
        assert client.send("GET", item_path(sent[1]["id"])).status_code == 404
        assert client.post("/api/items", [sent[2] | {"text": "new"}])["unchanged"] == 0
    with Engine.load(tmp_path) as engine:
        assert engine.n_items_seen_ == 30 + 30 + 1


def test_concurrent_requests_share_batches_and_a_bad_one_fails_alone(client):
    client.post("/api/items", records(0, 20))

    def send(number):
        [record] = records(number % 3, 1, draw=number + 1)
        if number % 10 == 0:
            record["embedding"] = [1.0, 2.0]
        return record["id"], Client(client.url).send("POST", "/api/items", json=[record])

    with ThreadPoolExecutor(24) as pool:
        sent = list(pool.map(send, range(200)))
    assert [reply.status_code for _, reply in sent] == [200 if n % 10 else 422 for n in range(200)]
    assert all(reply.json()["items"][0]["id"] == id for id, reply in sent if reply.ok)
    assert len(client.labels()) == 200
    assert metric(client, "batches_total") < 180


@pytest.mark.parametrize("ids", [["a/b", "a%2Fb", "a\n", "a", "é ?#+", "007", "7"], [7, -1, 2**62]])
def test_any_id_is_found_and_removed(client, ids):
    vectors = blob(0, len(ids)).tolist()
    client.post(
        "/api/items", [{"id": i, "embedding": v} for i, v in zip(ids, vectors, strict=True)]
    )
    assert [client.item(id)["id"] for id in ids] == ids
    for id in ids:
        gone = {"id": id, "cluster": -1, "novelty": None}
        assert client.remove(id) == {"items": [gone], "unchanged": 0}
        assert client.send("GET", item_path(id)).status_code == 404
        assert client.remove(id) == {"items": [gone], "unchanged": 1}


def test_items_go_through_the_decoder(tmp_path):
    layout = Layout(vector_field="doc.v", id_field="key", time_field="at", keep=("doc.title",))
    record = {"key": 5, "at": "2024-01-01T00:00:00Z", "doc": {"v": "[1, 2, 3]", "title": "Hi"}}
    with served(tmp_path, layout=layout) as client:
        client.post("/api/items", record)
        found = client.item(5)
    assert (found["time"], found["metadata"]) == (1_704_067_200, {"doc.title": "Hi"})


def test_corrections_apply_at_once_and_a_merged_id_still_leads_somewhere(client):
    client.post("/api/items", records(0, 30) + records(1, 20))
    large, small = client.item("0-0-0")["cluster"], client.item("1-0-0")["cluster"]
    rename = {"op": "rename", "cluster": large, "name": "Cards"}
    assert [e["kind"] for e in client.post("/api/corrections", rename)["events"]] == ["renamed"]
    assert client.post("/api/corrections", rename) == {"applied": True, "events": []}
    client.post("/api/corrections", {"op": "merge", "cluster": large, "other": small})
    merged = client.get(f"/api/clusters/{small}")
    assert (merged["id"], merged["size"], merged["name"]) == (large, 50, "Cards")
    apart = {"op": "answer", "a": "0-0-0", "b": "1-0-0", "same": False}
    refused = client.send("POST", "/api/corrections", json=apart)
    assert refused.status_code == 409 and "contradicts merge" in refused.json()["detail"]


def test_paging_skips_nothing_while_items_come_and_go(client):
    client.post("/api/items", records(0, 40))
    path = f"/api/clusters/{client.item('0-0-0')['cluster']}/items"
    first = client.get(path, limit=10)
    for item in first["items"][5:]:
        client.remove(item["id"])
    rest = client.every(path, limit=10, cursor=first["next"])
    assert [i["id"] for i in first["items"] + rest] == sorted(r["id"] for r in records(0, 40))


def test_a_large_windows_keywords_catch_up_in_the_background(client, monkeypatch):
    monkeypatch.setattr(views.live, "WAITED_FOR_ITEMS", 0)
    monkeypatch.setattr(views, "_REST", 0)

    def words():
        return " ".join(client.get(f"/api/clusters/{cluster}")["keywords"])

    client.post("/api/items", records(0, 20, text="card") + records(1, 20, text="parcel"))
    cluster = client.item("0-0-0")["cluster"]
    assert words() == "card"
    client.post("/api/items", records(0, 20, text="refund"))
    wait_for(lambda: words() == "refund")


def test_what_is_taught_is_listed_and_can_be_taken_back(client):
    client.post("/api/items", records(0, 20) + records(1, 20))
    lesson = {"op": "teach", "ids": ["0-0-0", "1-0-0"], "names": ["Cards", "Parcels"]}
    for _ in range(2):
        client.post("/api/corrections", lesson)
    assert client.item("1-0-5")["name"] == "Parcels"
    listed = client.get("/api/corrections")["corrections"]
    assert sorted(each["name"] for each in listed) == ["Cards", "Parcels"]
    client.post("/api/corrections", listed[0]["withdraw"])
    assert client.get("/api/corrections")["corrections"] == listed[1:]


def test_a_retry_larger_than_the_window_changes_nothing(tmp_path):
    sent = records(0, 40)
    with served(tmp_path, engine={"window": 30}) as client:
        client.post("/api/items", sent)
        sequence = client.get("/api/events")["sequence"]
        assert client.post("/api/items", sent)["unchanged"] == 40
        assert client.get("/api/events")["sequence"] == sequence > 0
        assert client.labels().keys() == {record["id"] for record in sent[10:]}
