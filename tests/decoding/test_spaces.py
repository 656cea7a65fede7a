import numpy as np
import orjson
import pytest

from stream_cluster.connectors.decoding import Layout, MessageDecoder

ROW = {"id": 1, "embedding": [0.5, 0.25]}


def decoded(value, key=None, headers=(), **layout):
    decoder = MessageDecoder(Layout(**layout or {"space_field": "tenant"}), key_format="json")
    items = decoder.decode(key and orjson.dumps(key), value and orjson.dumps(value), headers)
    return [(item.action, item.reason or item.space) for item in items]


@pytest.mark.parametrize(
    ("value", "name"), [("acme", "acme"), (7, "7"), (0, "0"), ({"$oid": "ab"}, "ab"), ("../x",) * 2]
)
def test_a_field_names_the_space(value, name):
    assert decoded(ROW | {"tenant": value}) == [("upsert", name)]


@pytest.mark.parametrize(
    "fields", [{}, *({"tenant": v} for v in (None, "", 1.5, True, ["a"], "x" * 300))]
)
def test_an_item_without_a_usable_space_is_a_fault(fields):
    ((action, reason),) = decoded(ROW | fields)
    assert action == "fault"
    assert "space" in reason


def test_listed_items_have_their_own_space_or_their_message_s():
    message = {"tenant": "outer", "items": [ROW, ROW | {"id": 2, "tenant": "inner"}]}
    assert decoded(message) == [("upsert", "outer"), ("upsert", "inner")]


def test_a_header_names_the_space_of_items_and_tombstones():
    headers = [("tenant", "Müller".encode())]
    assert decoded(ROW, None, headers, space_header="tenant") == [("upsert", "Müller")]
    assert decoded(None, 1, headers, space_header="tenant") == [("delete", "Müller")]
    for bad in ([], [("tenant", b"\xff")], [*headers, ("tenant", b"other")]):
        assert decoded(ROW, None, bad, space_header="tenant")[0][0] == "fault"


def test_a_delete_takes_its_space_from_its_row_or_key_but_never_from_a_filler():
    assert decoded({"op": "d", "before": ROW | {"tenant": 0}}) == [("delete", "0")]
    assert decoded(None, {"id": 1, "tenant": "a"}) == [("delete", "a")]
    ((action, reason),) = decoded({"op": "d", "before": {"id": 1, "tenant": 0}})
    assert action == "fault"
    assert "REPLICA IDENTITY FULL" in reason


def test_a_row_that_moves_leaves_its_old_space():
    change = {"op": "u", "before": ROW | {"tenant": "a"}, "after": ROW | {"tenant": "b"}}
    assert decoded(change) == [("delete", "a"), ("upsert", "b")]


@pytest.mark.parametrize("layout", [{"space_field": "tenant"}, {"space_header": "tenant"}])
def test_packed_bits_are_judged_within_each_space(layout):
    rng, decoder = np.random.default_rng(0), MessageDecoder(Layout(**layout))

    def refused(space, vectors):
        values = (
            orjson.dumps({"id": 1, "tenant": space, "embedding": v}) for v in vectors.tolist()
        )
        items = [decoder.decode(None, value, [("tenant", space.encode())])[0] for value in values]
        assert {item.space for item in items} == {space}
        return sum(item.action == "fault" for item in items)

    bits, numbers = rng.integers(256, size=(50, 128)), rng.normal(0, 30, (50, 128)).astype(np.int8)
    assert refused("bits", bits) >= 48
    assert refused("numbers", numbers) == 0
    assert refused("later bits", bits) >= 48
