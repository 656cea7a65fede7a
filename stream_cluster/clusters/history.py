"""A bounded record of what happened to the clusters, for the report's timeline."""

from dataclasses import asdict, dataclass, fields, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.base.conversions import with_tuples
from stream_cluster.base.results import Event, Quote
from stream_cluster.base.types import ItemId, Labels
from stream_cluster.clusters.captions import without

_MOST_EVENTS = 2_000
_MOST_SAMPLES = 96
_FORMAT_1_FIELDS = ("kind", "cluster", "size", "others", "other_sizes", "time", "detail")


class DatedEvent(NamedTuple):
    sequence: int
    items_seen: int
    event: Event


class Sample(NamedTuple):
    items_seen: int
    time: float | None
    ids: Labels
    sizes: Labels


def event_record(event: Event) -> dict[str, Any]:
    """By field name, without those at their defaults, so a new field needs no new format."""
    record = {
        field.name: value
        for field in fields(event)
        if (value := getattr(event, field.name)) != field.default
    }
    return record | {"exemplar": asdict(event.exemplar)} if event.exemplar else record


def event_from(record: dict[str, Any] | list[Any]) -> Event:
    if isinstance(record, list):
        record = dict(zip(_FORMAT_1_FIELDS, record, strict=True))
    values = with_tuples(record)
    if "exemplar" in values:
        values["exemplar"] = Quote(**values["exemplar"])
    return Event(**values)


@dataclass(frozen=True, slots=True)
class History:
    """The newest events, and cluster sizes over the whole stream, ever more thinly sampled."""

    events: tuple[DatedEvent, ...] = ()
    samples: tuple[Sample, ...] = ()
    stride: int = 1  # Items between samples, at least.

    def with_events(self, sequence: int, items_seen: int, events: tuple[Event, ...]) -> "History":
        # One theme's change is an event for each of its clusters, which would crowd out the rest.
        kept = [event for event in events if event.kind != "themed"]
        if not kept:
            return self
        dated = tuple(DatedEvent(sequence, items_seen, event) for event in kept)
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

    def without(self, erased: set[str], items: set[ItemId]) -> "History":
        """With none of these keywords, and no quote of these items."""

        def cleared(dated: DatedEvent) -> DatedEvent:
            event = dated.event
            if event.exemplar and event.exemplar.id in items:
                event = replace(event, exemplar=None)
            if not erased.isdisjoint(chain(event.keywords, *event.other_keywords)):
                others = tuple(without(words, erased) for words in event.other_keywords)
                own = without(event.keywords, erased)
                event = replace(event, keywords=own, other_keywords=others)
            return dated if event is dated.event else dated._replace(event=event)

        return replace(self, events=tuple(map(cleared, self.events)))

    def keywords(self) -> set[str]:
        events = (dated.event for dated in self.events)
        return set[str]().union(*(chain(e.keywords, *e.other_keywords) for e in events))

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
