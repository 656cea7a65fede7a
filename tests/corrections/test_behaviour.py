"""What a person sees after answering, merging and splitting."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from benchmarks.corrections import holding, interview, score, stream, streamed
from benchmarks.datasets import shuffled
from stream_cluster import ContradictionError, Engine, InputError
from tests.support import blob, labelled_set

SIZE = 60
A, B, C = (range(start, start + SIZE) for start in (0, SIZE, 2 * SIZE))


def blobs(draw=0, size=SIZE):
    return np.concatenate([blob(seed, size, draw=draw) for seed in range(3)])


def three_blobs(**settings):
    engine = Engine(**settings)
    engine.ingest(blobs(), ids=range(3 * SIZE))
    return engine


def more(engine, draw, size=SIZE):
    """The clusters that new items of each blob arrive in."""
    update = engine.ingest(blobs(draw, size), ids=1000 * draw + np.arange(3 * size))
    return [set(labels) for labels in update.labels.reshape(3, size).tolist()]


def clusters(engine, *ids):
    snapshot = engine.snapshot()
    return set(snapshot.labels[np.isin(snapshot.ids, np.hstack(ids))].tolist())


def cluster(engine, *ids):
    (only,) = clusters(engine, *ids)
    assert only >= 0
    return only


@pytest.mark.parametrize("item", range(0, SIZE, 12))
def test_one_yes_joins_two_distant_clusters_until_it_is_withdrawn(item):
    engine = three_blobs()
    update = engine.answer(A[item], B[item], same=True)
    joined = cluster(engine, A, B)
    assert [event.kind for event in update.events] == ["merged"]
    assert len(update.reassignments) == SIZE and cluster(engine, C) != joined
    for draw in range(1, 4):
        assert more(engine, draw)[:2] == [{joined}, {joined}]
    assert engine.predict(blobs(9))[: 2 * SIZE].tolist() == [joined] * 2 * SIZE

    update = engine.withdraw(B[item], A[item])
    assert [event.kind for event in update.events] == ["split"]
    assert cluster(engine, A) != cluster(engine, B) and not engine._core.corrections


def test_one_yes_joins_two_moons():
    X, y = make_moons(600, noise=0.05, random_state=0)
    engine = Engine(metric="euclidean", method="fcbg", n_clusters=2)
    engine.ingest(X)
    engine.answer(y.argmin(), y.argmax(), same=True)
    assert len(engine.snapshot().clusters) == 1


@pytest.mark.parametrize("item", range(0, SIZE, 12))
def test_one_no_parts_a_cluster_where_it_is_thinnest(item):
    engine = Engine(n_clusters=1)
    engine.ingest(blobs()[: 2 * SIZE], ids=range(2 * SIZE))
    engine.answer(A[item], B[item], same=False)
    assert cluster(engine, A) != cluster(engine, B)
    assert engine.predict(blobs(1)[: 2 * SIZE]).tolist() == engine.snapshot().labels.tolist()


def test_a_yes_about_an_item_on_a_border_does_not_join_the_clusters():
    line = np.random.default_rng(0).normal(size=(400, 4)) + np.outer(
        np.arange(400) < 200, [5, 0, 0, 0]
    )
    engine = Engine(metric="euclidean", method="fcbg", n_clusters=2)
    before = engine.ingest(line).labels
    border = np.flatnonzero(before == before[0])[line[before == before[0], 0].argmin()]
    update = engine.answer(border, line[:, 0].argmin(), same=True)
    assert 1 <= len(update.reassignments) < 20 and not update.events


def test_answers_that_agree_with_the_clusters_move_nothing():
    engine = three_blobs()
    assert not engine.answer(A[0], A[1], same=True).reassignments
    assert not engine.answer(A[0], B[0], same=False).reassignments
    assert not engine.answer(B[0], A[0], same=False).reassignments


@pytest.mark.parametrize("method", ["auto", "finch", "fcbg", "rosc"])
def test_corrections_outlive_refreshes_and_restarts(method, tmp_path):
    engine = three_blobs()
    merged = cluster(engine, A)
    engine.merge(merged, cluster(engine, B))
    engine.split(C[:3])
    engine.answer(C[10], C[20], same=False)
    for n_clusters in (None, 1, 7):
        engine.refresh(method, n_clusters=n_clusters)
        engine.save(tmp_path / "saved")
        engine = pickle.loads(pickle.dumps(Engine.load(tmp_path / "saved")))
        more(engine, n_clusters or 2, size=5)
        assert cluster(engine, A, B) == merged
        assert cluster(engine, C[:3]) not in clusters(engine, C[3:])
        assert cluster(engine, C[10]) != cluster(engine, C[20])


def test_in_a_merge_the_larger_keeps_its_id_and_arrivals_follow():
    engine = three_blobs()
    engine.remove(A[:10])
    smaller, larger = cluster(engine, A), cluster(engine, B)
    (event,) = engine.merge(smaller, larger).events
    assert (event.kind, event.cluster, event.others) == ("merged", larger, (smaller,))
    assert engine.resolve(smaller) == larger
    for draw in range(1, 4):
        assert more(engine, draw, size=200)[:2] == [{larger}, {larger}]


def test_split_and_merge_undo_each_other_and_arrivals_follow():
    engine = Engine(n_clusters=1)
    whole = engine.ingest(blobs(), ids=range(3 * SIZE)).labels[0]
    (event,) = engine.split(A).events
    (part,) = event.others
    assert (event.kind, event.cluster, cluster(engine, A)) == ("split", whole, part)
    assert more(engine, 1) == [{part}, {whole}, {whole}]
    engine.merge(part, whole)
    assert more(engine, 2) == [{whole}] * 3
    engine.split(B)
    assert cluster(engine, B) != cluster(engine, A, C)


@pytest.mark.parametrize("fix", ["merge", "split"])
def test_withdraw_takes_back_a_merge_or_a_split(fix):
    engine = three_blobs()
    before = engine.snapshot().labels
    if fix == "merge":
        engine.merge(cluster(engine, A), cluster(engine, B))
    else:
        engine.split(A[:20])
    engine.withdraw(A[0], B[0] if fix == "merge" else A[30])
    assert adjusted_rand_score(before, engine.snapshot().labels) == 1
    assert not engine._core.corrections


def test_unclustered_items_can_be_given_a_cluster():
    engine = three_blobs()
    loners = np.concatenate([blob(seed, 1) for seed in range(10, 14)])
    assert engine.ingest(loners, ids=[500, 501, 502, 503]).labels.tolist() == [-1] * 4
    engine.answer(500, A[0], same=True)
    engine.split([501, 502])
    assert cluster(engine, 500, A) != cluster(engine, 501, 502)
    assert clusters(engine, 503) == {-1}


def test_a_contradiction_names_its_chain_and_changes_nothing():
    engine = three_blobs()
    engine.answer(1, 2, same=True)
    engine.answer(2, 70, same=False)
    engine.answer(70, 130, same=True)
    engine.answer(5, 6, same=True)
    before, a, b = engine.snapshot(), cluster(engine, 1), cluster(engine, 70)
    chain = "answer(1, 2, same=True); answer(2, 70, same=False); answer(70, 130, same=True)."
    for refused, named in [
        (lambda: engine.answer(1, 130, same=True), chain),
        (lambda: engine.answer(2, 1, same=False), "answer(1, 2, same=True)."),
        (lambda: engine.merge(a, b), "answer(2, 70, same=False)."),
        (lambda: engine.split([1, 5]), "answer(1, 2, same=True); answer(5, 6, same=True)."),
    ]:
        with pytest.raises(ContradictionError) as error:
            refused()
        assert f"contradicts {named}" in str(error.value)
    assert engine.snapshot() is before
    engine.withdraw(2, 70)
    engine.answer(1, 130, same=True)


def test_an_answer_cannot_contradict_a_merge_or_a_split():
    engine = three_blobs()
    a, b, c = (cluster(engine, ids) for ids in (A, B, C))
    engine.merge(a, b)
    engine.split(C[:10])
    with pytest.raises(ContradictionError, match=rf"contradicts merge\({a}, {b}\)\."):
        engine.answer(A[3], B[3], same=False)
    with pytest.raises(ContradictionError, match=f"the split of 10 from cluster {c}"):
        engine.answer(C[0], C[30], same=True)
    engine.answer(C[30], C[40], same=False)  # The split says nothing about those who stayed.


def test_copies_share_their_corrections():
    engine = three_blobs()
    engine.ingest(blobs()[:1], ids=[999])
    with pytest.raises(ContradictionError, match="same vector"):
        engine.answer(0, 999, same=False)
    engine.answer(0, B[0], same=True)
    with pytest.raises(ContradictionError, match=r"answer\(0, 60, same=True\)"):
        engine.answer(999, B[0], same=False)


def test_an_answer_lapses_with_its_item_but_not_when_that_is_sent_again():
    engine = three_blobs()
    engine.answer(A[0], B[0], same=True)
    engine.ingest(blobs()[:1], ids=[0], metadata=[{"edited": True}])
    assert cluster(engine, A) == cluster(engine, B)
    engine.ingest(blobs(1)[:1], ids=[0])
    assert cluster(engine, A) != cluster(engine, B)
    engine.answer(A[0], B[0], same=True)
    engine.remove([B[0]])
    assert cluster(engine, A) != cluster(engine, B) and not engine._core.corrections


def test_only_lessons_are_kept_once_the_window_has_moved_on():
    engine = three_blobs(window=4 * SIZE)
    engine.merge(cluster(engine, A), cluster(engine, B))
    engine.split(C[:10])
    engine.answer(C[20], C[30], same=False)
    for draw in range(1, 9):
        latest = more(engine, draw, size=10)
    assert latest[0] == latest[1] and not engine._core.corrections.answers()
    for lesson in engine.lessons():
        engine.forget(lesson)
    assert not engine._core.corrections and len(set.union(*more(engine, 9, size=10))) == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: e.answer(0, 999, same=True), "No item has the id 999"),
        (lambda e: e.answer(0, "1", same=True), "ids are integers"),
        (lambda e: e.answer(0, 1.5, same=True), "cannot name an item"),
        (lambda e: e.answer(0, 2**70, same=True), "int64"),
        (lambda e: e.answer(4, 4, same=True), "two different items"),
        (lambda e: e.answer(0, 1, same="no"), "True or False"),
        (lambda e: e.withdraw(0, 1), "no answer about 0 and 1"),
        (lambda e: e.merge(0, 0), "already one cluster"),
        (lambda e: e.merge(0, -1), "-1 is not the id of a live cluster"),
        (lambda e: e.merge(0, 99), "99 is not the id"),
        (lambda e: e.merge(0, [1]), "is not the id"),
        (lambda e: e.split([]), "no ids"),
        (lambda e: e.split(3), "must be a list"),
        (lambda e: e.split([A[0], B[0]]), "items of one cluster"),
        (lambda e: e.split(A), "nothing would be left"),
        (lambda e: e.questions(-1), "whole number"),
    ],
)
def test_a_bad_request_is_explained_and_changes_nothing(call, cause):
    engine = three_blobs()
    with pytest.raises(InputError, match=cause):
        call(engine)
    assert engine.sequence == 1 and not engine._core.corrections
    with pytest.raises(InputError):
        call(Engine())


def test_questions_change_nothing_and_come_in_any_number():
    assert Engine().questions(5) == []
    engine = three_blobs()
    for count in (0, 1, 10, 300):
        questions = engine.questions(count)
        assert len({frozenset(pair) for pair in questions}) == count
        assert questions == engine.questions(count)
    assert engine.sequence == 1 and len(engine.questions(10**12)) >= 300


@pytest.mark.parametrize("rows", [1, 2, 3, 25])
def test_answering_every_question_reaches_any_labelling(rows):
    rng = np.random.default_rng(rows)
    X, y = rng.normal(size=(rows, 4)), rng.integers(3, size=rows)
    engine = Engine()
    engine.ingest(X)
    while questions := engine.questions(1):
        ((a, b),) = questions
        engine.answer(a, b, same=y[a] == y[b])
    assert adjusted_rand_score(y, engine.snapshot().labels) == 1


def test_answers_raise_banking77_and_hold_after_more_data_and_a_restart(tmp_path):
    X, y = (column[:4000] for column in shuffled(*labelled_set("banking77")))
    engine = streamed(X[:3000])
    before = score(engine, y)
    answers = interview(engine, y, 300, at_once=20)
    assert score(engine, y) >= before + 0.08
    stream(engine, X[3000:3500])
    engine.save(tmp_path / "saved")
    engine = Engine.load(tmp_path / "saved")
    stream(engine, X[3500:])
    assert holding(engine, answers) == 300
    assert score(engine, y) >= score(streamed(X), y) + 0.05
