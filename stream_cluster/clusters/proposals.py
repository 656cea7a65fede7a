"""A plain refresh: FCBG and ROSC propose clusters region by region, and the better ones stay."""

import numpy as np

from stream_cluster.base.settings import Settings
from stream_cluster.base.types import Slots
from stream_cluster.clusters.auto.drawing import redrawn
from stream_cluster.clusters.auto.survey import Survey
from stream_cluster.clusters.method import Graph


def improved_groups(graph: Graph, groups: Slots, settings: Settings) -> Slots:
    survey = Survey(graph, groups, settings.min_cluster_size, settings.granularity)
    return np.asarray(redrawn(survey, settings.granularity, loyalty=0.0)[0][survey.point_of])
