"""Keep times that lie in the future from moving the engine's clock.

The engine takes a long run of late times for a jump of the stream. A service also knows when each
message was sent, so it can tell a wrong clock from a jump for much longer.
"""

import math
import time

from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.admission import REMOVAL, SpaceBatch, StreamBatch
from stream_cluster.engine.spaces.engines import Engines

_SKEW_SECONDS = 300.0  # Between the clocks of sound machines.
_STREAM_ROWS = 1000  # So many in a row are the stream itself, perhaps in another time zone.
_REMEMBERED_ROWS = 100  # The engine judges by fewer recent rows than this.


class FutureTimes:
    def __init__(self) -> None:
        self._watches: dict[SpaceName, _Watch] = {}

    def limit_clocks(self, batch: StreamBatch, engines: Engines) -> None:
        if not batch.spaces or (max_age := engines.get_params()["max_age"]) is None:
            return
        for space, part in batch.spaces.items():
            watch = self._watches.pop(space, None) or _Watch()
            part.clock = watch.clock_limit(part, engines.facts(space).clock, max_age)
            if watch.is_wary and not part.drop:
                self._watches[space] = watch


class _Watch:
    def __init__(self) -> None:
        self._in_a_row = 0
        self._rows_since = _REMEMBERED_ROWS

    @property
    def is_wary(self) -> bool:
        return self._rows_since < _REMEMBERED_ROWS

    def clock_limit(self, batch: SpaceBatch, clock: float | None, max_age: float) -> float | None:
        if batch.timestamps is None:
            return None
        newest, now = clock or -math.inf, time.time()
        held = self.is_wary
        for message, _, _, row in batch.accepted:
            if row == REMOVAL:
                continue
            seconds = float(batch.timestamps[row])
            future = seconds > min(message.sent, now) + _SKEW_SECONDS
            if future and seconds > newest + max_age / 4 > -math.inf:
                self._in_a_row, self._rows_since, held = self._in_a_row + 1, 0, True
            else:
                newest = max(newest, seconds)
                self._in_a_row, self._rows_since = 0, self._rows_since + 1
        return newest if held and self._in_a_row < _STREAM_ROWS else None
