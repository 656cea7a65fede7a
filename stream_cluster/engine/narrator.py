"""Put names and keywords into one change's events, and keep each cluster's keywords recent.

It decides, so a replay does not run it: what it adds to the `Decisions` is recorded with them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import replace

import numpy as np

from stream_cluster.base.results import ALERTS, Event
from stream_cluster.base.types import NOISE, Slots
from stream_cluster.clusters.captions import Captions
from stream_cluster.clusters.partition import Decisions, Partition
from stream_cluster.compute.arrays import NO_SLOTS, spread, where
from stream_cluster.engine.wording import SAMPLE, Wording
from stream_cluster.window import Window

# A cluster's keywords are read again when its size has changed by a factor, or they are old.
_FACTOR_AT_AN_EVENT = 1.5
_FACTOR_OTHERWISE = 4
_YOUNG_FOR = 10_000  # Arrivals; or a window's worth, if that is more.
_SCANS_PER_WINDOW = 128  # Finding members scans the window, so without an event they wait for one.
_MOST_OTHERS = 200  # That are captioned in one event, which must fit a message.


class Narrator:
    def __init__(
        self, window: Window, partition: Partition, captions: Captions, text_field: str | None
    ) -> None:
        self._window, self._partition, self._captions = window, partition, captions
        self._wording = Wording(window, text_field)
        self._read_at: dict[int, tuple[int, int, int]] = {}  # Size, items seen, keywords found.
        self._waiting: set[int] = set()  # Clusters whose keywords are stale.
        self._next_scan = 0  # In items seen.

    def described(self, decisions: Decisions, stored: int) -> Decisions:
        """Call it once the partition has applied the decisions, and before the captions do."""
        sources: dict[str, int] = {}
        has_text = self._wording.has_text(stored)
        fresh = self._fresh_keywords(decisions, sources) if has_text else {}
        if not fresh and not decisions.events:
            return decisions
        keywords = self._captions.keywords | fresh
        names = dict[int, str | None](self._captions.names)
        events = [_captioned(event, names, keywords) for event in decisions.events]
        for place, event in enumerate(events):
            if event.kind in ALERTS:
                events[place] = self._alert(event, decisions.evidence.get(event.cluster), sources)
        return replace(decisions, events=tuple(events), keywords=fresh, sources=sources)

    def _fresh_keywords(
        self, decisions: Decisions, sources: dict[str, int]
    ) -> dict[int, tuple[str, ...]]:
        sizes, seen = self._partition.sizes, self._window.items_seen
        factors: dict[int, float] = dict.fromkeys(decisions.labels.tolist(), _FACTOR_OTHERWISE)
        for event in decisions.events:
            factor = _FACTOR_OTHERWISE if event.kind == "themed" else _FACTOR_AT_AN_EVENT
            for id in (event.cluster, *event.others):
                factors[id] = min(factor, factors.get(id, factor))
        old = seen - max(_YOUNG_FOR, len(self._window.items))
        stale = {
            id: [id]
            for id, factor in factors.items()
            if id in sizes and self._is_stale(id, sizes[id], factor, old)
        }
        if any(event.kind in ("themed", "renamed") for event in decisions.events):
            for id, clusters in self._clusters_of_themes(factors).items():
                if self._is_stale(id, sum(map(sizes.__getitem__, clusters)), factors[id], old):
                    stale[id] = clusters
        self._waiting.update(id for id in stale if id in sizes)
        cannot_wait = any(decisions.events or id not in self._captions.keywords for id in stale)
        if not cannot_wait and (seen < self._next_scan or not self._waiting):
            return {}
        stale |= {id: [id] for id in sorted(self._waiting) if id in sizes}
        self._waiting.clear()
        self._next_scan = seen + len(self._window.items) // _SCANS_PER_WINDOW
        members, fresh = self._members(set[int]().union(*stale.values())), {}
        for id, clusters in stale.items():
            rows = np.sort(np.concatenate([members.get(part, NO_SLOTS) for part in clusters]))
            found = self._wording.keywords(spread(rows, SAMPLE)[::-1])
            fresh[id] = tuple(found)
            self._read_at[id] = sum(sizes[cluster] for cluster in clusters), seen, len(found)
            sources |= found
        if len(self._read_at) > 2 * (len(self._captions.keywords) + len(fresh)):
            known = self._captions.keywords.keys() | fresh.keys()
            self._read_at = {id: at for id, at in self._read_at.items() if id in known}
        return fresh

    def _is_stale(self, id: int, size: int, factor: float, old: int) -> bool:
        """Keywords that were read by the time that `old` items had come are too old."""
        window, keywords = self._window, self._captions.keywords.get(id)
        if keywords is None:
            return True
        then, seen, found = self._read_at.setdefault(id, (size, window.items_seen, len(keywords)))
        return seen <= old or len(keywords) < found or not then / factor < size < then * factor

    def _clusters_of_themes(self, wanted: Mapping[int, object]) -> dict[int, list[int]]:
        clusters = defaultdict(list)
        for cluster, themes in self._partition.themes.items():
            for theme in themes:
                if theme in wanted:
                    clusters[theme].append(cluster)
        return clusters

    def _members(self, clusters: Iterable[int]) -> dict[int, Slots]:
        """By cluster, the newest row of each of its distinct vectors."""
        labels = self._partition.labels
        slots = where(np.isin(labels, list(clusters)))
        slots = slots[np.argsort(labels[slots], kind="stable")]
        ids, starts = np.unique(labels[slots], return_index=True)
        rows = np.split(self._window.points.newest_copy[slots], starts[1:])
        return dict(zip(ids.tolist(), rows, strict=False))

    def _alert(self, event: Event, rows: Slots | None, sources: dict[str, int]) -> Event:
        """Its words are those of the burst: the given rows, or else the cluster's newest."""
        if rows is None and event.cluster != NOISE:
            members = self._members([event.cluster]).get(event.cluster, NO_SLOTS)
            rows = np.sort(members)[::-1][: event.seen or SAMPLE]
        if rows is None or len(rows) == 0:
            return event
        found = self._wording.keywords(rows[:SAMPLE])
        sources |= found
        keywords = tuple(found)
        exemplar = self._wording.exemplar(rows[:SAMPLE], keywords)
        return replace(event, keywords=keywords, exemplar=exemplar)


def _captioned(
    event: Event, names: MutableMapping[int, str | None], keywords: Mapping[int, tuple[str, ...]]
) -> Event:
    """`names` is brought up to date for the events that follow."""
    other_names = tuple(map(names.get, event.others))
    if event.kind == "renamed":
        names[event.cluster] = event.name
    if event.kind == "merged" and names.get(event.cluster) is None:
        by_size = sorted(zip(event.other_sizes, other_names, strict=False), key=lambda p: -p[0])
        names[event.cluster] = next((name for _, name in by_size if name is not None), None)
    others, rest = event.others[:_MOST_OTHERS], len(event.others[_MOST_OTHERS:])
    return replace(
        event,
        name=names.get(event.cluster),
        keywords=keywords.get(event.cluster, ()),
        other_names=other_names[:_MOST_OTHERS] + (None,) * rest,
        other_keywords=tuple(keywords.get(other, ()) for other in others) + ((),) * rest,
    )
