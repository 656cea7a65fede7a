"""With spaces, each has its own shape, and no message waits: one tenant must not stop the rest.

An item of another shape than its space's is dead-lettered, however many come. A tenant's few items
cannot be told from trial messages, so only a drop makes way for another shape.
"""

from collections import Counter, defaultdict

from stream_cluster.base.space_names import SpaceName
from stream_cluster.connectors.service.screening import Message
from stream_cluster.connectors.service.settings import ServiceSettings
from stream_cluster.connectors.service.shape import VOTERS, Shape, with_model
from stream_cluster.connectors.service.state import ServiceState


def shapes_of(
    messages: list[Message], state: ServiceState, settings: ServiceSettings
) -> dict[SpaceName, Shape]:
    """For each space of these messages, its own shape, or else the usual one of its first items."""
    shapes = {}
    for space, voters in _voters(messages, state).items():
        facts, model = state.engines.facts(space), state.model(space) or settings.model
        if facts.dimension is not None and facts.id_kind is not None:
            shapes[space] = with_model(Shape(facts.dimension, facts.id_kind, model), voters)
        elif voters:
            usual, _ = Counter(voters).most_common(1)[0]
            shapes[space] = with_model(usual._replace(model=usual.model or model), voters)
    return shapes


def _voters(messages: list[Message], state: ServiceState) -> dict[SpaceName, list[Shape]]:
    voters: defaultdict[SpaceName, list[Shape]] = defaultdict(list)
    for message in messages:
        for item in message.items:
            found = voters[item.space]
            if item.action == "upsert" and len(found) < VOTERS:
                found.append(Shape.of(item, state.engines.facts(item.space).id_kind))
    return voters
