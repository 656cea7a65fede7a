"""Merge the lanes of an input by event time. A *lane* is a sequence whose own order must be kept.

Nothing is passed on while a lane that has more to read might hold something earlier.
"""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from itertools import islice

from stream_cluster.connectors.service.screening import Message

# A lane's time is the earliest of this many messages, so that a few which are dated far ahead
# do not hold up all those behind them.
_LOOK_AHEAD = 8
_READ_AHEAD_BYTES = 512 << 10  # Lanes are topped up together, not each as it runs dry.


class TimeOrder:
    def __init__(self) -> None:
        self._messages: defaultdict[int, deque[Message]] = defaultdict(deque)
        self._times: defaultdict[int, deque[float]] = defaultdict(deque)

    def __len__(self) -> int:
        return sum(map(len, self._times.values()))

    def add(self, lane: int, message: Message) -> None:
        times = self._times[lane]
        own = message.items[0].time if message.items else None
        times.append(own if own is not None else times[-1] if times else -math.inf)
        self._messages[lane].append(message)

    def put_back(self, lane: int, message: Message) -> None:
        own = message.items[0].time if message.items else None
        self._times[lane].appendleft(-math.inf if own is None else own)
        self._messages[lane].appendleft(message)

    def needs_more(self, lane: int) -> bool:
        return len(self._times[lane]) < _LOOK_AHEAD

    def has_room(self, lane: int) -> bool:
        held = self._messages[lane]
        return self.needs_more(lane) or sum(message.size for message in held) < _READ_AHEAD_BYTES

    def heads(self) -> list[Message]:
        return [messages[0] for messages in self._messages.values() if messages]

    def take(
        self, unfinished: Collection[int], stops_at: Callable[[Message], bool] | None = None
    ) -> Iterator[Message]:
        """Messages in order, until one of the `unfinished` lanes must be read further."""
        if any(map(self.needs_more, unfinished)):
            return
        heap = sorted((self._time(lane), lane) for lane, times in self._times.items() if times)
        while heap:
            _, lane = heapq.heappop(heap)
            if stops_at is not None and stops_at(self._messages[lane][0]):
                continue
            self._times[lane].popleft()
            yield self._messages[lane].popleft()
            if lane in unfinished and self.needs_more(lane):
                return
            if self._times[lane]:
                heapq.heappush(heap, (self._time(lane), lane))

    def _time(self, lane: int) -> float:
        return min(islice(self._times[lane], _LOOK_AHEAD))
