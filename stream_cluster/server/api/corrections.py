"""Routes for what people correct: the messages of the corrections topic."""

from typing import Any

import orjson
from fastapi import APIRouter, Depends, Response
from fastapi.concurrency import run_in_threadpool

from stream_cluster.connectors.corrections import MAX_BYTES
from stream_cluster.connectors.service.addressed import parse_addressed
from stream_cluster.server import looks
from stream_cluster.server.api import replies
from stream_cluster.server.api.asking import (
    Body,
    Rights,
    Service,
    Space,
    SpaceIfAny,
    allowed_space,
    may_write,
    needed_space,
    parsed,
    takes,
)
from stream_cluster.server.api.items import written
from stream_cluster.server.backend import Write
from stream_cluster.server.errors import RefusalError

router = APIRouter(prefix="/api", tags=["Correct"])

_ID, _CLUSTER = {"type": ["string", "integer"]}, {"type": "integer"}
_IDS = {"type": "array", "items": _ID}


def _message(op: str, **fields: dict[str, Any]) -> dict[str, Any]:
    properties = {"op": {"const": op}, **fields}
    return {"type": "object", "title": op, "required": list(properties), "properties": properties}


_MESSAGES = [
    _message("rename", cluster=_CLUSTER, name={"type": ["string", "null"]}),
    _message("merge", cluster=_CLUSTER, other=_CLUSTER),
    _message("split", ids=_IDS),
    _message("answer", a=_ID, b=_ID, same={"type": "boolean"}),
    _message("withdraw", a=_ID, b=_ID),
    _message("teach", ids=_IDS, names={"type": ["string", "array"], "items": {"type": "string"}}),
    _message("forget", lesson=_ID),
    _message("drop") | {"description": "Erases the whole space, for good."},
]


@router.get("/corrections", response_model=replies.Corrections)
def list_corrections(backend: Service, space: Space) -> Response:
    """The corrections that last, each with the message that takes it back."""
    found = backend.at_engine(space, looks.corrections, None, urgent=False)
    return replies.reply({"corrections": found})


@router.post(
    "/corrections",
    response_model=replies.Corrected,
    responses={202: {"model": replies.Corrected, "description": "Sent to the corrections topic."}},
    openapi_extra=takes({"anyOf": _MESSAGES}),
    dependencies=[Depends(may_write)],
)
async def correct(backend: Service, grant: Rights, space: SpaceIfAny, body: Body) -> Response:
    """One message. `serve` applies it; `run` checks it, and sends it to the corrections topic."""
    if len(body) > MAX_BYTES:
        raise RefusalError(f"A correction's limit is {MAX_BYTES >> 20} MiB.", 413)
    message = parsed(body)
    if not isinstance(message, dict):
        raise RefusalError('A correction is one JSON object, such as {"op": "merge", ...}.')
    if (named := allowed_space(backend, grant, message.get("space"))) is not None:
        if space not in (None, named):
            raise RefusalError(f"The message is for the space {named!r}, but ?space= is {space!r}.")
        space = named
    if needed_space(backend, space) is not None:
        message["space"] = space
    try:
        value = orjson.dumps(message)
    except TypeError as error:
        raise RefusalError(f"The correction is not valid JSON: {error}.", 400) from None
    _, correction = parse_addressed(value, backend.layout.spaced)
    if backend.submit is not None:
        return await written(backend, Write(correction=value))
    if backend.send_correction is None:
        raise RefusalError("This service reads no corrections topic; see --corrections-topic.", 409)
    await run_in_threadpool(backend.at_engine, space, looks.check_correction, correction)
    await run_in_threadpool(backend.send_correction, value)
    return replies.reply({"applied": False, "events": []}, 202)
