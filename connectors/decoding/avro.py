"""Avro through Confluent's deserialiser, which the `avro` extra installs."""

import re
import traceback
from typing import Any
from uuid import UUID

from stream_cluster.base.errors import InputError, StreamClusterError
from stream_cluster.connectors.decoding.items import BadValueError, excerpt
from stream_cluster.connectors.decoding.parsers import split_framing

_SCHEMA_NOT_FOUND = 40403


class RegistryUnavailableError(StreamClusterError):
    """The schema registry gave no answer. The message may be sound, so try it again later."""


class AvroParser:
    def __init__(self, url: str | None) -> None:
        if url is None:
            raise InputError("Avro needs --schema-registry URL, where its schemas are looked up.")
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
            from confluent_kafka.schema_registry.avro import AvroDeserializer
            from confluent_kafka.serialization import MessageField, SerializationContext
        except ImportError:
            raise InputError(
                "Avro needs an optional package. Run: pip install 'stream-cluster[avro]'"
            ) from None
        self._shown_url = re.sub(r"(^|//)[^,]*@", r"\1", url)  # Without its user and password.
        try:
            self._registry = SchemaRegistryClient({"url": url, "timeout": 5, "max.retries": 1})
        except ValueError:
            raise InputError(
                f"--schema-registry {self._shown_url!r} is not a URL such as http://host:8081."
            ) from None
        # Releases before 2.12 need a context. With no subject, nothing is looked up by its topic.
        self._context = SerializationContext("", MessageField.VALUE)
        no_subject = {"subject.name.strategy": lambda *_: None}
        self._deserialise = AvroDeserializer(self._registry, conf=no_subject)

    def __call__(self, data: bytes) -> Any:
        schema_id, _ = split_framing(data)
        if isinstance(schema_id, UUID) and not hasattr(self._registry, "get_schema_by_guid"):
            raise StreamClusterError(
                "A message names its schema by GUID, which this confluent-kafka cannot look up. "
                "Run: pip install --upgrade confluent-kafka"
            )
        schema = self._schema(schema_id)
        if schema is None:
            raise BadValueError(f"--schema-registry has no schema with id {schema_id}")
        if schema.schema_type not in (None, "AVRO"):
            raise BadValueError(f"schema {schema_id} is {schema.schema_type}, not Avro")
        try:
            return self._deserialise(data, self._context)
        except Exception as error:
            detail = excerpt(str(error) or type(error).__name__, 80)
            if _is_from_reading(error):
                raise BadValueError(
                    f"it does not match Avro schema {schema_id}: {detail}"
                ) from None
            if _is_from_registry(error):  # A schema's references are fetched here.
                raise self._unavailable(error) from None
            raise StreamClusterError(
                f"confluent-kafka cannot use Avro schema {schema_id}: {detail}. The message is "
                "left unread. Try: pip install --upgrade 'confluent-kafka[avro,rules]'"
            ) from None

    def _schema(self, schema_id: int | UUID) -> Any:
        """None if the registry says that it has no such schema. The client caches the others."""
        try:
            if isinstance(schema_id, UUID):
                # "" is the registry's default format, but 2.11 fails unless one is given.
                return self._registry.get_schema_by_guid(str(schema_id), "")
            return self._registry.get_schema(schema_id) if schema_id < 2**31 else None
        except Exception as error:
            code = getattr(error, "error_code", None)
            if code == 404 and isinstance(schema_id, UUID):
                self._schema(1)  # If this is answered, the registry is sound but predates GUIDs.
            elif code != _SCHEMA_NOT_FOUND:
                raise self._unavailable(error) from None
            return None

    def _unavailable(self, error: Exception) -> RegistryUnavailableError:
        status = getattr(error, "http_status_code", None)
        cause = f"HTTP status {status}" if status else type(error).__name__
        return RegistryUnavailableError(
            f"The schema registry at {self._shown_url} did not give a schema ({cause}). "
            "Check that it is up, and the address and credentials in --schema-registry."
        )


def _is_from_reading(error: Exception) -> bool:
    """Damaged bytes lead fastavro to errors of any type, so they are told by where they arose."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name.endswith("schemaless_reader") for frame, _ in frames)


def _is_from_registry(error: Exception) -> bool:
    # By name, because the client's HTTP library differs between its releases.
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return not kinds.isdisjoint({"SchemaRegistryError", "TransportError"})
