"""Each point's neighbour list, and the reverse: who lists it.

Invariant: a list holds every point it was offered that is nearer than its *horizon*, the least
distance at which it has ever turned one away. Past the horizon an entry is only a hint, so a list
whose head is not inside it has to be searched again.
"""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.compute.arrays import grown, spans
from stream_cluster.compute.kernels import bare_kernel, step
from stream_cluster.neighbors.distance import prefetch_row
from stream_cluster.neighbors.found import LIST_LENGTH, Lists, Offers

_LAST = LIST_LENGTH - 1
_SHORTEST = 8  # Shorter lists make a poor graph.
_REACH_PER_LOSS = 1.03  # A list that loses an entry takes offers from this much further.
_POOL_FULL = -1
_AHEAD = 8  # Offers, for which memory is asked before it is needed.


class Followers(NamedTuple):
    """A block of `pool` per point. A block that fills up moves to the pool's end."""

    pool: Slots
    start: Array  # int64, as the pool holds about 28 entries a point.
    used: Slots
    room: Slots
    end: Array  # One number: where the free part of the pool starts, or _POOL_FULL.


class LinkArrays(NamedTuple):
    neighbors: Slots
    distances: Floats
    reach: Floats  # Offers from this far or further are of no use.
    horizon: Floats


class Links:
    def __init__(self) -> None:
        none = np.empty(0, np.int32)
        self.arrays = LinkArrays(*Lists.empty(0), np.empty(0, np.float32), np.empty(0, np.float32))
        self.followers = Followers(none, np.empty(0, np.int64), none, none, np.zeros(1, np.int64))

    def reserve(self, capacity: int) -> None:
        fills = (-1, np.inf, np.inf, np.inf)
        self.arrays = LinkArrays(
            *(grown(array, capacity, fill) for array, fill in zip(self.arrays, fills, strict=True))
        )
        pool, *blocks, end = self.followers
        start, used, room = (grown(array, capacity, 0) for array in blocks)
        self.followers = Followers(pool, start, used, room, end)

    def adopt(self, slots: Slots, lists: Lists) -> None:
        """Replace these points' lists with the result of a search."""
        _adopt(self.arrays, self.followers, slots, lists)
        self._mend_followers()

    def offer(self, query_slots: Slots, offers: Offers) -> Slots:
        """Returns the points whose lists changed, some more than once."""
        changed = np.empty(len(offers.targets), np.int32)
        count = _offer(self.arrays, self.followers, query_slots, offers, changed)
        self._mend_followers()
        return changed[:count]

    def followers_of(self, slots: Slots) -> Slots:
        counts = self.followers.used[slots]
        shifts = np.repeat(self.followers.start[slots] - (np.cumsum(counts) - counts), counts)
        return np.asarray(self.followers.pool[shifts + np.arange(len(shifts))])

    def unlink(self, slots: Slots) -> Slots:
        """Take points out of every list. Returns whose lists changed, dropped points included."""
        changed = np.empty(self.followers.used[slots].sum(), np.int32)
        return changed[: _unlink(self.arrays, self.followers, slots, changed)]

    def doubtful(self, slots: Slots, window_size: int) -> Slots:
        """Those whose list is too short, or can no longer vouch for its head."""
        if window_size < 2:
            return slots[:0]
        neighbors, distances, _, horizon = self.arrays
        found, shortest = np.empty(len(slots), np.int32), min(_SHORTEST, window_size - 1)
        return found[: _pick_doubtful(neighbors, distances, horizon, slots, shortest, found)]

    def restore(self, stored: LinkArrays) -> None:
        for array, values in zip(self.arrays, stored, strict=True):
            array[: len(values)] = values
        self.followers.end[0] = _POOL_FULL
        self._mend_followers()

    def _mend_followers(self) -> None:
        """Keep room at the pool's end. Packing early is far cheaper than an overflow."""
        pool, start, _, room, end = self.followers
        if end[0] == _POOL_FULL:
            self._rebuild_followers()
        elif len(pool) - end[0] < len(pool) // 16:
            _pack(self.followers, np.argsort(start).astype(np.int32))
            self.followers = self.followers._replace(pool=grown(pool, _pool_size(room), 0))

    def _rebuild_followers(self) -> None:
        neighbors = self.arrays.neighbors
        _, start, used, room, end = self.followers
        self.followers = self.followers._replace(pool=used[:0])  # Frees it before the next.
        room[:] = 0
        for span in spans(len(neighbors), 1 << 17):
            room += np.bincount(neighbors[span].ravel() + 1, minlength=len(room) + 1)[1:]
        room += (room + 7) // 4
        start[:], used[:], end[0] = np.cumsum(room) - room, 0, room.sum()
        self.followers = Followers(np.empty(_pool_size(room), np.int32), start, used, room, end)
        _follow_all(self.arrays, self.followers)


def _pool_size(room: Slots) -> int:
    return int(room.sum()) + LIST_LENGTH * (len(room) // 2 + min(len(room) // 2, 4096))


@bare_kernel
def _pick_doubtful(
    neighbors: Slots, distances: Floats, horizon: Floats, slots: Slots, shortest: int, found: Slots
) -> int:
    count = 0
    for slot in slots:
        found[count] = slot
        count += (neighbors[slot, shortest - 1] < 0) | (distances[slot, 0] >= horizon[slot])
    return count


@bare_kernel
def _pack(followers: Followers, by_start: Slots) -> None:
    """Slide the blocks down over those that moved, and trim them."""
    pool, start, used, room, end = followers
    end[0] = 0
    for slot in by_start:
        for entry in range(used[slot]):
            pool[end[0] + entry] = pool[start[slot] + entry]
        start[slot], room[slot] = end[0], min(room[slot], used[slot] + (used[slot] + 7) // 4)
        end[0] += room[slot]


@step
def _follow(followers: Followers, leader: int, follower: np.int32) -> None:
    pool, start, used, room, end = followers
    if used[leader] == room[leader]:
        wider = max(LIST_LENGTH, room[leader] + room[leader] // 2)
        if end[0] == _POOL_FULL or end[0] + wider > len(pool):
            end[0] = _POOL_FULL
            return
        for entry in range(used[leader]):
            pool[end[0] + entry] = pool[start[leader] + entry]
        start[leader], room[leader] = end[0], wider
        end[0] += wider
    pool[start[leader] + used[leader]] = follower
    used[leader] += 1


@step
def _unfollow(followers: Followers, leader: int, follower: int) -> None:
    last = followers.start[leader] + followers.used[leader] - 1
    for entry in range(followers.start[leader], last + 1):
        if followers.pool[entry] == follower:
            followers.pool[entry] = followers.pool[last]
            followers.used[leader] -= 1
            return


@step
def _clear(links: LinkArrays, followers: Followers, slot: int) -> None:
    for leader in links.neighbors[slot]:
        prefetch_row(followers.pool, followers.start[leader])
    for place in range(LIST_LENGTH):
        if links.neighbors[slot, place] >= 0:
            _unfollow(followers, links.neighbors[slot, place], slot)
        links.neighbors[slot, place], links.distances[slot, place] = -1, np.inf


@bare_kernel
def _follow_all(links: LinkArrays, followers: Followers) -> None:
    for slot in range(len(links.neighbors)):
        for place in range(LIST_LENGTH):
            if links.neighbors[slot, place] >= 0:
                _follow(followers, links.neighbors[slot, place], np.int32(slot))


@bare_kernel
def _adopt(links: LinkArrays, followers: Followers, slots: Slots, lists: Lists) -> None:
    for row in range(len(slots)):
        slot = slots[row]
        for leader in lists.neighbors[min(row + 1, len(slots) - 1)]:
            prefetch_row(followers.pool, followers.start[leader] + followers.used[leader])
            prefetch_row(followers.room, leader)
        _clear(links, followers, slot)
        for place in range(LIST_LENGTH):
            links.neighbors[slot, place] = lists.neighbors[row, place]
            links.distances[slot, place] = lists.distances[row, place]
            if lists.neighbors[row, place] >= 0:
                _follow(followers, lists.neighbors[row, place], slot)
        links.reach[slot] = links.horizon[slot] = lists.distances[row, _LAST]


@bare_kernel
def _offer(
    links: LinkArrays, followers: Followers, query_slots: Slots, offers: Offers, changed: Slots
) -> int:
    neighbors, distances, reach, horizon = links
    count = 0
    for number in range(len(offers.targets)):
        ahead = offers.targets[min(number + 2 * _AHEAD, len(offers.targets) - 1)]
        prefetch_row(neighbors, ahead)
        prefetch_row(distances, ahead)
        prefetch_row(horizon, ahead)
        ahead = neighbors[offers.targets[min(number + _AHEAD, len(offers.targets) - 1)], _LAST]
        prefetch_row(followers.pool, followers.start[ahead])
        prefetch_row(followers.used, ahead)
        target, distance = offers.targets[number], offers.distances[number]
        if distance >= reach[target]:
            continue
        newcomer, listed = query_slots[offers.queries[number]], False
        for place in range(LIST_LENGTH):
            listed |= neighbors[target, place] == newcomer
        if listed:
            continue
        if neighbors[target, _LAST] >= 0:
            _unfollow(followers, neighbors[target, _LAST], target)
        place = _LAST
        while place > 0 and distances[target, place - 1] > distance:
            neighbors[target, place] = neighbors[target, place - 1]
            distances[target, place] = distances[target, place - 1]
            place -= 1
        neighbors[target, place], distances[target, place] = newcomer, distance
        _follow(followers, newcomer, target)
        if neighbors[target, _LAST] >= 0:
            reach[target] = distances[target, _LAST]
            horizon[target] = min(horizon[target], reach[target])
        changed[count] = target
        count += 1
    return count


@bare_kernel
def _unlink(links: LinkArrays, followers: Followers, slots: Slots, changed: Slots) -> int:
    neighbors, distances, reach, _ = links
    count = 0
    for slot in slots:
        for entry in range(followers.used[slot]):
            prefetch_row(neighbors, followers.pool[followers.start[slot] + entry])
            prefetch_row(distances, followers.pool[followers.start[slot] + entry])
        _clear(links, followers, slot)
        for entry in range(followers.used[slot]):
            follower, kept = followers.pool[followers.start[slot] + entry], 0
            for place in range(LIST_LENGTH):
                if neighbors[follower, place] != slot:
                    neighbors[follower, kept] = neighbors[follower, place]
                    distances[follower, kept] = distances[follower, place]
                    kept += 1
            neighbors[follower, _LAST], distances[follower, _LAST] = -1, np.inf
            reach[follower] *= _REACH_PER_LOSS
            changed[count] = follower
            count += 1
        followers.used[slot] = 0
    return count
