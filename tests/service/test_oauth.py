"""SASL OAUTHBEARER, with a token server on loopback. The broker checks subject and expiry."""

import base64
import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest

from stream_cluster.connectors.kafka import oauth
from stream_cluster.connectors.kafka.clients import BrokerError, Clients
from stream_cluster.connectors.kafka.helper import ChildHelper
from tests.service.harness import feed, wait_for

SECRET, LIFE = "open-sesame", 6


def encoded(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


class Tokens(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        asked = {"grant_type": ["client_credentials"], "scope": ["kafka"]}
        claims = {"sub": "admin", "iat": int(time.time()) - 1, "exp": time.time() + LIFE}
        token = f"{encoded({'alg': 'none'})}.{encoded(claims)}."
        granted = login == f"clusterer:{SECRET}" and form == asked
        self.server.issued += [token] * granted
        self.send_response(200 if granted else 401)
        self.end_headers()
        grant = {"access_token": token, "expires_in": LIFE} if granted else {"error": login}
        self.wfile.write(json.dumps(grant).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def tokens(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Tokens) as server:
        server.issued = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def token_of(clients):
    return clients._options["sasl_oauth_token_provider"].token()


@pytest.mark.parametrize("fetched_by", ["service", "helper"])
def test_a_helper_keeps_a_token_while_the_server_is_away(tokens, monkeypatch, fetched_by):
    monkeypatch.setitem(globals(), "LIFE", 3600)
    address = f"127.0.0.1:{tokens.server_port}"
    login = {oauth.CLIENT_ID: "clusterer", oauth.SECRET: SECRET, oauth.SCOPE: "kafka"}
    clients = Clients(
        address, {"sasl_mechanism": "OAUTHBEARER", oauth.URL: f"http://{address}", **login}
    )
    with closing(ChildHelper("os")) as helper:
        token = token_of(clients) if fetched_by == "service" else helper.call(token_of, clients)
        monkeypatch.setitem(globals(), "SECRET", "no more grants")
        assert [helper.call(token_of, clients)] == [token] == tokens.issued


def test_tokens_are_fetched_renewed_and_never_shown(pipeline, service, tokens, caplog, capsys):
    broker = pipeline.broker
    options = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": broker.certificate,
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{tokens.server_port}/token",
        "sasl.oauthbearer.client.id": "clusterer",
        "sasl.oauthbearer.client.secret": SECRET,
        "sasl.oauthbearer.scope": "kafka",
    }
    passed = (word for name, value in options.items() for word in ("-X", f"{name}={value}"))
    flags = ("--bootstrap-servers", broker.secure_address, *passed)
    with pytest.raises(BrokerError, match="token server answered 401") as refusal:
        service.to_end(pipeline, *flags, "-X", "sasl_oauthbearer_client_secret=guess")
    assert "guess" not in str(refusal.value)
    service(pipeline.flags(*flags, "--print-settings"))

    places = feed(pipeline)
    with service.running(pipeline, *flags, "--log-level", "debug"):
        began = len(tokens.issued)
        wait_for(lambda: len(tokens.issued) >= began + 2, "the first token to expire")
        places += feed(pipeline, 1000)
        pipeline.wait_for_answers(len(places))
    pipeline.assert_each_answered_once(places)
    shown = caplog.text + capsys.readouterr().out
    assert not any(secret in shown for secret in (SECRET, *tokens.issued))
