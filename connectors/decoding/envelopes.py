"""The wrappers that records arrive in: Kafka Connect, Debezium and OpenAI's Batch API."""

import base64
from typing import Any, Literal, NamedTuple

from stream_cluster.connectors.decoding.items import excerpt
from stream_cluster.connectors.decoding.paths import parse_embedded_object

# Debezium spells its placeholder to suit the column's type.
_PLACEHOLDER = "__debezium_unavailable_value"
_PLACEHOLDER_BYTES = _PLACEHOLDER.encode()
_PLACEHOLDER_TEXTS = (_PLACEHOLDER, base64.b64encode(_PLACEHOLDER_BYTES).decode())
_PLACEHOLDER_LISTS = ([_PLACEHOLDER], list(_PLACEHOLDER_BYTES))

# A record with none of these has no wrapper.
MARKERS = frozenset({"payload", "op", "__deleted", "__op", "custom_id", "ts_ms"})


class Unwrapped(NamedTuple):
    """`scopes` are where paths are looked up: the row itself, then each wrapper round it."""

    action: Literal["upsert", "delete", "nothing", "fault"]
    scopes: list[Any]
    reason: str = ""
    operation: str | None = None  # A change feed's c, r, u or d, or "" for a row with none.


def is_placeholder(value: Any) -> bool:
    """Whether Debezium sent this in place of a large value that an update left unchanged."""
    if isinstance(value, list):
        return value in _PLACEHOLDER_LISTS
    if isinstance(value, bytes):
        return value == _PLACEHOLDER_BYTES
    return isinstance(value, str) and value in _PLACEHOLDER_TEXTS


def unwrap(record: dict[Any, Any]) -> Unwrapped:
    if "embedding" in record:  # Its other fields only happen to be named like a wrapper's.
        return _unwrap_row(record)
    payload = record.get("payload")
    if isinstance(payload, dict) and _is_change(payload):
        change = _unwrap_change(payload)
        return change._replace(scopes=[*change.scopes, {**record, "payload": change.scopes[-1]}])
    if record.keys() == {"schema", "payload"}:
        if payload is None:
            return Unwrapped("delete", [])
        if isinstance(payload, dict):
            row = _unwrap_row(payload)
            return row._replace(scopes=[*row.scopes, record], operation=row.operation or "")
    if _is_change(record):
        return _unwrap_change(record)
    if "custom_id" in record and (isinstance(record.get("response"), dict) or record.get("error")):
        return _unwrap_batch_line(record)
    return _unwrap_row(record)


def error_message(record: dict[Any, Any]) -> str | None:
    """What an API said in place of an embedding."""
    error = record.get("error")
    if not error:
        return None
    message = error.get("message", error.get("code")) if isinstance(error, dict) else error
    return f"the embedding request failed: {excerpt(message, 200)}"


def _is_change(record: dict[Any, Any]) -> bool:
    if "op" not in record:
        return False
    is_rowless = record["op"] in ("t", "m") and "source" in record
    return is_rowless or "after" in record or "before" in record


def _unwrap_change(change: dict[Any, Any]) -> Unwrapped:
    operation = change["op"]
    if operation == "d":
        before = parse_embedded_object(change.get("before"))
        # A path through `after`, written with updates in mind, must find a deleted row's id too.
        return Unwrapped("delete", [before, {**change, "after": before}], operation="d")
    if operation == "m":
        return Unwrapped("nothing", [change])
    if operation == "t":
        reason = "the table was truncated, which is not applied: delete its rows by id instead"
        return Unwrapped("fault", [change], reason)
    if operation not in ("c", "r", "u"):
        return Unwrapped("fault", [change], f"the change has the unknown op {excerpt(operation)}")
    after = parse_embedded_object(change.get("after"))
    if not isinstance(after, dict):
        reason = "the change has no row in 'after' (MongoDB: use a capture.mode with update_full)"
        return Unwrapped("fault", [change], reason)
    return Unwrapped("upsert", [after, change], operation=operation)


def _unwrap_row(row: dict[Any, Any]) -> Unwrapped:
    if row.get("__deleted") in ("true", True) or row.get("__op") == "d":
        return Unwrapped("delete", [row], operation="d")
    if row.keys() == {"ts_ms"}:  # Debezium's heartbeat.
        return Unwrapped("nothing", [row])
    # A flattened change that does not say what it is may be an update.
    return Unwrapped(
        "upsert", [row], operation=row.get("__op", "u" if "__deleted" in row else None)
    )


def _unwrap_batch_line(line: dict[Any, Any]) -> Unwrapped:
    # The line's own `id` names the request, and means nothing to the user.
    named = {"id": line["custom_id"]}
    response = line.get("response")
    body = response.get("body") if isinstance(response, dict) else None
    if reason := error_message(line) or (isinstance(body, dict) and error_message(body)):
        return Unwrapped("fault", [named, line], reason)
    if not isinstance(response, dict) or not isinstance(body, dict):
        return Unwrapped("fault", [named, line], "the batch line has no response body")
    if (status := response.get("status_code", 200)) != 200:
        reason = f"the embedding request failed with status {excerpt(status)}"
        return Unwrapped("fault", [named, line], reason)
    return Unwrapped("upsert", [{**body, **named}, line])
