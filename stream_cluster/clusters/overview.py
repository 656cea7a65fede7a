"""What needs a look at all clusters together: whether each still means the same, and themes."""

from collections import Counter
from functools import partial
from itertools import count

import numpy as np

from stream_cluster.base.results import Event
from stream_cluster.base.settings import Settings
from stream_cluster.base.types import NOISE, Slots
from stream_cluster.clusters import themes as theming
from stream_cluster.clusters.auto.method import redraw_after
from stream_cluster.clusters.auto.outline import Outline
from stream_cluster.clusters.auto.scale import Scale, half_squared
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.identity import Identity, Naming
from stream_cluster.clusters.origins import Origins
from stream_cluster.clusters.partition import Partition
from stream_cluster.clusters.refresh import draws_in_batch
from stream_cluster.clusters.themes import Themes
from stream_cluster.clusters.views import LiveGraph
from stream_cluster.compute.arrays import grown
from stream_cluster.window import WindowChange


class Overview:
    def __init__(
        self, settings: Settings, live: LiveGraph, partition: Partition, identity: Identity
    ) -> None:
        self._settings, self._live = settings, live
        self._partition, self._identity = partition, identity
        self._origins = Origins()
        self._arrived = np.zeros(0, bool)  # By slot, since the last look.
        self._changes = 0
        self._scale: Scale | None = None

    def follow(
        self, naming: Naming, change: WindowChange, survey: Survey | None, now: bool, kept: Slots
    ) -> tuple[Naming, Themes]:
        """Returns the naming with its consequences, and the themes that change.

        `survey` is the method's, if it has just made one. The ids of `kept` groups never end here.
        """
        live, old, time = self._live, self._partition.themes, self._live.window.clock
        self._arrived = grown(self._arrived, len(live.weights), False)
        self._arrived[change.added] = True
        self._changes += len(change.added)
        self._origins.follow(naming.events)
        due = draws_in_batch(self._settings) and self._changes >= redraw_after(live.size)
        if survey is None and (now or due) and live.size:
            survey = Survey(live, self._partition.groups, self._settings.min_cluster_size)
        back = emptied = set[int]()  # Categories that have items again, or have none any more.
        if old and (lasting := self._partition.lasting):
            back, emptied = {c for c in lasting if c not in old}, {c for c in lasting if c in old}
            sizes_now = self._identity.sizes.keys()
            back, emptied = back & sizes_now, emptied - sizes_now
        if survey is None and not (naming.events or back or emptied):
            return naming, {}

        if survey is None:
            new_ids = count(naming.next_id)
            as_born = [Event(kind="born", cluster=cluster) for cluster in sorted(back)]
            changed = theming.inherited(
                old, [*as_born, *naming.events], partial(self._beside, naming), new_ids
            )
        else:
            naming, outline, before = self._renewed(naming, survey, kept)
            self._scale = survey.scale
            new_ids = count(naming.next_id)
            drawn = theming.redrawn(outline, self._identity.sizes, before, new_ids, survey.firmest)
            changed = {cluster: new for cluster, new in drawn.items() if new != old.get(cluster)}
        changed.update(dict.fromkeys(emptied, ()))
        sizes = Counter(self._identity.sizes if changed else {})
        events = [
            Event(kind="themed", cluster=cluster, size=sizes[cluster], others=themes, time=time)
            for cluster, themes in sorted(changed.items())
        ]
        return Naming(naming.slots, naming.events + events, next(new_ids)), changed

    def _beside(self, naming: Naming, cluster: int) -> int:
        """The other cluster that a new one's points list most, or -1 if it is related to none."""
        if self._scale is None:
            return NOISE
        slots = naming.slots[self._identity.labels(naming.slots) == cluster]
        distances = half_squared(self._live.distances[slots], self._scale.cosine)
        labels = self._identity.labels(
            self._live.neighbors[slots][distances < self._scale.unrelated]
        )
        others = Counter(labels[(labels >= 0) & (labels != cluster)].tolist())
        return max(others, key=others.__getitem__, default=NOISE)

    def _renewed(
        self, naming: Naming, survey: Survey, kept: Slots
    ) -> tuple[Naming, Outline, Themes]:
        """End the ids whose topic has left. Also gives the themes that clusters start from."""
        labels, before = self._identity.labels(survey.slots), dict(self._partition.themes)
        for event in naming.events if before else ():
            if event.kind == "split":
                before |= dict.fromkeys(event.others, before[event.cluster])
        outline = Outline.of(survey, labels)
        fresh = np.sort(labels[self._arrived[survey.slots] & ~survey.left])
        arrived = np.searchsorted(fresh, outline.clusters, "right")
        arrived -= np.searchsorted(fresh, outline.clusters)
        self._arrived[survey.live[~survey.left[survey.point_of]]], self._changes = False, 0
        if self._live.turnovers <= 0:  # Nothing has left yet, so no topic has.
            self._origins = Origins()
        moved = set(self._origins.left_behind(outline, arrived))
        if not (moved := moved - set(self._identity.clusters_of(kept))):
            return naming, outline, before
        renewed = self._identity.renew(sorted(moved), naming, self._live.window.clock)
        ended = renewed.events[len(naming.events) :]
        for gone, born in zip(ended[::2], ended[1::2], strict=True):
            outline.clusters[outline.clusters == gone.cluster] = born.cluster
            if gone.cluster in before:
                before[born.cluster] = before[gone.cluster]
        return renewed, outline, before
