"""The window as the live page counts it: all that a snapshot tells without reading a vector."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_cluster.base.inputs import unpack_metadata
from stream_cluster.base.results import Cluster
from stream_cluster.base.types import Array
from stream_cluster.clusters.history import History
from stream_cluster.engine.engine import Engine
from stream_cluster.report.contents import Contents, no_contents
from stream_cluster.server import looks

_NO_CENTROID = np.empty(0, np.float32)


class Glance(NamedTuple):
    sequence: int
    items: looks.Members
    topics: list[looks.Topic]
    first_seen: dict[int, float]
    history: History

    def contents(self) -> Contents:
        ids, labels, times, packed = self.items
        layers: list[list[Cluster]] = [[]]
        spans = _time_spans(labels, times)
        for topic in sorted(self.topics, key=lambda topic: (topic["layer"], topic["id"])):
            first, last = spans.get(topic["id"], (None, None))
            if (earliest := self.first_seen.get(topic["id"])) is not None:
                first = earliest if first is None else min(first, earliest)
            if topic["layer"] == len(layers):
                layers.append([])
            layers[-1].append(
                Cluster(
                    id=topic["id"],
                    size=topic["size"],
                    centroid=_NO_CENTROID,
                    exemplars=(),
                    first_seen=first,
                    last_seen=last,
                    themes=topic["themes"],
                    name=topic["name"],
                    keywords=topic["keywords"],
                )
            )
        return replace(
            no_contents(),
            sequence=self.sequence,
            ids=ids,
            labels=labels,
            timestamps=None if np.isnan(times).all() else times,
            metadata=lambda rows: map(unpack_metadata, packed[rows]),
            versions=lambda rows: packed[rows].tolist(),
            clusters=[cluster for cluster in layers[0] if cluster.size],
            theme_layers=[[theme for theme in layer if theme.size] for layer in layers[1:]],
            events=self.history.events,
            samples=self.history.samples,
        )


def glance(engine: Engine, _: None) -> Glance:
    """Like the other looks, it only copies while it holds the lock."""
    with engine.internal.reading() as core:
        return Glance(
            core.sequence,
            looks.members_at(core, core.window.items.rows()),
            looks.topics(engine, None),
            dict(core.partition.first_seen),
            core.memory.history,
        )


def _time_spans(labels: Array, times: Array) -> dict[int, tuple[float, float]]:
    """By cluster, the times of its oldest and its newest item."""
    known = ~np.isnan(times)
    ids, places = np.unique(labels[known], return_inverse=True)
    first, last = np.full(len(ids), np.inf), np.full(len(ids), -np.inf)
    np.minimum.at(first, places, times[known])
    np.maximum.at(last, places, times[known])
    return dict(zip(ids.tolist(), zip(first.tolist(), last.tolist(), strict=True), strict=True))
