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
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from stream_cluster.base.errors import InputError, StreamClusterError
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
BROKEN = {"type": "record", "name": "Broken", "fields": [{"name": "a", "type": "Undefined"}]}
SCHEMAS = {1: ROW, 2: KEY, 3: BROKEN}
ID = "6f1d2c1e-0000-4000-8000-000000000001"
TICKET = {"id": uuid.UUID(ID), "at": datetime(2024, 1, 31, tzinfo=UTC), "embedding": [0.5, -1.5]}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        _, _, kind, name = self.path.split("?")[0].split("/")
        schema = SCHEMAS.get(uuid.UUID(name).int if kind == "guids" else int(name))
        if self.server.status != 200:
            status, body = self.server.status, {"message": "no"}
        elif kind == "guids" and not self.server.has_guids:
            status, body = 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        elif schema is None:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        else:
            status, body = 200, {"schema": json.dumps(schema)}
            body |= {"guid": name} if kind == "guids" else {}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.requests, server.status, server.has_guids = [], 200, True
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


def guid(schema_id):
    return b"\1" + uuid.UUID(int=schema_id).bytes


needs_guids = pytest.mark.skipif(
    not hasattr(SchemaRegistryClient, "get_schema_by_guid"), reason="confluent-kafka is too old"
)


@needs_guids
def test_a_guid_may_lead_the_message_or_stand_in_a_header(registry):
    decoder = MessageDecoder(Layout(), "avro", "avro", registry.url)
    value, key = framed(1, TICKET)[5:], framed(2, {"ticket_no": 7})[5:]
    headers = [("trace", b"x"), ("__value_schema_id", guid(1)), ("__key_schema_id", guid(2))]
    assert decoder.decode(None, guid(1) + value)[0].id == ID
    assert decoder.decode(key, value, headers)[0].id == ID
    assert decoder.decode(guid(2) + key, None)[0].id == 7
    assert decoder.decode(key, None, headers)[0].id == 7


@needs_guids
@pytest.mark.parametrize("has_guids", [True, False])
def test_an_unknown_guid_does_not_stall_the_stream(registry, has_guids):
    registry.has_guids = has_guids
    decoder = MessageDecoder(Layout(), "avro", "text", registry.url)
    assert "no schema with id" in decoder.decode(None, guid(9) + b"data")[0].reason


def test_a_client_too_old_for_guids_does_not_condemn_the_message(registry, monkeypatch):
    monkeypatch.delattr(SchemaRegistryClient, "get_schema_by_guid", raising=False)
    decoder = MessageDecoder(Layout(), "avro", "text", registry.url)
    with pytest.raises(StreamClusterError, match="upgrade confluent-kafka"):
        decoder.decode(None, guid(1) + framed(1, TICKET)[5:])


def test_a_schema_that_we_cannot_use_does_not_condemn_the_message(registry):
    decoder = MessageDecoder(Layout(), "avro", "text", registry.url)
    with pytest.raises(StreamClusterError, match="cannot use Avro schema 3"):
        decoder.decode(None, b"\0\0\0\0\3data")


def test_a_failure_of_the_library_does_not_condemn_the_message(registry, monkeypatch):
    monkeypatch.setattr(AvroDeserializer, "__call__", lambda *_: None.topic)
    decoder = MessageDecoder(Layout(), "avro", "text", registry.url)
    with pytest.raises(StreamClusterError, match="left unread"):
        decoder.decode(None, framed(1, TICKET))


def test_without_the_extra_the_error_says_what_to_install(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka.schema_registry", None)
    with pytest.raises(InputError, match=r"stream-cluster\[avro\]"):
        MessageDecoder(Layout(), "avro", "text", registry.url)
