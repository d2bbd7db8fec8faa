"""The model's quality at every threshold and every level of confidence; for regression, its residuals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pellucid_report.analysis.disclosure import EVERYTHING, Disclosure
from pellucid_report.analysis.findings import FALSE_ALARMS, Finding
from pellucid_report.analysis.quality import Answers

_BINS = 10
_MIN_BIN_ROWS = 15
_CURVE_POINTS = 200
_HISTOGRAM_BINS = 30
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


def counts_at(
    labelled: Answers, position: int, disclosure: Disclosure = EVERYTHING, thresholds: np.ndarray | None = None
) -> Counts:
    """By default at thresholds that are spread evenly over the rows of both kinds."""
    assert labelled.probabilities is not None and labelled.classes
    probabilities = labelled.probabilities[:, position]
    is_positive = labelled.one_hot(labelled.true_answers)[:, position]
    sides = [np.sort(probabilities[members]) for members in (is_positive, ~is_positive)]
    if thresholds is None:
        shares = np.linspace(0, 1, _CURVE_POINTS // 2)
        quantiles = np.unique([np.quantile(side, shares, method="nearest") for side in sides])
        wanted = np.append(disclosure.rounded(probabilities, quantiles), 0)
        thresholds = np.unique(disclosure.thresholds(probabilities, wanted))[::-1]
    else:
        thresholds = disclosure.thresholds(probabilities, thresholds)
    true_positives, false_positives = (len(side) - side.searchsorted(thresholds) for side in sides)
    return Counts(labelled.classes[position], thresholds, true_positives, false_positives, *map(len, sides))


def ranked_classes(labelled: Answers, min_rows: int) -> list[int]:
    """The positions of the classes that get a curve: the second of two, or else the commonest."""
    if labelled.probabilities is None:
        return []
    counts = labelled.one_hot(labelled.true_answers).sum(axis=0)
    positions = [1] if len(counts) == 2 else np.argsort(-counts, kind="stable")[:_MAX_CLASSES].tolist()
    return [position for position in positions if min_rows <= counts[position] <= counts.sum() - min_rows]


def calibration(labelled: Answers, min_rows: int = 1) -> pd.DataFrame:
    """For bins of rows: the "stated" probability and the "observed" share.

    They are those of the second of two classes, and otherwise of the predicted one.
    """
    assert labelled.probabilities is not None
    if labelled.probabilities.shape[1] == 2:
        stated, observed = labelled.probabilities[:, 1], labelled.one_hot(labelled.true_answers)[:, 1]
    else:
        stated, observed = labelled.confidence, 1 - labelled.errors
    rows = pd.DataFrame({"stated": stated, "observed": observed.astype(float)})
    bins = rows.groupby(_bins(stated, _BINS, min_rows))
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


def residual_bands(labelled: Answers, disclosure: Disclosure) -> pd.DataFrame:
    """For bins of the prediction: its "mean", and the "low", "median" and "high" of the truth less the prediction."""
    rows = pd.DataFrame({"residual": labelled.true_answers - labelled.predictions})
    rows["mean"] = disclosure.coarse(labelled.predictions, labelled)
    bins = rows.groupby(_bins(labelled.predictions, 2 * _BINS, disclosure.min_rows))
    quantiles = {
        name: disclosure.rounded(rows["residual"].to_numpy(), bins["residual"].quantile(share))
        for name, share in (("low", 0.1), ("median", 0.5), ("high", 0.9))
    }
    return bins[["mean"]].mean().assign(**quantiles)


def residual_counts(labelled: Answers, disclosure: Disclosure) -> pd.Series:
    """The number of rows by the middle of each bin of the residuals. The farthest 1% count in the bins at the ends."""
    residuals = labelled.true_answers - labelled.predictions
    ends = np.nan_to_num(disclosure.rounded(residuals, np.quantile(residuals, [0.005, 0.995])))
    without_outliers = residuals.clip(*ends).astype(np.float32).astype(float)  # Rounding is no spread.
    bins = int(np.clip(len(residuals) // (3 * disclosure.min_rows), 1, _HISTOGRAM_BINS))
    counts, edges = np.histogram(without_outliers, bins)
    return pd.Series(counts, (edges[1:] + edges[:-1]) / 2)[counts >= disclosure.min_rows]


def _bins(values: np.ndarray, most: int, min_rows: int) -> np.ndarray:
    """Ties can leave a bin with too few rows. Those get NaN, which pandas leaves out of every group."""
    count = int(np.clip(len(values) // _MIN_BIN_ROWS, 1, most))
    bins = np.searchsorted(np.quantile(values, np.linspace(0, 1, count + 1)[1:-1]), values)
    return np.where(np.bincount(bins)[bins] >= min_rows, bins, np.nan)
