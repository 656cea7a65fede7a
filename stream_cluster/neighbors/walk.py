"""Climb the neighbour graph from the index's candidates, then rescore the best points in full.

Links are followed both ways, because a lonely point is in nobody's list. Every point met is also
offered the query, if that is near enough to enter its list.
"""

import threading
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

_EXPANDED_AT_ONCE = 4  # So that their waits for memory overlap.
_MAX_FOLLOWERS = 48  # Of one hub.
_MAX_VISITS = 2048
_MAX_OFFERS = 128  # Per query.
_SEEN_BITS = 1 << 19  # In a larger window slots share bits, and under one in 1,000 is passed over.
_COARSEST = 0.06  # A sketch whose margin is a larger share of the distance cannot steer.
_NOBODY = 0x7F80_0000_0000_0001  # In the beam: infinitely far, and expanded.
_PREFETCHED_FLOATS = 384
_SKETCHES_AHEAD = 16
_VECTORS_AHEAD = 4


class _Trail(NamedTuple):
    """One query's progress."""

    seen: Array  # A bit per slot.
    visits: Slots
    distance: Floats  # Per visit.
    least: Floats  # What the distance is at least; equal to it once it has been measured.
    doubts: Slots  # The visits to measure next.
    beam: Array  # Nearest first: a distance's bits, a slot, and a bit for "expanded" in one int64.

    @classmethod
    def blank(cls) -> "_Trail":
        length = _MAX_VISITS + _EXPANDED_AT_ONCE * (LIST_LENGTH + _MAX_FOLLOWERS)
        a, b = np.empty((2, length), np.int32), np.empty((2, length), np.float32)
        seen, beam = np.zeros(_SEEN_BITS // 8, np.uint8), np.empty(_BEAM, np.int64)
        return cls(seen, a[0], b[0], b[1], a[1], beam)


_scratch = threading.local()  # A walk leaves its trail blank, so each thread needs only one.


def walk(
    queries: Located,
    own: Slots,
    seeds: Slots,
    points: Located,
    sketches: Sketches,
    links: Links,
    lists: Lists,
    first_row: int = 0,
) -> Offers:
    """Fill `lists`, which start empty. No query finds its `own` slot; seeds of -1 are skipped.

    The offers count the queries from `first_row`.
    """
    offers = Offers.room_for(len(own) * _MAX_OFFERS)
    terrain = points, sketches, links.arrays, links.followers
    if not hasattr(_scratch, "trail"):
        _scratch.trail = _Trail.blank()
    scratch = sketches.new_probe(), _scratch.trail
    return offers.first(_walk(queries, own, seeds, *terrain, *scratch, lists, offers), first_row)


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
def _nearness(entry: int) -> float:
    return float(np.int32(entry >> 32).view(np.float32))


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
        prefetch(points.address[trail.visits[trail.doubts[number]]], 1)  # Looks its page up.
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
    seen, visits, distances, least, chosen, beam = trail
    slack, count = _NEARLY_AS_CLOSE if points.cosine else _NEARLY_AS_CLOSE**0.5, 0
    for row in range(len(own)):
        if len(probe.whole):
            aim(probe, queries, row, sketches)
        for place in range(_BEAM):
            beam[place] = _NOBODY
        first = scored = queued = _visit(seen, visits, np.int64(0), own[row])
        for seed in seeds[row]:
            queued = _visit(seen, visits, queued, seed)

        held, wanted, limit = 0, np.inf, np.inf
        while True:
            doubts = _estimate(trail, scored, queued, probe, sketches, points.cosine)
            _measure(trail, doubts, queries, row, points)
            for entry in range(scored, queued):
                slot = visits[entry]
                prefetch_row(links.reach, slot)
                if distances[entry] < limit:
                    key = np.int64(np.float32(distances[entry]).view(np.int32)) << 32 | slot << 1
                    place, held = min(held, _BEAM - 1), min(held + 1, _BEAM)
                    while place > 0 and beam[np.uint64(place - 1)] > key:
                        beam[np.uint64(place)] = beam[np.uint64(place - 1)]
                        place -= 1
                    beam[place] = key
                    wanted = max(_nearness(beam[_ALWAYS_EXPANDED - 1]), slack * _nearness(beam[0]))
                    limit = min(wanted, _nearness(beam[_BEAM - 1]))
                    prefetch_row(links.neighbors, slot)
                    prefetch_row(points.address, slot)
                    prefetch_row(followers.start, slot)
                    prefetch_row(followers.used, slot)
            scored, count_chosen = queued, 0
            for place in range(held if queued < _MAX_VISITS else 0):
                if count_chosen == _EXPANDED_AT_ONCE or _nearness(beam[place]) > wanted:
                    break
                if not beam[place] & 1:
                    chosen[count_chosen] = slot = (beam[place] & 0xFFFF_FFFF) >> 1
                    beam[place] |= 1
                    count_chosen += 1
                    prefetch_row(followers.pool, followers.start[slot])
                    prefetch_row(followers.pool, followers.start[slot] + LIST_LENGTH)
            if count_chosen == 0:
                break
            for number in range(count_chosen):
                for place in range(LIST_LENGTH):
                    queued = _visit(seen, visits, queued, links.neighbors[chosen[number], place])
            for number in range(count_chosen):
                start = followers.start[chosen[number]]
                for entry in range(min(followers.used[chosen[number]], _MAX_FOLLOWERS)):
                    queued = _visit(seen, visits, queued, followers.pool[np.uint64(start + entry)])

        doubts = 0
        for entry in range(first, queued):
            if least[entry] <= max(_nearness(beam[LIST_LENGTH - 1]), links.reach[visits[entry]]):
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
