"""A window whose vectors and indexes are spread over Ray actors."""

from stream_cluster.base.types import Metric
from stream_cluster.neighbors.links import Links
from stream_cluster.sharding.actors import RayActors
from stream_cluster.sharding.space import ShardedSpace

__all__ = ["RayActors", "sharded_space"]


def sharded_space(
    shards: int,
    address: str | None,
    dimension: int,
    metric: Metric,
    index: str,
    links: Links,
    seed: int,
) -> ShardedSpace:
    actors = RayActors(shards, address, dimension, metric, index, seed)
    return ShardedSpace(actors, dimension, metric, index, links, seed)
