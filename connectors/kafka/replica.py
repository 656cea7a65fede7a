"""What one process keeps for its whole life, whichever role it has."""

import threading
from dataclasses import dataclass

from stream_cluster.compute.background import Background
from stream_cluster.connectors.decoding import MessageDecoder
from stream_cluster.connectors.decoding.embedding import Embedder
from stream_cluster.connectors.kafka.claims import Group
from stream_cluster.connectors.kafka.clients import Clients
from stream_cluster.connectors.kafka.helper import Helper
from stream_cluster.connectors.kafka.settings import KafkaSettings
from stream_cluster.connectors.service.committed import Committed
from stream_cluster.connectors.service.monitor import Monitor
from stream_cluster.state.folder import StateFolder


@dataclass(slots=True)
class Replica:
    settings: KafkaSettings
    clients: Clients
    decoder: MessageDecoder
    embedder: Embedder | None
    folder: StateFolder | None
    monitor: Monitor
    committed: Committed
    stop: threading.Event
    reading: Helper
    sending: Helper
    has_joined: bool = False  # From then on, a broker that is away is waited for.
    has_rehearsed: bool = False
    rehearsal: Background[None] | None = None  # While it runs.

    @property
    def group(self) -> Group:
        return Group(self.clients, self.settings.name, self.settings.topics.input)
