"""Decoding that needs more than a message's value, on a real broker."""

import json

import numpy as np

from stream_cluster.connectors.decoding.embedding import Embedder
from tests.broker import free_ports
from tests.decoding.test_avro import TICKET, framed, guid, needs_guids, registry  # noqa: F401
from tests.service.harness import health, replayed, wait_for
from tests.support import blob


@needs_guids
def test_schemas_in_headers_and_a_registry_that_is_down(pipeline, service, registry):  # noqa: F811
    headers = {"__value_schema_id": guid(1), "__key_schema_id": guid(2)}
    (port,), registry.status = free_ports(1), 503
    flags = ("--format", "avro", "--key-format", "avro", "--schema-registry", registry.url)
    key, value = framed(2, {"ticket_no": 7}), framed(1, TICKET)
    places = pipeline.send([(key[5:], value[5:], headers), (key, value)])
    with service.running(pipeline, *flags, "--metrics-port", port):
        wait_for(lambda: "schema registry" in health(port)[1], "ill health")
        assert health(port)[0] == 503 and not pipeline.answers()
        registry.status = 200
        pipeline.wait_for_answers(2)
        wait_for(lambda: health(port)[0] == 200, "good health")
    assert [message["id"] for message in pipeline.read()] == [str(TICKET["id"])] * 2
    pipeline.assert_each_answered_once(places)


def test_text_is_embedded_once_and_never_in_recovery(pipeline, service, monkeypatch):
    """A stand-in for the model, which tests/cli/test_text.py runs."""
    vectors = {f"topic {t} no. {n}": x for t in range(2) for n, x in enumerate(blob(t, 50))}
    embedded = []

    def embed(_, texts):
        embedded.extend(texts)
        return np.array([vectors[text] for text in texts], np.float32)

    monkeypatch.setattr(Embedder, "__init__", lambda *_: None)
    monkeypatch.setattr(Embedder, "embed", embed)
    records = [*({"id": n, "body": text} for n, text in enumerate(vectors)), {"id": 100}]
    places = pipeline.send((None, json.dumps(record).encode()) for record in records)
    for _ in range(2):
        service.to_end(pipeline, "--embed", "--text-field", "body")
    pipeline.assert_each_answered_once(places)
    labels = replayed(pipeline.read())
    assert embedded == list(vectors) and len(labels) == 100
    assert -1 != labels[0] == labels[49] != labels[50] == labels[99] != -1
