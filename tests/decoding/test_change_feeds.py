"""A delete removes its own item or none, and a database's ids and times are read as meant."""

import json

import pytest

from stream_cluster.connectors.decoding import Layout, MessageDecoder
from tests.decoding.test_messages import V, change, decode, one, seen

OID = "0123456789abcdef01234567"
ROW = {"id": 8, "ticket_id": 70, "embedding": V}
PATHS = ["ticket_id", "after.ticket_id"]


@pytest.mark.parametrize("path", PATHS)
def test_a_whole_row_is_deleted_by_its_id_and_its_tombstone_removes_no_other(path):
    delete = one(change("d", before=ROW), b'{"id":8}', id_field=path)
    assert (delete.action, delete.id, delete.ends_row) == ("delete", 70, True)
    tombstone = one(None, b'{"id":8}', id_field=path)
    assert (tombstone.action, tombstone.id) == ("fault", None)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("key", [b'{"id":8}', b'{"schema":{},"payload":{"id":8}}', b"8", None])
@pytest.mark.parametrize("filler", [0, "", "00000000-0000-0000-0000-000000000000"])
def test_a_row_with_only_its_key_deletes_nothing(path, key, filler):
    before = {"id": 8, "ticket_id": filler, "embedding": None}
    item = one(change("d", before=before), key, id_field=path)
    assert (item.action, item.id, item.ends_row) == ("fault", None, True)
    assert "REPLICA IDENTITY FULL" in item.reason


@pytest.mark.parametrize("before", [None, {"id": 8}, {"id": 8, "ticket_id": None}])
def test_a_key_does_not_stand_in_for_another_column(before):
    item = one(change("d", before=before), b'{"id":8}', id_field="ticket_id")
    assert "REPLICA IDENTITY FULL" in item.reason


@pytest.mark.parametrize("key", [b'{"id":0}', b'{"shop":3,"id":0}', b"0", None])
def test_an_id_that_really_is_zero_is_deleted(key):
    item = one(change("d", before={"id": 0, "title": "", "embedding": None}), key)
    assert (item.action, item.id_as("int")) == ("delete", 0)
    whole = change("d", before=ROW | {"ticket_id": 0})
    assert seen(decode(whole, b'{"id":8}', id_field="ticket_id")) == [("delete", 0, None)]


@pytest.mark.parametrize(
    ("key", "differs"),
    [(b'{"pk":3}', True), (b"3", True), (b'{"pk":8}', False), (b"8", False), (b"x", None)],
)
def test_an_upsert_says_whether_its_key_is_another_column(key, differs):
    assert one({"pk": 3, "id": 8, "embedding": V}, key).key_differs is differs
    assert one(None, key).by_key


@pytest.mark.parametrize("key", [b'"a"', b"Struct{id=a}"])
def test_a_key_that_wraps_the_id_is_not_trusted_to_delete(key):
    assert one({"id": "a", "embedding": V}, key).key_differs


def test_an_update_that_changes_the_id_removes_the_old_item():
    moved = change("u", before=ROW, after=ROW | {"ticket_id": 71})
    assert seen(decode(moved, id_field="ticket_id")) == [("delete", 70, None), ("upsert", 71, V)]
    assert seen(decode(moved)) == [("upsert", 8, V)]
    for before in (None, {"id": 8, "ticket_id": 0}, {"id": 0, "ticket_id": 0}):
        update = change("u", before=before, after=ROW)
        assert seen(decode(update, id_field="ticket_id")) == [("upsert", 70, V)]


@pytest.mark.parametrize("path", [None, "_id", "after._id"])
@pytest.mark.parametrize(
    ("stored", "id"),
    [
        ({"$oid": OID}, OID),
        ("abc", "abc"),
        ("1004", "1004"),
        (1004, 1004),
        ({"$numberLong": "9007199254740993"}, 9007199254740993),
        ({"$binary": "a2Fma2E=", "$type": "04"}, "a2Fma2E="),
    ],
)
def test_mongodb(stored, id, path):
    key = json.dumps({"id": json.dumps(stored)}).encode()
    document = json.dumps({"_id": stored, "embedding": V})
    created = one(change("c", after=document), key, id_field=path)
    assert (created.id, created.key_differs) == (id, False)
    for value in (change("d"), {"op": "d", "after": None}, change("d", before=document), None):
        item = one(value, key, id_field=path)
        assert (item.action, item.id_as(type(id).__name__)) == ("delete", id)


@pytest.mark.parametrize(
    "at",
    [
        {"$date": 1706697000000},
        {"$date": {"$numberLong": "1706697000000"}},
        {"$date": "2024-01-31T10:30:00Z"},
        {"$numberLong": "1706697000"},
    ],
)
def test_mongodb_times(at):
    after = json.dumps({"_id": 1, "embedding": V, "at": at})
    assert one(change("c", after=after), time_field="at").time == 1706697000


def test_mongodb_s_canonical_numbers():
    vector = [{"$numberDouble": "0.5"}, {"$numberInt": "2"}]
    assert seen(decode({"_id": {"$numberInt": "1"}, "embedding": vector})) == [
        ("upsert", 1, [0.5, 2])
    ]


def test_null_keeps_the_vector_in_an_update_only():
    row = {"id": 1, "embedding": None}
    for update in (change("u", after=row), row | {"__op": "u"}, row | {"__deleted": "false"}):
        assert seen(decode(update)) == [("keep_vector", 1, None)]
    for other in (change("c", after=row), row | {"__op": "c"}, row):
        assert "vector is null" in one(other).reason


def test_a_date_in_days_is_not_taken_for_seconds():
    row = {"id": 1, "embedding": V, "day": 19753}
    feeds = [(change("c", after=row), None), ({"schema": {}, "payload": row}, None)]
    for value, key in [*feeds, (row, b'{"id":1}')]:
        assert "--time-format days" in one(value, key, time_field="day").reason
        assert one(value, key, time_field="day", time_format="days").time == 1706659200
        assert one(value, key, time_field="day", time_format="s").time == 19753
    assert one(row, b"1", time_field="day").time == 19753


def test_framed_json_may_name_its_schema_by_guid():
    decoder = MessageDecoder(Layout(), "confluent-json", "confluent-json")
    guid, value = b"\1" + bytes(range(16)), json.dumps({"embedding": V}).encode()
    headers = [("__key_schema_id", guid), ("__value_schema_id", guid)]
    assert seen(decoder.decode(guid + b"7", guid + value)) == [("upsert", 7, V)]
    assert seen(decoder.decode(b"7", value, headers)) == [("upsert", 7, V)]
