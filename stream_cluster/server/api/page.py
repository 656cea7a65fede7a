"""The live page and the routes that only it uses. They may change in any release."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from functools import cache
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import StringConstraints

from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.report import live
from stream_cluster.report.contents import Contents
from stream_cluster.server import looks
from stream_cluster.server.api.asking import Rights, Service, Space, slow_turn
from stream_cluster.server.api.replies import reply
from stream_cluster.server.backend import Backend, engines_of, no_space

router = APIRouter(include_in_schema=False)

_MOST_PAGES = 32
_QUESTIONS = 10
_shell = cache(live.live_shell)


class Pages:
    """The pages of the spaces that were looked at last."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, threading.Lock()
        self._pages: OrderedDict[SpaceName, tuple[Hashable, live.LivePage]] = OrderedDict()

    def open(self, space: SpaceName) -> tuple[live.LivePage, Hashable, live.Source]:
        """A space's page, its version, and the source of its contents."""

        def look(state: ServiceState) -> tuple[Hashable, Hashable, str | None]:
            engines = engines_of(state)
            with engines.lock(), self._lock:
                for name in [name for name in self._pages if name not in engines]:
                    del self._pages[name]
                if space not in engines:
                    raise no_space(space)
                facts = engines.facts(space)
                version = facts.sequence, facts.next_id
                return state.progress.generation, version, engines.get_params()["text_field"]

        def source() -> Contents:
            snapshot = self._backend.with_engine(space, lambda engine: engine.snapshot())
            return snapshot.contents(levels=len(snapshot) <= live.MOST_ITEMS)

        generation, version, text_field = self._backend.committed.read(look)
        with self._lock:
            kept = self._pages.pop(space, None)
            page = kept[1] if kept and kept[0] == generation else live.LivePage(text_field)
            self._pages[space] = generation, page
            if len(self._pages) > _MOST_PAGES:
                self._pages.popitem(last=False)
        return page, version, source


async def _pages(request: Request, _: Annotated[None, Depends(slow_turn)]) -> Pages:
    pages: Pages = request.app.state.pages
    return pages


_Pages = Annotated[Pages, Depends(_pages)]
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
        spaces = sorted(map(str, backend.committed.read(lambda state: engines_of(state).names())))
    can_correct = backend.submit is not None or backend.send_correction is not None
    return reply({"write": grant.may_write and can_correct, "spaces": spaces})


@router.get("/api/page")
def data(
    request: Request,
    backend: Service,
    pages: _Pages,
    grant: Rights,
    space: Space,
    fresh: bool = False,
) -> Response:
    page, version, source = pages.open(space)
    alert = backend.at_engine(space, looks.last_alert, None, urgent=False)
    etag, body = page.data(version, source, fresh=fresh and grant.may_write, last_alert=alert)
    is_known = request.headers.get("if-none-match", "").removeprefix("W/") == etag
    response = Response(status_code=304) if is_known else reply(body)
    response.headers["ETag"] = etag
    return response


@router.get("/api/page/items")
def items(
    pages: _Pages,
    space: Space,
    cluster: Annotated[int | None, Query(ge=-1, lt=2**63)] = None,
    word: Annotated[list[_Word] | None, Query(max_length=20)] = None,
) -> Response:
    page, version, source = pages.open(space)
    return reply(page.items(version, source, cluster, word or ()))


@router.get("/api/page/questions")
def questions(backend: Service, pages: _Pages, space: Space) -> Response:
    page, _, source = pages.open(space)
    pairs = backend.with_engine(space, lambda engine: engine.questions(_QUESTIONS))
    return reply(page.questions(source, pairs))
