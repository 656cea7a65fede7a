"""Messages that were read and not yet answered: which of them make the next batch."""

import logging
import time

from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.screening import Message
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.shape import FEW, VOTERS, Shape, ShapeRule
from stream_cluster.connectors.service.space_shapes import shapes_of
from stream_cluster.connectors.service.state import ServiceState

_BATCH_BYTES = 16 << 20
# How far to read on, to learn whether messages of another shape are strays.
_LOOK_AHEAD_MESSAGES = 10_000
_LOOK_AHEAD_BYTES = 64 << 20
_QUIET_SECONDS = 5.0

_log = logging.getLogger(__name__)


class NewShapeError(Exception):
    """The window must be dropped before the next batch is taken."""


class Intake:
    def __init__(self, state: ServiceState, settings: ServiceSettings) -> None:
        self.waiting: list[Message] = []
        self.blockage: str | None = None  # Why nothing is taken until an operator acts.
        self._rule, self._batch_size = ShapeRule(state, settings), settings.batch_size
        self._state, self._settings = state, settings
        self._doubted_since: float | None = None
        self._decided = 0  # Messages at the front that are known to fit or to be strays.

    @property
    def in_doubt(self) -> bool:
        return self._doubted_since is not None

    def is_full(self, batches: int = 1) -> bool:
        count, size = batches * max(self._batch_size, VOTERS), _BATCH_BYTES
        if self.in_doubt:
            count, size = _LOOK_AHEAD_MESSAGES, _LOOK_AHEAD_BYTES
        return len(self.waiting) >= count or sum([each.size for each in self.waiting]) >= size

    def take(
        self, most: int, *, behind: bool, ended: bool
    ) -> tuple[list[Message], dict[SpaceName, Shape]]:
        """The next batch's messages and shapes. `behind`: more can be read. `ended`: none will."""
        if not self._settings.spaced:
            messages, shape = self._take_one_shape(most, behind, ended)
            return messages, {} if shape is None else {None: shape}
        messages = self._front(most)
        del self.waiting[: len(messages)]
        return messages, shapes_of(messages, self._state, self._settings)

    def _take_one_shape(
        self, most: int, behind: bool, ended: bool
    ) -> tuple[list[Message], Shape | None]:
        rule, waiting = self._rule, self.waiting
        if waiting and not rule.established and rule.conflicts():
            raise NewShapeError
        seen = waiting if self.in_doubt else waiting[: max(most, VOTERS)]
        tally = rule.tally([message.items for message in seen])
        decided = max(tally.decided, self._decided)
        if waiting and not decided:
            if self._doubted_since is None or (behind and not self.is_full()):
                self._doubted_since = self._doubted_since or time.monotonic()
                return [], tally.shape
            if rule.gives_way(tally):
                raise NewShapeError
            quiet = ended or time.monotonic() > self._doubted_since + _QUIET_SECONDS
            if not (quiet and rule.refuse_unfollowed(tally)):
                hopeless = (quiet and rule.established) or tally.others.total() > FEW
                if hopeless and self.blockage is None:
                    self.blockage = tally.advice()
                    _log.error("%s", self.blockage)
                return [], tally.shape
            decided = len(waiting)

        taken = self._front(min(decided, most))
        self.waiting, self._decided = waiting[len(taken) :], decided - len(taken)
        self._doubted_since = self.blockage = None
        return taken, tally.shape

    def _front(self, most: int) -> list[Message]:
        count = size = 0
        while count < min(most, len(self.waiting)) and size < _BATCH_BYTES:
            count, size = count + 1, size + self.waiting[count].size
        return self.waiting[:count]
