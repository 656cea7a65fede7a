"""One Kafka message's key and value bytes to its items."""

from collections.abc import Callable, Sequence
from typing import Any

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.decoding import parsers
from stream_cluster.connectors.decoding.avro import AvroParser
from stream_cluster.connectors.decoding.ids import Key
from stream_cluster.connectors.decoding.items import BadValueError, Item, Layout, fault
from stream_cluster.connectors.decoding.limits import MAX_ITEMS_PER_MESSAGE, MAX_MESSAGE_BYTES
from stream_cluster.connectors.decoding.records import RecordDecoder

_Parser = Callable[[bytes], Any]
_JSON: dict[str, _Parser] = {
    "json": parsers.parse_json,
    "confluent-json": parsers.parse_framed_json,
}
_VALUE_PARSERS: dict[str, _Parser] = {**_JSON, "msgpack": parsers.parse_msgpack, "float32": bytes}
_KEY_PARSERS: dict[str, _Parser] = {
    **_JSON,
    "text": parsers.parse_text_key,
    "int": parsers.parse_integer_key,
}
_FRAMED = ("avro", "confluent-json")


class MessageDecoder:
    """The format is declared, never guessed: raw floats can begin with any byte."""

    def __init__(
        self,
        layout: Layout,
        format: str = "json",
        key_format: str = "text",
        schema_registry: str | None = None,
    ) -> None:
        paths = (layout.vector_field, layout.id_field, layout.time_field, layout.model_field)
        others = (layout.space_field, layout.embed_field, *layout.keep)
        if format == "float32" and any((*paths, *others)):
            raise InputError(
                "--format float32 messages hold only a vector, with the id in the key. "
                "Leave out --keep and the --*-field flags."
            )
        self._arguments = layout, format, key_format, schema_registry
        self._records = RecordDecoder(layout, max_items=MAX_ITEMS_PER_MESSAGE)
        self._parse = _parser("--format", format, _VALUE_PARSERS, schema_registry)
        self._parse_key = _parser("--key-format", key_format, _KEY_PARSERS, schema_registry)
        self._is_framed, self._is_key_framed = format in _FRAMED, key_format in _FRAMED

    def __reduce__(self) -> tuple[Any, ...]:
        return MessageDecoder, self._arguments  # Not its connection to a registry.

    def decode(
        self, key: bytes | None, value: bytes | None, headers: Sequence[tuple[str, bytes]] = ()
    ) -> list[Item]:
        """The message's items, in order; never none.

        What is wrong with the message is a fault. An error means that it may be sound.
        """
        if key and self._is_key_framed:
            key = (dict(headers).get("__key_schema_id") or b"") + key
        if value is not None and self._is_framed:
            value = (dict(headers).get("__value_schema_id") or b"") + value
        parsed_key = Key(self._read_key, key) if key else None
        if value is None:
            return self._records.decode_tombstone(parsed_key, headers)
        try:
            _check_size(value)
            record = self._parse(value)
        except BadValueError as error:
            return [fault(str(error))]
        return self._records.decode(record, parsed_key, headers)

    def _read_key(self, key: bytes) -> Any:
        _check_size(key)
        return self._parse_key(key)


def _parser(flag: str, name: str, known: dict[str, _Parser], registry: str | None) -> _Parser:
    if name == "avro":
        return AvroParser(registry)
    if name not in known:
        raise InputError(f"{flag} is {name!r}; use one of {', '.join(known)} or avro.")
    return known[name]


def _check_size(data: bytes) -> None:
    if len(data) > MAX_MESSAGE_BYTES:
        raise BadValueError(f"it has {len(data):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
