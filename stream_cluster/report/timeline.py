"""Cluster sizes and events over the stream, cut down to what a page can show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_cluster.base.types import NOISE
from stream_cluster.report.contents import Contents, Sample

_MAX_SAMPLES = 120
_MAX_SERIES = 3000
_MAX_EVENTS = 20_000


def timeline(contents: Contents) -> dict[str, Any]:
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
    return {
        "recorded": recorded,
        "seen": [int(sample[0]) for sample in samples],
        "times": [None if sample[1] is None else float(sample[1]) for sample in samples],
        "ids": ids[shown],
        "sizes": sizes[shown],
        "counts": np.count_nonzero(sizes, axis=0),
        "events": [
            {
                "seen": int(seen),
                "kind": event.kind,
                "cluster": event.cluster,
                "size": event.size,
                "others": event.others,
                "time": event.time,
                "detail": event.detail,
            }
            for _, seen, event in contents.events[-_MAX_EVENTS:]
        ],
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
