"""A table's prototypes: the means of equally large groups of similar rows. Its chains start there."""

import numpy as np

from rbm_engine.core.arrays import Floats, spread_cases

MOST_PROTOTYPES = 128
FEWEST_IN_A_GROUP = 8
"""So that a prototype is a summary, and never one of the rows."""
CASES_GROUPED = 4096
POWER_STEPS = 4


def prototypes_of(visible: Floats) -> Floats:
    """Halve each group along about the direction in which it varies most, as in a k-d tree."""
    groups = [spread_cases(visible, CASES_GROUPED)]
    while len(groups) < MOST_PROTOTYPES and len(groups[-1]) >= 2 * FEWEST_IN_A_GROUP:
        groups = [half for group in groups for half in np.array_split(_in_order(group), 2)]
    return np.array([group.mean(axis=0) for group in groups])


def _in_order(group: Floats) -> Floats:
    centred = group - group.mean(axis=0)
    places = centred @ centred[np.vecdot(centred, centred).argmax()]
    for _ in range(POWER_STEPS):
        places = centred @ (places @ centred / (np.abs(places).sum() or 1))
    ordered: Floats = group[places.argsort(kind="stable")]
    return ordered
