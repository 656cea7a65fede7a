"""Turn categories and answers into hints, which tell the method at what scale a person thinks.

Those whose items have expired go on counting, through the points that now lie where they did.
"""

import numpy as np

from stream_cluster.base.types import NOISE, Array
from stream_cluster.clusters.corrections.examples import Examples, homes_of
from stream_cluster.clusters.corrections.ledger import Ledger
from stream_cluster.clusters.corrections.lessons import Lessons, vectors_of
from stream_cluster.clusters.corrections.verdicts import FEWEST_ANSWERS, Verdicts
from stream_cluster.clusters.method import Hints
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import spread

_NEWS = 1.25  # The growth in what is known that is worth a redraw at once.
_MOST_EXAMPLES = 512  # Their pairs are judged on every rung.


class Guide:
    def __init__(
        self, live: LiveGraph, ledger: Ledger, lessons: Lessons, verdicts: Verdicts
    ) -> None:
        self._verdicts = verdicts
        self._live, self._ledger, self._lessons = live, ledger, lessons
        self._revision, self._taught = -1, 0
        self._acted_on = self.known()

    def has_news(self) -> bool:
        known = self.known()
        is_news = known > _NEWS * self._acted_on
        self._acted_on = known if is_news else min(known, self._acted_on)
        return is_news

    def hints(self) -> Hints | None:
        if not self.known():
            return None
        answers = np.concatenate([self._ledger.answer_table(), self._lapsed_answers()])
        # Questions are asked at borders, where at the right scale a good part are "same" too.
        telling = len(answers) >= FEWEST_ANSWERS and not 0.05 < answers[:, 2].mean() < 0.75
        pairs = [answers if telling else answers[:0]]
        if self._taught:
            pairs.append(self._pairs_of_examples())
        one, other, same = np.concatenate(pairs).T
        return Hints(one, other, same == 1)

    def known(self) -> int:
        """The examples and answers that count."""
        lessons, answers = self._lessons, max(len(self._ledger.answers), len(self._verdicts.pairs))
        if self._revision != lessons.revision:
            counts = [len(lessons.entries[n].examples) for n in lessons.categories().values()]
            # One category says what belongs together, but not where that ends.
            self._revision, self._taught = lessons.revision, sum(counts) * (len(counts) > 1)
        return self._taught + answers * (answers >= FEWEST_ANSWERS)

    def _lapsed_answers(self) -> Array:
        lapsed = [v for pair, v in self._verdicts.pairs.items() if pair not in self._ledger.answers]
        if not lapsed:
            return np.empty((0, 3), np.int64)
        packed = (vector for verdict in lapsed for vector in verdict[:2])
        homes, surrounded = homes_of(self._live, vectors_of(packed, len(lapsed[0].a) // 4))
        pairs = np.column_stack([homes.reshape(-1, 2), [verdict.same for verdict in lapsed]])
        return np.asarray(pairs[surrounded.reshape(-1, 2).all(axis=1)])

    def _pairs_of_examples(self) -> Array:
        live, lessons = self._live, self._lessons
        nobody = np.full(len(live.weights), NOISE, np.int32)
        examples = Examples(live, self._ledger, lessons, nobody)
        roots = np.array(
            [lessons.root(n) if e.kind == "category" else NOISE for n, e in lessons.entries.items()]
        )[examples.rows]
        usable = examples.surrounded & (roots != NOISE)
        if usable.sum() > _MOST_EXAMPLES:  # Whole categories, or few pairs would be alike.
            every = np.unique(roots[usable])
            kept = max(2, len(every) * _MOST_EXAMPLES // usable.sum())
            usable &= np.isin(roots, spread(every, kept))
        chosen = spread(np.flatnonzero(usable), 2 * _MOST_EXAMPLES)
        one, other = (chosen[places] for places in np.triu_indices(len(chosen), 1))
        same = roots[one] == roots[other]
        return np.column_stack([examples.homes[one], examples.homes[other], same])
