"""Avro through Confluent's deserialiser, which the `avro` extra installs."""

import re
from typing import Any

from stream_cluster.base.errors import InputError, StreamClusterError
from stream_cluster.connectors.decoding.items import BadValueError, excerpt
from stream_cluster.connectors.decoding.parsers import check_framing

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
        self._deserialise = AvroDeserializer(self._registry)

    def __call__(self, data: bytes) -> Any:
        check_framing(data)
        schema_id = int.from_bytes(data[1:5], "big")
        try:
            schema = self._registry.get_schema(schema_id)  # Cached after the first time.
        except Exception as error:
            if getattr(error, "error_code", None) == _SCHEMA_NOT_FOUND or schema_id >= 2**31:
                raise BadValueError(f"the registry has no schema with id {schema_id}") from None
            raise self._unavailable(error) from None
        if schema.schema_type not in (None, "AVRO"):
            raise BadValueError(f"schema {schema_id} is {schema.schema_type}, not Avro")
        try:
            return self._deserialise(data)
        except Exception as error:  # fastavro raises whatever the damaged bytes lead it to.
            if _is_from_registry(error):  # A schema's references are fetched here.
                raise self._unavailable(error) from None
            detail = excerpt(str(error) or type(error).__name__, 80)
            raise BadValueError(f"it does not match Avro schema {schema_id}: {detail}") from None

    def _unavailable(self, error: Exception) -> RegistryUnavailableError:
        status = getattr(error, "http_status_code", None)
        cause = f"HTTP status {status}" if status else type(error).__name__
        return RegistryUnavailableError(
            f"The schema registry at {self._shown_url} did not give a schema ({cause}). "
            "Check that it is up, and the address and credentials in --schema-registry."
        )


def _is_from_registry(error: Exception) -> bool:
    # By name, because the client's HTTP library differs between its releases.
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return not kinds.isdisjoint({"SchemaRegistryError", "TransportError"})
