"""Keep times that lie in the future from moving the engine's clock.

The engine takes a long run of late times for a jump of the stream. A service also knows when each
message was sent, so it can tell a wrong clock from a jump for much longer.
"""

import math
import time

from stream_cluster import Engine
from stream_cluster.connectors.service.admission import REMOVAL, StreamBatch

_SKEW_SECONDS = 300.0  # Between the clocks of sound machines.
_STREAM_ROWS = 1000  # So many in a row are the stream itself, perhaps in another time zone.
_REMEMBERED_ROWS = 100  # The engine judges by fewer recent rows than this.


class FutureTimes:
    def __init__(self) -> None:
        self._in_a_row = 0
        self._rows_since = _REMEMBERED_ROWS

    def clock_limit(self, batch: StreamBatch, engine: Engine) -> float | None:
        max_age = engine.get_params()["max_age"]
        if max_age is None or batch.timestamps is None:
            return None
        newest, now = engine.internal.clock or -math.inf, time.time()
        held = self._rows_since < _REMEMBERED_ROWS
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
