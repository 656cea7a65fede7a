"""Cluster sizes and events over the stream, cut down to what a page can show."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import NOISE
from stream_cluster.report.contents import Contents, Sample
from stream_cluster.report.new_items import NewItems

_MAX_SAMPLES = 120
_MAX_SERIES = 3000
_MAX_EVENTS = 20_000


def timeline(contents: Contents, new: NewItems) -> dict[str, Any]:
    recorded = len({sample[0] for sample in contents.samples}) > 1
    samples = _thinned(contents.samples) if recorded else _by_arrival(contents)
    ids = np.unique(np.concatenate([np.empty(0, np.int64), *(sample[2] for sample in samples)]))
    ids = ids[ids != NOISE]
    sizes = np.zeros((len(ids), len(samples)), np.int32)
    for column, (_, _, present, counts) in enumerate(samples):
        real = np.asarray(present) != NOISE
        sizes[np.searchsorted(ids, np.asarray(present)[real]), column] = np.asarray(counts)[real]
    ranked = np.argsort(-sizes.max(axis=1, initial=0), kind="stable")
    shown = np.sort(ranked[:_MAX_SERIES])
    events = [dated for dated in contents.events[-_MAX_EVENTS:] if dated[2].kind != "themed"]

    def is_current(event: Event, seen: int) -> bool:
        """Whether it falls in the trend's last period."""
        if new.newest_time is not None:
            return event.time is not None and event.time > new.newest_time - new.length
        return bool(samples) and int(seen) > int(samples[-1][0]) - new.length

    return {
        "recorded": recorded,
        "seen": [int(sample[0]) for sample in samples],
        "times": [None if sample[1] is None else float(sample[1]) for sample in samples],
        "ids": ids[shown],
        "sizes": sizes[shown],
        "counts": np.count_nonzero(sizes, axis=0),
        "events": [
            _described(event, seen) | {"current": is_current(event, seen)}
            for _, seen, event in events
        ],
    }


def _described(event: Event, seen: int) -> dict[str, Any]:
    """`clusters` are its cluster and then the others, as they were called at the time."""
    ids = (event.cluster, *event.others)
    names = (event.name, *event.other_names)
    keywords = (event.keywords, *event.other_keywords)
    return {
        "seen": int(seen),
        "kind": event.kind,
        "clusters": [
            {"id": id, "name": name, "keywords": words or ()}
            for id, name, words in zip_longest(ids, names, keywords)
        ],
        "size": event.size,
        "time": event.time,
        "detail": event.detail,
        "count": event.seen,
        "expected": event.expected,
        "example": event.exemplar and event.exemplar.text,
    }


def _thinned(samples: Sequence[Sample]) -> list[Sample]:
    latest = list({sample[0]: sample for sample in samples}.values())
    picks = np.linspace(0, len(latest) - 1, min(len(latest), _MAX_SAMPLES)).round().astype(int)
    return [latest[pick] for pick in picks]


def _by_arrival(contents: Contents) -> list[Sample]:
    """With no history, today's clusters can still be counted in their items' order of arrival."""
    if not len(contents.labels):
        return []
    ids, index = np.unique(contents.labels, return_inverse=True)
    clock = None if contents.timestamps is None else np.fmax.accumulate(contents.timestamps)
    return [
        (
            int(stop),
            None if clock is None else float(clock[max(stop - 1, 0)]),
            ids,
            np.bincount(index[:stop], minlength=len(ids)),
        )
        for stop in np.unique(np.linspace(0, len(index), _MAX_SAMPLES // 2).round().astype(int))
    ]
