"""Interleaved tenants whose topics and item ids overlap, so that any leak shows."""

import numpy as np

from tests.support import blob


def tenant_batches(tenants=("acme", "globex", "../x"), batches=6, rows=150, seed=0):
    rng = np.random.default_rng(seed)
    pool = np.concatenate([blob(topic, batches * rows // 5 + 1, draw=seed) for topic in range(5)])
    pool = pool[rng.permutation(len(pool))]
    for batch in range(batches):
        spaces = rng.choice(tenants, rows).tolist()
        yield {
            "X": pool[batch * rows : (batch + 1) * rows],
            "spaces": spaces,
            "ids": [f"item-{n}" for n in rng.integers(0, 400, rows)],
            "timestamps": 1000.0 * batch + np.arange(rows),
            "metadata": [{"text": f"secret of {space}"} for space in spaces],
        }


def rows_of(batch, space):
    own = [row for row, name in enumerate(batch["spaces"]) if name == space]
    return {key: [batch[key][row] for row in own] for key in batch if key != "spaces"}


def labels_of(engine):
    snapshot = engine.snapshot()
    return dict(zip(snapshot.ids.tolist(), snapshot.labels.tolist(), strict=True))


def all_labels(spaces):
    return {name: labels_of(spaces[name]) for name in spaces}


def told(update):
    arrays = (update.ids, update.labels, update.novelty, update.removed, update.expired)
    return [array.tolist() for array in arrays], update.reassignments, update.events


class Follower:
    """A reader who has only the updates."""

    def __init__(self):
        self.labels, self.seen = {}, {}

    def follow(self, batch, updates):
        for name, update in updates.items():
            assert update.ids.tolist() == rows_of(batch, name)["ids"]
            own = self.labels.setdefault(name, {})
            own.update(zip(update.ids.tolist(), update.labels.tolist(), strict=True))
            for move in update.reassignments:
                assert own[move.id] == move.old
                own[move.id] = move.new
            for item in update.expired.tolist():
                del own[item]
            self.seen[name] = self.seen.get(name, 0) + len(update.ids)

    def forget(self, name):
        del self.labels[name], self.seen[name]

    def assert_matches(self, spaces):
        assert all_labels(spaces) == self.labels
        assert {name: engine.n_items_seen_ for name, engine in spaces.items()} == self.seen
