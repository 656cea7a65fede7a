"""A crash or a doubt at each step of the protocol, and history that is gone."""

import shutil
import threading
from contextlib import closing

import confluent_kafka
import pytest
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaConnectionError

from stream_cluster import CheckpointError, Engine, InputError, ShardLostError
from stream_cluster.connectors.kafka import copier, transactions
from stream_cluster.connectors.service.errors import RecoveryError
from stream_cluster.engine.internal import Internal
from stream_cluster.state import checkpoint
from tests.service.harness import (
    Crash,
    assert_whole,
    failing,
    feed,
    replayed,
    stored_labels,
    tombstone,
    upsert,
    upserts,
    wait_for,
)
from tests.support import blob


def delete_records(pipeline, topic, before):
    with closing(pipeline.broker.admin()) as admin:
        admin.delete_records({TopicPartition(topic, 0): before})


def set_group_offset(pipeline, offset):
    with closing(pipeline.broker.admin()) as admin:
        place = TopicPartition(pipeline.input, 0)
        admin.alter_group_offsets(pipeline.name, {place: OffsetAndMetadata(offset, "", -1)})


# Commit 1 is batch 0; a crash there precedes the first checkpoint.
@pytest.mark.parametrize(
    ("method", "call", "after"),
    [
        ("commit_transaction", 1, False),
        ("commit_transaction", 1, True),
        ("send_offsets_to_transaction", 5, False),
        ("commit_transaction", 5, False),
        ("commit_transaction", 5, True),
    ],
)
def test_a_crash_at_each_step(pipeline, service, tmp_path, method, call, after):
    places, flags = feed(pipeline), ("--state-dir", tmp_path, "--batch-size", 20)
    with failing(KafkaProducer, method, Crash, call=call, after=after), pytest.raises(Crash):
        service.to_end(pipeline, *flags)
    service.to_end(pipeline, *flags)
    assert_whole(pipeline, places, tmp_path)


@pytest.mark.parametrize("after", [False, True])
def test_a_commit_in_doubt_is_settled_without_a_state_folder(pipeline, service, after):
    places = feed(pipeline)
    with failing(KafkaProducer, "commit_transaction", KafkaConnectionError, call=5, after=after):
        service.to_end(pipeline, "--batch-size", 20)
    pipeline.assert_each_answered_once(places)
    assert len(set(replayed(pipeline.read()).values())) == 3


def test_a_commit_that_hangs_is_abandoned_and_sent_again(pipeline, service, tmp_path, monkeypatch):
    monkeypatch.setattr(transactions, "_SILENCE_SECONDS", 2.0)
    places, released = feed(pipeline), threading.Event()

    def hang():
        released.wait()
        return Crash()

    with failing(KafkaProducer, "commit_transaction", hang, call=4):
        service.to_end(pipeline, "--state-dir", tmp_path, "--batch-size", 20)
    released.set()
    assert_whole(pipeline, places, tmp_path)


def test_a_transaction_that_timed_out_is_not_mistaken_for_fencing(
    pipeline, service, tmp_path, monkeypatch
):
    """The broker ends a slow transaction by bumping the epoch, just as a successor would."""
    monkeypatch.setattr(transactions, "_SUCCESSOR_SECONDS", 0.5)
    places, real, calls = feed(pipeline), KafkaProducer.commit_transaction, []

    def commit_late(producer):
        calls.append(None)
        if len(calls) == 4:
            config = {"bootstrap.servers": pipeline.broker.address, "log_level": 0}
            confluent_kafka.Producer(
                config | {"transactional.id": pipeline.name}
            ).init_transactions()
        real(producer)

    monkeypatch.setattr(KafkaProducer, "commit_transaction", commit_late)
    service.to_end(pipeline, "--state-dir", tmp_path, "--batch-size", 20)
    assert_whole(pipeline, places, tmp_path)


def test_a_lost_shard_is_recovered_in_place(pipeline, service, tmp_path):
    places = feed(pipeline)
    with failing(Internal, "ingest", ShardLostError("shard 1 died"), call=4, after=True):
        service.to_end(pipeline, "--state-dir", tmp_path, "--batch-size", 20)
    assert_whole(pipeline, places, tmp_path)


def test_recovery_in_place_remembers_a_partition_added_meanwhile(pipeline, service, tmp_path):
    with service.running(pipeline, "--state-dir", tmp_path, "-X", "metadata_max_age_ms=200"):
        pipeline.grow_to(2)
        places = pipeline.send(upserts(blob(1, 20)), partition=1)
        pipeline.wait_for_answers(20)
        with failing(Internal, "ingest", ShardLostError("shard 1 died")):
            places += pipeline.send(upserts(blob(2, 20), 100), partition=1)
            pipeline.wait_for_answers(40)
    assert_whole(pipeline, places, tmp_path)


def test_a_state_folder_has_one_user(pipeline, service, tmp_path):
    with (
        service.running(pipeline, "--state-dir", tmp_path),
        pytest.raises(CheckpointError, match="Another process is using"),
    ):
        service.to_end(pipeline, "--state-dir", tmp_path)


def test_recovery_needs_neither_old_input_nor_group_offsets(pipeline, service, tmp_path):
    places, flags = feed(pipeline), ("--state-dir", tmp_path)
    crash = failing(KafkaProducer, "commit_transaction", Crash, call=2, after=True)
    with crash, pytest.raises(Crash):
        service.to_end(pipeline, *flags)
    delete_records(pipeline, pipeline.input, len(places))
    set_group_offset(pipeline, 0)
    places += feed(pipeline, 1000)
    service.to_end(pipeline, *flags)
    assert_whole(pipeline, places, tmp_path)


def test_a_damaged_checkpoint_falls_back_to_the_one_before_or_to_kafka(
    pipeline, service, tmp_path, caplog
):
    places = []
    for first_id in (0, 1000, 2000):
        places += feed(pipeline, first_id)
        service.to_end(pipeline, "--state-dir", tmp_path)
    older, newest = sorted(tmp_path.glob("checkpoint-*"))
    next(newest.glob("*vectors*")).write_bytes(b"")
    places += feed(pipeline, 3000)
    service.to_end(pipeline, "--state-dir", tmp_path)

    assert f"Falling back to {older.name}" in caplog.text
    assert_whole(pipeline, places, tmp_path)
    assert not newest.exists()

    for folder in tmp_path.glob("checkpoint-*"):
        (folder / "checkpoint.msgpack").unlink()
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert "Recovering from Kafka" in caplog.text
    assert_whole(pipeline, places, tmp_path)


def test_a_full_disk_does_not_stop_the_service(pipeline, service, tmp_path, caplog):
    places, flags = feed(pipeline), ("--state-dir", tmp_path, "--checkpoint-items", 100)
    with service.running(pipeline, *flags):
        wait_for(lambda: "at batch 1" in caplog.text, "a checkpoint")
        with failing(checkpoint, "_write_array", OSError(28, "No space left on device"), call=2):
            places += feed(pipeline, 1000)
            wait_for(lambda: "No space left" in caplog.text, "the failure")
        assert len(stored_labels(tmp_path)) == 120
        places += feed(pipeline, 2000)
        pipeline.wait_for_answers(len(places))
    assert_whole(pipeline, places, tmp_path)


def test_lost_history_is_refused_until_a_new_generation_is_asked_for(
    pipeline, service, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(copier, "_FEWEST_BYTES", 0)
    places, state = feed(pipeline), tmp_path / "state"
    service.to_end(pipeline, "--state-dir", state)
    stale = shutil.copytree(state, tmp_path / "stale")
    places += feed(pipeline, 1000, count=600)
    service.to_end(pipeline, "--state-dir", state)
    service.to_end(pipeline, "--state-dir", stale)  # The journal was trimmed past it.
    assert "begins at offset" in caplog.text
    assert_whole(pipeline, places, stale)

    with closing(pipeline.broker.admin()) as admin:
        admin.delete_topics([pipeline.journal])
        wait_for(lambda: pipeline.journal not in admin.list_topics(), "the deletion")
    with pytest.raises(RecoveryError, match="deleted or cut short"):
        service.to_end(pipeline, "--state-dir", state)
    with pytest.raises(RecoveryError, match="deleted or cut short"):
        service.to_end(pipeline)

    places += feed(pipeline, 3000)
    service.to_end(pipeline, "--state-dir", state, "--new-generation")
    pipeline.assert_each_answered_once(places)
    assert set(stored_labels(state)) == set(range(3000, 3120))
    assert len({message["generation"] for message in pipeline.read()}) == 2
    service.to_end(pipeline, "--state-dir", stale)
    assert stored_labels(stale) == stored_labels(state)


def test_lost_input_is_refused_until_it_is_skipped(pipeline, service, tmp_path):
    feed(pipeline)
    service.to_end(pipeline, "--state-dir", tmp_path)
    feed(pipeline, 1000)
    delete_records(pipeline, pipeline.input, 200)
    with pytest.raises(RecoveryError, match=r"Offsets 120 to 199 .*--skip-lost-input"):
        service.to_end(pipeline, "--state-dir", tmp_path)
    service.to_end(pipeline, "--state-dir", tmp_path, "--skip-lost-input")
    assert len(stored_labels(tmp_path)) == 160

    with closing(pipeline.broker.admin()) as admin:
        admin.delete_topics([pipeline.input])
        wait_for(lambda: pipeline.input not in admin.list_topics(), "the deletion")
    pipeline.broker.create_topic(pipeline.input)
    feed(pipeline, 2000, count=300)
    with pytest.raises(RecoveryError, match="made anew"):
        service.to_end(pipeline, "--state-dir", tmp_path)


def test_settings_can_change_at_a_restart_and_ids_stay(pipeline, service, tmp_path):
    places, flags = feed(pipeline), ("--state-dir", tmp_path, "--publish-expired")
    service.to_end(pipeline, *flags)
    clusters = set(stored_labels(tmp_path).values())
    with pytest.raises(InputError, match=r"--metric is 'euclidean'.*'cosine'"):
        service.to_end(pipeline, *flags, "--metric", "euclidean")
    with pytest.raises(InputError, match="belongs to the service"):
        service.to_end(pipeline, *flags, "--name", f"{pipeline.name}-other")

    earlier = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-earlier"))
    places += feed(pipeline, 1000, count=30)
    crash = failing(KafkaProducer, "commit_transaction", Crash, call=2, after=True)
    with crash, pytest.raises(Crash):
        service.to_end(pipeline, *flags, "--window", 60)
    service.to_end(pipeline, "--state-dir", earlier, "--publish-expired", "--window", 60)

    assert_whole(pipeline, places, earlier)
    assert len(stored_labels(earlier)) == 60 and set(stored_labels(earlier).values()) == clusters


def test_a_removed_item_leaves_the_disk_and_the_journal(pipeline, service, tmp_path):
    secret, vector = "call me on 555-0142", blob(9, 1)[0]
    pipeline.send([upsert(999, vector, text=secret)])
    feed(pipeline)

    def traces():
        stored = [file.read_bytes() for file in tmp_path.rglob("checkpoint-*/*")]
        stored += [record.value() for record in pipeline.records(pipeline.journal)]
        return sum(secret.encode() in data or vector.tobytes() in data for data in stored)

    flags = ("--state-dir", tmp_path, "--keep", "text")
    service.to_end(pipeline, *flags)
    assert traces()
    pipeline.send([tombstone(999)])
    with service.running(pipeline, *flags, "--checkpoint-seconds", 0.2, "--erase-seconds", 3600):
        pipeline.wait_for_answers(122)

        def clean():
            try:
                return not traces()
            except FileNotFoundError:  # A checkpoint was replaced under us.
                return False

        wait_for(clean, "the item to be gone")
    with Engine.load(tmp_path) as engine:
        assert len(engine.snapshot().ids) == 120
