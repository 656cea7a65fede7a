"""Tests on a real Ray cluster of several nodes. test_on_ray.py runs them in isolation."""

import ipaddress
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from stream_cluster import Engine, ShardLostError, Spaces
from tests import broker as kafka
from tests.engine.oracles import recall
from tests.service.harness import Pipeline, Process, assert_whole, upsert, upserts, wait_for
from tests.service.replicas import Replica
from tests.service.test_spaces import correct, published, stored
from tests.sharding.isolation import add_node, insist_on_isolation, local_cluster
from tests.sharding.streams import assert_same_window, feed, sizes, space_of, topics
from tests.spaces.streams import Follower, tenant_batches
from tests.support import require


@pytest.fixture(scope="module", autouse=True)
def isolated():
    insist_on_isolation()


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(0, 1, 1) as started:
        yield started


def actors(engine):
    return [psutil.Process(status.process) for status in space_of(engine).crew.statuses()]


def running_actors():
    """Ours alone: the namespace hides every other process."""
    everyone = psutil.process_iter(["cmdline"])
    titles = ("ray::Shard", "ray::SpaceActor")
    return [each for each in everyone if "".join(each.info["cmdline"] or []).startswith(titles)]


def wait_until_no_actor_runs():
    wait_for(lambda: not running_actors(), "the actors to end")


def test_exact_search_gives_the_embedded_levels_on_1_2_and_4_shards(cluster):
    X = topics(range(12), 200)
    X[::7] = X[3::7]  # Copies.

    def stream(**place):
        with Engine(index="exact", window=1500, n_jobs=1, **place) as engine:
            feed(engine, X, 300).remove(range(1000, 2000, 3))
            return engine.snapshot()

    expected = stream()
    assert expected.levels.shape[1] >= 2
    for shards in (1, 2, 4):
        assert_same_window(stream(shards=shards, ray_address=cluster.address), expected)


def test_shards_spread_over_the_nodes_and_end_with_the_engine(cluster):
    X = topics(range(20), 300, dimension=128)  # Large enough to travel through the object store.
    with Engine(shards=4, ray_address=cluster.address, index="hnsw", window=4000) as engine:
        feed(engine, X, 1000)
        assert len({actor.ppid() for actor in actors(engine)}) == 2
        assert sizes(engine).sum() == 4000 and sizes(engine).max() <= 0.35 * 4000
        assert recall(engine.snapshot()) >= 0.97
        assert len(running_actors()) >= 4
        assert_only_loopback_listens()
    wait_until_no_actor_runs()


def assert_only_loopback_listens():
    hosts = {each.laddr.ip for each in psutil.net_connections() if each.status == "LISTEN"}
    addresses = [ipaddress.ip_address(host.removeprefix("::ffff:")) for host in hosts]
    assert addresses and all(address.is_loopback for address in addresses), hosts


def test_an_actor_killed_under_kafka_loses_and_doubles_nothing(cluster, tmp_path):
    require(kafka.available(), "needs Java 17 and Maven")
    X, state = topics(range(10), 400), tmp_path / "state"
    wait_until_no_actor_runs()
    with kafka.Broker() as broker:
        pipeline = Pipeline(broker, partitions=2)
        flags = pipeline.flags(
            *("--state-dir", state, "--window", 1500, "--index", "hnsw", "--publish-expired"),
            *("--batch-size", 100, "--checkpoint-items", 1000),
            *("--shards", 2, "--ray-address", cluster.address),
        )
        places = pipeline.send(upserts(X[:1700]))
        with Process(flags, tmp_path) as service:
            service.wait_for_log("Ready")
            pipeline.wait_for_answers(1700)
            victim, _ = running_actors()
            # Held still, the actor is sure to die with a batch under way and more input waiting.
            victim.suspend()
            places += pipeline.send(upserts(X[1700:3000], 1700))
            victim.kill()
            service.wait_for_log("A shard was lost")
            places += pipeline.send(upserts(X[3000:], 3000))
            pipeline.wait_for_answers(len(X))
            assert len(running_actors()) == 2
            assert service.terminate() == 0, service.log
        assert_whole(pipeline, places, state)
    assert np.array_equal(
        (snapshot := Engine.load(state).snapshot()).vectors, X[snapshot.ids.astype(int)]
    )


@contextmanager
def replica_pair(pipeline, folder, *flags):
    """The one that works, its actors, and a standby."""
    with Replica(pipeline, folder, *flags) as first:
        first.process.wait_for_log("Ready")
        own = running_actors()
        with Replica(pipeline, folder, *flags) as second:
            second.process.wait_for_log("Standing by")
            yield first, own, second


def test_spaces_on_actors_under_kafka_survive_lost_actors_and_a_takeover(cluster, tmp_path):
    require(kafka.available(), "needs Java 17 and Maven")
    X = topics(range(10), 120)
    messages = [upsert(n // 6, x, tenant=f"t{n % 6}") for n, x in enumerate(X)]
    wait_until_no_actor_runs()
    with kafka.Broker() as broker:
        pipeline = Pipeline(broker, partitions=2)
        flags = ("--space-field", "tenant", "--window", 120, "--publish-expired", "--n-jobs", 2)
        flags += ("--batch-size", 100, "--shards", 2, "--ray-address", cluster.address)
        places = pipeline.send(messages[:300])
        with replica_pair(pipeline, tmp_path, *flags) as (first, own, second):
            pipeline.wait_for_answers(300)
            victims = [own[0], next(actor for actor in running_actors() if actor not in own)]
            for victim in victims:
                victim.suspend()
            places += pipeline.send(messages[300:700])
            for victim in victims:
                victim.kill()
            for replica in (first, second):
                replica.process.wait_for_log("Rebuilding its spaces")
            correct(pipeline, {"op": "drop", "space": "t0"})
            places += pipeline.send(messages[700:900])
            assert first.process.terminate() == 0, first.process.log
            places += pipeline.send(messages[900:])
            pipeline.wait_for_answers(len(X))
            assert second.process.terminate() == 0, second.process.log
        pipeline.assert_each_answered_once(places)
        labels = published(pipeline)
    assert labels == stored(second.state)
    assert set(labels["t0"]) == set(range(117, 200))


def test_whole_spaces_survive_killed_actors(cluster, tmp_path):
    wait_until_no_actor_runs()
    follower = Follower()
    with Spaces(shards=2, ray_address=cluster.address, window=100, n_jobs=1) as spaces:
        for number, batch in enumerate(tenant_batches(tuple("abcdef"), batches=8)):
            if number in (3, 6):
                victim = running_actors()[0]
                victim.suspend()  # So that it dies with the batch under way.
                threading.Timer(0.5, victim.kill).start()
            follower.follow(batch, spaces.ingest(**batch))
        assert len(running_actors()) == 2
        follower.assert_matches(spaces)
        spaces.save(tmp_path / "saved")
    follower.assert_matches(Spaces.load(tmp_path / "saved"))
    wait_until_no_actor_runs()


def test_a_lost_node_is_reported_and_the_checkpoint_loads_on_the_rest(cluster, tmp_path):
    X, node = topics(range(10), 200), add_node(cluster, 1)
    raylet = node.all_processes["raylet"][0].process.pid
    engine = feed(Engine(shards=3, ray_address=cluster.address), X[:1000])
    engine.save(tmp_path / "checkpoint")
    victims = [actor for actor in actors(engine) if actor.ppid() == raylet]
    assert victims
    cluster.remove_node(node, allow_graceful=False)
    wait_for(lambda: not set(victims) & set(running_actors()), "the node's actors to end")
    with pytest.raises(ShardLostError, match="Load a checkpoint"):
        feed(engine, X[1000:])
    with Engine.load(tmp_path / "checkpoint", shards=2, ray_address=cluster.address) as loaded:
        assert np.array_equal(feed(loaded, X[1000:]).snapshot().vectors, X)


WITHOUT_A_CLUSTER = """
import os, signal, sys, numpy as np
from stream_cluster import Engine, StreamClusterError

engine, before = Engine(shards=1, ray_address=sys.argv[1]), dict(os.environ)
try:
    engine.ingest(np.eye(8))
except StreamClusterError as error:
    print(error)
print(len(engine.set_params(ray_address=None).ingest(np.eye(8)).labels), "labels")
print("kept", signal.getsignal(signal.SIGTERM), os.environ["HOME"] == before["HOME"])
"""


def test_a_wrong_address_changes_nothing_and_no_address_starts_a_local_ray():
    closed = f"127.0.0.1:{kafka.free_ports(1)[0]}"
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_A_CLUSTER, closed], text=True)
    assert f"Cannot join the Ray cluster at {closed!r}" in printed
    assert "8 labels" in printed and f"kept {signal.SIG_DFL} True" in printed
