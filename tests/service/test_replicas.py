"""Kafka holds the state, and replicas take turns."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from stream_cluster import Engine, InputError
from stream_cluster.cli import app
from stream_cluster.cli import run as run_module
from stream_cluster.connectors.kafka import candidacy, copier
from stream_cluster.connectors.kafka.claims import Group
from stream_cluster.connectors.kafka.clients import Clients
from stream_cluster.connectors.kafka.feed import send_corrections
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.service.progress import Copy, Progress
from stream_cluster.state import checkpoint
from tests.broker import free_ports
from tests.service.harness import (
    Crash,
    assert_whole,
    failing,
    feed,
    get,
    replayed,
    stored_labels,
    upserts,
    wait_for,
)
from tests.service.replicas import Replica, active
from tests.support import blob


def journal_bytes(pipeline):
    return sum(len(record.value()) for record in pipeline.records(pipeline.journal))


@pytest.mark.parametrize("copied", [False, True])
def test_an_empty_disk_recovers_everything(
    pipeline, service, tmp_path, monkeypatch, caplog, copied
):
    monkeypatch.setattr(copier, "_FEWEST_BYTES", 0 if copied else 1 << 30)
    places = pipeline.send(upserts(np.concatenate([blob(seed, 30) for seed in range(3)])))
    service.to_end(pipeline)
    before = replayed(pipeline.read())
    corrections = [
        {"op": "rename", "cluster": before[60], "name": "Refunds"},
        {"op": "answer", "a": 0, "b": 30, "same": True},
    ]
    send_corrections(Clients(pipeline.broker.address), pipeline.corrections, corrections)
    service.to_end(pipeline)
    assert ("Copied batch" in caplog.text) == copied

    with closing(pipeline.broker.admin()) as admin:  # As after a week's stop.
        admin.delete_groups([pipeline.name])
    places += pipeline.send(upserts(blob(2, 10, draw=1), 100))
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert_whole(pipeline, places, tmp_path)
    labels = stored_labels(tmp_path)
    assert labels[0] == labels[30] != labels[60] == labels[100] == before[60]
    with Engine.load(tmp_path) as engine:
        assert {c.id: c.name for c in engine.snapshot().clusters}[before[60]] == "Refunds"


def test_a_new_generation_repeats_nothing_though_the_offsets_expired(pipeline, service):
    places = feed(pipeline)
    service.to_end(pipeline)
    with closing(pipeline.broker.admin()) as admin:
        admin.delete_groups([pipeline.name])
    places += feed(pipeline, 1000)
    service.to_end(pipeline, "--new-generation")
    pipeline.assert_each_answered_once(places)


def test_kafka_holds_a_few_windows_and_takes_little_more_than_the_input(pipeline, service, caplog):
    window, dimension, flags = 1000, 384, ("--window", 1000, "--checkpoint-seconds", 0.2)
    pipeline.send(upserts(blob(1, 6 * window, dimension)))
    service.to_end(pipeline, *flags)
    copies = [r.args[1] for r in caplog.records if r.msg.startswith("Copied batch")]
    assert journal_bytes(pipeline) < 3 * 4 * dimension * window
    assert 0 < sum(copies) < 1.5 * 4 * dimension * 6 * window

    with service.running(pipeline, *flags):  # A trickle is not worth a copy at every checkpoint.
        for id in range(10**6, 10**6 + 4):
            pipeline.send(upserts(blob(1, 1, dimension, draw=id), id))
            time.sleep(0.3)
    assert caplog.text.count("Copied batch") <= 1


def test_a_copy_that_fails_or_is_cut_short_costs_nothing(
    pipeline, service, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(copier, "_FEWEST_BYTES", 0)
    places = feed(pipeline)
    with failing(checkpoint, "_write_array", OSError(28, "No space left on device")):
        service.to_end(pipeline)
    assert "Cannot copy the state" in caplog.text
    with failing(copier, "upload", Crash, after=True), pytest.raises(Crash):
        service.to_end(pipeline)
    places += feed(pipeline, 1000)
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert_whole(pipeline, places, tmp_path)


@pytest.mark.timeout(600)
def test_two_replicas_take_turns(pipeline, service, tmp_path):
    """The recipe of docs/operations.md, with a shorter session."""
    places, flags = [], ("-X", "session_timeout_ms=3000")

    def answered():
        places.extend(feed(pipeline, 10 * len(places)))
        pipeline.wait_for_answers(len(places))

    with Replica(pipeline, tmp_path, *flags) as first:
        answered()
        with Replica(pipeline, tmp_path, *flags, state_dir=False) as second:
            wait_for(lambda: second.get("/readyz") == (200, "standby\n"), "the standby")
            second.process.wait_for_log("Standing by")
            with pytest.raises(InputError, match="another replica is working"):
                service.to_end(pipeline, "--new-generation")
            service.to_end(pipeline)  # It ends though it is never elected.
            answered()
            wait_for(lambda: second.metric("clusters") == 3, "the standby to follow")
            wait_for(lambda: second.metric("standby_lag") == 0, "no lag")
            assert (first.metric("active"), second.metric("active")) == (1, 0)
            assert (first.metric("takeovers_total"), first.metric("commit_retries_total")) == (1, 0)
            assert second.get("/livez")[0] == second.get("/healthz")[0] == 200

            first.process.popen.send_signal(signal.SIGSTOP)
            wait_for(lambda: active([second]), "the takeover")
            answered()
            first.process.popen.send_signal(signal.SIGCONT)
            wait_for(lambda: first.get("/readyz") == (200, "standby\n"), "a fenced standby")
            answered()
            assert (second.metric("takeovers_total"), second.metric("active")) == (1, 1)
            assert second.process.terminate() == 0
        answered()
        assert first.process.terminate() == 0
    assert_whole(pipeline, places, first.state)


@pytest.mark.parametrize("began_together", [False, True])
def test_a_standby_rehearses_before_it_joins_or_is_ready(
    pipeline, service, monkeypatch, began_together
):
    began, may_end, stop = threading.Event(), threading.Event(), threading.Event()
    monkeypatch.setattr(candidacy, "rehearse", lambda _: (began.set(), may_end.wait(60)))
    (port,) = free_ports(1)

    def members():
        with closing(pipeline.broker.admin()) as admin:
            return len(admin.describe_groups([pipeline.name])[pipeline.name]["members"])

    with service.running(pipeline), ThreadPoolExecutor(1) as pool:
        assert not began.is_set()
        assert Group(Clients(pipeline.broker.address), pipeline.name, "").has_members()
        if began_together:
            monkeypatch.setattr(Group, "has_members", lambda _: False)
        monkeypatch.setattr(run_module, "stop_on_signal", lambda: stop)
        standby = pool.submit(app, pipeline.flags("--metrics-port", port), standalone_mode=False)
        try:
            assert began.wait(60)
            time.sleep(0.3)
            assert (get(port, "/readyz")[0], members()) == (503, 1)
            if began_together:
                may_end.set()
                wait_for(lambda: get(port, "/readyz")[0] == 200 and members() == 2, "the standby")
            stop.set()
            standby.result(20)  # Also while it rehearses.
        finally:
            stop.set()
            may_end.set()


@pytest.mark.parametrize(
    ("copy_mb", "written_mb", "erased", "given", "due_at"),
    [
        (200, 50, "removed_at", None, 300),
        (1, 0, "removed_at", None, 300),
        (200, 49, "removed_at", None, 3600),
        (200, 0, "removed_at", 500, 500),
        (200, 0, "dropped_at", None, 300),
    ],
)
def test_when_an_erasure_renews_the_copy(copy_mb, written_mb, erased, given, due_at):
    settings = KafkaSettings(name="n", engine={}, topics=None, erase_seconds=given)
    copy = Copy(batch=5, journal_offset=9, made_at=0.0, size=copy_mb << 20)
    progress = Progress(name="n", generation=1, copy=copy, journal_bytes=written_mb << 20)
    assert not copier.is_due(progress, settings, 1e9)
    setattr(progress, erased, 6)
    assert [copier.is_due(progress, settings, now) for now in (due_at - 1, due_at)] == [False, True]
