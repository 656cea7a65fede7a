"""Topics that are made, refused, deleted or throttled, and faults, on three brokers."""

import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource

from benchmarks.faults import SHARES, FaultRun
from stream_cluster.connectors.kafka import copier, reader, topics, transactions
from stream_cluster.connectors.service.errors import RecoveryError
from tests.service.harness import Pipeline, assert_whole, stored_labels, upserts, wait_for
from tests.support import blob


@pytest.fixture
def pipeline(cluster):
    return Pipeline(cluster)


def setting(broker, topic, name):
    with closing(broker.admin()) as admin:
        found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    return found["topic"][topic][name]["value"]


def delete(broker, topic):
    with closing(broker.admin()) as admin:
        admin.delete_topics([topic])


@contextmanager
def paused(monkeypatch):
    """The service stands still just before a fetch."""
    reached, released, real = threading.Event(), threading.Event(), reader.Reader.fetch

    def fetch(*arguments):
        reached.set()
        released.wait()
        return real(*arguments)

    monkeypatch.setattr(reader.Reader, "fetch", fetch)
    try:
        assert reached.wait(60)
        yield
    finally:
        released.set()


@pytest.mark.parametrize("brokers", ["broker", "cluster"])
def test_topics_are_as_replicated_as_the_input(request, brokers, service, tmp_path, caplog):
    pipeline = Pipeline(broker := request.getfixturevalue(brokers))
    service.to_end(pipeline, "--state-dir", tmp_path)
    made = [pipeline.output, pipeline.events, pipeline.dead_letters, pipeline.corrections]
    np.save(tmp_path / "rows.npy", blob(1, 5))
    made += [pipeline.journal, f"{pipeline.name}-fed"]
    service(
        [
            "produce",
            tmp_path / "rows.npy",
            "--topic",
            made[-1],
            "--bootstrap-servers",
            broker.address,
        ]
    )
    with closing(broker.admin()) as admin:
        for topic in admin.describe_topics(made):
            assert len(topic["partitions"][0]["replica_nodes"]) == broker.replicas
            in_sync = setting(broker, topic["name"], "min.insync.replicas")
            assert in_sync == {1: "1", 3: "2"}[broker.replicas]
    assert "Cannot check" not in caplog.text


def test_settings_that_the_broker_refuses_are_left_out(
    pipeline, service, tmp_path, monkeypatch, caplog
):
    monkeypatch.setitem(topics._JOURNAL, "segment.bytes", 1)  # Too small for any broker.
    places = pipeline.send(upserts(blob(1, 30)))
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert_whole(pipeline, places, tmp_path)
    assert f"refused segment.bytes=1 for {pipeline.journal}," in caplog.text
    assert setting(pipeline.broker, pipeline.journal, "retention.ms") == "-1"


def test_an_input_made_anew_under_the_service(pipeline, service, tmp_path, monkeypatch):
    flags = ("--state-dir", tmp_path)
    pipeline.send(upserts(blob(1, 300)))
    with service.running(pipeline, *flags) as running:
        pipeline.wait_for_answers(300)
        with paused(monkeypatch):
            delete(pipeline.broker, pipeline.input)
            pipeline.broker.create_topic(pipeline.input)
            pipeline.send(upserts(blob(2, 1000), 1000))
        running.expected_to_fail = True
        assert "made anew" in str(running.exception(120))
    service.to_end(pipeline, *flags, "--skip-lost-input")
    ids = [message["id"] for message in pipeline.read() if message["reason"] == "arrival"]
    assert ids == [*range(300), *range(1000, 2000)]


@pytest.mark.parametrize("loss", ["deleted", "retention"])
def test_a_journal_lost_while_running_stops_it_with_all_saved(pipeline, service, tmp_path, loss):
    places = pipeline.send(upserts(blob(1, 100)))
    with service.running(pipeline, "--state-dir", tmp_path) as running:
        pipeline.wait_for_answers(100)
        if loss == "deleted":
            delete(pipeline.broker, pipeline.journal)
        else:
            with closing(pipeline.broker.admin()) as admin:
                admin.delete_records({TopicPartition(pipeline.journal, 0): -1})
        places += pipeline.send(upserts(blob(2, 100), 100))
        running.expected_to_fail = True
        with pytest.raises(RecoveryError, match=f"journal .*{loss}"):
            running.result(120)
    service.to_end(pipeline, "--state-dir", tmp_path / "empty")
    assert_whole(pipeline, places, tmp_path / "empty")


def test_a_produce_quota_slows_it_down_and_no_more(pipeline, service, tmp_path, monkeypatch):
    """The time limits are a tenth of the real ones, and the first batch needs more."""
    monkeypatch.setattr(transactions, "_SILENCE_SECONDS", 2.0)
    monkeypatch.setattr(transactions, "_TRANSACTION_MS", 6000)
    monkeypatch.setattr(copier, "_FEWEST_BYTES", 1 << 30)  # A copy would take as long again.
    pipeline.broker.limit_produce_rate(pipeline.name, 300_000)
    places = pipeline.send(upserts(blob(1, 1000, 1536)))
    service.to_end(pipeline, "--state-dir", tmp_path, "-X", f"client_id={pipeline.name}")
    assert_whole(pipeline, places, tmp_path)


def test_it_starts_while_one_bootstrap_server_is_frozen(cluster, service, tmp_path):
    pipeline = Pipeline(cluster, 3)
    places = pipeline.send(upserts(blob(1, 100)))
    with cluster.nodes[0].frozen():  # The first that it tries.
        service.to_end(pipeline, "--state-dir", tmp_path)
    wait_for(cluster.in_sync, "the replicas")
    assert_whole(pipeline, places, tmp_path)


@pytest.mark.parametrize("replicas", [3, 1])
def test_a_lost_disk_loses_nothing_or_is_noticed(cluster, service, tmp_path, replicas):
    pipeline = Pipeline(cluster, 3)
    if replicas == 1:
        cluster.create_topic(pipeline.journal, replicas=1)
    places = pipeline.send(upserts(blob(1, 300)))
    with service.running(pipeline, "--state-dir", tmp_path, "--batch-size", 50) as running:
        pipeline.wait_for_answers(300)
        node = cluster.leader(pipeline.journal)
        node.wipe()
        places += pipeline.send(upserts(blob(2, 300), 300))
        node.start()
        if replicas == 1:
            running.expected_to_fail = True
            assert "lost its newest records" in str(running.exception(180))
        else:
            pipeline.wait_for_answers(600)
    wait_for(cluster.in_sync, "the replicas")
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert_whole(pipeline, places, tmp_path)
    assert len(stored_labels(tmp_path)) == 600


@pytest.mark.timeout(900)  # Ten starts of a process, on a machine that may be busy.
def test_one_fault_of_each_kind_leaves_no_trace(cluster, tmp_path):
    """benchmarks/faults.py is the long version."""
    with closing(FaultRun(cluster, tmp_path, seed=1, replicas=2, spaces=100)) as run:
        for kind in SHARES:
            run.inflict(kind)
        wrong, seen = run.verdict()
    assert not any(wrong.values()), wrong
    assert seen["items expired"] and seen["dead letters"] and seen["born"], seen
