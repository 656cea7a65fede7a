"""Replies as JSON, and their shapes for the OpenAPI description."""

from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel, Field

from stream_cluster.base.results import EventKind

_HEADERS_OF = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def reply(content: Any, status: int = 200) -> Response:
    """`content` may be JSON already."""
    if not isinstance(content, bytes):
        content = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, status, _HEADERS_OF.get(status), "application/json")


def refusal_reply(detail: str, status: int) -> Response:
    # Bad input can put lone surrogates into the sentence, and JSON has no place for them.
    return reply({"detail": detail.encode(errors="replace").decode()}, status)


class Refusal(BaseModel):
    detail: str = Field(description="The cause, as a sentence.")


class Paged(BaseModel):
    total: int = Field(description="On all pages together.")
    next: str | None = Field(description="Pass it as `cursor` for the next page; null on the last.")


class Cluster(BaseModel):
    id: int
    size: int
    name: str | None = Field(description="Given by a person.")
    keywords: list[str]
    themes: list[int] = Field(description="The ids above this one, finest first.")
    layer: int = Field(description="0 for a cluster; from 1 for a theme.")


class Clusters(Paged):
    clusters: list[Cluster]


class Item(BaseModel):
    id: int | str
    cluster: int = Field(description="-1 if it is in none.")
    time: float | None = Field(description="Unix seconds.")
    metadata: Any


class NamedItem(Item):
    name: str | None = Field(description="Of its cluster.")
    themes: list[int]


class Items(Paged):
    items: list[Item]


class Event(BaseModel, extra="allow"):
    sequence: int = Field(description="Of the change that made it.")
    kind: EventKind
    cluster: int
    size: int
    others: list[int]
    time: float | None
    name: str | None
    keywords: list[str]


class Events(Paged):
    sequence: int = Field(description="Of the last change. Below `after`, it has started over.")
    events: list[Event]


class Trend(BaseModel):
    cluster: int
    period: float | None = Field(description="Its start: Unix seconds, or else an item's number.")
    arrivals: int


class Trends(Paged):
    every: float
    unit: str = Field(description='Of `every` and `period`: "seconds" or "items".')
    trends: list[Trend]


class Space(BaseModel):
    name: str
    items: int
    clusters: int


class Spaces(Paged):
    spaces: list[Space]


class Neighbor(BaseModel):
    id: int | str
    distance: float


class Result(BaseModel):
    cluster: int = Field(description="-1 if it would join none.")
    novelty: float
    neighbors: list[Neighbor]


class Results(BaseModel):
    results: list[Result]


class Placed(BaseModel):
    id: int | str
    cluster: int
    novelty: float | None = Field(description="null for a removal.")


class Written(BaseModel):
    items: list[Placed]
    unchanged: int = Field(description="How many were stored, or absent, just so already.")


class Corrected(BaseModel):
    applied: bool = Field(description="false if it was sent to the corrections topic instead.")
    events: list[Event]


class Correction(BaseModel, extra="allow"):
    op: str
    name: str | None
    clusters: list[int]
    items: int | None
    withdraw: dict[str, Any] = Field(description="The message that takes it back.")


class Corrections(BaseModel):
    corrections: list[Correction]
