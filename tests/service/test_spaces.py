"""A space for each tenant, on one topic."""

import json
import time
from collections import defaultdict

import confluent_kafka
import numpy as np
import pyarrow.parquet as pq
import pytest

from stream_cluster import Engine, InputError, Spaces
from stream_cluster.connectors.kafka.reader import Reader
from stream_cluster.engine.spaces import host
from stream_cluster.engine.spaces.machine import Machine
from tests.service.harness import Pipeline, replayed, tombstone, upsert, wait_for
from tests.support import blob

SPACED = ("--space-field", "tenant", "--space-header", "tenant")


def of(space, X, first_id=0, **fields):
    return [upsert(first_id + row, x, tenant=space, **fields) for row, x in enumerate(X)]


def published(pipeline):
    spaces = defaultdict(list)
    for message in pipeline.read():
        spaces[message["space"]].append(message)
    return {space: labels for space in spaces if (labels := replayed(spaces[space]))}


def stored(state_dir):
    with Spaces.load(state_dir) as spaces:
        held = {name: spaces[name].snapshot() for name in spaces}
        return {
            n: dict(zip(s.ids.tolist(), s.labels.tolist(), strict=True)) for n, s in held.items()
        }


def correct(pipeline, *corrections):
    pipeline.send(((None, json.dumps(c).encode()) for c in corrections), topic=pipeline.corrections)


def reasons(pipeline):
    return [(letter["space"], letter["reason"]) for letter in pipeline.read(pipeline.dead_letters)]


def test_spaces_are_clustered_as_if_alone(broker, service, tmp_path):
    pipeline, rng = Pipeline(broker, 3), np.random.default_rng(0)
    shapes = {"acme": (3, 32), '../"x",1': (2, 32), "7": (1, 8)}
    data = {
        space: rng.permutation(np.concatenate([blob(seed, 40, width) for seed in range(topics)]))
        for space, (topics, width) in shapes.items()
    }
    messages = [message for space, X in data.items() for message in of(space, X)]
    messages = [messages[n] for n in rng.permutation(len(messages))]
    places = pipeline.send([*messages, upsert(1, data["acme"][0]), tombstone(2)])
    service.to_end(pipeline, *SPACED, "--batch-size", 70, "--n-jobs", 1)
    service.to_end(pipeline, *SPACED, "--state-dir", tmp_path)

    pipeline.assert_each_answered_once(places)
    assert [(s, "space" in reason) for s, reason in reasons(pipeline)] == [(None, True)] * 2
    for topic, field in ((pipeline.output, "id"), (pipeline.events, "cluster")):
        for record in pipeline.records(topic):
            message = json.loads(record.value())
            assert json.loads(record.key()) == [message["space"], message[field]]
    labels = published(pipeline)
    assert labels == stored(tmp_path)
    assert {space: len(set(labels[space].values())) for space in labels} == {
        space: topics for space, (topics, _) in shapes.items()
    }
    with pytest.raises(InputError, match="made with spaces"):
        service.to_end(pipeline)


def test_a_space_gets_the_labels_of_an_engine_fed_the_same_batches(pipeline, service):
    rng = np.random.default_rng(0)
    X = np.concatenate([blob(seed, 100) for seed in range(4)]) + rng.normal(0, 0.3, (400, 32))
    X, homes = rng.permutation(X).astype(np.float32), rng.choice(["a", "b"], 400).tolist()
    pipeline.send(upsert(n, X[n], tenant=homes[n], at=1e9 + n) for n in range(400))
    service.to_end(pipeline, *SPACED, "--batch-size", 50, "--n-jobs", 1, "--time-field", "at")
    batches = defaultdict(list)
    for message in pipeline.read():
        if message["space"] == "a" and message["reason"] == "arrival":
            batches[message["batch"]].append(message["id"])
    with Engine(n_jobs=1, window=100_000) as alone:
        for ids in batches.values():
            alone.ingest(X[ids], ids=ids, timestamps=1e9 + np.array(ids))
        held = alone.snapshot()
    assert published(pipeline)["a"] == dict(zip(held.ids, held.labels, strict=True))


def test_corrections_and_deletes_reach_only_their_space(pipeline, service, tmp_path):
    X = np.concatenate([blob(1, 30), blob(2, 30)])
    pipeline.send([*of("a", X), *of("b", X), (*tombstone(5), {"tenant": "b"})])
    pipeline.broker.create_topic(pipeline.corrections)
    same = {"op": "answer", "a": 0, "b": 30, "same": True}
    correct(pipeline, same | {"space": "a"}, same, same | {"space": "nobody"})
    correct(pipeline, {"op": "drop", "space": "a", "cluster": 0}, {"op": "drop", "space": "A"})
    service.to_end(pipeline, *SPACED, "--state-dir", tmp_path, "--export-dir", tmp_path / "out")
    labels = published(pipeline)
    assert labels == stored(tmp_path)
    exported = pq.read_table(tmp_path / "out" / "export-00000001" / "items.parquet").to_pylist()
    assert len(exported) == 119
    assert all(labels[row["space"]][row["id"]] == row["cluster"] for row in exported)
    assert labels["a"][0] == labels["a"][30] and labels["b"][0] != labels["b"][30]
    assert 5 in labels["a"] and 5 not in labels["b"]
    refused = reasons(pipeline)
    unnamed, too_much = (reason for space, reason in refused if space is None)
    assert 'needs its "space"' in unnamed and "erases a whole space" in too_much
    assert [letter for letter in refused if letter[0]] == [
        (space, f"There is no space {space!r}.") for space in ("nobody", "A")
    ]


def test_whether_keys_are_ids_is_learnt_for_each_space(pipeline, service):
    def row(space, key, id):
        return json.dumps({"pk": key}).encode(), upsert(id, blob(1, 9)[id], tenant=space, pk=key)[1]

    pipeline.send([*(row("keyed", n, n + 1) for n in range(8)), *of("plain", blob(1, 6))])
    service.to_end(pipeline, *SPACED)
    pipeline.send([(b'{"pk": 3}', None, {"tenant": "keyed"}), (b"3", None, {"tenant": "plain"})])
    service.to_end(pipeline, *SPACED)
    labels = published(pipeline)
    assert 3 in labels["keyed"] and 3 not in labels["plain"]
    assert [space for space, _ in reasons(pipeline)] == ["keyed"]


def test_a_dropped_space_is_published_as_removed_and_then_erased(pipeline, service, tmp_path):
    secret, X = "call me on 555-0142", blob(9, 30)
    pipeline.send([*of("leaver", X, text=secret, model="m"), *of("stayer", blob(1, 30), text="hi")])

    def traces():
        try:
            found = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
        except FileNotFoundError:  # A checkpoint was replaced under us.
            return True
        found += [record.value() for record in pipeline.records(pipeline.journal)]
        signs = (secret.encode(), b"leaver", X[0].astype(np.float32).tobytes())
        return any(sign in data for data in found for sign in signs)

    flags = (*SPACED, "--keep", "text", "--state-dir", tmp_path)
    service.to_end(pipeline, *flags)
    assert traces()
    pipeline.send(of("leaver", X, 100, text=secret))  # Still unread when the drop comes.
    correct(pipeline, {"op": "drop", "space": "leaver"})
    pace = ("--checkpoint-seconds", 0.3, "--erase-seconds", 3600, "--batch-size", 10)
    with service.running(pipeline, *flags, *pace):
        wait_for(lambda: not traces(), "the space to be gone")
    assert published(pipeline) == stored(tmp_path) and list(stored(tmp_path)) == ["stayer"]
    assert sum(message["reason"] == "removed" for message in pipeline.read()) == 60

    old = {message["cluster"] for message in pipeline.read() if message["space"] == "leaver"}
    pipeline.send(of("leaver", blob(3, 30), model="another"))
    service.to_end(pipeline, *SPACED)
    assert min(published(pipeline)["leaver"].values()) > max(old)


def test_each_space_keeps_its_own_shape_and_holds_up_no_other(pipeline, service):
    places = pipeline.send([*of("small", blob(2, 2)), *of("a", blob(1, 30), model="one")])
    service.to_end(pipeline, *SPACED)
    places += pipeline.send(
        [
            *of("a", blob(1, 50), 100, model="two"),
            *of("b", blob(1, 30), model="two"),
            *of("small", blob(2, 30, dimension=8), 100),
            *of("one too many", blob(2, 1)),
        ]
    )
    service.to_end(pipeline, *SPACED, "--max-spaces", 3)
    pipeline.assert_each_answered_once(places)
    held = {space: set(labels) for space, labels in published(pipeline).items()}
    assert held == {"a": set(range(30)), "b": set(range(30)), "small": {0, 1}}
    *shapes, (space, reason) = reasons(pipeline)
    assert [space for space, _ in shapes] == ["a"] * 50 + ["small"] * 30
    assert all("drop the space" in why for _, why in shapes) and "'one'" in shapes[0][1]
    assert space == "one too many" and "--max-spaces" in reason


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_drops_that_are_read_late_erase_only_what_was_sent_before(broker, service, batch_size):
    pipeline, drop = Pipeline(broker, 3), {"op": "drop", "space": "a"}
    broker.create_topic(pipeline.corrections)
    places = pipeline.send([*of("a", blob(1, 40)), *of("b", blob(1, 20))])
    places += pipeline.send(of("a", blob(1, 1), 900), timestamp=int(time.time() + 3600) * 1000)
    correct(pipeline, drop)
    places += pipeline.send(of("a", blob(2, 30, dimension=8), 100), partition=0)
    correct(pipeline, drop)
    X = np.concatenate([blob(3, 15, dimension=16), blob(4, 15, dimension=16)])
    places += pipeline.send([*of("a", X, 20), *of("b", blob(1, 5, draw=1), 20)])
    correct(pipeline, {"op": "answer", "space": "a", "a": 20, "b": 49, "same": True})
    service.to_end(pipeline, *SPACED, "--batch-size", batch_size)

    pipeline.assert_each_answered_once(places)
    assert reasons(pipeline) == []
    labels = published(pipeline)
    assert (set(labels["a"]), set(labels["b"])) == (set(range(20, 50)), set(range(25)))
    assert labels["a"][20] == labels["a"][49]
    assert sum(message["reason"] == "removed" for message in pipeline.read()) == 71


def test_a_drop_is_not_overtaken_by_input_that_is_fetched_first(pipeline, service, monkeypatch):
    fetch = Reader.fetch

    def input_first(reader, wanted, *more):
        return fetch(reader, [place for place in wanted if place in reader.inputs] or wanted, *more)

    monkeypatch.setattr(Reader, "fetch", input_first)
    pipeline.send(of("a", blob(1, 30)))
    with service.running(pipeline, *SPACED):
        pipeline.wait_for_answers(30)
        correct(pipeline, {"op": "drop", "space": "a"})
        pipeline.send(of("a", blob(2, 10, dimension=8), 100))
        pipeline.wait_for_answers(40)
    assert set(published(pipeline)["a"]) == set(range(100, 110))


def test_a_drop_waits_for_the_items_that_an_open_transaction_hides(pipeline, service):
    config = {"bootstrap.servers": pipeline.broker.address, "transactional.id": pipeline.input}
    upstream = confluent_kafka.Producer(config | {"log_level": 0})
    upstream.init_transactions(60)
    pipeline.send(of("a", blob(1, 30)))
    with service.running(pipeline, *SPACED):
        pipeline.wait_for_answers(30)
        upstream.begin_transaction()
        ((key, value),) = of("b", blob(2, 1))
        upstream.produce(pipeline.input, value, key)
        assert upstream.flush(60) == 0
        pipeline.send(of("a", blob(1, 10, draw=1), 100))
        correct(pipeline, {"op": "drop", "space": "a"})
        time.sleep(1)  # For the drop to be read.
        upstream.commit_transaction(60)
        pipeline.wait_for_answers(41)
        wait_for(lambda: list(published(pipeline)) == ["b"], "the drop", 10)


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_a_drop_frees_its_place_for_later_items_only(broker, service, batch_size):
    pipeline = Pipeline(broker, 2)
    broker.create_topic(pipeline.corrections)
    places = pipeline.send([*of("a", blob(1, 20)), *of("early", blob(1, 1))], partition=0)
    correct(pipeline, {"op": "drop", "space": "a"})
    places += pipeline.send(of("b", blob(1, 20)))
    correct(pipeline, {"op": "drop", "space": "b"})
    places += pipeline.send([*of("c", blob(1, 20)), *of("late", blob(1, 1))], partition=1)
    service.to_end(pipeline, *SPACED, "--max-spaces", 1, "--batch-size", batch_size)
    pipeline.assert_each_answered_once(places)
    assert [space for space, _ in reasons(pipeline)] == ["early", "late"]
    assert {space: len(labels) for space, labels in published(pipeline).items()} == {"c": 20}


def test_too_little_memory_is_refused_and_loses_nothing(pipeline, service, monkeypatch, tmp_path):
    pipeline.send(message for space in range(30) for message in of(space, blob(1, 2)))
    service.to_end(pipeline, *SPACED)
    pipeline.send(of(0, blob(1, 1, draw=1), 2))
    with pytest.raises(InputError, match="30 spaces take"):
        service.to_end(pipeline, *SPACED, "--max-memory", "2MB")
    monkeypatch.setattr(host, "this_machine", lambda: Machine("small", 16_000_000))
    with pytest.raises(InputError, match="30 spaces take"):
        service.to_end(pipeline, *SPACED)
    service.to_end(pipeline, *SPACED, "--max-memory", "8MB", "--state-dir", tmp_path)
    assert sum(map(len, stored(tmp_path).values())) == 61


def test_what_the_memory_limit_takes_is_published_and_recovered(pipeline, service, tmp_path):
    pipeline.send([*of("small", blob(1, 30)), *of("large", blob(2, 300), text="x" * 20_000)])
    flags = (*SPACED, "--keep", "text", "--max-memory", "2MB", "--publish-expired")
    service.to_end(pipeline, *flags, "--batch-size", 50)
    service.to_end(pipeline, *flags, "--state-dir", tmp_path)
    labels = published(pipeline)
    assert labels == stored(tmp_path) and len(labels["small"]) == 30
    assert 299 in labels["large"] and 60 < len(labels["large"]) < 100
