"""A replica's way into the election: beside one that works, it rehearses first.

Else it could be handed the work while it compiles. One that is alone joins at once.
"""

from functools import partial

from stream_cluster.compute.background import Background
from stream_cluster.connectors.kafka.election import Election
from stream_cluster.connectors.kafka.replica import Replica
from stream_cluster.connectors.service.rehearsal import rehearse


class Candidacy:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._election: Election | None = None
        if not (self.is_warm or replica.settings.new_generation) and replica.group.has_members():
            self.warm_up()

    @property
    def is_warm(self) -> bool:
        """Whether it has rehearsed, or need not."""
        return self._replica.has_rehearsed or self._replica.settings.stop_at_end

    def warm_up(self) -> None:
        """Stay out of the group until the rehearsal ends. The caller may follow, or stop."""
        replica = self._replica
        if not self.is_warm and replica.rehearsal is None:
            self.close()
            work = partial(rehearse, replica.settings.engine)
            replica.rehearsal = Background(work, "stream-cluster-rehearsal")

    def won(self) -> Election | None:
        """The election, once this replica has won it."""
        replica, settings = self._replica, self._replica.settings
        if replica.rehearsal is not None:
            if not replica.rehearsal.is_done:
                return None
            replica.rehearsal.result()
            replica.rehearsal, replica.has_rehearsed = None, True
        if self._election is None:
            self._election = Election(replica.clients, settings.name, settings.topics.journal)
        return self._election if self._election.won() else None

    def close(self) -> None:
        if self._election is not None:
            self._election.close()
        self._election = None
