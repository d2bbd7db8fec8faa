"""A finding for the summary, and the tests that keep chance out of it."""

from typing import NamedTuple

import numpy as np
from scipy import special

FALSE_ALARMS = 1e-3  # The chance of a finding of one kind where there is nothing to find.


class Finding(NamedTuple):
    """Something that deserves a look.

    Attributes:
        kind: "weak model", "leak", "id", "calibration", "slice", "cohort", "correlation", "protected", "challenger",
            "shift", "place" or "shortcut".
        text: The finding in a sentence, with its measurement.
        section: The anchor of the page's section on it.
    """

    kind: str
    text: str
    section: str


def least_z(tests: int = 1) -> float:
    """The standard errors by which the best of so many tests must stand out."""
    return float(-special.ndtri(FALSE_ALARMS / max(1, tests)))


def z_of_mean(values: np.ndarray) -> float:
    """By how many standard errors the mean is above zero."""
    return float(values.mean() / max(stderr(values), 1e-12))


def z_of_gap(inside: np.ndarray, outside: np.ndarray) -> float:
    """By how many standard errors the first mean is above the second."""
    if min(len(inside), len(outside)) < 2:
        return 0.0
    # A small group may vary little by luck, so it is taken to vary at least as much as all rows do.
    overall = np.concatenate([inside, outside]).var()
    variance = sum(max(side.var(), overall) / len(side) for side in (inside, outside))
    return float((inside.mean() - outside.mean()) / max(np.sqrt(variance), 1e-12))


def stderr(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.inf
