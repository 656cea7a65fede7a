"""Corrections against a plain model, under random operations, replay, and saving and loading."""

import copy

import numpy as np
import pytest

from stream_cluster import ContradictionError, Engine, InputError


class Model:
    """What must hold, as plain pairs, and the labels that a reader of every Update has."""

    def __init__(self):
        self.labels, self.vectors = {}, {}
        self.answers = {}
        self.together, self.apart = [], []  # Sets of ids, and pairs of them, from merge and split.

    def read(self, update, X=()):
        gone = {*update.removed.tolist(), *update.expired.tolist()}
        sent = dict(zip(update.ids.tolist(), map(bytes, X), strict=True))
        gone |= {item for item, vector in sent.items() if self.vectors.get(item) != vector}
        self.vectors |= sent
        self.labels.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
        for moved in update.reassignments:
            assert self.labels[moved.id] == moved.old
            self.labels[moved.id] = moved.new
        for item in [*update.removed.tolist(), *update.expired.tolist()]:
            del self.labels[item], self.vectors[item]
        self.answers = {pair: same for pair, same in self.answers.items() if not pair & gone}
        self.together = [ids - gone for ids in self.together]
        self.apart = [(ids - gone, rest - gone) for ids, rest in self.apart]

    def members(self, *clusters):
        return {item for item, label in self.labels.items() if label in clusters}

    def with_copies(self, ids):
        vectors = {self.vectors[item] for item in ids}
        return {item for item, vector in self.vectors.items() if vector in vectors}

    def implied(self, a, b):
        """What the answers alone say about a pair, or None."""

        def reach(item):
            found, size = self.with_copies([item]), 0
            while len(found) > size:
                size = len(found)
                for pair, same in self.answers.items():
                    if same and pair & found:
                        found |= self.with_copies(pair)
            return found

        first, second = reach(a), reach(b)
        if b in first:
            return True
        parted = (p & first and p & second for p, same in self.answers.items() if not same)
        return False if any(parted) else None

    def check(self, engine):
        snapshot = engine.snapshot()
        labels = dict(zip(snapshot.ids.tolist(), snapshot.labels.tolist(), strict=True))
        assert labels == self.labels
        for (a, b), same in self.answers.items():
            assert min(labels[a], labels[b]) >= 0
            assert (labels[a] == labels[b]) == same
        for ids in self.together:
            assert len({labels[item] for item in ids} | {-1}) == 1 + bool(ids)
            assert all(labels[item] >= 0 for item in ids)
        for ids, rest in self.apart:
            assert not {labels[item] for item in ids} & {labels[item] for item in rest}
        stored = engine._core.corrections.record().get("answers", [])
        assert {frozenset((a, b)): same for a, b, same in stored} == self.answers


class Driver:
    def __init__(self, seed, fixes):
        self.rng = rng = np.random.default_rng(seed)
        centres = rng.normal(size=(6, 5)) * 3
        self.pool = (centres[rng.integers(6, size=700)] + rng.normal(size=(700, 5))).astype("f4")
        self.name, self.model, self.fixed = [int, str][seed % 2], Model(), False
        self.actions = [self.ingest] * 4 + [self.answer] * 6
        self.actions += [self.remove, self.refresh, self.withdraw, self.ask, self.resend]
        self.actions += [self.merge, self.split] * 2 * fixes

    def step(self, engine):
        action = self.pick(self.actions) if len(self.model.labels) > 20 else self.ingest
        sequence, record = engine.sequence, engine._core.corrections.record()
        try:
            action(engine)
        except ContradictionError:
            assert (engine.sequence, engine._core.corrections.record()) == (sequence, record)
        self.model.check(engine)

    def pick(self, options, count=None):
        options = list(options)
        order = self.rng.permutation(len(options))
        return options[order[0]] if count is None else [options[i] for i in order[:count]]

    def ingest(self, engine):
        ids = [self.name(n) for n in self.rng.choice(900, self.pick([1, 5, 40]), replace=False)]
        X = self.pool[self.rng.integers(len(self.pool), size=len(ids))]
        self.model.read(engine.ingest(X, ids=ids), X)

    def resend(self, engine):
        ids = self.pick(self.model.labels, 20)
        X = np.array([np.frombuffer(self.model.vectors[item], np.float32) for item in ids])
        self.model.read(engine.ingest(X, ids=ids), X)

    def remove(self, engine):
        self.model.read(engine.remove(self.pick(self.model.labels, 8)))

    def refresh(self, engine):
        method, count = self.pick([("auto", None), ("finch", None), ("finch", 2), ("finch", 9)])
        self.model.read(engine.refresh(method, n_clusters=count))

    def answer(self, engine):
        model, same = self.model, bool(self.rng.integers(2))
        known = sorted({item for pair in model.answers for item in pair})
        a, b = self.pick(known + self.pick(model.labels, 4), 2)
        if a == b:
            return
        contradicts = model.implied(a, b) == (not same)
        try:
            update = engine.answer(a, b, same=same)
        except ContradictionError:
            assert contradicts or self.fixed
            raise
        assert not contradicts
        model.answers[frozenset((a, b))] = same
        model.read(update)

    def ask(self, engine):
        questions = engine.questions(5)
        assert len({frozenset(pair) for pair in questions}) == len(questions)
        assert all(self.model.implied(a, b) is None for a, b in questions)
        if questions:  # Either answer to a question must be acceptable.
            (a, b), same = questions[0], bool(self.rng.integers(2))
            try:
                update = engine.answer(a, b, same=same)
            except ContradictionError as error:
                pytest.fail(str(error))
            self.model.answers[frozenset((a, b))] = same
            self.model.read(update)

    def withdraw(self, engine):
        if self.model.answers:
            pair = self.pick(self.model.answers)
            del self.model.answers[pair]
            self.model.read(engine.withdraw(*sorted(pair)))

    def merge(self, engine):
        model = self.model
        clusters = self.pick(sorted(set(model.labels.values()) - {-1}), 2)
        if len(clusters) < 2:
            return
        members = model.members(*clusters)
        if any(pair <= members and not same for pair, same in model.answers.items()):
            with pytest.raises(ContradictionError):
                engine.merge(*clusters)
            return
        model.read(engine.merge(*clusters))
        model.together.append(members)
        model.apart = [
            (ids, rest - members if ids & members else rest) for ids, rest in model.apart
        ]
        self.fixed = True

    def split(self, engine):
        model = self.model
        members = model.members(self.pick(model.labels.values()))
        ids = self.pick(sorted(members), self.pick([1, 3, 10]))
        leaving = model.with_copies(ids)
        rest = members - leaving if model.labels[ids[0]] >= 0 else None
        if rest == set() or any(len(p & leaving) == 1 and s for p, s in model.answers.items()):
            with pytest.raises(InputError):
                engine.split(ids)
            return
        model.read(engine.split(ids))
        assert model.members(model.labels[ids[0]]) == leaving
        model.together = [leaving, *(held - leaving for held in model.together)]
        model.apart = [
            (part, others)
            for held, others in model.apart
            for part in (held & leaving, held - leaving)
            if part
        ]
        model.apart.append((leaving, rest or set()))
        self.fixed = True


@pytest.mark.parametrize(("seed", "fixes"), [(seed, seed % 4 > 0) for seed in range(6)])
def test_corrections_follow_the_model(seed, fixes, tmp_path):
    method = "finch" if seed % 3 == 2 else "auto"
    engine = Engine(metric="euclidean", window=[120, 300][seed // 3 % 2], method=method)
    driver = Driver(seed, fixes)
    for step in range(150):
        driver.step(engine)
        if step % 50 == 49:
            record = engine._core.corrections.record()
            engine.save(tmp_path / "checkpoint")
            engine = Engine.load(tmp_path / "checkpoint")
            assert engine._core.corrections.record() == record


@pytest.mark.parametrize("seed", range(2))
def test_replay_reaches_the_same_corrections_and_goes_on(seed):
    engine, driver = Engine(metric="euclidean", window=200), Driver(seed, fixes=True)
    engine.internal.record()
    for _ in range(40):
        driver.step(engine)
    engine.internal.drain()
    standby = copy.deepcopy(engine).set_params(granularity=20)
    for _ in range(80):
        driver.step(engine)

    standby.internal.replay(engine.internal.drain())
    assert standby._core.corrections.record() == engine._core.corrections.record()
    driver.model.check(standby)
    for _ in range(30):
        driver.step(standby)


class Teacher(Driver):
    """Also teaches and forgets. Either overrides merges and splits, so the model drops those."""

    def __init__(self, seed):
        super().__init__(seed, fixes=True)
        self.actions += [self.teach, self.teach, self.forget, self.rename]
        self.ids = {}  # Of the categories, by lesson, for as long as no merge takes them.

    def step(self, engine):
        super().step(engine)
        snapshot = engine.snapshot()
        names = {cluster.id: cluster.name for cluster in snapshot.clusters}
        merged = {x.cluster for x in snapshot.lessons if x.kind == "merge"}
        categories = [x for x in snapshot.lessons if x.kind == "category"]
        self.ids = {x.id: self.ids.get(x.id, x.cluster) for x in categories if x.cluster >= 0}
        for lesson in categories:
            if lesson.cluster in merged:
                self.ids.pop(lesson.id)
            elif lesson.cluster >= 0:
                assert lesson.cluster == self.ids[lesson.id] == engine.resolve(lesson.cluster)
                assert names.get(lesson.cluster, lesson.name) == lesson.name
        assert all(len(c.themes) == snapshot.themes.shape[1] for c in snapshot.clusters)

    def _override(self, update):
        self.model.read(update)
        self.model.together, self.model.apart, self.fixed = [], [], True

    def teach(self, engine):
        ids = self.pick(self.model.labels, self.pick([1, 6]))
        self._override(engine.teach(ids, [self.pick("abcde") for _ in ids]))

    def forget(self, engine):
        if engine.lessons():
            self._override(engine.forget(self.pick(engine.lessons())))

    def rename(self, engine):
        if clusters := engine.snapshot().clusters:
            self._override(
                engine.rename(self.pick(clusters).id, self.pick([None, str(self.rng.random())]))
            )


@pytest.mark.parametrize("seed", range(3))
def test_lessons_follow_the_model_through_replays_and_restarts(seed):
    engine = Engine(metric="euclidean", window=120, method="finch" if seed % 3 == 2 else "auto")
    driver = Teacher(seed)
    for _ in range(4):
        standby = copy.deepcopy(engine)
        engine.internal.record()
        for _ in range(30):
            driver.step(engine)
        standby.internal.replay(engine.internal.drain())
        assert standby._core.corrections.record() == engine._core.corrections.record()
        engine = standby
