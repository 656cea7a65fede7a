"""Bytes of another type are refused with that type's name, and read once it is declared."""

import numpy as np
import pytest

from stream_cluster.connectors.decoding import Layout, RecordDecoder
from tests.decoding.test_messages import b64, one


def unit_rows(dimension, count=100):
    rows = np.random.default_rng(0).normal(size=(count, dimension))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def read(rows, **layout):
    decoder = RecordDecoder(Layout(**layout))
    return [decoder.decode_row(row, {}) for row in rows]


@pytest.mark.parametrize("dimension", [32, 48, 64, 384, 1536])
def test_float16(dimension):
    rows = unit_rows(dimension)
    for row in [*rows, *(rows * np.sqrt(dimension) if dimension >= 64 else ())]:
        assert "--vector-dtype float16" in one({"embedding": b64(row, "<f2")}).reason
    item = one({"embedding": b64(rows[0], "<f2")}, vector_dtype="float16")
    assert np.array_equal(item.vector, rows[0].astype(np.float16))


@pytest.mark.parametrize("dimension", [24, 48, 384, 1536])
@pytest.mark.parametrize("scale", [1, 30])
def test_bfloat16(dimension, scale):
    words = (unit_rows(dimension) * scale).view(np.uint32)
    halves, exact = (words >> 16).astype("<u2"), (words & 0xFFFF0000).view(np.float32)
    for row in halves:
        assert "--vector-dtype bfloat16" in one({"embedding": b64(row, "<u2")}).reason
    for form in (b64(halves[0], "<u2"), halves[0], halves[0].view("V2")):
        assert np.array_equal(read([form], vector_dtype="bfloat16")[0].vector, exact[0])
    assert "--vector-dtype bfloat16" in read(halves.view("V2"))[0].reason


@pytest.mark.parametrize("dimension", [16, 24, 96, 384])
def test_unusual_float32_is_not_taken_for_another_type(dimension):
    rows = np.random.default_rng(0).normal(size=(200, dimension))
    rounded = [rows.astype(np.float16), np.round(rows * 40), np.round(rows * 3) / 7]
    sparse, near_constant = rows * (rows > 1), 1.002 + rows / 1e5
    for kind in [*rounded, np.sign(rows) / 9.8, np.exp(rows * 5), sparse, near_constant]:
        for item in read(row.tobytes() for row in kind.astype(np.float32)):
            assert "float16" not in (item.reason or "")


def test_float16_that_was_normalised_as_float32_is_float32():
    """By chance, one such vector in thousands has no high second byte. These are made so."""
    rows = unit_rows(64).astype(np.float16).astype(np.float32) * np.float32(0.9997)
    seconds = rows.view(np.uint8)[:, 1::4]
    seconds[seconds & 0x7F >= 0x60] -= 0x20
    assert {item.action for item in read(row.tobytes() for row in rows)} == {"upsert"}


@pytest.mark.parametrize("dimension", [384, 1024])
def test_packed_bits(dimension):
    signs = unit_rows(dimension) > 0
    packed = np.packbits(signs, axis=1)
    offset = (packed.astype(int) - 128).astype(np.int8)  # As sentence-transformers' "binary".
    exact = np.where(signs, 1.0, -1.0)
    for form in (packed, packed.tolist(), offset, [b64(row, "u1") for row in packed]):
        assert sum("bits" in (item.reason or "") for item in read(form)) >= 95
        vectors = np.array([item.vector for item in read(form, vector_dtype="bits")])
        assert np.array_equal(vectors @ vectors.T, exact @ exact.T)
    assert np.array_equal(
        read(packed, vector_dtype="bits", dimension=dimension)[0].vector, exact[0]
    )
    assert np.array_equal(read(packed, vector_dtype="uint8")[0].vector, packed[0])
    assert "not whole bytes" in read([[0.5, 3]], vector_dtype="bits")[0].reason


@pytest.mark.parametrize("dimension", [48, 128, 1024])
def test_numbers_that_fill_a_byte_are_not_taken_for_bits(dimension):
    rows = unit_rows(dimension)
    by_column = (rows - rows.min(0)) / np.ptp(rows, axis=0) * 255
    by_row = rows / np.abs(rows).max(1, keepdims=True) * 127
    gradients = np.sort(np.random.default_rng(0).integers(256, size=rows.shape))
    for kind in (by_column, by_column - 128, by_row, gradients, (rows > 0) * 255):
        assert {item.action for item in read(np.rint(kind))} == {"upsert"}
