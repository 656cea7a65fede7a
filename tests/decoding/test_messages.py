"""Each way that people put embeddings in a message, and each trap in it."""

import base64
import json
import struct

import msgpack
import numpy as np
import pytest

from stream_cluster.base.errors import InputError
from stream_cluster.base.limits import MAX_DIMENSION, MAX_ID_BYTES, MAX_METADATA_BYTES
from stream_cluster.connectors.decoding import Layout, MessageDecoder
from stream_cluster.connectors.decoding.limits import (
    MAX_ITEMS_PER_MESSAGE,
    MAX_MESSAGE_BYTES,
    MAX_NESTING,
)

V = [0.5, -0.25, 0.125]
W = [0.75, 0.5, -1.5]
PLACEHOLDER = "__debezium_unavailable_value"


def decode(value, key=None, format="json", key_format="text", **layout):
    if not isinstance(value, bytes | None):
        value = json.dumps(value).encode()
    return MessageDecoder(Layout(**layout), format, key_format).decode(key, value)


def one(*args, **kwargs):
    (item,) = decode(*args, **kwargs)
    return item


def seen(items):
    return [(i.action, i.id, None if i.vector is None else i.vector.tolist()) for i in items]


def b64(numbers, dtype="<f4"):
    return base64.b64encode(np.array(numbers, dtype).tobytes()).decode()


def response(*vectors, model="small"):
    data = [{"object": "embedding", "index": at, "embedding": v} for at, v in enumerate(vectors)]
    return {"object": "list", "data": data, "model": model, "usage": {"total_tokens": 3}}


def batch_line(custom_id, body, status=200):
    reply = {"status_code": status, "request_id": "r", "body": body}
    return {"id": "batch_req_1", "custom_id": custom_id, "response": reply, "error": None}


def change(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"ts_ms": 5000}, "op": op, "ts_ms": 6000}


@pytest.mark.parametrize("id", [7, "7", "007", "1e3", "6f1d2c1e-0000-4000-8000-000000000001"])
def test_an_id_keeps_its_type(id):
    item = one({"id": id, "embedding": V}, key=b"other")
    assert seen([item]) == [("upsert", id, V)]
    assert item.id_as("int") == id


def test_nested_paths():
    record = {"doc": {"vecs": [W, V], "meta": {"no": 4, "at": "2024-03-01T10:00Z", "tags": ["a"]}}}
    item = one(
        record,
        vector_field="doc.vecs[1]",
        id_field="$.doc.meta.no",
        time_field="Doc.Meta.at",
        keep=("doc.meta.tags", "absent"),
    )
    assert seen([item]) == [("upsert", 4, V)]
    assert item.time == 1709287200
    assert item.metadata == {"doc.meta.tags": ["a"], "absent": None}


def test_a_name_with_a_dot_comes_before_a_path():
    assert one({"a.b": V, "a": {"b": W}}, vector_field="a.b").vector.tolist() == V


@pytest.mark.parametrize(
    ("key", "key_format", "id"),
    [
        (b"007", "text", "007"),
        (b'{"ticket_no":7}', "text", 7),
        (b'{"schema":{},"payload":{"id":7,"shop":1}}', "text", 7),
        (b'"a"', "json", "a"),
        (struct.pack(">q", -7), "int", -7),
        (b'\0\0\0\0\1{"id":"a"}', "confluent-json", "a"),
    ],
)
def test_the_id_may_be_only_in_the_key(key, key_format, id):
    assert seen(decode({"embedding": V}, key, key_format=key_format)) == [("upsert", id, V)]
    assert seen(decode(None, key, key_format=key_format)) == [("delete", id, None)]


def test_a_text_key_names_an_integer_id_only_when_it_spells_one():
    assert one(None, b"7").id_as("int") == 7
    assert one(None, b"7").id_as("str") == "7"
    assert one(None, b"007").id_as("int") == "007"


def test_a_binary_key_matters_only_when_the_id_is_in_it():
    key = struct.pack(">q", 7)
    assert one({"id": 1, "embedding": V}, key).id == 1
    assert "--key-format" in one({"embedding": V}, key).reason


def test_an_openai_response_has_an_item_per_vector():
    items = decode(response(V, b64(W)), b"doc")
    assert seen(items) == [("upsert", "doc:0", V), ("upsert", "doc:1", W)]
    assert [item.model for item in items] == ["small", "small"]
    assert seen(decode(response(V, W))) == [("upsert", None, V), ("upsert", None, W)]


@pytest.mark.parametrize(
    "path", [None, "response.body.data[0].embedding", "response.body.data[*].embedding"]
)
def test_a_batch_line_is_named_by_its_custom_id(path):
    assert seen(decode(batch_line("t1", response(V)), vector_field=path)) == [("upsert", "t1", V)]


@pytest.mark.parametrize(
    "line",
    [
        batch_line("t1", {"error": {"message": "too long"}}, status=400),
        {"id": "b", "custom_id": "t1", "response": None, "error": {"message": "too long"}},
    ],
)
def test_a_failed_batch_line_gives_the_error(line):
    item = one(line)
    assert (item.action, item.id) == ("fault", "t1")
    assert "too long" in item.reason


def test_one_bad_vector_spares_the_others_in_its_message():
    assert [item.action for item in decode(response(V, None, W))] == ["upsert", "fault", "upsert"]


def test_lists_of_items_keep_their_own_ids():
    expected = [("upsert", "a", V), ("upsert", "b", W)]
    assert (
        seen(decode({"vectors": [{"id": "a", "values": V}, {"id": "b", "values": W}]})) == expected
    )
    columns = {"ids": ["a", "b"], "embeddings": [V, W]}
    assert seen(decode(columns, vector_field="embeddings[*]", id_field="ids[*]")) == expected


@pytest.mark.parametrize("wrap", [lambda c: c, lambda c: {"schema": {}, "payload": c}])
@pytest.mark.parametrize("paths", [{}, {"vector_field": "after.embedding", "id_field": "after.id"}])
def test_a_change_feed(wrap, paths):
    feed = [
        wrap(change("c", after={"id": 1, "embedding": "[0.5,-0.25,0.125]"})),
        wrap(change("u", after={"id": 1, "embedding": PLACEHOLDER})),
        wrap(change("d", before={"id": 1, "embedding": None})),
        None,
        wrap({"ts_ms": 7000}),
    ]
    assert seen(one(value, b'{"id":1}', **paths) for value in feed) == [
        ("upsert", 1, V),
        ("keep_vector", 1, None),
        ("delete", 1, None),
        ("delete", 1, None),
        ("nothing", None, None),
    ]


@pytest.mark.parametrize(
    "placeholder",
    [[PLACEHOLDER], list(PLACEHOLDER.encode()), base64.b64encode(PLACEHOLDER.encode()).decode()],
)
def test_no_spelling_of_the_placeholder_becomes_a_vector(placeholder):
    assert one(change("u", after={"id": 1, "embedding": placeholder})).action == "keep_vector"


def test_an_unchanged_kept_field_is_left_out():
    after = {"id": 1, "embedding": V, "body": PLACEHOLDER, "state": "open"}
    item = one(
        change("u", after=after),
        keep=("body", "state"),
        time_field="source.ts_ms",
        time_format="ms",
    )
    assert (item.metadata, item.partial, item.time) == ({"state": "open"}, True, 5)


def test_a_flattened_change_can_delete():
    assert one({"id": 1, "embedding": V, "__deleted": "true"}).action == "delete"
    assert one({"id": 1, "embedding": V, "__deleted": "false"}).action == "upsert"


def test_fields_named_like_a_wrapper_s_do_no_harm():
    record = {"id": 1, "embedding": V, "op": "d", "before": "x", "payload": {}}
    assert seen(decode(record)) == [("upsert", 1, V)]


def test_binary_formats():
    raw = np.array([0.0, *V], "<f4").tobytes()
    assert raw[0] == 0
    assert seen(decode(raw, b"a", "float32")) == [("upsert", "a", [0.0, *V])]
    for vector in ([0.0, *V], raw):
        packed = msgpack.packb({"id": 1, "embedding": vector})
        assert seen(decode(packed, None, "msgpack")) == [("upsert", 1, [0.0, *V])]
    framed = b"\0\0\0\0\7" + json.dumps({"id": 1, "embedding": V}).encode()
    assert seen(decode(framed, None, "confluent-json")) == [("upsert", 1, V)]


@pytest.mark.parametrize("length", [8, 96, 384, 1536])
@pytest.mark.parametrize("stored_as", [np.float64, np.float32, np.float16])
def test_base64_of_float64_is_not_read_at_twice_the_length(length, stored_as):
    for seed in range(10):
        vector = (np.random.default_rng(seed).normal(size=length) / 20).astype(stored_as)
        record = {"embedding": b64(vector, "<f8")}
        assert "--vector-dtype float64" in one(record).reason
        assert np.array_equal(one(record, vector_dtype="float64").vector, vector.astype("f4"))


def test_a_missing_value_written_as_nan_spoils_only_a_vector():
    item = one({"id": 1, "embedding": V, "text": float("nan")}, keep=("text",))
    assert (item.vector.tolist(), item.metadata) == (V, {"text": None})


def test_the_model_tag():
    record = {"embedding": V, "model": "large"}
    assert one(record).model == "large"
    assert one(record, model_field="none").model is None
    for other in ({"make": "VW"}, 7, "two\nlines"):
        item = one(record | {"model": other})
        assert (item.action, item.model) == ("upsert", None)
    assert one(record, model_field="model").model == "large"
    assert one({"embedding": V}, model="small").action == "upsert"
    reason = one(record, model="small").reason
    assert "'large'" in reason and "'small'" in reason


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


REFUSED = {
    "cut off": (b'{"id": 1, "embedding": [0.5, -0.', {}),
    "is empty": (b"", {}),
    "single quotes": (b"{'id': 1}", {}),
    "not UTF-8": (b"\x81\xa2id", {}),
    "confluent-json": (b'\0\0\0\0\1{"id":1}', {}),
    "framing": ({"embedding": V}, {"format": "confluent-json"}),
    "not valid msgpack": ({"embedding": V}, {"format": "msgpack"}),
    "this is JSON": (b'{"embedding": [0.5]}', {"format": "float32"}),
    "no whole count": (bytes(13), {"format": "float32"}),
    "number 2 of the vector is NaN": ({"embedding": [1, float("nan")]}, {}),
    "too large for float32": ({"embedding": [1, 1e39]}, {}),
    "number 2 of the vector is true": ({"embedding": [0.3, True]}, {}),
    "number 1 of the vector is null": ({"embedding": [None, 1]}, {}),
    "vector is sparse": ({"embedding": {"indices": [1, 5], "values": [0.5, 0.5]}}, {}),
    "sparse (indices": ({"id": 1, "indices": [1, 5], "values": [0.5, 0.5]}, {}),
    "only dense": ({"s": {"indices": [1], "values": [0.5]}}, {"vector_field": "s.values"}),
    "dense vectors": ({"embedding": "{1:0.5,3:0.25}/5"}, {}),
    "lost when it was saved": ({"embedding": str(np.ones(1536))}, {}),
    "embeddings[*]": ({"embeddings": [V, W]}, {}),
    "--vector-field 'doc.v'": ({"doc": {"v": V}}, {}),
    "not a list of numbers": ({"embedding": "__import__('os').getcwd()"}, {}),
    "--dimension is 4": ({"embedding": V}, {"dimension": 4}),
    "floating-point": ({"id": 1.0, "embedding": V}, {}),
    "int64": ({"id": 2**63, "embedding": V}, {}),
    "id is true": ({"id": True, "embedding": V}, {}),
    "id is null": ({"id": None, "embedding": V}, {}),
    "no field 'key'": ({"id": 1, "embedding": V}, {"id_field": "key"}),
    "no id or key": (None, {}),
    "truncated": ({"op": "t", "source": {}}, {}),
    f"limit is {MAX_MESSAGE_BYTES:,}": (b" " * (MAX_MESSAGE_BYTES + 1), {}),
    f"limit is {MAX_DIMENSION:,}": ({"embedding": [1] * (MAX_DIMENSION + 1)}, {}),
    f"limit is {MAX_ITEMS_PER_MESSAGE:,}": ([[1]] * (MAX_ITEMS_PER_MESSAGE + 1), {}),
    f"{MAX_ID_BYTES:,} bytes": ({"id": "x" * (MAX_ID_BYTES + 1), "embedding": V}, {}),
    "metadata is larger": ({"embedding": V, "t": "x" * MAX_METADATA_BYTES}, {"keep": ("t",)}),
    f"{MAX_NESTING} levels": ({"embedding": V, "t": nested(MAX_NESTING + 1)}, {"keep": ("t",)}),
    "JSON is nested too deeply": (b"[" * 100_000 + b"NaN" + b"]" * 100_000, {}),
    "it is nested too deeply": (b"\x91" * 100_000 + b"\1", {"format": "msgpack"}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_message_is_a_fault_that_names_the_cause(cause):
    value, settings = REFUSED[cause]
    item = one(value, **settings)
    assert item.action == "fault"
    assert cause in item.reason
    assert len(item.reason) < 300


@pytest.mark.parametrize(
    ("layout", "format", "advice"),
    [
        (Layout(), "avro", "--schema-registry"),
        (Layout(), "xml", "msgpack"),
        (Layout(keep=("text",)), "float32", "only a vector"),
        (Layout(time_field="t", time_format="iso"), "json", "strptime"),
        (Layout(vector_field="a[*].b[*]"), "json", "more than once"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_the_start(layout, format, advice):
    with pytest.raises(InputError, match=advice):
        MessageDecoder(layout, format)


@pytest.mark.parametrize("ids", [["a"], ["a", "b", "c"]])
def test_lists_of_unequal_length_are_not_paired(ids):
    item = one({"ids": ids, "all": [V, W]}, vector_field="all[*]", id_field="ids[*]")
    assert f"2 vectors but {len(ids)} of 'ids[*]'" in item.reason


def test_a_table_keyed_by_id_gets_no_advice_that_would_read_one_row():
    reason = one({f"doc{n}": V for n in range(20)}).reason
    assert "save a line for each" in reason
    assert "--vector-field" not in reason
