"""The routes put together, and how a refusal becomes a reply."""

import asyncio
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stream_cluster.base.errors import ContradictionError, InputError
from stream_cluster.connectors.service.committed import UnavailableError
from stream_cluster.server.access import Access
from stream_cluster.server.api import corrections, items, page, querying, reading
from stream_cluster.server.api.asking import Rights, Service
from stream_cluster.server.api.guard import Guard
from stream_cluster.server.api.replies import Refusal, refusal_reply
from stream_cluster.server.api.views import Views
from stream_cluster.server.backend import Backend
from stream_cluster.server.errors import RefusalError

_SLOW_TURNS = 8
_DECODING_TURNS = 2  # Decoding holds the GIL, so more would only keep readers from it.
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "Refused, and nothing changed."},
    503: {"model": Refusal, "description": "Starting, stopping or behind. Try again."},
}
_UNWELL: dict[int | str, dict[str, Any]] = {503: {"description": "The text says why not."}}

_operation = APIRouter(tags=["Operate"], default_response_class=PlainTextResponse)


def build_app(backend: Backend, access: Access) -> FastAPI:
    if access.limits_spaces and not backend.layout.spaced:
        raise InputError("A token is limited to a space, but there is no --space-field.")
    app = FastAPI(
        title="stream-cluster",
        version="1",
        summary="Ask a running service about its clusters, and correct them.",
        docs_url=None,  # Both pages load their scripts from other sites.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend, app.state.access, app.state.views = backend, access, Views(backend)
    app.state.slow_turns = asyncio.Semaphore(_SLOW_TURNS)
    app.state.decoding_turns = asyncio.Semaphore(_DECODING_TURNS)
    for router in (reading.router, querying.router, corrections.router, page.router):
        app.include_router(router, responses=_REFUSALS)
    if backend.submit is not None:
        app.include_router(items.router, responses=_REFUSALS)
    app.include_router(_operation)
    refusals = InputError, UnavailableError, RequestValidationError, HTTPException, ClientDisconnect
    for kind in refusals:
        app.add_exception_handler(kind, _refused)
    app.add_middleware(Guard, access=access)
    return app


@_operation.get("/healthz", operation_id="health", responses=_UNWELL)
@_operation.get("/readyz", operation_id="readiness", responses=_UNWELL)
@_operation.get("/livez", operation_id="liveness", responses=_UNWELL)
async def probe(request: Request, backend: Service) -> Response:
    """Needs no token."""
    status, body, kind = backend.monitor.answer(request.scope["path"])
    return Response(body, status, media_type=kind)


@_operation.get("/metrics", responses={"4XX": {"description": "Refused."}})
def metrics(backend: Service, grant: Rights) -> Response:
    """For Prometheus."""
    if grant.space is not None:
        raise RefusalError("The metrics count all spaces, and this token is for one.", 403)
    status, body, kind = backend.monitor.answer("/metrics")
    return Response(body, status, media_type=kind)


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return refusal_reply(f"`{fault['loc'][1]}` is not valid. {fault['msg']}.", 422)
    if isinstance(error, HTTPException):
        detail = f"There is no route {request.method} {request.scope['path'][:100]}."
        is_write = request.method != "GET" and request.scope["path"].startswith("/api/items")
        if is_write and request.app.state.backend.submit is None:
            return refusal_reply(f"{detail} This service takes its items from Kafka.", 405)
        response = refusal_reply(f"{detail} /openapi.json lists them.", error.status_code)
        response.headers.update(error.headers or {})
        return response
    statuses = {ContradictionError: 409, UnavailableError: 503, ClientDisconnect: 400}
    return refusal_reply(str(error), getattr(error, "status", statuses.get(type(error), 422)))
