"""The live page and the routes that only it uses. They may change in any release."""

from functools import cache
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import StringConstraints

from stream_cluster.report.live import live_shell
from stream_cluster.server import looks
from stream_cluster.server.api.asking import Rights, Service, Space
from stream_cluster.server.api.replies import reply
from stream_cluster.server.api.views import SpaceViews
from stream_cluster.server.errors import RefusalError

router = APIRouter(include_in_schema=False)

_QUESTIONS = 10
_shell = cache(live_shell)
_Word = Annotated[str, StringConstraints(max_length=200)]


@router.get("/")
def shell() -> Response:
    """It holds no data, and a browser cannot send a token for it."""
    html, policy = _shell()
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


@router.get("/api/page/access")
def access(backend: Service, grant: Rights) -> Response:
    spaces = None
    if grant.space is not None:
        spaces = [grant.space]
    elif backend.layout.spaced:
        spaces = sorted(map(str, backend.committed.read(lambda state: state.engines.names())))
    can_correct = backend.submit is not None or backend.send_correction is not None
    return reply({"write": grant.may_write and can_correct, "spaces": spaces})


@router.get("/api/page")
def data(
    request: Request,
    views: SpaceViews,
    grant: Rights,
    space: Space,
    fresh: bool = False,
    drawing: str | None = None,
) -> Response:
    """`drawing` names the one that the page has."""
    page, facts = views.page(space)
    news = page.news(facts.sequence, facts.items, fresh=fresh and grant.may_write)
    is_known = request.headers.get("if-none-match", "").removeprefix("W/") == news.etag
    response = Response(status_code=304) if is_known else reply(news.body(drawing))
    response.headers["ETag"] = news.etag
    return response


@router.get("/api/page/items")
def items(
    views: SpaceViews,
    space: Space,
    cluster: Annotated[int | None, Query(ge=-1, lt=2**63)] = None,
    word: Annotated[list[_Word] | None, Query(max_length=20)] = None,
    id: Annotated[list[str] | None, Query(max_length=2)] = None,
    whole: bool = False,
    again: bool = False,
) -> Response:
    page, _ = views.page(space)
    return _listed(page.items(cluster, word or (), id or (), whole=whole, again=again), again)


@router.get("/api/page/questions")
def questions(backend: Service, views: SpaceViews, space: Space) -> Response:
    page, _ = views.page(space)
    pairs = backend.with_engine(space, lambda engine: engine.questions(_QUESTIONS))
    return _listed(page.pairs(pairs), again=False)


@router.get("/api/page/answered")
def answered(backend: Service, views: SpaceViews, space: Space, again: bool = False) -> Response:
    page, _ = views.page(space)
    pairs = backend.at_engine(space, looks.answered, None, urgent=False)
    return _listed(page.pairs(pairs, again=again), again)


def _listed(items: bytes | None, again: bool) -> Response:
    if items is not None:
        return reply(items)
    if again:  # No error: the page keeps its list, and asks at its next poll.
        return Response(status_code=204)
    raise RefusalError("The service is busy with other searches. Try again in a moment.", 429)
