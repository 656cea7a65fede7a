"""Running it for real: topics, security, monitoring, exports, signals."""

import json
import socket
import time
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import confluent_kafka
import numpy as np
import psutil
import pytest
from confluent_kafka import admin as confluent_admin
from kafka.admin import ConfigResource
from prometheus_client.parser import text_string_to_metric_families

from stream_cluster.connectors.kafka.clients import BrokerError
from tests.broker import PASSWORDS, free_ports, make_certificate
from tests.service.harness import (
    Pipeline,
    Process,
    assert_whole,
    replayed,
    stored_labels,
    upserts,
    wait_for,
)
from tests.support import blob

TWO_BLOBS = np.concatenate([blob(1, 30), blob(2, 30)])


def secure_flags(broker, user):
    options = {
        "security.protocol": "SASL_SSL",
        "ssl_cafile": broker.certificate,
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": user,
    }
    passed = (word for name, value in options.items() for word in ("-X", f"{name}={value}"))
    return ("--bootstrap-servers", broker.secure_address, *passed)


def allow(broker, resource, name, operations):
    client = confluent_admin.AdminClient({"bootstrap.servers": broker.address})
    bindings = [
        confluent_admin.AclBinding(
            resource, name, "LITERAL", "User:limited", "*", operation, "ALLOW"
        )
        for operation in operations
    ]
    for future in client.create_acls(bindings).values():
        future.result()


def test_the_stand_alone_broker_takes_java_with_it(broker, tmp_path):
    with Process([], tmp_path, program=("-m", "tests.broker")) as process:
        process.wait_for_log("is listening")
        children = psutil.Process(process.popen.pid).children()
        assert process.terminate() == 0
    assert children and not any(child.is_running() for child in children)


def test_it_creates_its_topics_with_the_right_retention(broker, service, tmp_path):
    pipeline = Pipeline(broker, 3)
    service.to_end(pipeline, "--state-dir", tmp_path)
    with closing(broker.admin()) as admin:

        def setting(topic, name):
            found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
            return found["topic"][topic][name]["value"]

        assert setting(pipeline.output, "cleanup.policy") == "compact"
        assert setting(pipeline.journal, "cleanup.policy") == "delete"
        assert setting(pipeline.journal, "retention.ms") == "-1"
        assert int(setting(pipeline.dead_letters, "max.message.bytes")) > 1_400_000
        described = admin.describe_topics([pipeline.output, pipeline.journal])
        counts = {topic["name"]: len(topic["partitions"]) for topic in described}
        assert counts == {pipeline.output: 3, pipeline.journal: 1}


def test_a_missing_input_topic_is_named(pipeline, service):
    with pytest.raises(BrokerError, match="'no-such-topic' does not exist"):
        service.to_end(pipeline, "--input", "no-such-topic")


def test_with_no_broker_it_says_so_and_exits(tmp_path):
    with socket.socket() as ours:  # Bound but not listening, so the port stays ours and refuses.
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        flags = ["--bootstrap-servers", address, "--input", "a", "--output", "b"]
        with Process(["run", *flags, "-X", "bootstrap_timeout_ms=300"], tmp_path) as process:
            assert process.wait() == 5
    assert process.log.startswith(f"Error: Cannot connect to a Kafka broker at {address}")
    assert process.log.count("\n") == 1


def test_sasl_over_tls_with_only_the_documented_acls(
    pipeline, service, tmp_path, monkeypatch, caplog
):
    broker, places = pipeline.broker, pipeline.send(upserts(TWO_BLOBS))
    flags = ("--state-dir", tmp_path, *secure_flags(broker, "limited"))
    monkeypatch.setenv("STREAM_CLUSTER_KAFKA_SASL_PLAIN_PASSWORD", "not-the-secret")
    with pytest.raises(BrokerError, match="Authentication") as refusal:
        service.to_end(pipeline, *flags)
    assert "not-the-secret" not in str(refusal.value)

    monkeypatch.setenv("STREAM_CLUSTER_KAFKA_SASL_PLAIN_PASSWORD", PASSWORDS["limited"])
    allow(broker, "TOPIC", pipeline.input, ["READ"])
    with pytest.raises(BrokerError, match="missing and could not be created") as refusal:
        service.to_end(pipeline, *flags)
    written = [pipeline.output, pipeline.events, pipeline.dead_letters, pipeline.journal]
    for topic in [*written, pipeline.corrections]:
        assert f"--topic {topic} " in str(refusal.value)
        if topic == pipeline.journal:
            allow(broker, "TOPIC", topic, ["CREATE"])
        else:
            broker.create_topic(topic)
        allow(broker, "TOPIC", topic, ["WRITE" if topic in written else "READ"])
    allow(broker, "TOPIC", pipeline.journal, ["READ", "DELETE"])
    with pytest.raises(BrokerError, match="refused access"):
        service.to_end(pipeline, *flags)

    allow(broker, "GROUP", pipeline.name, ["READ"])
    allow(broker, "TRANSACTIONAL_ID", pipeline.name, ["WRITE"])
    service.to_end(pipeline, *flags)
    assert f"Cannot check the settings of {pipeline.journal}" in caplog.text
    for topic in [pipeline.input, *written]:
        allow(broker, "TOPIC", topic, ["DESCRIBE_CONFIGS"])
    places += pipeline.send(upserts(blob(3, 1000), 100))
    chatty = ("--stop-at-end", "--log-level", "debug", "--export-dir", tmp_path / "exports")
    with Process(pipeline.flags(*flags, *chatty), tmp_path) as process:
        assert process.wait() == 0, process.log
    assert_whole(pipeline, places, tmp_path)
    assert "Cannot" not in process.log

    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]  # The log too.
    stored += [record.value() for topic in written for record in pipeline.records(topic)]
    assert not any(PASSWORDS["limited"].encode() in data for data in stored)


def test_produce_takes_sasl_over_tls_and_checks_the_certificate(pipeline, service, tmp_path):
    np.save(tmp_path / "rows.npy", TWO_BLOBS)
    password = ("-X", f"sasl.password={PASSWORDS['admin']}")
    produce = ["produce", tmp_path / "rows.npy", "--topic", pipeline.input, *password]
    produce += secure_flags(pipeline.broker, "admin")
    service(produce)
    assert len(pipeline.records(pipeline.input)) == 60

    stranger = ("-X", f"ssl_cafile={make_certificate(tmp_path)}", "-X", "bootstrap_timeout_ms=2000")
    with pytest.raises(BrokerError, match="certificate verify failed"):
        service([*produce, *stranger])
    with pytest.raises(BrokerError, match="no certificate"):
        service([*produce, "-X", f"ssl_cafile={tmp_path / 'rows.npy'}"])


def test_added_partitions_are_picked_up(pipeline, service):
    places = pipeline.send(upserts(TWO_BLOBS))
    with service.running(pipeline, "-X", "metadata_max_age_ms=200"):
        pipeline.grow_to(3)
        for partition in range(3):
            places += pipeline.send(
                upserts(blob(3, 10), 100 * (partition + 1)), partition=partition
            )
        pipeline.wait_for_answers(len(places))
    pipeline.assert_each_answered_once(places)


def test_start_from_end_applies_only_to_the_first_run(pipeline, service):
    pipeline.send(upserts(TWO_BLOBS))
    service.to_end(pipeline, "--start-from", "end")
    places = pipeline.send(upserts(TWO_BLOBS, 100))
    service.to_end(pipeline, "--start-from", "end")
    pipeline.assert_each_answered_once(places)


def test_aborted_input_is_never_read(pipeline, service):
    config = {"bootstrap.servers": pipeline.broker.address, "log_level": 0}
    producer = confluent_kafka.Producer(config | {"transactional.id": f"{pipeline.name}-feed"})
    producer.init_transactions()
    producer.list_topics(pipeline.input)
    for first_id, end in ((0, producer.commit_transaction), (100, producer.abort_transaction)):
        producer.begin_transaction()
        for key, value in upserts(TWO_BLOBS, first_id):
            producer.produce(pipeline.input, value, key)
        producer.flush()
        end()
    service.to_end(pipeline)
    assert set(replayed(pipeline.read())) == set(range(60))


def test_metrics_health_json_logs_and_sigterm(pipeline, tmp_path):
    (port,) = free_ports(1)

    def get(path):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()

    def metrics():
        families = text_string_to_metric_families(get("/metrics"))
        samples = (sample for family in families for sample in family.samples)
        return {sample.name.removeprefix("stream_cluster_"): sample.value for sample in samples}

    places = pipeline.send([*upserts(TWO_BLOBS), (None, b"bad")])
    flags = ("--state-dir", tmp_path / "state", "--metrics-port", port)
    with Process(pipeline.flags(*flags), tmp_path, STREAM_CLUSTER_LOG_FORMAT="json") as process:
        process.wait_for_log("Ready")
        wait_for(lambda: metrics()["items_total"] == 60, "the counters")
        wait_for(lambda: metrics()["first_neighbor_recall"] >= 0, "a sample")
        found = metrics()
        assert get("/healthz") == "ok\n"
        with pytest.raises(HTTPError, match="404"):
            get("/elsewhere")
        sockets = psutil.Process(process.popen.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}

        places += pipeline.send(upserts(blob(3, 3000), 100))
        assert process.terminate() == 0

    assert (found["clusters"], found["dead_letters_total"], found["lag"]) == (2, 1, 0)
    assert found["first_neighbor_recall"] == 1 and found["relabels_total"] == 0
    assert found["items_per_second"] > 0 and found["latency_seconds_count"] == 1
    assert 0 <= found["checkpoint_age_seconds"] < 300
    lines = [json.loads(line) for line in process.log.splitlines()]
    assert lines[-1]["message"] == "Stopped." and lines[-1]["level"] == "info"
    # The last checkpoint holds all that was published, and the group's offsets agree.
    assert replayed(pipeline.read()) == stored_labels(tmp_path / "state")
    consumer, _ = pipeline.consumer(pipeline.input)
    with closing(consumer):
        (committed,) = consumer.committed([confluent_kafka.TopicPartition(pipeline.input, 0)])
    pipeline.assert_each_answered_once(places[: committed.offset])


def test_exports_follow_the_schedule_and_match_the_output(pipeline, service, tmp_path):
    import pyarrow.parquet as pq

    flags = ("--export-dir", tmp_path, "--export-items", 60, "--export-keep", 2)
    with service.running(pipeline, *flags):
        for number in range(1, 4):
            pipeline.send(upserts(blob(number, 60), 100 * number))
            wait_for((tmp_path / f"export-{number:08d}").exists, "an export")
        pipeline.send(upserts(blob(1, 5, draw=1)))
        pipeline.wait_for_answers(185)
    older, last = sorted(tmp_path.glob("export-*"))
    assert pq.read_table(older / "items.parquet").num_rows == 180
    items = pq.read_table(last / "items.parquet").to_pydict()
    assert dict(zip(items["id"], items["cluster"], strict=True)) == replayed(pipeline.read())


def test_health_turns_bad_when_commits_stop(monkeypatch):
    from stream_cluster.connectors.service.monitor import Monitor

    monitor = Monitor()
    assert monitor.health() == (503, "recovering")
    monitor.in_touch()
    assert monitor.health() == (200, "ok")
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert monitor.health() == (503, "no commit for 60 seconds")
