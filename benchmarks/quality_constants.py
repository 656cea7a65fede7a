"""How much the suite's figure owes to the choice of constants."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

from benchmarks.quality_scores import final_ari
from benchmarks.quality_suite import families, family_means, show_families, show_row

# One constant is changed at a time, to about two thirds and four thirds of its value.
OTHER_VALUES = {
    "judge.SIZE_POWER": (0.11, 0.21),
    "judge.DISTANCE_POWER": (0.5, 1.0),
    "drawing.PULL": (0.5, 0.9),
}


def constants():
    """Score each family with the setting that is best on the other five."""
    settings = {"as shipped": nullcontext()}
    for name, values in OTHER_VALUES.items():
        for value in values:
            settings[f"{name} = {value}"] = patch(f"stream_cluster.clusters.auto.{name}", value)
    show_row("", (*families(), "all"))
    rows = []
    for name, setting in settings.items():
        with setting:
            rows.append(family_means(final_ari))
        show_families(name, rows[-1])
    scores = np.array(rows)
    chosen = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
    show_families("Each family left out", scores[chosen, np.arange(len(chosen))])
    print("Chosen:", "; ".join(list(settings)[row] for row in chosen))
