"""Client options that pass through to kafka-python, such as TLS and SASL."""

import difflib
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from stream_cluster.base.errors import InputError
from stream_cluster.connectors.kafka import oauth

VARIABLE_PREFIX = "STREAM_CLUSTER_KAFKA_"

_DEFAULTS = (
    KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
) | dict.fromkeys(oauth.OPTIONS)
# Exactly-once depends on these.
_OURS = {
    *("acks", "enable_idempotence", "retries", "transactional_id", "isolation_level"),
    *("group_id", "group_instance_id", "enable_auto_commit", "auto_offset_reset"),
    *("allow_auto_create_topics", "bootstrap_servers", "max_in_flight_requests_per_connection"),
}
_PYTHON_OBJECTS = {
    *("key_serializer", "value_serializer", "key_deserializer", "value_deserializer"),
    *("ssl_context", "sasl_oauth_token_provider", "api_version"),
}
_KNOWN = {
    name
    for name, default in _DEFAULTS.items()
    if isinstance(default, str | int | float | None) and name not in _OURS | _PYTHON_OBJECTS
}
# What librdkafka and kcat call them.
_ALIASES = {
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "sasl_mechanisms": "sasl_mechanism",
    "ssl_ca_location": "ssl_cafile",
    "ssl_certificate_location": "ssl_certfile",
    "ssl_key_location": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
}
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": (
        "PLAIN",
        "SCRAM-SHA-256",
        "SCRAM-SHA-512",
        "OAUTHBEARER",
        "GSSAPI",
        "AWS_MSK_IAM",
    ),
    "sasl_oauthbearer_method": ("oidc",),
    "compression_type": ("gzip", "snappy", "lz4", "zstd"),
}

_log = logging.getLogger(__name__)


def client_options(pairs: Iterable[str] = (), table: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Checked options from a file's `table`, then the environment, then NAME=VALUE `pairs`.

    No error shows a value, which may be a password.
    """
    given = list(table.items())
    for variable, value in os.environ.items():
        if variable.startswith(VARIABLE_PREFIX):
            name = _spelled(variable.removeprefix(VARIABLE_PREFIX))
            if name in _KNOWN:
                given.append((name, value))
            else:  # Not an error: Kubernetes makes such variables from the names of services.
                _log.warning("Ignoring %s, which names no Kafka client option.", variable)
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError("Write each --kafka-option as NAME=VALUE.")
        given.append((name, value))
    options = {_spelled(name): _checked(_spelled(name), value) for name, value in given}
    _check_security(options)
    return options


def without_secrets(options: Mapping[str, Any]) -> dict[str, Any]:
    def is_secret(name: str, value: Any) -> bool:
        named = any(word in name for word in ("password", "secret", "proxy"))
        return named or (name == oauth.URL and "@" in value)

    return {
        name: "(hidden)" if is_secret(name, value) else value for name, value in options.items()
    }


def _spelled(name: str) -> str:
    name = name.strip().lower().replace(".", "_").replace("-", "_")
    return _ALIASES.get(name, name)


def _checked(name: str, value: Any) -> Any:
    if name in _OURS:
        fix = "Use --bootstrap-servers." if name == "bootstrap_servers" else "Leave it out."
        raise InputError(f"The Kafka option {name} is set by stream-cluster itself. {fix}")
    if name not in _KNOWN:
        close = difflib.get_close_matches(name, [*_KNOWN, *_ALIASES], n=1)
        hint = f"Did you mean {close[0]}?" if close else "Options are named as in kafka-python."
        raise InputError(f"There is no Kafka option {name!r}. {hint}")
    text, default = str(value), _DEFAULTS[name]
    if name in _CHOICES:
        for choice in _CHOICES[name]:
            if choice.lower() == text.strip().lower():
                return choice
        raise InputError(f"The Kafka option {name} must be {' or '.join(_CHOICES[name])}.")
    if isinstance(default, bool):
        if text.lower() not in ("true", "false"):
            raise InputError(f"The Kafka option {name} must be true or false.")
        return text.lower() == "true"
    if isinstance(default, int | float) or name.endswith("_bytes"):
        if not text.strip().isdecimal():
            raise InputError(f"The Kafka option {name} must be a whole number.")
        return int(text)
    if name.endswith("file") and not os.access(Path(text), os.R_OK):
        raise InputError(f"The Kafka option {name} names {text}, which cannot be read.")
    return text


def _check_security(options: dict[str, Any]) -> None:
    protocol = options.get("security_protocol", "PLAINTEXT")
    for part in ("sasl", "ssl"):
        unused = [name for name in options if name.startswith(f"{part}_")]
        if unused and part.upper() not in protocol:
            raise InputError(
                f"The Kafka option {unused[0]} has no effect while security_protocol is "
                f"{protocol}. Set security_protocol to SSL, SASL_SSL or SASL_PLAINTEXT to match."
            )
    if options.get(oauth.URL, "").lower().startswith("http:"):
        _log.warning("%s is not https, so the client secret is sent in the clear.", oauth.URL)
    if "SASL" in protocol:
        needed = ["sasl_mechanism"]
        if options.get("sasl_mechanism", "PLAIN").startswith(("PLAIN", "SCRAM")):
            needed += ["sasl_plain_username", "sasl_plain_password"]
        if options.get("sasl_mechanism") == "OAUTHBEARER":
            needed += [oauth.URL, oauth.CLIENT_ID, oauth.SECRET]
        if missing := [name for name in needed if not options.get(name)]:
            raise InputError(f"{protocol} also needs the Kafka option {' and '.join(missing)}.")
