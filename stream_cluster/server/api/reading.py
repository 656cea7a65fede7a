"""Routes that list and look up."""

import math
from dataclasses import asdict
from itertools import groupby
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Response

from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import EventKind
from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.state import ServiceState
from stream_cluster.report.tables import metadata_json
from stream_cluster.report.trends import count_trends
from stream_cluster.server import looks
from stream_cluster.server.api import limits, replies
from stream_cluster.server.api.asking import Service, Space, SpaceIfAny
from stream_cluster.server.api.paging import PageWanted
from stream_cluster.server.api.replies import reply
from stream_cluster.server.api.views import SpaceViews, Views

router = APIRouter(prefix="/api", tags=["Read"])


@router.get("/clusters", response_model=replies.Clusters)
def list_clusters(
    backend: Service,
    views: SpaceViews,
    space: Space,
    page: PageWanted,
    layer: Annotated[int, Query(ge=0, description="From 1, a layer of themes.")] = 0,
) -> Response:
    """In order of id."""
    topics = backend.at_engine(space, looks.topics, None)
    topics = [topic for topic in topics if topic["layer"] == layer]
    keys = [topic["id"] for topic in topics]
    rows = page.rows(keys)
    listed = _with_keywords([topics[row] for row in rows], views, space)
    return reply({"clusters": listed, **page.ending(keys, rows)})


@router.get("/clusters/{id}", response_model=replies.Cluster)
def get_cluster(backend: Service, views: SpaceViews, space: Space, id: int) -> Response:
    """A cluster or a theme. An id that was merged away gives the cluster that took it in."""
    return reply(_with_keywords([backend.at_engine(space, looks.topic, id)], views, space)[0])


@router.get("/clusters/{id}/items", response_model=replies.Items)
def list_items(backend: Service, space: Space, id: int, page: PageWanted) -> Response:
    """Of a cluster or a theme, in order of id. -1 gives the items that are in no cluster."""
    members = backend.at_engine(space, looks.members, id)
    keys = members.ids.tolist()
    rows = page.rows(keys)
    sizes = np.cumsum([len(members.metadata[row] or b"") for row in rows])
    rows = rows[: np.searchsorted(sizes, limits.PAGE_BYTES) + 1]
    return reply({"items": [_item(members, row) for row in rows], **page.ending(keys, rows)})


@router.get("/items/{id:any_text}", response_model=replies.NamedItem)
def get_item(backend: Service, space: Space, id: str) -> Response:
    """An item that is in the window, and the cluster that it is in now."""
    found, name, themes = backend.at_engine(space, looks.item, id)
    return reply(_item(found, 0) | {"name": name, "themes": themes})


@router.get("/events", response_model=replies.Events)
def list_events(
    backend: Service,
    space: Space,
    page: PageWanted,
    after: Annotated[int, Query(description="Only those with a higher `sequence`.")] = 0,
    kind: Annotated[list[EventKind] | None, Query()] = None,
    newest_first: bool = False,
) -> Response:
    """The events that the engine remembers."""
    keys, events = [], []
    current, history = backend.at_engine(space, looks.events, None)
    for sequence, together in groupby(history, lambda dated: dated.sequence):
        # Counted from the end, which stays put as old events are forgotten.
        own = [dated.event for dated in together]
        for place, event in enumerate(own, -len(own)):
            if sequence > after and (not kind or event.kind in kind):
                keys.append([sequence, place])
                events.append(event)
    rows = page.rows(keys, descending=newest_first)
    listed = [{"sequence": keys[row][0], **asdict(events[row])} for row in rows]
    ending = page.ending(keys, rows, descending=newest_first)
    return reply({"sequence": current, "events": listed, **ending})


@router.get("/trends", response_model=replies.Trends)
def list_trends(
    backend: Service,
    space: Space,
    page: PageWanted,
    every: Annotated[
        int | None, Query(ge=1, description="Seconds; items, if none has a time.")
    ] = None,
    cluster: int | None = None,
) -> Response:
    """Arrivals by cluster and period, under today's clusters. Periods with none are left out."""
    if cluster is not None and cluster != -1:
        cluster = backend.at_engine(space, looks.live_id, cluster)
    labels, times = backend.at_engine(space, looks.arrivals, None)
    trends = count_trends(labels, times, every)
    wanted = slice(None) if cluster is None else trends.clusters == cluster
    starts, arrivals = trends.periods[wanted], trends.arrivals[wanted]
    keys = np.column_stack([trends.clusters[wanted], starts.view(np.int64)]).tolist()
    has_times = starts.dtype.kind == "M"
    if has_times:
        starts = (starts - np.datetime64(0, "s")) / np.timedelta64(1, "s")  # NaN is sent as null.
    rows = page.rows(keys)
    listed = [{"cluster": keys[n][0], "period": starts[n], "arrivals": arrivals[n]} for n in rows]
    head = {"every": trends.every, "unit": "seconds" if has_times else "items"}
    return reply({**head, "trends": listed, **page.ending(keys, rows)})


@router.get("/spaces", response_model=replies.Spaces)
def list_spaces(backend: Service, space: SpaceIfAny, page: PageWanted) -> Response:
    """Those that the token may see, by name. A service without spaces lists none."""

    def look(state: ServiceState) -> dict[str, Any]:
        engines = state.engines
        with engines.lock():
            keys = [name for name in engines.names() if name and space in (None, name)]
            rows = page.rows(keys)
            facts = {keys[row]: engines.facts(keys[row]) for row in rows}
        listed = [{"name": n, "items": f.items, "clusters": f.clusters} for n, f in facts.items()]
        return {"spaces": listed, **page.ending(keys, rows)}

    return reply(backend.committed.read(look))


def _with_keywords(
    topics: list[dict[str, Any]], views: Views, space: SpaceName
) -> list[dict[str, Any]]:
    """Those of the page and of exports, unless a cluster is newer than they are."""
    known = views.keywords(space)
    return [topic | {"keywords": known.get(topic["id"], topic["keywords"])} for topic in topics]


def _item(members: looks.Members, row: int) -> dict[str, Any]:
    time = members.times[row]
    return {
        "id": members.ids[row],
        "cluster": members.labels[row],
        "time": None if math.isnan(time) else time,
        "metadata": orjson.Fragment(metadata_json(unpack_metadata(members.metadata[row]))),
    }
