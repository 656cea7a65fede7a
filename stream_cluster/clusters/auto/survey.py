"""One pass over the window, which gathers its points in small atoms and sums their vectors."""

import numpy as np

from stream_cluster.base.types import Array, Floats, Slots
from stream_cluster.clusters.auto.copies import Lists, without_near_copies
from stream_cluster.clusters.auto.loops import COLUMNS, POINTS, SETTLED, SPAN, SQUARES, add_rows
from stream_cluster.clusters.auto.loyalty import firmness
from stream_cluster.clusters.auto.network import Network, alone, renumbered, samples
from stream_cluster.clusters.auto.scale import SAMPLE, Scale, half_squared
from stream_cluster.clusters.auto.votes import votes_of
from stream_cluster.clusters.method import Surveyable
from stream_cluster.compute.arrays import block_rows, spans, spread, where
from stream_cluster.neighbors.found import LIST_LENGTH

# A point must give an atom this share of its vote per member, which leaves atoms of about five.
ATOM_PRICE = 0.08
_MOST_ATOMS = 1 << 15  # Bounds memory only: each atom holds a vector.
# From this many points on, each goes by its own votes alone, and not by those that it gets too.
# That needs half the time and a third of the memory.
_ONE_WAY_FROM = 16 * SAMPLE


class Survey:
    """Atoms never cross a border of today's groups, so those can be kept exactly.

    Arrays are by *point*: a set of near-copies. `point_of` gives the point of each of `live`.
    """

    def __init__(
        self,
        graph: Surveyable,
        groups: Slots,
        smallest: int,
        granularity: float = 1.0,
        arrivals: Slots | None = None,
    ) -> None:
        """Given the `arrivals`, which nothing holds yet, others hold as the stream is steady."""
        self._graph, self.live = graph, where(graph.weights > 0)
        neighbors, distances = graph.take_lists(self.live)
        self.scale = Scale.of(graph, self.live, distances[:, 0])
        firm = np.ones(len(graph.weights), np.float32)
        firm[self.live] = firmness(graph, self.live, neighbors)
        self.firmest = float(firm.max())
        if arrivals is None:
            firm[:] = 1
        else:
            firm[arrivals] = 0
        lists, self.point_of = without_near_copies(
            graph, self.live, neighbors, distances, self.scale
        )
        if len(lists.slots) < (1 - 1 / LIST_LENGTH) * len(self.live):
            distinct = Scale.of(graph, lists.slots, lists.distances[:, 0])
            self.scale = distinct._replace(copy=self.scale.copy)
        if len(lists.slots) < LIST_LENGTH < np.median(lists.copies) and not self.scale.cosine:
            # A handful of vectors gives no scale, but their copies make each a cluster.
            self.scale = self.scale._replace(unrelated=self.scale.copy)
        self.thinness = _thinness(spread(lists.distances, SAMPLE), self.scale.cosine)
        self.slots, self.copies = lists.slots, lists.copies
        nearest = half_squared(lists.distances[:, 0], self.scale.cosine)
        self.related = nearest < self.scale.unrelated
        self.nearest = np.minimum(nearest / self.scale.typical, 1)

        self._one_way = len(self.slots) > _ONE_WAY_FROM
        self.present = renumbered(groups[self.slots] + 1)
        settled = (np.bincount(self.present, self.copies) >= smallest)[self.present]
        held = (groups[self.slots] >= 0) * firm[self.slots]
        settled &= held > 0
        self.points = self._network(lists, settled * held)
        del lists, neighbors, distances
        # A large group can do with larger atoms, which saves most of the work.
        sizes = np.bincount(self.present, settled)[self.present]
        prices = ATOM_PRICE * max(granularity, 1) / np.maximum(sizes / (2 * LIST_LENGTH), 1)
        self.atom_of, atoms = self._atoms(prices)
        self.atom_prices = prices[samples(self.atom_of)]
        self.atoms = self._measured(atoms)
        self.left = np.zeros(len(self.slots), bool)  # Set by whoever uses it in a later change.

    def linked_points(self) -> Network:
        """With each edge listed at both ends."""
        return self.points.both_ways() if self._one_way else self.points

    def forget_points(self) -> None:
        """Their network is most of its size, and only a redraw needs it."""
        del self.points

    def vectors(self, points: Slots | slice) -> Floats:
        """From the centre, in units that make the typical distance 1."""
        vectors = self._graph.vectors(self.slots[points])
        vectors -= self.scale.centre
        vectors *= np.float32(self.scale.typical**-0.5)
        return vectors

    def _network(self, lists: Lists, held: Array) -> Network:
        votes = votes_of(self.scale, lists.neighbors, lists.distances, lists.distances)
        votes /= lists.copies[:, None].astype(np.float32)  # Its copies would have filled its list.
        totals = np.zeros((len(votes), COLUMNS))
        totals[:, POINTS] = totals[:, SQUARES] = 1  # No vectors yet: all pairs are as far apart.
        for span in spans(len(votes), 1 << 13):
            lengths = np.where(votes[span] > 0, lists.distances[span], 0)
            lengths = np.sqrt(lengths) if self.scale.cosine else lengths * np.float32(0.5**0.5)
            totals[span, SPAN] = np.einsum("ij,ij->i", votes[span], lengths)
        totals[:, SPAN] *= self.scale.typical**-0.5
        totals[:, SETTLED] = np.square(held / lists.copies)
        network = Network.of(lists.neighbors, votes, totals, np.empty((len(votes), 0), np.float32))
        return network if self._one_way else network.both_ways()

    def _atoms(self, prices: Array) -> tuple[Slots, Network]:
        atom_of = self.points.moved(alone(self.points.nodes), prices, within=self.present)
        atoms = self.points.joined(atom_of)
        most, discount = SAMPLE + 1, 2.0
        while atoms.nodes > most:
            before, member = atoms.nodes, samples(atom_of)
            price, within = discount * prices[member], self.present[member]
            larger = atoms.gathered(alone(before), price, within=within)
            atom_of, atoms = larger[atom_of], atoms.joined(larger)
            if discount < 1 and atoms.nodes > 0.9 * before:  # What is left is not linked.
                break
            most, discount = _MOST_ATOMS + int(np.sum(~self.related)), min(discount, 1.0) / 2
        return atom_of, atoms.both_ways().joined(alone(atoms.nodes)) if self._one_way else atoms

    def _measured(self, atoms: Network) -> Network:
        dimension = len(self.scale.centre)
        sums, squares = np.zeros((atoms.nodes, dimension), np.float32), np.zeros(atoms.nodes)
        for span in spans(len(self.slots), block_rows(dimension) // 16):
            add_rows(sums, squares, self.atom_of[span], self.vectors(span))
        atoms.totals[:, SQUARES] = squares
        return atoms._replace(sums=sums)


def _thinness(distances: Floats, cosine: bool) -> float:
    """Near 1 where points lie along curves, and 0 from four dimensions on.

    In d dimensions the second neighbour's squared distance is about 4 ** (-2 / d) of the eighth's.
    """
    ends = half_squared(distances[:, [1, 7]], cosine)
    ends = ends[np.isfinite(ends[:, 1]) & (ends[:, 1] > 0)]
    return max(1 - 2 * float(np.median(ends[:, 0] / ends[:, 1])), 0.0) if len(ends) else 0.0
