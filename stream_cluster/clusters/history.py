"""A bounded record of what happened to the clusters, for the report's timeline."""

from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.types import Labels

_MOST_EVENTS = 2_000
_MOST_SAMPLES = 96


class DatedEvent(NamedTuple):
    sequence: int
    items_seen: int
    event: Event


class Sample(NamedTuple):
    items_seen: int
    time: float | None
    ids: Labels
    sizes: Labels


def event_record(event: Event) -> list[Any]:
    return list(astuple(event))


def event_from(record: list[Any]) -> Event:
    kind, cluster, size, others, other_sizes, time, detail = record
    return Event(
        kind=kind,
        cluster=cluster,
        size=size,
        others=tuple(others),
        other_sizes=tuple(other_sizes),
        time=time,
        detail=detail,
    )


@dataclass(frozen=True, slots=True)
class History:
    """The newest events, and cluster sizes over the whole stream, ever more thinly sampled."""

    events: tuple[DatedEvent, ...] = ()
    samples: tuple[Sample, ...] = ()
    stride: int = 1  # Items between samples, at least.

    def with_events(self, sequence: int, items_seen: int, events: tuple[Event, ...]) -> "History":
        if not events:
            return self
        dated = tuple(DatedEvent(sequence, items_seen, event) for event in events)
        return replace(self, events=(self.events + dated)[-_MOST_EVENTS:])

    def with_sizes(self, items_seen: int, time: float | None, sizes: dict[int, int]) -> "History":
        if items_seen < (self.samples[-1].items_seen if self.samples else 0) + self.stride:
            return self
        ids = sorted(sizes)
        counts = np.array([ids, [sizes[cluster] for cluster in ids]], np.int64)
        samples = (*self.samples, Sample(items_seen, time, counts[0], counts[1]))
        if len(samples) <= _MOST_SAMPLES:
            return replace(self, samples=samples)
        return replace(self, samples=samples[::2], stride=2 * items_seen // _MOST_SAMPLES)

    def record(self) -> dict[str, Any]:
        return {
            "events": [[*when, event_record(event)] for *when, event in self.events],
            "samples": [
                [*when, ids.tolist(), sizes.tolist()] for *when, ids, sizes in self.samples
            ],
            "stride": self.stride,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "History":
        events = (DatedEvent(at, seen, event_from(event)) for at, seen, event in record["events"])
        samples = (
            Sample(seen, time, np.array(ids, np.int64), np.array(sizes, np.int64))
            for seen, time, ids, sizes in record["samples"]
        )
        return cls(tuple(events), tuple(samples), record["stride"])
