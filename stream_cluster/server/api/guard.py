"""What every request passes first: the site checks, and the limits on bodies."""

import asyncio

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_cluster.server.access import Access
from stream_cluster.server.api import limits
from stream_cluster.server.api.replies import refusal_reply
from stream_cluster.server.errors import RefusalError

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
]


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._bytes_in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, received = Headers(scope=scope), 0

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        async def receive_bounded() -> Message:
            nonlocal received
            _check_size(int(headers.get("content-length", 0)))
            try:
                async with asyncio.timeout(limits.BODY_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise RefusalError("The body stopped arriving.", 408) from None
            size = len(message.get("body", b""))
            received, self._bytes_in_flight = received + size, self._bytes_in_flight + size
            _check_size(received)
            if self._bytes_in_flight > limits.BYTES_IN_FLIGHT:
                raise RefusalError("Too many large requests are under way. Try again.", 429)
            return message

        try:
            self._access.check_site(headers, is_page=scope["path"] == "/")
        except RefusalError as refusal:
            return await refusal_reply(str(refusal), refusal.status)(scope, receive, send_guarded)
        try:
            await self._app(scope, receive_bounded, send_guarded)
        finally:
            self._bytes_in_flight -= received


def _check_size(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        raise RefusalError(
            f"The body is over the limit of {limits.MAX_BODY_BYTES >> 20} MiB. Send it in parts.",
            413,
        )
