import pytest

from stream_cluster import sharding
from tests.sharding.in_process import InProcessActors


@pytest.fixture
def crews(monkeypatch):
    """Engines get their shards in this process; the list holds each engine's in turn."""
    started = []

    def start(*arguments, **named):
        started.append(InProcessActors(*arguments, **named))
        return started[-1]

    monkeypatch.setattr(sharding, "RayActors", start)
    return started
