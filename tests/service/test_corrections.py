"""The corrections topic, inside the journal."""

import json

import numpy as np
import pytest
from kafka import KafkaProducer

from stream_cluster.connectors.kafka.clients import Clients
from stream_cluster.connectors.kafka.feed import send_corrections
from tests.service.harness import Crash, assert_whole, failing, replayed, upserts
from tests.support import blob

THREE_BLOBS = np.concatenate([blob(1, 30), blob(2, 30), blob(3, 30)])


def correct(pipeline, *corrections):
    send_corrections(Clients(pipeline.broker.address), pipeline.corrections, corrections)


@pytest.mark.parametrize("committed", [False, True])
def test_corrections_apply_once_and_outlive_a_crash(pipeline, service, tmp_path, committed):
    places, flags = pipeline.send(upserts(THREE_BLOBS)), ("--state-dir", tmp_path)
    service.to_end(pipeline, *flags)
    before = replayed(pipeline.read())
    correct(
        pipeline,
        {"op": "merge", "cluster": before[0], "other": before[30]},
        {"op": "split", "ids": list(range(60, 70))},
    )
    crash = failing(KafkaProducer, "commit_transaction", Crash, call=1, after=committed)
    with crash, pytest.raises(Crash):
        service.to_end(pipeline, *flags)
    places += pipeline.send(upserts(np.concatenate([blob(n, 20, draw=1) for n in (1, 2, 3)]), 100))
    service.to_end(pipeline, *flags)

    assert_whole(pipeline, places, tmp_path)
    labels = replayed(pipeline.read())
    assert len({labels[id] for id in range(60)}) == 1
    assert len({labels[id] for id in range(60, 70)} - {-1, labels[80]}) == 1
    kinds = [event["kind"] for event in pipeline.read(pipeline.events)]
    assert (kinds.count("merged"), kinds.count("split")) == (1, 1)
    assert pipeline.read(pipeline.dead_letters) == []


def test_a_correction_waits_for_the_items_sent_before_it(pipeline, service, tmp_path):
    flags = ("--state-dir", tmp_path, "--batch-size", 10)
    service.to_end(pipeline, *flags)
    places = pipeline.send(upserts(THREE_BLOBS))
    correct(pipeline, {"op": "answer", "a": 0, "b": 89, "same": True})
    small_fetches = ("-X", "max_partition_fetch_bytes=1")
    places += pipeline.send(upserts(blob(4, 30), 100))
    correct(pipeline, {"op": "answer", "a": 30, "b": 129, "same": True})
    crash = failing(KafkaProducer, "commit_transaction", Crash, call=12, after=True)
    with crash, pytest.raises(Crash):  # While the second is still waiting.
        service.to_end(pipeline, *flags, *small_fetches)
    service.to_end(pipeline, *flags, *small_fetches)

    assert_whole(pipeline, places, tmp_path)
    labels = replayed(pipeline.read())
    assert labels[0] == labels[89] != -1 and labels[30] == labels[129] != -1
    assert pipeline.read(pipeline.dead_letters) == []


def test_a_bad_correction_is_dead_lettered_and_the_rest_apply(pipeline, service, tmp_path):
    pipeline.send(upserts(THREE_BLOBS))
    service.to_end(pipeline, "--state-dir", tmp_path)
    sent = [
        ("not json", "not JSON"),
        ({"op": "relabel"}, '"op"'),
        ({"op": "answer", "a": 0, "b": 30, "same": "yes"}, "true or false"),
        ({"op": "answer", "a": 0, "b": 999, "same": True}, "999"),
        ({"op": "answer", "a": 0, "b": "x", "same": True}, "integers"),
        ({"op": "merge", "cluster": 998, "other": 0}, "998"),
        ({"op": "answer", "a": 0, "b": 30, "same": True}, None),
        ({"op": "answer", "a": 30, "b": 60, "same": True}, None),
        ({"op": "answer", "a": 0, "b": 60, "same": False}, "60"),
    ]
    values = (entry if isinstance(entry, str) else json.dumps(entry) for entry, _ in sent)
    pipeline.send(((None, value.encode()) for value in values), topic=pipeline.corrections)
    service.to_end(pipeline, "--state-dir", tmp_path)

    letters = {m["source"]["offset"]: m["reason"] for m in pipeline.read(pipeline.dead_letters)}
    causes = {offset: cause for offset, (_, cause) in enumerate(sent) if cause}
    assert letters.keys() == causes.keys()
    assert all(cause in letters[offset] for offset, cause in causes.items()), letters
    labels = replayed(pipeline.read())
    assert labels[0] == labels[30] == labels[60] != -1
