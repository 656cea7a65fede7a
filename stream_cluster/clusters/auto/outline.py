"""The published clusters as the nodes of a network."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import NOISE, Floats, Labels, Slots
from stream_cluster.clusters.auto.network import Network, commonest
from stream_cluster.clusters.auto.scale import SAMPLE, Scale
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.compute.arrays import spread, where


class Outline(NamedTuple):
    """Each atom counts for the cluster that most of it is in, so a tiny cluster may be missing."""

    clusters: Labels
    network: Network
    survey: Survey
    node_of: Slots  # Of each atom, or -1.

    @classmethod
    def of(cls, survey: Survey, labels: Labels) -> "Outline":
        """`labels` are those of the survey's points."""
        of_atoms, stayed = np.full(survey.atoms.nodes, NOISE), where(~survey.left)
        if len(stayed):
            commonest_labels = commonest(survey.atom_of[stayed], labels[stayed] + 1) - 1
            of_atoms[: len(commonest_labels)] = commonest_labels
        clusters, nodes = np.unique(of_atoms, return_inverse=True)
        network = survey.atoms.joined(nodes.astype(np.int32))
        if clusters[0] < 0:
            clusters, network, nodes = clusters[1:], network.only(where(clusters >= 0)), nodes - 1
        return cls(clusters, network, survey, nodes.astype(np.int32))

    @property
    def scale(self) -> Scale:
        return self.survey.scale

    def members(self, node: int) -> Floats:
        """A sample of a node's vectors."""
        return self.survey.vectors(spread(where(self.node_of[self.survey.atom_of] == node), SAMPLE))
