"""Climb the neighbour graph from the index's candidates, then rescore the best points in full.

Links are followed both ways, because a lonely point is in nobody's list. Every point met is also
offered the query, if that is near enough to enter its list.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.neighbors.distance import Located, prefetch, prefetch_row, quick_distance
from stream_cluster.neighbors.found import LIST_LENGTH, Lists, Offers
from stream_cluster.neighbors.links import Followers, LinkArrays, Links
from stream_cluster.neighbors.sketches import Probe, Sketches, address_of, aim, estimate

# The nearest few are always expanded. Further ones are while they are nearly as close as the
# nearest, which widens the search for just the lonely points, where nearly all misses are.
_ALWAYS_EXPANDED = 16
_BEAM = 96
_NEARLY_AS_CLOSE = 1.5  # As a ratio of squared distances.

_MAX_FOLLOWERS = 48  # Of one hub.
_MAX_VISITS = 2048
_MAX_OFFERS = 128  # Per query.
_SEEN_BITS = 1 << 19  # In a larger window slots share bits, and under one in 1,000 is passed over.
_COARSEST = 0.06  # A sketch whose margin is a larger share of the distance cannot steer.
_PREFETCHED_FLOATS = 384
_SKETCHES_AHEAD = 8
_VECTORS_AHEAD = 2


class _Trail(NamedTuple):
    """One query's progress."""

    seen: Array  # A bit per slot.
    visits: Slots
    distance: Floats  # Per visit.
    least: Floats  # What the distance is at least; equal to it once it has been measured.
    doubts: Slots  # The visits to measure next.
    best: Slots  # The beam, nearest first.
    nearness: Floats
    expanded: Slots

    @classmethod
    def blank(cls) -> "_Trail":
        length = _MAX_VISITS + LIST_LENGTH + _MAX_FOLLOWERS
        a, b = np.empty((4, length), np.int32), np.empty((3, length), np.float32)
        return cls(np.zeros(_SEEN_BITS // 8, np.uint8), a[0], b[0], b[1], a[1], a[2], b[2], a[3])


def walk(
    queries: Located,
    own: Slots,
    seeds: Slots,
    points: Located,
    sketches: Sketches,
    links: Links,
    lists: Lists,
) -> Offers:
    """Fill `lists`, which start empty. No query finds its `own` slot; seeds of -1 are skipped."""
    offers = Offers.room_for(len(own) * _MAX_OFFERS)
    terrain = points, sketches, links.arrays, links.followers
    scratch = sketches.new_probe(), _Trail.blank()
    return offers.first(_walk(queries, own, seeds, *terrain, *scratch, lists, offers))


@step
def _visit(seen: Array, visits: Slots, count: int | np.int64, slot: np.int32) -> int:
    """Queue a point unless it has been queued before; returns the queue's length.

    Whether it has is a coin toss to the CPU, so this does not branch on it.
    """
    if slot < 0:
        return int(count)
    cell, bit = np.uint64((slot & (_SEEN_BITS - 1)) >> 3), slot & 7
    visits[np.uint64(count)], before = slot, np.int64(seen[cell])
    seen[cell] = before | 1 << bit
    return int(count + 1 - (before >> bit & 1))


@step
def _estimate(
    trail: _Trail, start: int, end: int, probe: Probe, sketches: Sketches, cosine: bool
) -> int:
    """Judge these visits by their sketches. Returns how many are left in doubt."""
    floats = sketches.rows.shape[1] // 4 + 15  # A row may straddle one more cache line.
    doubts, fetched = 0, start
    for entry in range(start, end):
        if len(probe.whole):
            while fetched < min(entry + _SKETCHES_AHEAD, end):
                prefetch(address_of(sketches, trail.visits[fetched]), floats)
                fetched += 1
            distance, margin = estimate(probe, sketches, trail.visits[entry])
            if margin < _COARSEST * distance:
                least = distance - margin
                trail.distance[entry] = 0.5 * distance * distance if cosine else distance
                trail.least[entry] = 0.5 * least * least if cosine else least
                continue
        trail.doubts[doubts] = entry
        doubts += 1
    return doubts


@step
def _measure(trail: _Trail, doubts: int, queries: Located, row: int, points: Located) -> None:
    """Settle the visits in doubt by their whole vectors."""
    floats, fetched = min(points.dimension, _PREFETCHED_FLOATS), 0
    for number in range(doubts):
        prefetch_row(points.address, trail.visits[trail.doubts[number]])
        prefetch_row(points.scale, trail.visits[trail.doubts[number]])
    for number in range(doubts):
        while fetched <= min(number + _VECTORS_AHEAD, doubts - 1):
            prefetch(points.address[trail.visits[trail.doubts[fetched]]], floats)
            fetched += 1
        entry = trail.doubts[number]
        distance = quick_distance(queries, row, points, trail.visits[entry])
        trail.distance[entry] = trail.least[entry] = distance


@bare_kernel
def _walk(
    queries: Located,
    own: Slots,
    seeds: Slots,
    points: Located,
    sketches: Sketches,
    links: LinkArrays,
    followers: Followers,
    probe: Probe,
    trail: _Trail,
    lists: Lists,
    offers: Offers,
) -> int:
    seen, visits, distances, least, _, best, nearness, expanded = trail
    slack, count = _NEARLY_AS_CLOSE if points.cosine else _NEARLY_AS_CLOSE**0.5, 0
    for row in range(len(own)):
        if len(probe.whole):
            aim(probe, queries, row, sketches)
        for place in range(_BEAM):
            nearness[place] = np.inf
        first = scored = queued = _visit(seen, visits, np.int64(0), own[row])
        for seed in seeds[row]:
            queued = _visit(seen, visits, queued, seed)

        held = 0
        while True:
            doubts = _estimate(trail, scored, queued, probe, sketches, points.cosine)
            _measure(trail, doubts, queries, row, points)
            for entry in range(scored, queued):
                slot, distance = visits[entry], distances[entry]
                prefetch_row(links.reach, slot)
                wanted = max(nearness[_ALWAYS_EXPANDED - 1], slack * nearness[0])
                if distance < min(wanted, nearness[_BEAM - 1]):
                    place, held = min(held, _BEAM - 1), min(held + 1, _BEAM)
                    while place > 0 and nearness[place - 1] > distance:
                        best[place], nearness[place] = best[place - 1], nearness[place - 1]
                        expanded[place] = expanded[place - 1]
                        place -= 1
                    best[place], nearness[place], expanded[place] = slot, distance, False
                    prefetch_row(links.neighbors, slot)
                    prefetch_row(followers.start, slot)
                    prefetch_row(followers.used, slot)
            scored, place = queued, 0
            while place < held and expanded[place]:
                place += 1
            if place == held or queued >= _MAX_VISITS:
                break
            if place >= _ALWAYS_EXPANDED and nearness[place] > slack * nearness[0]:
                break
            slot, expanded[place] = best[place], True
            for later in range(place + 1, min(place + 3, held)):
                prefetch_row(followers.pool, followers.start[best[later]])
            for neighbor in links.neighbors[slot]:
                queued = _visit(seen, visits, queued, neighbor)
            for entry in range(min(followers.used[slot], _MAX_FOLLOWERS)):
                queued = _visit(seen, visits, queued, followers.pool[followers.start[slot] + entry])

        doubts = 0
        for entry in range(first, queued):
            if least[entry] <= max(nearness[LIST_LENGTH - 1], links.reach[visits[entry]]):
                trail.doubts[doubts] = entry
                doubts += 1
        _measure(trail, doubts, queries, row, points)

        offer_limit, found, gaps = count + _MAX_OFFERS, lists.neighbors[row], lists.distances[row]
        for entry in trail.doubts[:doubts]:
            slot, distance, place = visits[entry], distances[entry], LIST_LENGTH - 1
            if distance < links.reach[slot] and count < offer_limit:
                offers.queries[count], offers.targets[count] = row, slot
                offers.distances[count] = distance
                count += 1
            if distance < gaps[place]:
                while place > 0 and gaps[place - 1] > distance:
                    found[place], gaps[place] = found[place - 1], gaps[place - 1]
                    place -= 1
                found[place], gaps[place] = slot, distance
        for entry in range(queued):
            seen[(visits[entry] & (_SEEN_BITS - 1)) >> 3] = 0
    return count
