"""What routes ask of a request: its service, its rights, its space and its body."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.convertors import PathConvertor, register_url_convertor

from stream_cluster.base.errors import InputError
from stream_cluster.base.space_names import SpaceName, space_name
from stream_cluster.connectors.decoding.items import BadValueError
from stream_cluster.connectors.decoding.parsers import parse_json
from stream_cluster.server.access import Grant
from stream_cluster.server.backend import Backend
from stream_cluster.server.errors import RefusalError


class _AnyText(PathConvertor):
    regex = r"[\s\S]*"  # An id may hold slashes and line breaks.


register_url_convertor("any_text", _AnyText())

_bearer = HTTPBearer(auto_error=False, description="Needed if the service was given tokens.")


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Service = Annotated[Backend, Depends(_backend)]


async def _grant(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Grant:
    grant: Grant = request.app.state.access.grant(given and given.credentials)
    return grant


Rights = Annotated[Grant, Depends(_grant)]


async def may_write(grant: Rights) -> None:
    if not grant.may_write:
        raise RefusalError("This token is read-only.", 403)


def allowed_space(backend: Backend, grant: Grant, given: Any) -> SpaceName:
    """The space that is named, or else the token's own."""
    if given is None:
        return grant.space
    if not backend.layout.spaced:
        raise RefusalError("A space is named, but this service runs without --space-field.")
    try:
        space = space_name(given)
    except InputError as error:
        raise RefusalError(f"The request was refused: {error}.") from None
    if grant.space not in (None, space):
        raise RefusalError(f"This token is not for the space {space!r}.", 403)
    return space


def needed_space(backend: Backend, space: SpaceName) -> SpaceName:
    if space is None and backend.layout.spaced:
        raise RefusalError("This service has spaces. Name one with ?space=; see /api/spaces.")
    return space


async def _space_if_any(
    backend: Service,
    grant: Rights,
    space: Annotated[str | None, Query(description="For a service with spaces.")] = None,
) -> SpaceName:
    return allowed_space(backend, grant, space)


SpaceIfAny = Annotated[SpaceName, Depends(_space_if_any)]


async def _space(backend: Service, space: SpaceIfAny) -> SpaceName:
    return needed_space(backend, space)


Space = Annotated[SpaceName, Depends(_space)]


async def _body(request: Request, _: Rights) -> bytes:
    """Not read until the token is known."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "application/json":
        raise RefusalError("Send JSON, with the header Content-Type: application/json.", 415)
    return await request.body()


Body = Annotated[bytes, Depends(_body)]


def parsed(body: bytes) -> Any:
    try:
        return parse_json(body)
    except BadValueError as error:
        raise RefusalError(f"The body was refused: {error}.", 400) from None


def takes(schema: dict[str, Any]) -> dict[str, Any]:
    """Describes a body that the route decodes itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


async def slow_turn(request: Request, _: Rights) -> AsyncIterator[None]:
    """Slow requests wait here, so that they never hold all the threads that look-ups need."""
    turns: asyncio.Semaphore = request.app.state.slow_turns
    async with turns:
        yield
