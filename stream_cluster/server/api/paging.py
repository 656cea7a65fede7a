"""Pages by key. A cursor names the last row given, so a changing list skips and repeats none."""

import base64
import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from fastapi import Depends, Query

from stream_cluster.server.api import limits
from stream_cluster.server.errors import RefusalError


@dataclass(frozen=True, slots=True)
class Page:
    limit: int
    cursor: str | None

    def rows(self, keys: Sequence[Any], *, descending: bool = False) -> list[int]:
        """The positions of the page's keys, in order. Keys are distinct, and JSON values."""
        following: Sequence[int] = range(len(keys))
        if self.cursor is not None:
            try:
                last = orjson.loads(base64.urlsafe_b64decode(self.cursor + "=="))
                following = [
                    row
                    for row in following
                    if (keys[row] < last if descending else keys[row] > last)
                ]
            except (TypeError, ValueError):
                raise RefusalError("`cursor` is not the `next` of a page of this list.") from None
        choose = heapq.nlargest if descending else heapq.nsmallest
        return choose(self.limit, following, key=keys.__getitem__)

    @staticmethod
    def ending(keys: Sequence[Any], rows: list[int], *, descending: bool = False) -> dict[str, Any]:
        cursor = None
        if rows and keys[rows[-1]] != (min(keys) if descending else max(keys)):
            cursor = base64.urlsafe_b64encode(orjson.dumps(keys[rows[-1]])).decode().rstrip("=")
        return {"total": len(keys), "next": cursor}


async def _page(
    limit: Annotated[int, Query(ge=1, le=limits.MAX_PAGE)] = limits.PAGE,
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Page:
    return Page(limit, cursor)


PageWanted = Annotated[Page, Depends(_page)]
