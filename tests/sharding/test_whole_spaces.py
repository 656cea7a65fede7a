"""Spaces on actors, against spaces in the process. on_ray.py repeats the gist on a real Ray."""

import numpy as np
import pytest

from stream_cluster import InputError, ShardLostError, Spaces
from stream_cluster.engine.spaces.engines import new_engines
from tests.spaces.streams import Follower, all_labels, tenant_batches, told
from tests.support import blob

TENANTS = tuple("abcdef")


def test_actors_share_the_spaces_and_give_the_same_updates(crews, tmp_path):
    placed, local = Spaces(shards=3, window=90, n_jobs=1), Spaces(window=90, n_jobs=1)
    for batch in tenant_batches(TENANTS):
        updates = [spaces.ingest(**batch) for spaces in (placed, local)]
        assert list(map(told, updates[0].values())) == list(map(told, updates[1].values()))
    assert [len(actor.census.facts) for actor in crews[0].shards] == [2, 2, 2]
    placed.save(tmp_path / "saved")
    for place in ({}, {"shards": 2}):
        assert all_labels(Spaces.load(tmp_path / "saved", **place)) == all_labels(local)


def test_a_space_on_an_actor_answers_as_an_engine(crews):
    spaces = Spaces(shards=2)
    labels = spaces.ingest(np.vstack([blob(0, 20), blob(1, 20)]), spaces="a")["a"].labels
    engine = spaces["a"]
    assert engine.predict(blob(1, 1, draw=1)) == labels[-1] >= 0
    assert engine.partial_fit(blob(0, 1, draw=1)) is engine
    assert (engine.n_items_seen_, engine.internal.dimension) == (41, 32)
    with pytest.raises(InputError, match="No item has the id 99"):
        engine.explain(99)
    assert len(spaces.drop("a").removed) == 41
    with pytest.raises(InputError, match="dropped"):
        engine.snapshot()


@pytest.mark.parametrize("seed", range(2))
def test_killed_actors_lose_and_double_nothing(crews, seed, tmp_path):
    spaces, follower, rng = Spaces(shards=2, window=60), Follower(), np.random.default_rng(seed)
    spaces.internal.record()
    actors, journal = crews[0], []
    send = actors.send

    def send_and_sometimes_die(actor, message):
        reply = send(actor, message)  # Its changes are made, and never told.
        return None if b"each" in message and dying.pop(actor, False) else reply

    actors.send, dying = send_and_sometimes_die, {}
    for number, batch in enumerate(tenant_batches(TENANTS, batches=24, rows=90, seed=seed)):
        if rng.random() < 0.2:
            dying[int(rng.integers(2))] = True
        if rng.random() < 0.1:
            actors.killed.add(int(rng.integers(2)))
        follower.follow(batch, spaces.ingest(**batch))
        if number == 12:
            spaces.drop("a")
            follower.forget("a")
        journal.append(spaces.internal.drain())
    actors.killed |= {0, 1}
    spaces.save(tmp_path / "saved")
    follower.assert_matches(Spaces.load(tmp_path / "saved"))

    standby = Spaces()
    standby.internal = new_engines(True, shards=2, window=60)
    for data in journal:
        standby.internal.replay(data)
    crews[-1].killed |= {0, 1}
    follower.assert_matches(standby)


def test_changed_settings_survive_a_killed_actor(crews):
    spaces = Spaces(shards=1)
    spaces.ingest(blob(0, 20), spaces=["a", "b"] * 10)
    spaces.set_params(window=8)
    spaces["b"].window = 5
    crews[0].killed.add(0)
    spaces.ingest(blob(1, 30), spaces=["a", "b", "c"] * 10)
    assert [len(labels) for labels in all_labels(spaces).values()] == [8, 5, 8]


def test_backups_follow_the_window_and_a_drop_erases_them(crews):
    spaces = Spaces(shards=1, window=50)
    for draw in range(30):
        spaces.ingest(blob(0, 50, dimension=256, draw=draw), spaces="a")
    backups = spaces.internal._host._backups
    assert sum(map(len, backups.entries("a"))) < 30 * 50 * 256 * 4 / 3
    spaces.drop("a")
    assert backups.entries("a") == []


def test_a_call_that_kills_every_new_actor_ends_in_an_error(crews):
    spaces = Spaces(shards=1)
    crews[0].send = lambda *_: None
    for _ in range(2):
        with pytest.raises(ShardLostError):
            spaces.ingest(blob(0, 5), spaces="a")


@pytest.mark.parametrize("shards", [None, 1])
@pytest.mark.parametrize("limit", [{"max_items": 200}, {"max_memory": "1MB"}])
def test_eviction_keeps_lessons_and_replays_as_an_expiry(crews, limit, shards):
    spaces, standby = Spaces(shards=shards, **limit), new_engines(True, shards=shards)
    spaces.internal.record()
    spaces.ingest(blob(1, 40), spaces="a", ids=range(40))
    spaces["a"].teach(list(range(10)), "billing")
    taught, expired = spaces["a"].lessons()[0].examples, []
    for draw in range(1, 9):
        updates = spaces.ingest(
            blob(2, 100, draw=draw), spaces="a", ids=np.arange(100) + 100 * draw
        )
        expired += updates["a"].expired.tolist()
    replayed = [update for _, update in standby.replay(spaces.internal.drain())]
    assert [id for update in replayed for id in update.expired.tolist()] == expired
    assert expired[:40] == list(range(40)) and not any(len(u.removed) for u in replayed)
    for actors in crews:
        actors.killed.add(0)
    for engine in (spaces["a"], standby.get("a")):
        assert [lesson.examples for lesson in engine.lessons()] == [taught] != [0]
