"""Confluent's deserialiser against a registry stub on loopback."""

import io
import json
import sys
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.decoding import Layout, MessageDecoder, RegistryUnavailableError

ROW = {
    "type": "record",
    "name": "Ticket",
    "fields": [
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "embedding", "type": ["null", {"type": "array", "items": "float"}]},
    ],
}
KEY = {"type": "record", "name": "Key", "fields": [{"name": "ticket_no", "type": "long"}]}
SCHEMAS = {1: ROW, 2: KEY}
ID = "6f1d2c1e-0000-4000-8000-000000000001"
TICKET = {"id": uuid.UUID(ID), "at": datetime(2024, 1, 31, tzinfo=UTC), "embedding": [0.5, -1.5]}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        schema = SCHEMAS.get(int(self.path.split("?")[0].removeprefix("/schemas/ids/")))
        if self.server.status != 200:
            status, body = self.server.status, {"message": "no"}
        elif schema is None:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        else:
            status, body = 200, {"schema": json.dumps(schema)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.requests, server.status = [], 200
        server.url = f"http://user:secret@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def framed(schema_id, record):
    data = io.BytesIO()
    fastavro.schemaless_writer(data, SCHEMAS[schema_id], record)
    return b"\0" + schema_id.to_bytes(4, "big") + data.getvalue()


def test_values_and_keys_decode_and_a_schema_is_fetched_once(registry):
    decoder = MessageDecoder(Layout(time_field="at", keep=("at",)), "avro", "avro", registry.url)
    for _ in range(3):
        (item,) = decoder.decode(None, framed(1, TICKET))
    assert (item.id, item.vector.tolist(), item.time) == (ID, [0.5, -1.5], 1706659200)
    assert item.metadata == {"at": "2024-01-31T00:00:00+00:00"}
    assert len(registry.requests) == 1
    (tombstone,) = decoder.decode(framed(2, {"ticket_no": 7}), None)
    assert (tombstone.action, tombstone.id) == ("delete", 7)


def test_bad_messages_are_faults(registry):
    decoder = MessageDecoder(Layout(), "avro", "text", registry.url)
    message = framed(1, TICKET)
    assert "no schema with id 9" in decoder.decode(None, b"\0\0\0\0\x09" + message[5:])[0].reason
    for end in range(len(message)):
        assert decoder.decode(None, message[:end])[0].action == "fault"


@pytest.mark.parametrize("status", [401, 404, 503])
def test_a_registry_in_trouble_does_not_condemn_the_message(registry, status):
    decoder = MessageDecoder(Layout(), "avro", "text", registry.url)
    registry.status = status
    with pytest.raises(RegistryUnavailableError, match=str(status)) as refusal:
        decoder.decode(None, framed(1, TICKET))
    assert "secret" not in str(refusal.value)
    registry.status = 200
    assert decoder.decode(None, framed(1, TICKET))[0].action == "upsert"


def test_without_the_extra_the_error_says_what_to_install(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka.schema_registry", None)
    with pytest.raises(InputError, match=r"stream-cluster\[avro\]"):
        MessageDecoder(Layout(), "avro", "text", registry.url)
