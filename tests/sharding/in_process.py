"""Real shards without Ray, so that most tests are quick and run anywhere."""

from stream_cluster import ShardLostError
from stream_cluster.sharding.shard import Shard


class InProcessActors:
    def __init__(self, count, address, *settings, kind=Shard):
        self.count = count
        self.new = lambda: kind(*settings)
        self.shards = [self.new() for _ in range(count)]
        self.killed = set()

    def send(self, shard, message):
        return None if shard in self.killed else self.shards[shard].run(message)

    def wait(self, handles):
        if None in handles:
            raise ShardLostError("A shard was lost.")
        return list(handles)

    def replace(self, shard):
        self.shards[shard] = self.new()
        self.killed.discard(shard)

    def stop(self):
        self.shards = []
