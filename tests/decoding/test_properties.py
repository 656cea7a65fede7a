"""Seeded: a decoder gives the right vector or our own refusal, whatever it is sent."""

import base64
import json
import random

import msgpack
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_cluster.base.errors import InputError
from stream_cluster.base.inputs import id_fault, metadata_fault, time_fault
from stream_cluster.connectors.decoding import Layout, MessageDecoder
from stream_cluster.connectors.decoding.vectors import decode_vector

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)


def printed(show):
    def exactly(vector):
        with np.printoptions(floatmode="unique", precision=None):
            return show(vector)

    return exactly


TEXT_FORMS = {
    "pgvector": lambda v: "[" + ",".join(map(str, v)) + "]",
    "postgres array": lambda v: "{" + ",".join(map(str, v)) + "}",
    "python list": lambda v: str(v.tolist()),
    "python tuple": lambda v: str(tuple(v.tolist())),
    "numpy scalars": lambda v: str(list(v)),
    "numpy str": printed(str),
    "numpy repr": printed(repr),
    "numpy batch of one": printed(lambda v: repr(v[None, :])),
    "torch": lambda v: f"tensor({v.tolist()}, device='cuda:0')",
    "decimal commas": lambda v: "[" + "; ".join(map(str, v)).replace(".", ",") + "]",
    "spaces": lambda v: " ".join(map(str, v)),
}
OTHER_FORMS = {
    "list": np.ndarray.tolist,
    "strings": lambda v: list(map(str, v)),
    "bytes": np.ndarray.tobytes,
    "base64": lambda v: base64.b64encode(v.tobytes()).decode(),
    "url-safe base64": lambda v: base64.urlsafe_b64encode(v.tobytes()).decode().rstrip("="),
}
FORMS = TEXT_FORMS | OTHER_FORMS


def embedding(seed):
    rng = np.random.default_rng(seed)
    length = rng.choice([2, 3, 8, 33, 384])
    return (rng.normal(size=length) * rng.choice([1e-4, 0.05, 1, 300])).astype(np.float32)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_back_an_embedding_exactly(form):
    for seed in range(40):
        vector = embedding(seed)
        assert np.array_equal(decode_vector(FORMS[form](vector)), vector), seed


@seeded
@given(st.lists(st.floats(width=32), min_size=2, max_size=12))
def test_any_floats_come_back_exactly_or_are_refused(numbers):
    vector = np.array(numbers, np.float32)
    for name, write in FORMS.items():
        try:
            decoded = decode_vector(write(vector))
        except InputError:
            # Bytes may be doubted; everything else is refused only for NaN and infinity.
            assert "base64" in name or name == "bytes" or not np.isfinite(vector).all(), name
        else:
            assert np.isfinite(decoded).all() and np.array_equal(decoded, vector), name


@pytest.mark.parametrize("form", [form for form in TEXT_FORMS if form != "spaces"])
def test_text_that_is_cut_off_is_never_a_shorter_vector(form):
    text = FORMS[form](np.array([0.5, -1.25, 3e-9, 40.0], np.float32))
    for end in range(len(text)):
        with pytest.raises(InputError):
            decode_vector(text[:end])


LAYOUTS = [
    Layout(),
    Layout(time_field="ts_ms", keep=("source", "after.id"), model="m"),
    Layout(vector_field="data[*].embedding", id_field="data[*].id", vector_dtype="float64"),
    Layout(vector_field="after.values[0]", time_field="index", time_format="%Y%m%d"),
]
NAMES = "id embedding values indices data index op before after source schema payload ts_ms model"
NAMES += " custom_id response body status_code error message __deleted"
WORDS = ["c", "u", "d", "t", "m", "[1,2]", "AACAPwAAAEA=", "__debezium_unavailable_value", "{}"]
records = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=12)
    | st.sampled_from([*WORDS, [0.5, 1.5]]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=5)
    ),
    max_leaves=12,
)


def assert_usable(items):
    assert items
    for item in items:
        assert (item.action == "fault") == bool(item.reason)
        assert (item.action == "upsert") == (item.vector is not None)
        json.dumps(
            [item.id, item.reason, item.metadata], allow_nan=False, ensure_ascii=False
        ).encode()
        if item.action == "upsert":
            assert item.vector.dtype == np.float32 and item.vector.ndim == 1
            assert len(item.vector) and np.isfinite(item.vector).all()
            assert item.id is None or not id_fault(item.id)
            assert item.time is None or not time_fault(item.time)
            assert not metadata_fault(item.metadata)


@seeded
@given(records, st.none() | st.binary(max_size=9))
def test_any_record_gives_usable_items_or_faults(record, key):
    for layout in LAYOUTS:
        assert_usable(MessageDecoder(layout).decode(key, json.dumps(record).encode()))
        assert_usable(MessageDecoder(layout, "msgpack").decode(key, msgpack.packb(record)))


def mutated(value, rng):
    """`value` with one part, at any depth, replaced or dropped."""
    if isinstance(value, dict) and value and rng.random() < 0.85:
        name = rng.choice(list(value))
        if rng.random() < 0.1:
            return {key: entry for key, entry in value.items() if key != name}
        return {**value, name: mutated(value[name], rng)}
    if isinstance(value, list) and value and rng.random() < 0.7:
        at = rng.randrange(len(value))
        return [*value[:at], mutated(value[at], rng), *value[at + 1 :]]
    return rng.choice([None, True, 1, -1e300, float("nan"), "", [], {}, [[]], [{}], *WORDS])


ROW = {"id": 7, "embedding": [0.5, 1.5], "values": [[1, 2]], "index": 20240131, "ts_ms": 5}
CHANGE = {"op": "u", "before": ROW, "after": ROW, "source": {"at": "x"}, "ts_ms": "1 May 2024"}
RESPONSE = {"data": [ROW, {"index": 1, "embedding": "AACAPwAAAEA="}], "model": "m"}
SHAPES = [
    ROW,
    [ROW, ROW],
    CHANGE,
    {"schema": {}, "payload": CHANGE},
    RESPONSE,
    {"custom_id": "a", "response": {"status_code": 200, "body": RESPONSE}, "error": None},
]


@pytest.mark.parametrize("seed", range(3))
def test_damage_to_real_shapes_never_escapes_as_another_error(seed):
    rng = random.Random(seed)
    writers = {"json": lambda record: json.dumps(record).encode(), "msgpack": msgpack.packb}
    for _ in range(3000):
        format, layout = rng.choice(list(writers)), rng.choice(LAYOUTS)
        message = bytearray(writers[format](mutated(rng.choice(SHAPES), rng)))
        if rng.random() < 0.4:
            message[rng.randrange(len(message))] = rng.randrange(256)
        key = rng.choice([None, b"7", json.dumps(mutated({"id": 7, "a": 1}, rng)).encode()])
        assert_usable(MessageDecoder(layout, format).decode(key, bytes(message)))
        assert_usable(MessageDecoder(Layout(), "float32").decode(key, bytes(message)))
