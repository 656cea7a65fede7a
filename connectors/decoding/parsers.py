"""Bytes to a parsed record, for each declared format."""

import json
from contextlib import suppress
from typing import Any
from uuid import UUID

import msgpack
import orjson

from stream_cluster.connectors.decoding.items import BadValueError, excerpt


def parse_json(data: bytes | str) -> Any:
    if isinstance(data, bytes):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:  # As text, it may still be read or explained.
            data = _text_of(data)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        reason = explain_json_error(data, error.pos, error.msg)
    if "NaN" in data or "Infinity" in data:
        # Python writes these for a missing value, often in a field that we do not read.
        with suppress(ValueError, RecursionError):
            return json.loads(data)
    raise BadValueError(reason if data.strip() else "it is empty")


def _text_of(data: bytes) -> str:
    if data.startswith((b"\0", b"\1")):
        raise BadValueError(
            "it is not JSON: it starts with byte 0 or 1, as schema-registry messages do. "
            "Declare --format confluent-json, avro or float32"
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadValueError("it is not JSON: it is not UTF-8 text. Check --format") from None


def explain_json_error(text: str, position: int, message: str) -> str:
    if "depth" in message or "recursion" in message:
        return "its JSON is nested too deeply; the limit is about 1,000 levels"
    rest = text[position : position + 30]
    if position >= len(text.rstrip()) or "end of data" in message or "Unterminated" in message:
        return "its JSON is cut off before the end"
    if rest.startswith("'"):
        return "it is not JSON: it has single quotes, as Python prints them. Use json.dumps"
    return f"it is not valid JSON: {message.lower().removesuffix(' at')} at {excerpt(rest, 30)}"


def parse_msgpack(data: bytes) -> Any:
    try:
        return msgpack.unpackb(data, timestamp=3)
    except msgpack.StackError:
        raise BadValueError("it is nested too deeply; the limit is about 1,000 levels") from None
    except (ValueError, TypeError, OverflowError) as error:
        detail = "there is more after its end" if isinstance(error, msgpack.ExtraData) else error
        raise BadValueError(
            f"it is not valid msgpack ({str(detail) or 'an unknown type byte'}). Check --format"
        ) from None


def split_framing(data: bytes) -> tuple[int | UUID, bytes]:
    """A schema-registry message's schema, by id or by GUID, and what follows it."""
    if data[:1] == b"\0" and len(data) > 5:
        return int.from_bytes(data[1:5], "big"), data[5:]
    if data[:1] == b"\1" and len(data) > 17:
        return UUID(bytes=data[1:17]), data[17:]
    raise BadValueError(
        "it lacks the schema registry's framing (a schema's id or GUID, before the data or in a "
        "header). Check --format and --key-format"
    )


def parse_framed_json(data: bytes) -> Any:
    """JSON describes itself, so its schema is not needed."""
    return parse_json(split_framing(data)[1])


def parse_text_key(data: bytes) -> Any:
    try:
        text = data.decode()
        if "\0" in text or text.startswith("\1"):
            raise ValueError
    except ValueError:
        raise BadValueError(
            f"it is {excerpt(data)}, not text. Declare --key-format int, avro or confluent-json"
        ) from None
    if text.startswith('{"') and text.endswith("}"):  # As Kafka Connect writes a primary key.
        return parse_json(text)
    return text


def parse_integer_key(data: bytes) -> int:
    if len(data) not in (4, 8):
        raise BadValueError(f"it has {len(data)} bytes, but --key-format int takes 4 or 8")
    return int.from_bytes(data, "big", signed=True)
