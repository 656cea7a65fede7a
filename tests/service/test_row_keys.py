"""On a real broker, a change feed's delete removes its own item or becomes a dead letter."""

import json

import numpy as np

from tests.service.harness import stored_labels

VECTORS = np.random.default_rng(0).normal(size=(10, 8)).tolist()


def message(key, value):
    return json.dumps(key).encode(), value and json.dumps(value).encode()


def test_a_primary_key_never_removes_the_item_that_shares_its_number(pipeline, service, tmp_path):
    tickets = {8: 70, 9: 71, 1: 8, 2: 9, 3: 0, 4: 5}
    rows = {n: {"id": n, "ticket_id": t, "embedding": VECTORS[n]} for n, t in tickets.items()}
    only_key = {"id": 9, "ticket_id": 0, "embedding": None}
    flags = ("--state-dir", tmp_path, "--id-field", "ticket_id")
    pipeline.send([message({"id": n}, {"op": "c", "after": row}) for n, row in rows.items()])
    pipeline.send([message({"id": 8}, {"op": "d", "before": rows[8]})])
    service.to_end(pipeline, *flags)
    pipeline.send([message({"id": 8}, None)])
    pipeline.send([message({"id": 9}, {"op": "d", "before": only_key}), message({"id": 9}, None)])
    service.to_end(pipeline, *flags)
    assert set(stored_labels(tmp_path)) == {71, 8, 9, 0, 5}
    (letter,) = pipeline.read(pipeline.dead_letters)
    assert "REPLICA IDENTITY FULL" in letter["reason"]


def test_keys_that_are_not_ids_are_remembered_over_a_restart(pipeline, service, tmp_path):
    rows = [{"pk": n, "id": n + 1, "embedding": VECTORS[n]} for n in range(6)]
    pipeline.send([message({"pk": row["pk"]}, row) for row in rows])
    service.to_end(pipeline, "--state-dir", tmp_path)
    pipeline.send([message({"pk": 3}, None)])
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert set(stored_labels(tmp_path)) == {1, 2, 3, 4, 5, 6}
    assert len(pipeline.read(pipeline.dead_letters)) == 1


def test_a_mongodb_document_keeps_its_vector_and_is_removed(pipeline, service, tmp_path):
    ids = [f"{n:024x}" for n in range(6)]

    def change(op, id, vector=None):
        after = None if op == "d" else json.dumps({"_id": {"$oid": id}, "embedding": vector})
        return message({"id": json.dumps({"$oid": id})}, {"op": op, "after": after})

    pipeline.send([change("c", id, VECTORS[n]) for n, id in enumerate(ids)])
    delete = change("d", ids[0])
    pipeline.send([change("u", ids[1]), delete, (delete[0], None)])
    service.to_end(pipeline, "--state-dir", tmp_path)
    assert set(stored_labels(tmp_path)) == set(ids[1:])
    assert not pipeline.read(pipeline.dead_letters)
