"""Routes that add and remove items. Only a service without Kafka has them."""

import asyncio
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool

from stream_cluster.base.inputs import id_fault
from stream_cluster.base.space_names import SpaceName
from stream_cluster.compute.arrays import spans
from stream_cluster.connectors.decoding import Item, RecordDecoder
from stream_cluster.server.api import limits, replies
from stream_cluster.server.api.asking import (
    Body,
    Rights,
    Service,
    Space,
    SpaceIfAny,
    may_write,
    parsed,
    takes,
)
from stream_cluster.server.api.querying import VECTOR
from stream_cluster.server.backend import Backend, Write
from stream_cluster.server.errors import RefusalError, check_items

router = APIRouter(prefix="/api", tags=["Write"], dependencies=[Depends(may_write)])

_TEXTS_AT_ONCE = 128  # A query by text waits for the model meanwhile.
_RECORD = {
    "type": "object",
    "description": "In the usual layout. Flags may name other fields, or a text to embed.",
    "properties": {"id": {"type": ["string", "integer"]}, "embedding": VECTOR},
    "required": ["id", "embedding"],
}
_RECORDS = {"anyOf": [{"type": "array", "items": _RECORD, "maxItems": limits.MAX_ITEMS}, _RECORD]}


@router.post("/items", response_model=replies.Written, openapi_extra=takes(_RECORDS))
async def add_items(
    request: Request, backend: Service, grant: Rights, space: SpaceIfAny, body: Body
) -> Response:
    """All or none. A known id replaces its item. The reply comes once they are on the disk."""
    async with request.app.state.decoding_turns:
        items = await run_in_threadpool(_decoded, backend, body, space, grant.space is not None)
    return await written(backend, Write(items=items))


@router.delete("/items/{id:any_text}", response_model=replies.Written)
async def remove_item(backend: Service, space: Space, id: str) -> Response:
    """Removing an item that is not there succeeds, with `unchanged` at 1."""
    if fault := id_fault(id) if id else "it has no id":
        raise RefusalError(f"The removal was refused: {fault}.")
    return await written(backend, Write(items=[Item("delete", id, space=space, id_from_key=True)]))


async def written(backend: Backend, write: Write) -> Response:
    assert backend.submit is not None
    write.done.set_running_or_notify_cancel()  # So that a client who leaves cannot cancel it.
    backend.submit(write)
    return replies.reply(await asyncio.wrap_future(write.done))


def _decoded(backend: Backend, body: bytes, space: SpaceName, is_bound: bool) -> list[Item]:
    # A decoder learns from what it sees, and a refused request must leave no trace.
    decoder = RecordDecoder(backend.layout, max_items=limits.MAX_ITEMS)
    content: Any = parsed(body)
    records = content if isinstance(content, list) else [content]
    items: list[Item] = []
    for record in records:
        if max(len(records), len(items)) > limits.MAX_ITEMS:
            break
        items += decoder.decode(record, space=space)
    if max(len(records), len(items)) > limits.MAX_ITEMS:
        raise RefusalError(f"The limit is {limits.MAX_ITEMS:,} items. Send them in parts.", 413)
    check_items(items)
    for number, item in enumerate(items):
        if space is not None and item.space not in (None, space):
            why = "this token is" if is_bound else "the request is"
            raise RefusalError(
                f"Item {number} names the space {item.space!r}, but {why} for {space!r}.",
                403 if is_bound else 422,
            )
    if backend.embedder is not None:
        for span in spans(len(items), _TEXTS_AT_ONCE):
            backend.embedder.fill(items[span])
    return items
