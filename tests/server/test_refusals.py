"""A bad request gets a 4xx that names the cause, and changes nothing."""

from contextlib import closing
from http.client import HTTPConnection

import orjson
import pytest

from stream_cluster.server.api import limits
from tests.server.running import records, served

GOOD = records(5, 1)[0]
VECTOR = GOOD["embedding"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("refusals")


@pytest.fixture(scope="module")
def client(folder):
    with served(folder) as client:
        client.post("/api/items", records(0, 20))
        yield client


@pytest.fixture(autouse=True)
def nothing_changes(client, folder):
    def state():
        return client.labels(), [path.read_bytes() for path in folder.glob("journal-*")]

    before = state()
    yield
    assert state() == before


def refusal(response):
    return response.status_code, response.json()["detail"]


def posted(client, path, body):
    data = body if isinstance(body, bytes) else orjson.dumps(body)
    return client.send("POST", path, data=data, headers={"Content-Type": "application/json"})


BAD_BODIES = [
    ("items", b"", 400, "empty"),
    ("items", b"[{'id': 1}]", 400, "single quotes"),
    ("items", b'[{"id": "a"', 400, "cut off"),
    ("items", b"\xff\xfe[", 400, "UTF-8"),
    ("items", b"[" * 5000 + b"]" * 5000, 400, "nested too deeply"),
    ("items", b'[{"id": "a", "embedding": [NaN, 1]}]', 422, "NaN"),
    ("items", b'[{"id": "\\ud800", "embedding": [1], "x": NaN}]', 422, "Unicode"),
    ("items", [GOOD, {"embedding": VECTOR}], 422, "Item 1 was refused: it has no id"),
    ("items", [GOOD, {"id": "b"}, {"id": "c"}], 422, "1 more"),
    ("items", [GOOD, {"id": "b", "embedding": [1.0, 2.0]}], 422, "2 dimensions"),
    ("items", [GOOD, {"id": 3, "embedding": VECTOR}], 422, "ids are strings"),
    ("items", [GOOD, {"id": "b", "embedding": [0.0] * 32}], 422, "zero"),
    ("items", [GOOD | {"model": "e5-small"}, GOOD | {"model": "bge-small"}], 422, "bge-small"),
    ("items", [GOOD | {"model": "e5-small"}, {"id": "b", "embedding": [1.0]}], 422, "dimensions"),
    ("items", [GOOD | {"model": "bge-small"}, {"id": "b", "embedding": [1.0]}], 422, "dimensions"),
    ("items", [{}] * (limits.MAX_ITEMS + 1), 413, "10,000 items"),
    ("items?space=acme", [GOOD], 422, "--space-field"),
    ("query", [VECTOR], 422, '"embeddings" or "texts"'),
    ("query", {"embeddings": [VECTOR], "K": 3}, 422, "nothing else"),
    ("query", {"embeddings": VECTOR}, 422, "[[0.1"),
    ("query", {"embeddings": [[1.0, 2.0]]}, 422, "dimension"),
    ("query", {"embeddings": [VECTOR, [1.0]]}, 422, "Embedding 1"),
    ("query", {"embeddings": [VECTOR], "k": 0}, 422, '"k" is 0'),
    ("query", {"embeddings": [VECTOR], "k": True}, 422, '"k" is true'),
    ("query", {"embeddings": [VECTOR], "k": 1001}, 422, "1,000"),
    ("query", {"embeddings": [VECTOR] * 101, "k": 1000}, 422, "100,000 neighbours"),
    ("query", {"texts": ["lost card"]}, 422, "--embed"),
    ("corrections", [], 422, "one JSON object"),
    ("corrections", {"op": "explode"}, 422, '"op"'),
    ("corrections", {"op": "drop"}, 422, "no spaces"),
    ("corrections", {"op": "merge", "cluster": 0, "other": 99}, 422, "99"),
    ("corrections", {"op": "rename", "cluster": 0, "name": "a\nb"}, 422, "one line"),
    ("corrections", {"op": "split", "ids": ["nobody"]}, 422, "nobody"),
    ("corrections", {"op": "split", "ids": ["x" * 2**20]}, 413, "1 MiB"),
]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"), BAD_BODIES, ids=[case[3] for case in BAD_BODIES]
)
def test_bad_bodies(client, path, body, status, cause):
    got, detail = refusal(posted(client, f"/api/{path}", body))
    assert got == status and cause in detail, detail


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("clusters?limit=1001", 422, "`limit`"),
        ("clusters?cursor=nonsense", 422, "`cursor`"),
        ("clusters/-1", 404, "in none"),
        ("clusters/seven", 422, "`id`"),
        (f"clusters/{10**30}/items", 404, "never existed"),
        ("items/nobody", 404, "'nobody'"),
        ("events?kind=party", 422, "born"),
        ("trends?every=0", 422, "`every`"),
        (f"trends?every={10**30}", 422, "200 years"),
        ("page/items?" + "word=a&" * 21, 422, "`word`"),
        ("nothing", 404, "/openapi.json"),
    ],
)
def test_bad_addresses(client, path, status, cause):
    got, detail = refusal(client.send("GET", f"/api/{path}"))
    assert got == status and cause in detail, detail


def test_a_form_is_not_taken_for_json(client):
    sent = client.send("POST", "/api/items", data=orjson.dumps([GOOD]))
    assert refusal(sent) == (415, "Send JSON, with the header Content-Type: application/json.")


def announce(client, length):
    """The reply to a request whose body never comes."""
    with closing(HTTPConnection(client.url.removeprefix("http://"), timeout=60)) as connection:
        headers = {"Content-Type": "application/json", "Content-Length": length}
        connection.request("POST", "/api/items", headers=headers)
        return connection.getresponse().status


def test_a_body_that_is_too_large_is_refused_unread(client):
    assert announce(client, limits.MAX_BODY_BYTES + 1) == 413


def test_bodies_are_bounded_in_time_and_together(client, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.1)
    assert announce(client, 10) == 408
    monkeypatch.undo()
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 100)
    json = {"Content-Type": "application/json"}
    unsized = client.send("POST", "/api/items", data=iter([b" " * 101]), headers=json)
    assert unsized.status_code == 413
    monkeypatch.setattr(limits, "BYTES_IN_FLIGHT", 50)
    assert posted(client, "/api/items", b" " * 58 + b"[]").status_code == 429
    assert posted(client, "/api/items", b" " * 48 + b"[]").status_code == 200
