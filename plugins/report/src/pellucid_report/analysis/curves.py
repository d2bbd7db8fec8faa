"""The model's quality at every threshold and every level of confidence; for regression, its residuals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pellucid_report.analysis.findings import FALSE_ALARMS, Finding
from pellucid_report.analysis.quality import Answers

_BINS = 10
_MIN_BIN_ROWS = 15
_CURVE_POINTS = 200
_MAX_CLASSES = 8
_POOR_CALIBRATION = 0.05  # The mean gap between probability and frequency, beyond what chance gives.


class Counts(NamedTuple):
    """Of one class against the rest, at falling thresholds."""

    label: Any
    thresholds: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray
    positives: int
    negatives: int


def counts_at(labelled: Answers, position: int, thresholds: np.ndarray | None = None) -> Counts:
    """By default at thresholds that are spread evenly over the rows of both kinds."""
    assert labelled.probabilities is not None and labelled.classes
    is_positive = labelled.one_hot(labelled.true_answers)[:, position]
    sides = [np.sort(labelled.probabilities[members, position]) for members in (is_positive, ~is_positive)]
    if thresholds is None:
        shares = np.linspace(0, 1, _CURVE_POINTS // 2)
        thresholds = np.unique([np.quantile(side, shares, method="nearest") for side in sides])[::-1]
    true_positives, false_positives = (len(side) - side.searchsorted(thresholds) for side in sides)
    return Counts(labelled.classes[position], thresholds, true_positives, false_positives, *map(len, sides))


def ranked_classes(labelled: Answers) -> list[int]:
    """The positions of the classes that get a curve: the second of two, or else the commonest."""
    if labelled.probabilities is None:
        return []
    counts = labelled.one_hot(labelled.true_answers).sum(axis=0)
    positions = [1] if len(counts) == 2 else np.argsort(-counts, kind="stable")[:_MAX_CLASSES].tolist()
    return [position for position in positions if 0 < counts[position] < counts.sum()]


def calibration(labelled: Answers) -> pd.DataFrame:
    """For bins of rows: the "stated" probability and the "observed" share.

    They are those of the second of two classes, and otherwise of the predicted one.
    """
    assert labelled.probabilities is not None
    if labelled.probabilities.shape[1] == 2:
        stated, observed = labelled.probabilities[:, 1], labelled.one_hot(labelled.true_answers)[:, 1]
    else:
        stated, observed = labelled.confidence, 1 - labelled.errors
    rows = pd.DataFrame({"stated": stated, "observed": observed.astype(float)})
    bins = rows.groupby(_bins(stated))
    return bins.mean().assign(rows=bins.size())


def poor_calibration(bins: pd.DataFrame) -> list[Finding]:
    gaps = bins["observed"] - bins["stated"]
    # One row's worth of doubt, so that a single surprise at a probability of 0 is no proof.
    variances = (bins["stated"] * (1 - bins["stated"]) + 1 / bins["rows"]) / bins["rows"]
    gap = np.average(gaps.abs(), weights=bins["rows"])
    by_chance = np.average(np.sqrt(2 / np.pi * variances), weights=bins["rows"])
    if gap - by_chance / 2 < _POOR_CALIBRATION or special.chdtrc(len(bins), (gaps**2 / variances).sum()) > FALSE_ALARMS:
        return []
    worst = bins.loc[gaps.abs().idxmax()]
    text = (
        f"The probabilities are poorly calibrated: they are off by {100 * gap:.0f} points on average. Where the model "
        f"says {worst['stated']:.0%}, it happens in {worst['observed']:.0%} of cases."
    )
    return [Finding("calibration", text, "quality")]


def residual_bands(labelled: Answers) -> pd.DataFrame:
    """For bins of the prediction: its "mean", and the "low", "median" and "high" of the truth less the prediction."""
    rows = pd.DataFrame({"mean": labelled.predictions, "residual": labelled.true_answers - labelled.predictions})
    bins = rows.groupby(_bins(labelled.predictions, 2 * _BINS))
    quantiles = {name: bins["residual"].quantile(q) for name, q in (("low", 0.1), ("median", 0.5), ("high", 0.9))}
    return bins[["mean"]].mean().assign(**quantiles)


def _bins(values: np.ndarray, most: int = _BINS) -> np.ndarray:
    count = int(np.clip(len(values) // _MIN_BIN_ROWS, 1, most))
    return np.searchsorted(np.quantile(values, np.linspace(0, 1, count + 1)[1:-1]), values)
