"""Tokens, spaces and other sites. Nothing here binds an address but loopback."""

import logging
import socket

import pytest

from stream_cluster.base.errors import InputError
from stream_cluster.cli import app
from stream_cluster.connectors.decoding import Layout
from stream_cluster.server.access import Access, Grant, read_tokens
from stream_cluster.server.errors import RefusalError
from tests.server.running import Client, records, served

TOKENS = [
    ("admin-secret", Grant()),
    ("reader-secret", Grant(may_write=False)),
    ("acme-secret", Grant(space="acme")),
]
OPEN = ("/healthz", "/readyz", "/livez")
PAGE = ("/api/page", "/api/page/items", "/api/page/questions", "/api/page/answered")


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    layout = Layout(keep=("text",), space_field="tenant")
    folder = tmp_path_factory.mktemp("access")
    with served(folder, layout=layout, tokens=TOKENS, names=["clusters.example"]) as client:
        client.post("/api/items", records(0, 20, tenant="acme", text="anvil"))
        client.post("/api/items", records(0, 10, text="gizmo"), space="globex")
        yield client


def routes(client):
    """Every route that reads or changes a space."""
    paths = client.get("/openapi.json")["paths"]
    listed = [(method.upper(), path) for path in paths for method in paths[path]]
    listed += [("GET", path) for path in PAGE]
    return [(method, path.replace("{id}", "0")) for method, path in listed if path not in OPEN]


@pytest.mark.parametrize("token", [None, "wrong-secret", "admin-secre", "\xe9"])
def test_every_route_needs_a_token(admin, token, caplog):
    caplog.set_level(logging.DEBUG)
    stranger = Client(admin.url, token)
    for method, path in [*routes(admin), ("GET", "/api/page/access")]:
        reply = stranger.send(method, path, json={})
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), path
        assert "secre" not in reply.text
    assert all(stranger.send("GET", path).ok for path in ("/", *OPEN))
    assert "secre" not in caplog.text


def test_a_read_only_token_reads_and_queries_but_changes_nothing(admin):
    reader = Client(admin.url, "reader-secret")
    assert len(reader.labels(space="globex")) == 10
    assert reader.post("/api/query", {"embeddings": []}, space="acme") == {"results": []}
    assert reader.get("/api/page/access") == {"write": False, "spaces": ["acme", "globex"]}
    for method, path in routes(admin):
        if method != "GET" and path != "/api/query":
            reply = reader.send(method, f"{path}?space=acme", json={})
            assert (reply.status_code, reply.json()["detail"]) == (403, "This token is read-only.")


def test_a_token_for_one_space_reaches_no_other(admin):
    acme = Client(admin.url, "acme-secret")
    for method, path in routes(admin):
        for space in ("globex", "unknown"):
            assert acme.send(method, f"{path}?space={space}", json={}).status_code == 403, path
    for path, body in [
        ("/api/items", records(1, 1, tenant="globex")),
        ("/api/corrections", {"op": "drop", "space": "globex"}),
    ]:
        assert acme.send("POST", path, json=body).status_code == 403
    assert acme.item("0-0-0")["metadata"] == {"text": "anvil"}
    assert acme.every("/api/spaces") == [{"name": "acme", "items": 20, "clusters": 1}]
    assert acme.get("/api/page/access")["spaces"] == ["acme"]
    assert "gizmo" in admin.send("GET", "/api/page?space=globex").text
    assert "gizmo" not in acme.send("GET", "/api/page").text
    assert len(admin.labels(space="globex")) == 10


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1234"}, 200),
        ({"Host": "[::1]:80"}, 200),
        ({"Host": "Clusters.example", "Origin": "https://clusters.example"}, 200),
        ({"Origin": "https://clusters.example"}, 200),  # Behind a proxy that rewrites Host.
        ({"Host": "localhost:1234", "Origin": "http://localhost:1234"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "other.example@localhost"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost:1234", "Origin": "http://localhost:4321"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_other_sites_are_refused(admin, headers, status):
    for method, path in [("GET", "/api/clusters"), ("POST", "/api/items")]:
        reply = admin.send(method, f"{path}?space=acme", json=[], headers=headers)
        assert reply.status_code == status
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_link_from_another_site_opens_the_page_but_no_frame_does(admin):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
    reply = admin.send("GET", "/", headers=headers)
    assert (reply.status_code, reply.headers["X-Frame-Options"]) == (200, "DENY")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "clusters.example"])
def test_another_address_needs_a_token(host, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would bind"))
    monkeypatch.setattr("stream_cluster.cli.serve.stop_on_signal", lambda: None)
    monkeypatch.setattr("stream_cluster.connectors.service.logs.configure_logging", lambda *_: None)
    with pytest.raises(InputError, match="Set a token"):
        app(["serve", "--state-dir", str(tmp_path / "new"), "--host", host], standalone_mode=False)
    assert not (tmp_path / "new").exists()


def test_on_another_address_callers_may_use_any_address_but_no_unknown_name():
    access = Access("0.0.0.0", TOKENS)
    access.check_site({"host": "192.0.2.1:8000"}, is_page=False)
    with pytest.raises(RefusalError, match="--allow-host"):
        access.check_site({"host": "other.example"}, is_page=False)


def test_a_token_file_as_an_editor_saves_it(tmp_path):
    text = '[[token]]\nvalue = "a"\n[[token]]\nvalue = "b"\nread-only = true\nspace = "é"\n'
    (tmp_path / "tokens").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_tokens(tmp_path / "tokens") == [("a", Grant()), ("b", Grant(False, "é"))]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "secret",
        "secret = true",
        '[[token]]\nvalue = "secret"\nreadonly = true',
        '[[token]]\nvalue = "secret"\nread_only = "true"',
        '[[token]]\nvalue = "secret"\nspace = ""',
        '[[token]]\nvalue = "my secret"',
        '[[token]]\nvalue = "secret"\n[[token]]\nvalue = "secret"\nread_only = true',
    ],
)
def test_a_doubtful_token_file_is_refused_and_not_quoted(tmp_path, text):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(InputError) as refusal:
        Access("127.0.0.1", read_tokens(tmp_path / "tokens"))
    assert "secret" not in str(refusal.value).replace(str(tmp_path), "")
