"""What goes in and what comes out, on the real broker."""

import base64
import json
import time
from collections import Counter

import numpy as np
import pytest

from tests.service.harness import Pipeline, replayed, stored_labels, tombstone, upsert, upserts
from tests.support import SHARED_DATA, blob, labelled_set


def reasons(messages):
    return Counter(message["reason"] for message in messages)


def test_banking77_goes_through_and_every_id_gets_its_cluster(broker, service, tmp_path):
    from sklearn.metrics import adjusted_rand_score

    _, y = labelled_set("banking77")
    pipeline = Pipeline(broker, 3)
    where = ["--topic", pipeline.input, "--bootstrap-servers", broker.address]
    service(["produce", SHARED_DATA / "banking77.npz", *where])
    service.to_end(pipeline, "--state-dir", tmp_path)

    output = pipeline.read()
    labels = replayed(output)
    assert reasons(output)["arrival"] == len(y)
    assert labels == stored_labels(tmp_path)
    assert adjusted_rand_score(y, [labels[row] for row in range(len(y))]) > 0.3


def test_three_flags_are_enough_and_messages_have_the_documented_fields(pipeline, service):
    pipeline.send(upserts(np.concatenate([blob(1, 20), blob(2, 20)])))
    topics = ["--input", pipeline.input, "--output", pipeline.output]
    service(["run", "--bootstrap-servers", pipeline.broker.address, *topics, "--stop-at-end"])

    records = pipeline.records(pipeline.output)
    arrival = json.loads(records[7].value())
    assert records[7].key() == b"7"
    assert arrival == {
        "v": 1,
        "generation": arrival["generation"],
        "batch": 1,
        "id": 7,
        "cluster": arrival["cluster"],
        "reason": "arrival",
        "novelty": arrival["novelty"],
        "source": {"topic": pipeline.input, "partition": 0, "offset": 7, "index": 0},
    }
    labels, events = replayed(pipeline.read()), pipeline.read(pipeline.events)
    assert sorted(Counter(labels.values()).values()) == [20, 20]
    assert {(e["kind"], e["cluster"], e["size"], e["batch"], e["generation"]) for e in events} == {
        ("born", cluster, 20, 1, arrival["generation"]) for cluster in labels.values()
    }


def test_bad_messages_are_dead_lettered_with_bytes_position_and_reason(pipeline, service):
    good = upserts(blob(1, 10, dimension=3))
    bad = {
        b'{"id": 90, "embedding": [0.1, 0.': "JSON",
        b'{"id": 91, "embedding": [NaN, 1, 1]}': "NaN",
        b'{"id": 92, "embedding": [0, 0, 0]}': "zero vector",
        b'{"id": 93, "embedding": [1, 2]}': "2 dimensions, but this stream's have 3",
        b'{"id": "94", "embedding": [1, 2, 3]}': "ids are integers",
        b'{"embedding": [1, 2, 3]}': "no id",
        b"\xff\xfe\x00": "",
        b"": "",
        b"[" * 100_000: "",
    }
    places = pipeline.send([*good[:5], *((None, value) for value in bad), *good[5:]])
    service.to_end(pipeline)

    pipeline.assert_each_answered_once(places)
    assert reasons(pipeline.read())["arrival"] == 10
    letters = pipeline.read(pipeline.dead_letters)
    for offset, (letter, (value, cause)) in enumerate(zip(letters, bad.items(), strict=True), 5):
        assert base64.b64decode(letter["value_base64"]) == value
        assert letter["source"]["offset"] == offset and not letter["truncated"]
        assert cause in letter["reason"]


@pytest.mark.parametrize("seed", range(3))
def test_no_mix_of_odd_messages_stalls_the_service(pipeline, service, tmp_path, seed):
    rng = np.random.default_rng(seed)

    def either(usual, *odd):
        return usual if rng.random() < 0.75 else odd[rng.integers(len(odd))]

    def message():
        id = int(rng.integers(40)) if seed else f"id-{rng.integers(40)}"
        odd_vectors = ([1e30] * 3, [1e-30] * 3, [1], [], "__debezium_unavailable_value", None)
        value = {
            "id": either(id, "7", 7, "", -(2**63), 2**63, 1.5, True, None, "\ud800", "x" * 5000),
            "embedding": either(rng.integers(1, 4, 3).tolist(), *odd_vectors),
            "at": either(1.7e9 + rng.integers(200), -1e18, 0, 1e12, 4e9, "noon", None),
            "text": either("fine", "\ud800", 2**70, float("nan"), {"a": [[]]}),
            "model": either("mini", "large", 3, None),
        }
        key = either(str(id).encode(), None, b"", b"\xff", b"x", b"7", b'{"id": []}')
        return key, either(json.dumps(value).encode(), None, None, b"null", b"[1, 2, 3]", b"{}")

    places = pipeline.send([message() for _ in range(600)])
    fields = ("--time-field", "at", "--keep", "text", "--model-field", "model", "--max-age", 150)
    service.to_end(pipeline, "--state-dir", tmp_path, "--batch-size", 25, *fields)
    pipeline.assert_each_answered_once(places)
    stored = stored_labels(tmp_path)
    assert len(stored) > 10 and stored.items() <= replayed(pipeline.read()).items()


def test_huge_bad_messages_do_not_stall_the_partition(pipeline, service):
    near_the_limit = b"x" * 990_000
    inflating = b"y" * 5_000_000  # The broker sees it compressed.
    many_faults = json.dumps({"id": "m", "data": [{"text": "z" * 400}] * 1000}).encode()
    pipeline.send([(None, near_the_limit), (None, many_faults)])
    pipeline.send([(None, inflating)], **{"compression.type": "gzip", "message.max.bytes": 10**7})
    pipeline.send(upserts(blob(1, 6)))
    service.to_end(pipeline)

    first, *repeated, last = pipeline.read(pipeline.dead_letters)
    assert base64.b64decode(first["value_base64"]) == near_the_limit
    assert last["truncated"] and inflating.startswith(base64.b64decode(last["value_base64"]))
    assert base64.b64decode(repeated[0]["value_base64"]) == many_faults
    assert [letter["source"]["index"] for letter in repeated] == list(range(1000))
    assert sum(len(letter["value_base64"]) for letter in repeated) < 3_000_000
    assert len(pipeline.read()) == 6


@pytest.mark.parametrize("first", [upsert(99, [1.0, 2.0]), upsert("x", blob(1, 1)[0])])
def test_a_bad_first_message_does_not_fix_the_shape(pipeline, service, first):
    pipeline.send([first, *upserts(blob(1, 10))])
    service.to_end(pipeline, "--batch-size", 1)
    assert set(replayed(pipeline.read())) == set(range(10))
    assert len(pipeline.read(pipeline.dead_letters)) == 1


def test_a_bad_first_message_that_came_alone_is_outvoted_later(pipeline, service, tmp_path):
    places = pipeline.send([upsert(99, [1.0, 2.0])])
    service.to_end(pipeline, "--state-dir", tmp_path)
    places += pipeline.send(upserts(blob(1, 10)))
    service.to_end(pipeline, "--state-dir", tmp_path)
    (max(tmp_path.glob("checkpoint-*")) / "checkpoint.msgpack").unlink()  # So that it is replayed.
    places += pipeline.send(upserts(blob(1, 3, draw=1), 10))
    service.to_end(pipeline, "--state-dir", tmp_path)

    pipeline.assert_each_answered_once(places)
    assert pipeline.read(pipeline.dead_letters) == []
    assert replayed(pipeline.read()) == stored_labels(tmp_path) | {99: -1}
    assert len(stored_labels(tmp_path)) == 13


def test_upserts_and_tombstones_in_any_order_replay_to_the_snapshot(broker, service, tmp_path):
    pipeline, rng = Pipeline(broker, 2), np.random.default_rng(0)
    vectors = np.concatenate([blob(seed, 300) for seed in range(4)])
    messages = [
        tombstone(id) if rng.random() < 0.3 else upsert(id, vectors[rng.integers(len(vectors))])
        for id in rng.integers(60, size=900).tolist()
    ]
    places = pipeline.send(messages)
    flags = ("--window", 35, "--batch-size", 45, "--publish-expired")
    service.to_end(pipeline, "--state-dir", tmp_path, *flags)

    pipeline.assert_each_answered_once(places)
    output = pipeline.read()
    assert replayed(output) == stored_labels(tmp_path)
    assert reasons(output).keys() == {"arrival", "reassigned", "removed", "expired"}


def test_an_expired_item_keeps_its_cluster_downstream_until_a_tombstone(pipeline, service):
    pipeline.send([*upserts(blob(1, 40)), tombstone(0)])
    service.to_end(pipeline, "--window", 10, "--batch-size", 10)
    labels = replayed(pipeline.read())
    assert set(labels) == set(range(1, 40)) and -1 not in labels.values()


@pytest.mark.parametrize("batch_size", [1, 100])
def test_a_change_feed_keeps_the_vector_then_removes_once(pipeline, service, tmp_path, batch_size):
    from stream_cluster import Engine

    def change(op, before=None, after=None):
        value = {"before": before, "after": after, "op": op, "source": {"table": "tickets"}}
        return json.dumps({"id": (after or before)["id"]}).encode(), json.dumps(value).encode()

    unchanged, X = "__debezium_unavailable_value", blob(1, 8)
    flags = ("--state-dir", tmp_path, "--key-format", "json", "--keep", "title,body")
    rows = [{"id": n, "embedding": str(X[n].tolist()), "title": "a", "body": "b"} for n in range(8)]
    edit = {"id": 3, "embedding": unchanged, "title": "new", "body": unchanged}
    pipeline.send([*(change("c", after=row) for row in rows), change("u", after=edit)])
    service.to_end(pipeline, *flags, "--batch-size", batch_size)
    with Engine.load(tmp_path) as engine:
        snapshot = engine.snapshot()
        row = snapshot.ids.tolist().index(3)
        assert np.array_equal(snapshot.vectors[row], X[3])
        assert snapshot.metadata[row] == {"title": "new", "body": "b"}

    pipeline.send([change("d", before={"id": 3}), (b'{"id": 3}', None), change("u", after=edit)])
    service.to_end(pipeline, *flags, "--batch-size", batch_size)
    told = [m["reason"] for m in pipeline.read() if m["id"] == 3 and m["reason"] != "reassigned"]
    assert told == ["arrival", "arrival", "removed"]
    assert 3 not in stored_labels(tmp_path)
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert "holds no item with this id" in letter["reason"]


def test_each_vector_of_an_openai_response_is_an_item(pipeline, service):
    encoded = [base64.b64encode(vector.tobytes()).decode() for vector in blob(1, 6)]
    data = [{"index": n, "embedding": text} for n, text in enumerate(encoded)]
    data[4]["embedding"] = [0.0] * 32
    pipeline.send([(b"request", json.dumps({"object": "list", "data": data}).encode())])
    service.to_end(pipeline)
    assert pipeline.answers() == Counter((0, 0, index) for index in range(6))
    assert set(replayed(pipeline.read())) == {f"request:{n}" for n in (0, 1, 2, 3, 5)}


@pytest.mark.parametrize("format", ["json", "msgpack", "float32"])
def test_run_reads_exactly_what_produce_sends(pipeline, service, tmp_path, format):
    from stream_cluster import Engine

    X, ids = blob(1, 12), [f"doc-{n}" for n in range(12)]
    np.savez(tmp_path / "rows.npz", X=X, id=ids, text=ids)
    where = ["--topic", pipeline.input, "--bootstrap-servers", pipeline.broker.address]
    keep = [] if format == "float32" else ["--keep", "text"]
    service(["produce", tmp_path / "rows.npz", *where, "--message-format", format, *keep])
    service.to_end(pipeline, "--format", format, "--state-dir", tmp_path / "state", *keep)
    with Engine.load(tmp_path / "state") as engine:
        snapshot = engine.snapshot()
        assert snapshot.ids.tolist() == ids and np.array_equal(snapshot.vectors, X)
        assert snapshot.metadata[5] == ({"text": "doc-5"} if keep else None)


def test_produce_sends_nothing_from_a_file_with_a_bad_row(pipeline, service, tmp_path):
    from stream_cluster import InputError

    file = tmp_path / "rows.jsonl"
    file.write_bytes(b"\n".join([*(value for _, value in upserts(blob(1, 300))), b"{oops"]))
    where = ["--topic", pipeline.input, "--bootstrap-servers", pipeline.broker.address]
    with pytest.raises(InputError, match="line 301"):
        service(["produce", file, *where])
    assert pipeline.records(pipeline.input) == []
    service(["produce", file, *where, "--skip-bad"])
    assert len(pipeline.records(pipeline.input)) == 300


def test_compressed_input_is_read(pipeline, service):
    places = []
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        places += pipeline.send(upserts(blob(1, 20), 20 * number), **{"compression.type": codec})
    service.to_end(pipeline)
    pipeline.assert_each_answered_once(places)
    assert pipeline.read(pipeline.dead_letters) == []


def test_a_partition_that_is_read_late_does_not_look_late(broker, service, tmp_path):
    pipeline, start = Pipeline(broker, 2), time.time() - 5000
    for partition in (0, 1):  # The same 400 seconds in each, but one is read before the other.
        rows = enumerate(blob(partition, 400))
        messages = (upsert(1000 * partition + n, vector, at=start + n) for n, vector in rows)
        pipeline.send(messages, partition=partition)
    pipeline.send([upsert(5000, blob(1, 1)[0], at=start + 10**7)], partition=1)
    flags = ("--time-field", "at", "--max-age", 49.5, "--batch-size", 20)
    service.to_end(pipeline, "--state-dir", tmp_path, *flags)

    assert set(stored_labels(tmp_path)) == {*range(350, 400), *range(1350, 1400)}
    assert all(m["cluster"] >= 0 for m in pipeline.read() if m["reason"] == "arrival")
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert letter["id"] == 5000 and "--max-time-ahead" in letter["reason"]
