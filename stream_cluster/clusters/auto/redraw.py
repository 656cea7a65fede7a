"""One redraw: what it starts from, what it finds, and how that fits a window that has moved on."""

from typing import NamedTuple

import numpy as np

from stream_cluster.base.types import NOISE, Array, Floats, Slots
from stream_cluster.clusters.auto import votes
from stream_cluster.clusters.auto.drawing import redrawn
from stream_cluster.clusters.auto.network import commonest, renumbered
from stream_cluster.clusters.auto.scale import SAMPLE
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Graph, Hints, Surveyable
from stream_cluster.compute.arrays import grown, where

_NUMBERS_PER_GROUP = 4


class Redrawn(NamedTuple):
    """Arrays go with `survey.live`."""

    survey: Survey
    groups: Slots
    prices: Floats  # Times the window's size: the price that keeps a topic whole falls as it grows.


class Redraw(NamedTuple):
    """Arrays are by slot."""

    graph: Surveyable
    groups: Slots
    arrivals: Slots  # They have not been published yet, so nothing holds them.
    prices: Floats | None  # Of the last redraw, 0 where unknown. None: choose the scale anew.
    hints: Hints | None
    granularity: float
    smallest: int

    def run(self) -> Redrawn:
        size = self.graph.size
        survey = Survey(self.graph, self.groups, self.smallest, self.granularity, self.arrivals)
        known = None if self.prices is None else self.prices[survey.slots] / size
        groups, prices = redrawn(survey, self.granularity, self.hints, known)
        survey.forget_points()
        groups = _numbered_like(groups[survey.point_of], self.groups[survey.live])
        return Redrawn(survey, groups, (prices * size).astype(np.float32)[survey.point_of])


def caught_up(drawn: Redrawn, graph: Graph, today: Slots, new: Array, founded_from: int) -> Slots:
    """Every slot's group after a redraw that ran beside the stream.

    `new` marks the slots that came or went since it began. Groups that were founded meanwhile are
    kept, and have numbers after the drawn ones. Other arrivals go with the group that they joined.
    """
    groups, live = np.full(len(today), NOISE, np.int32), drawn.survey.live
    groups[live] = drawn.groups
    groups[new] = NOISE
    stayed = where((groups >= 0) & (today >= 0))
    heirs = np.full(today.max() + 1, NOISE, np.int32)
    if len(stayed):
        heirs = commonest(today[stayed], groups[stayed] + 1) - 1
        heirs = grown(heirs, today.max() + 1, NOISE)

    late = where(new & (today >= 0))
    neighbors = graph.neighbors[late]
    cast = votes.votes_of(drawn.survey.scale, neighbors, graph.distances[late], graph.distances)
    cast *= today[neighbors] == today[late, None]
    chosen = votes.favourites(groups, neighbors, cast)
    groups[late] = np.where(chosen >= 0, chosen, heirs[today[late]])

    apart = where((today >= founded_from) | ((groups < 0) & (today >= 0)))
    groups[apart] = drawn.groups.max() + 1 + renumbered(today[apart])
    return groups


def _numbered_like(groups: Slots, old: Slots) -> Slots:
    """Groups keep the number that most of their points had, so that few moves are recorded."""
    sizes = np.bincount(groups)
    wanted = commonest(groups, old + 1) - 1
    wanted[wanted >= _NUMBERS_PER_GROUP * len(sizes) + SAMPLE] = NOISE  # Or they would only grow.
    order = np.argsort(-sizes, kind="stable")
    numbers = np.full(len(sizes), NOISE, np.int32)
    kept, first = np.unique(wanted[order], return_index=True)
    numbers[order[first]] = kept
    free = np.setdiff1d(np.arange(len(sizes) + len(kept)), kept)
    numbers[numbers < 0] = free[: np.sum(numbers < 0)]
    return np.asarray(numbers[groups])
