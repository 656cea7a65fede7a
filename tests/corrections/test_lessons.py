"""Categories, merges and splits that outlast their items."""

import copy
import json
from itertools import pairwise

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.corrections import named_rightly
from benchmarks.datasets import shuffled
from stream_cluster import ContradictionError, Engine, InputError
from stream_cluster.base import limits
from stream_cluster.connectors.corrections import Correction, lasting
from tests.support import blob, labelled_set

SIZE = 40


class Stream:
    """An engine fed from numbered topics, and what a reader of its updates knows."""

    def __init__(self, topics=(0, 1, 2), **settings):
        self.engine = Engine(**{"window": 6 * SIZE} | settings)
        self.sent, self.events, self.draw = 0, [], 0
        self.first = self.send(*topics)[1]

    def send(self, *topics, size=SIZE):
        """The clusters that each topic's new items arrive in, and their ids."""
        self.draw += 1
        X = np.concatenate([self.topic(topic, size) for topic in topics])
        ids, self.sent = self.sent + np.arange(len(X)), self.sent + len(X)
        update = self.engine.ingest(X, ids=ids)
        self.events += update.events
        labels = update.labels.reshape(len(topics), size).tolist()
        return [set(row) for row in labels], ids.reshape(len(topics), size)

    def topic(self, topic, size):
        return blob(topic, size, spread=0.3, draw=self.draw)

    def turn_over(self, *topics, times=3):
        for _ in range(times * 24 // len(topics)):
            self.send(*topics, size=10)

    def restart(self, folder):
        self.engine.save(folder / "saved")
        self.engine = Engine.load(folder / "saved")

    def named(self):
        return {c.name: c.id for c in self.engine.snapshot().clusters if c.name}

    def cluster(self, ids):
        snapshot = self.engine.snapshot()
        (only,) = set(snapshot.labels[np.isin(snapshot.ids, ids)].tolist())
        return only


@pytest.mark.parametrize("settings", [{}, {"metric": "euclidean"}, {"method": "fcbg"}])
@pytest.mark.parametrize("examples", [1, 5])
def test_a_category_outlasts_everything_and_unknown_topics_form(settings, examples, tmp_path):
    stream = Stream(**settings)
    before = stream.cluster(stream.first[0])
    ids = stream.first[:2, :examples].ravel()
    update = stream.engine.teach(ids, np.repeat(["cards", "loans"], examples))
    cards, loans = stream.named()["cards"], stream.named()["loans"]
    assert [(e.kind, e.name) for e in update.events] == [("renamed", "cards"), ("renamed", "loans")]
    assert cards == before == stream.cluster(stream.first[0])

    stream.turn_over(1, 2, 3)
    assert stream.named() == {"loans": loans} and stream.engine.resolve(cards) == cards
    assert [(x.name, x.cluster, x.size > 0) for x in stream.engine.lessons()] == [
        ("cards", cards, False),
        ("loans", loans, True),
    ]
    stream.engine.refresh()
    stream.restart(tmp_path)
    stream.turn_over(1, 2, 3, times=1)
    assert stream.send(0, 1, 4)[0][:2] == [{cards}, {loans}]
    _, ids = stream.send(0, 1, 4)
    assert stream.cluster(ids[2]) not in (cards, loans, -1)
    assert stream.named() == {"cards": cards, "loans": loans}
    assert set(stream.engine.predict(stream.topic(0, 99)[SIZE:]).tolist()) == {cards}
    assert not [e for e in stream.events if e.kind in ("born", "expired") and e.cluster == cards][
        1:
    ]


def test_the_first_item_after_a_quiet_spell_is_named():
    stream = Stream()
    stream.engine.teach(stream.first[0, :10], "cards")
    cards = stream.named()["cards"]
    stream.turn_over(1, 2, 3, 4, 5, 6)
    assert stream.engine.predict(stream.topic(0, 1)).tolist() == [cards]
    assert stream.send(0, size=1)[0] == [{cards}]
    snapshot = stream.engine.snapshot()
    assert stream.named() == {"cards": cards}
    assert {len(c.themes) for c in snapshot.clusters} == {snapshot.themes.shape[1]}


def test_a_category_waits_through_an_empty_window(tmp_path):
    engine = Engine(max_age=10)
    engine.ingest(np.concatenate([blob(0, 30), blob(1, 30)]), timestamps=[0] * 60)
    engine.teach([0, 1, 2], "cards")
    (cards,) = engine.lessons()
    assert cards.cluster not in [event.cluster for event in engine.advance(100).events]
    engine.save(tmp_path / "saved")
    engine = Engine.load(tmp_path / "saved")
    X = np.concatenate([blob(0, 30, draw=1), blob(2, 30)])
    labels = engine.ingest(X, timestamps=[100] * 60).labels
    assert (labels == cards.cluster).tolist() == [True] * 30 + [False] * 30


def test_examples_join_clusters_and_divide_them():
    stream = Stream()
    stream.engine.teach(stream.first[:2, :2].ravel(), "cards")
    stream.turn_over(0, 1, 2)
    cards = stream.named()["cards"]
    first, second, third = stream.send(0, 1, 2)[0]
    assert first == second == {cards} != third

    stream = Stream(n_clusters=1)
    stream.engine.teach(stream.first[:, :2].ravel(), list("aabbcc"))
    stream.turn_over(0, 1, 2)
    assert stream.send(0, 1, 2)[0] == [{stream.named()[name]} for name in "abc"]


def test_teaching_again_is_harmless_and_a_later_name_wins():
    stream = Stream()
    engine, ids = stream.engine, stream.first[:2, :3].ravel()
    engine.teach(ids, list("aaabbb"))
    lessons, again = engine.lessons(), engine.teach(ids, list("aaabbb"))
    assert engine.lessons() == lessons and not again.events and not again.reassignments
    engine.teach(ids[:3], "b")
    assert stream.cluster(stream.first[:2].ravel()) == lessons[1].cluster
    assert [lesson.examples for lesson in engine.lessons()] == [6]


def test_copies_take_their_commonest_name():
    engine = Engine()
    engine.ingest(np.concatenate([blob(0, 1).repeat(3, axis=0), blob(1, 30)]))
    engine.teach([0, 1, 2], ["typo", "cards", "cards"])
    assert [(lesson.name, lesson.size) for lesson in engine.lessons()] == [("cards", 3)]


def test_a_category_is_renamed_merged_and_forgotten():
    stream = Stream()
    engine = stream.engine
    engine.teach(stream.first[:2, :3].ravel(), list("aaabbb"))
    a, b = stream.named()["a"], stream.named()["b"]
    with pytest.raises(InputError, match="Another taught category"):
        engine.rename(a, "b")
    engine.rename(a, "cards")
    engine.merge(a, b)
    stream.turn_over(0, 1, 2)
    assert stream.send(0, 1)[0] == [{a}, {a}] and stream.named() == {"cards": a}
    engine.forget(engine.lessons()[-1])
    named = stream.named()
    assert stream.send(0, 1)[0] == [{a}, {named["b"]}] and named["b"] > b

    engine.rename(a, None)
    stream.turn_over(2, 3)
    assert [(e.kind, e.cluster) for e in engine.forget("b").events] == [("expired", named["b"])]
    assert engine.lessons() == () and engine.resolve(named["b"]) == -1
    stream.send(0, 1)
    assert stream.named() == {}


def test_a_small_category_keeps_its_id_in_a_merge_and_a_merge_can_be_named():
    stream = Stream((0, 1, 2, 3))
    engine, (a, b, c, d) = stream.engine, map(stream.cluster, stream.first)
    engine.remove(stream.first[0, 10:])
    engine.teach(stream.first[0, :2], "cards")
    engine.merge(b, a)
    engine.merge(c, d)
    engine.teach(stream.first[3, :1], "loans")
    stream.turn_over(0, 1, 2, 3)
    loans = engine.resolve(c)
    assert stream.named() == {"cards": a, "loans": loans}
    assert stream.send(0, 1, 2, 3)[0] == [{a}, {a}, {loans}, {loans}]


class Halves(Stream):
    """Topics 10 and 11 are the two ends of one cloud."""

    def topic(self, topic, size):
        if topic < 10:
            return super().topic(topic, size)
        X = blob(10, size, spread=0.3, draw=2 * self.draw + topic)
        X[:, 0] += 0.1 if topic == 10 else -0.1
        return X


@pytest.mark.parametrize("way", ["withdraw", "forget"])
def test_merges_and_splits_hold_until_they_are_withdrawn(way, tmp_path):
    topics = (0, 1, 10, 11)
    stream = Halves(topics, granularity=0.5)
    stream.cluster(stream.first[2:].ravel())
    stream.engine.merge(*map(stream.cluster, stream.first[:2]))
    stream.engine.split(stream.first[2])
    merged, _, part, rest = map(stream.cluster, stream.first)
    stream.turn_over(*topics, times=5)
    stream.engine.refresh()
    stream.restart(tmp_path)
    engine, (labels, ids) = stream.engine, stream.send(*topics)
    assert labels[:2] == [{merged}, {merged}]
    found = engine.snapshot().labels[-2 * SIZE :]
    assert np.mean(found == np.repeat([part, rest], SIZE)) >= 0.9
    assert [(x.kind, x.cluster) for x in engine.lessons()] == [("merge", merged), ("split", part)]

    if way == "withdraw":
        engine.withdraw(ids[0, 0], ids[1, 0])
        found = engine.snapshot().labels[-2 * SIZE :]
        engine.withdraw(*(ids[2:].ravel()[(found == side).argmax()] for side in (part, rest)))
    else:
        for lesson in engine.lessons():
            engine.forget(lesson.id)
    assert engine.lessons() == () and stream.cluster(ids[0]) != stream.cluster(ids[1])
    stream.cluster(ids[2:].ravel())


def test_answers_and_examples_may_not_contradict():
    stream = Stream()
    engine = stream.engine
    engine.answer(0, 5, same=True)
    with pytest.raises(ContradictionError, match=r"answer\(0, 5, same=True\)"):
        engine.teach([0, 5], ["a", "b"])
    assert engine.lessons() == ()
    engine.teach([0, 1, 40], ["a", "a", "b"])
    with pytest.raises(ContradictionError, match=r"teach\(\[40\], 'b'\)"):
        engine.answer(5, 40, same=True)
    with pytest.raises(ContradictionError, match=r"teach\(\[1\], 'a'\)"):
        engine.answer(5, 1, same=False)
    engine.answer(2, 80, same=True)
    assert stream.cluster([0, 1, 2, 5, 80]) == stream.named()["a"]


@pytest.mark.parametrize("expired", [False, True])
@pytest.mark.parametrize("how", ["remove", "replace"])
def test_no_vector_of_a_removed_item_is_kept(expired, how, tmp_path):
    stream = Stream()
    engine, vectors = stream.engine, stream.engine.snapshot().vectors
    engine.teach([0, 1, 2], "cards")
    engine.merge(*map(stream.cluster, stream.first[1:]))
    if expired:
        stream.turn_over(0, 1, 2, times=2)
    gone = [0, 1, 2, 40, 80]

    def kept():
        engine.save(tmp_path / "saved")
        stored = b"".join(p.read_bytes() for p in (tmp_path / "saved").rglob("*") if p.is_file())
        return [vectors[id].tobytes() in stored for id in gone]

    assert all(kept())
    engine.remove(gone) if how == "remove" else engine.ingest(blob(7, 5), ids=gone)
    assert not any(kept())
    assert [lesson.examples for lesson in engine.lessons()] == [0, 2 * SIZE - 2]
    assert stream.send(0, size=5)[0] == [{stream.named()["cards"]}]  # Its members stand in.


def test_what_lasts_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LESSONS", 2)
    stream = Stream(range(6), window=None)
    engine = stream.engine
    engine.teach(stream.send(0, size=300)[1][0], "cards")
    engine.teach(stream.first[0], "cards")
    assert [(x.examples, x.size) for x in engine.lessons()] == [(limits.MAX_EXAMPLES, 340)]
    with pytest.raises(InputError, match="more than 2 categories"):
        engine.teach([40, 80], ["a", "b"])
    for topic in (1, 2, 3):
        engine.split(stream.first[topic, :5])
    assert [lesson.kind for lesson in engine.lessons()] == ["category", "split", "split"]
    assert stream.cluster(stream.first[1, :5]) != stream.cluster(stream.first[1, 5:])


def test_a_replay_reaches_the_same_lessons_and_goes_on():
    stream = Stream((0, 1, 2, 3))
    standby, engine = copy.deepcopy(stream.engine), stream.engine
    engine.internal.record()
    engine.teach(stream.first[0, :3], "cards")
    engine.merge(*map(stream.cluster, stream.first[1:3]))
    engine.split(stream.first[3, :20])
    engine.rename(cards := stream.named()["cards"], "debit")
    stream.turn_over(1, 2, 3, times=2)
    engine.remove([0, 40])
    standby.internal.replay(engine.internal.drain())
    assert standby._core.corrections.record() == engine._core.corrections.record()
    assert standby.lessons() == engine.lessons() == engine.snapshot().lessons
    stream.engine, merged = standby, engine.lessons()[1].cluster
    assert stream.send(0, 1, 2)[0] == [{cards}, {merged}, {merged}]
    assert stream.named() == {"debit": cards}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: e.teach([], []), "no ids"),
        (lambda e: e.teach(0, "a"), "must be a list"),
        (lambda e: e.teach([999], "a"), "No item has the id 999"),
        (lambda e: e.teach([0, 1], ["a"]), "2 ids but 1 names"),
        (lambda e: e.teach([0, 1], ["a", None]), "The name None is not valid"),
        (lambda e: e.teach([0], [" "]), "one line of text"),
        (lambda e: e.teach([0], {0: "a"}), "one name per id"),
        (lambda e: e.teach({0, 1}, ["a", "b"]), "has no order"),
        (lambda e: e.teach([0], np.str_("a\nb")), "one line of text"),
        (lambda e: e.teach([0], np.array("a")), "one name per id"),
        (lambda e: e.forget("a"), "neither the id"),
        (lambda e: e.forget(0), "neither the id"),
    ],
)
def test_a_bad_request_is_explained_and_changes_nothing(call, cause):
    engine = Stream().engine
    with pytest.raises(InputError, match=cause):
        call(engine)
    assert engine.sequence == 1 and engine.lessons() == ()


def test_each_listed_correction_comes_with_the_message_that_withdraws_it():
    stream = Stream()

    def send(message):
        correction = Correction.parse(json.dumps(message).encode())
        correction.check(stream.engine)
        correction.apply(stream.engine)

    send({"op": "teach", "ids": [0, 40], "names": ["a", "b"]})
    send({"op": "split", "ids": [80, 81]})
    send({"op": "answer", "a": 1, "b": 2, "same": True})
    listed = lasting(stream.engine)
    assert [entry["op"] for entry in listed] == ["teach", "teach", "split", "answer"]
    for entry in listed:
        send(entry["withdraw"])
    assert lasting(stream.engine) == []
    with pytest.raises(InputError, match="one name per id"):
        send({"op": "teach", "ids": [0], "names": [3]})


def test_five_examples_of_each_banking77_intent_beat_their_centroids():
    found = named_rightly(*shuffled(*labelled_set("banking77")), window=2000, seed=11)
    assert found.right > found.by_centroid and found.unnamed < 0.05


def families(draw, size=12):
    """Six families of four topics each, and each row's topic."""
    topics = np.random.default_rng(draw).permutation(np.arange(24).repeat(size))
    centres = np.concatenate([blob(family, 4, spread=0.45) for family in range(6)])
    scatter = np.random.default_rng([draw, 1]).normal(size=(len(topics), 32))
    return centres[topics] + 0.045 * scatter, topics


@pytest.mark.parametrize("way", ["examples", "answers"])
def test_the_scale_reaches_untaught_topics_and_outlasts_its_items(way, tmp_path):
    (X, topics), engine = families(0, size=24), Engine(window=576)
    plain = engine.ingest(X).labels
    scales = [topics, topics // 4]
    place = int(np.argmin([adjusted_rand_score(scale, plain) for scale in scales]))
    wanted, seen = scales[place], np.flatnonzero(topics < 12)[:80]
    assert adjusted_rand_score(wanted, plain) < 0.5
    if way == "examples":
        engine.teach(seen, wanted[seen].astype(str))
    else:
        seen = seen[np.argsort(topics[seen] // 4, kind="stable")]
        for a, b in pairwise(seen):
            engine.answer(a, b, same=wanted[a] == wanted[b])
    for draw in range(1, 9):
        engine.ingest((last := families(draw))[0])
        engine.save(tmp_path / "saved")
        engine = Engine.load(tmp_path / "saved")
    engine.refresh()
    topics, labels = last[1], engine.snapshot().labels[-288:]
    untaught = topics >= 12
    assert adjusted_rand_score([topics, topics // 4][place][untaught], labels[untaught]) > 0.9


def test_kept_answers_are_listed_and_go_with_their_ids():
    stream = Stream()
    for item in range(20):
        stream.engine.answer(item, item + 40, same=False)
    stream.turn_over(0, 1, 2, times=1)
    stream.engine.remove([0])
    stream.engine.ingest(blob(9, 1), ids=[41])
    (scale,) = stream.engine.lessons()
    assert (scale.kind, scale.examples) == ("scale", 36)
    stream.engine.forget(scale)
    assert "kept_answers" not in stream.engine._core.corrections.record()
