"""Taking over from a service that wrote journal format 1, and kept its state only on its disk."""

import json
import shutil
from pathlib import Path

import confluent_kafka
import msgpack
import pytest

from stream_cluster import Engine
from stream_cluster.connectors.service.errors import RecoveryError
from tests.service.harness import Pipeline, replayed, stored_labels, upsert

FIXTURE = Path(__file__).parent / "fixtures" / "journal-v1"


def left_by_a_kill(pipeline, state_dir):
    """The fixture's journal and checkpoint, its claim, and a transaction that is still open."""
    shutil.copytree(FIXTURE / "checkpoint", state_dir / "checkpoint-000000000000")
    for topic in (pipeline.journal, pipeline.output, pipeline.corrections):
        pipeline.broker.create_topic(topic)
    pipeline.send([(None, b"answered")] * 51)
    pipeline.send([(None, b"answered")] * 2, topic=pipeline.corrections)
    config = {"bootstrap.servers": pipeline.broker.address, "log_level": 0}
    producer = confluent_kafka.Producer(config | {"transactional.id": pipeline.name})
    producer.init_transactions()
    for topic in (pipeline.journal, pipeline.output):
        producer.list_topics(topic)
    for _, key, value in msgpack.unpackb((FIXTURE / "records.msgpack").read_bytes()):
        entry = msgpack.unpackb(value, strict_map_key=False)
        entry["progress"]["topic_ids"] = {}  # They were another broker's.
        producer.begin_transaction()
        producer.produce(pipeline.journal, msgpack.packb(entry), key)
        producer.commit_transaction()
    producer.begin_transaction()
    producer.produce(pipeline.journal, b"never committed", key)
    producer.produce(pipeline.output, b"never committed", b"a")
    producer.flush()
    return entry["progress"], producer


def test_it_upgrades_in_place_and_then_needs_no_disk(broker, service, tmp_path):
    name = msgpack.unpackb(
        msgpack.unpackb((FIXTURE / "records.msgpack").read_bytes())[0][2], strict_map_key=False
    )["progress"]["name"]
    pipeline = Pipeline(broker, names=(name, "in", "out"))
    progress, _killed = left_by_a_kill(pipeline, tmp_path / "old")
    published = json.loads((FIXTURE / "published.json").read_text())
    flags = ("--keep", "text", "--window", 100)
    with pytest.raises(RecoveryError, match="Start once with that --state-dir"):
        service.to_end(pipeline, *flags)

    service.to_end(pipeline, *flags, "--state-dir", tmp_path / "old")
    assert pipeline.read() == [] and stored_labels(tmp_path / "old") == published
    with Engine.load(tmp_path / "old") as engine:
        twin = next(id for id, cluster in published.items() if cluster >= 0)
        vector = engine.internal.stored([twin])[twin][0]
    places = pipeline.send([upsert("twin", vector)])
    service.to_end(pipeline, *flags, "--state-dir", tmp_path / "new")

    pipeline.assert_each_answered_once(places)
    output = pipeline.read()
    assert {message["generation"] for message in output} == {progress["generation"]}
    assert replayed(output)["twin"] == published[twin]
    assert stored_labels(tmp_path / "new").keys() == {*published, "twin"}
