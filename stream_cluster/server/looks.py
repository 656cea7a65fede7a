"""What requests read from an engine. Each copies little under the lock, and builds no snapshot."""

from collections import Counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stream_cluster.base.inputs import as_ids, id_fault
from stream_cluster.base.types import NOISE, Array, ItemId, Labels
from stream_cluster.clusters import novelty
from stream_cluster.clusters.history import DatedEvent
from stream_cluster.connectors.corrections import Correction, lasting
from stream_cluster.connectors.decoding.items import Item, excerpt
from stream_cluster.engine.checks import checked_topic
from stream_cluster.engine.core import Core
from stream_cluster.engine.engine import Engine
from stream_cluster.server.errors import not_found

Topic: TypeAlias = dict[str, Any]


class Members(NamedTuple):
    ids: Array
    labels: Labels
    times: Array
    metadata: Array  # Packed.


def topics(engine: Engine, _: None) -> list[Topic]:
    """Each cluster (layer 0) and theme, with the keywords that its events would carry."""
    with engine.internal.reading() as core:
        partition, captions = core.partition, core.memory.captions
        sizes: Counter[int] = Counter()
        above: dict[int, tuple[int, tuple[int, ...]]] = {}
        for cluster, size in partition.sizes.items():
            themes = partition.themes.get(cluster, ())
            for layer, id in enumerate((cluster, *themes)):
                sizes[id] += size
                above[id] = layer, themes[layer:]
        return [
            {
                "id": id,
                "size": size,
                "name": captions.names.get(id),
                "keywords": captions.keywords.get(id, ()),
                "themes": above[id][1],
                "layer": above[id][0],
            }
            for id, size in sizes.items()
        ]


def live_id(engine: Engine, id: int) -> int:
    """The id that a cluster goes by after any merges, or a theme's own."""
    with engine.internal.reading() as core:
        if (cluster := core.partition.resolve(id)) != NOISE:
            return cluster
        if core.partition.is_theme(id):
            return id
        if id == NOISE:
            raise not_found("-1 is no cluster: it stands for the items that are in none.")
        why = "has ended" if 0 <= id < core.partition.next_id else "has never existed"
        raise not_found(f"Cluster {id} {why}.")


def topic(engine: Engine, id: int) -> Topic:
    id = live_id(engine, id)
    return next(each for each in topics(engine, None) if each["id"] == id)


def members(engine: Engine, id: int) -> Members:
    """Of a cluster or a theme; for -1, the items in none."""
    with engine.internal.reading() as core:
        id, items = id if id == NOISE else live_id(engine, id), core.window.items
        clusters = [id, *(part for part, above in core.partition.themes.items() if id in above)]
        rows = items.rows()
        return members_at(core, rows[np.isin(core.partition.labels[items.slots[rows]], clusters)])


def item(engine: Engine, text: str) -> tuple[Members, str | None, tuple[int, ...]]:
    """The item, and its cluster's name and themes."""
    with engine.internal.reading() as core:
        kind = core.window.id_kind
        id = Item("nothing", text, id_from_key=True).id_as("str" if kind == "str" else "int")
        rows = _rows(core, [] if id is None or id_fault(id) else [id])
        if not len(rows):
            raise not_found(f"No item has the id {excerpt(text, 100)}: it never came, or has left.")
        found = members_at(core, rows)
        cluster = int(found.labels[0])
        name = core.memory.captions.names.get(cluster)
        return found, name, core.partition.themes.get(cluster, ())


def placements(engine: Engine, ids: list[ItemId]) -> dict[ItemId, tuple[int, float]]:
    """Each stored item's cluster, and its novelty among all the others."""
    with engine.internal.reading() as core:
        rows = _rows(core, ids)
        if not len(rows):
            return {}
        items, live = core.window.items, core.live
        slots = items.slots[rows]
        means = novelty.mean_distances(live.distances[slots], live.weights[slots] - 1)
        scores = novelty.score(means, core.typical_distance, core.window.items_seen)[0]
        placed = zip(core.partition.labels[slots].tolist(), scores.tolist(), strict=True)
        return dict(zip(items.ids[rows].tolist(), placed, strict=True))


def arrivals(engine: Engine, _: None) -> tuple[Labels, Array | None]:
    """Each item's cluster and time, oldest first."""
    with engine.internal.reading() as core:
        items, rows = core.window.items, core.window.items.rows()
        labels, times = core.partition.labels[items.slots[rows]], items.times[rows]
        return labels, None if np.isnan(times).all() else times


def events(engine: Engine, _: None) -> tuple[int, tuple[DatedEvent, ...]]:
    """The sequence number, and the events that are remembered."""
    with engine.internal.reading() as core:
        return core.sequence, core.memory.history.events


def check_correction(engine: Engine, correction: Correction | None) -> bool:
    """Refuse a correction as applying it would. False if it is known to change nothing."""
    if correction is None:  # The space is to be dropped.
        return True
    correction.check(engine)
    if correction.op != "rename" or correction.fields["name"] is None:
        return True
    with engine.internal.reading() as core:
        name = core.memory.captions.names.get(checked_topic(core, correction.fields["cluster"]))
        return bool(name != correction.fields["name"])


def corrections(engine: Engine, _: None) -> list[dict[str, Any]]:
    return lasting(engine)


def answered(engine: Engine, _: None) -> list[tuple[ItemId, ItemId]]:
    with engine.internal.reading() as core:
        return [(a, b) for a, b, _ in core.corrections.answers()]


def _rows(core: Core, ids: list[ItemId]) -> Array:
    """Of those that are stored. An id of the other kind is not."""
    is_text = core.window.id_kind == "str"
    ids = [id for id in ids if isinstance(id, str) == is_text]
    if not ids or not len(core.window.items):
        return np.empty(0, np.int32)
    rows = core.window.find(as_ids(ids, None))
    return np.asarray(rows[rows >= 0])


def members_at(core: Core, rows: Array) -> Members:
    items = core.window.items
    labels = core.partition.labels[items.slots[rows]]
    return Members(items.ids[rows], labels, items.times[rows], items.metadata[rows])
