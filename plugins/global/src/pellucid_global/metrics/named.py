"""The named metrics. Each takes the truth, the predictions and the weights of the rows.

Classes are given by their positions, probabilities as (rows, classes), and values as (rows, outputs).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pellucid import DataError

_Array = np.ndarray


def _mean(values: _Array, weights: _Array) -> float:
    return float(np.mean(weights @ values) / weights.sum())


def _hits(y: _Array, labels: _Array, weights: _Array) -> tuple[_Array, _Array, _Array]:
    """For each class, the weight of the rows that are rightly given it, that have it, and that are given it."""
    size = max(y.max(), labels.max(), 1) + 1
    return (
        np.bincount(y, weights * (y == labels), size),
        np.bincount(y, weights, size),
        np.bincount(labels, weights, size),
    )


def _shares(part: _Array, whole: _Array) -> _Array:
    return np.asarray(np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0))


def accuracy(y: _Array, labels: _Array, weights: _Array, classes: int) -> float:
    return _mean(y == labels, weights)


def balanced_accuracy(y: _Array, labels: _Array, weights: _Array, classes: int) -> float:
    correct, true, _ = _hits(y, labels, weights)
    return float(_shares(correct, true)[true > 0].mean())


def _by_class(formula: Callable[[_Array, _Array, _Array], _Array]) -> Callable[[_Array, _Array, _Array, int], float]:
    """For two classes the second one's figure; for more, the mean over the classes that occur."""

    def metric(y: _Array, labels: _Array, weights: _Array, classes: int) -> float:
        correct, true, predicted = _hits(y, labels, weights)
        figures = formula(correct, true, predicted)
        return float(figures[1] if classes == 2 else figures[true + predicted > 0].mean())

    return metric


def brier(y: _Array, probabilities: _Array, weights: _Array, classes: int) -> float:
    errors = probabilities - (y[:, None] == np.arange(classes))
    return _mean(np.einsum("rc,rc->r", errors, errors), weights) / (2 if classes == 2 else 1)


def log_loss(y: _Array, probabilities: _Array, weights: _Array, classes: int) -> float:
    return _mean(-np.log(probabilities[np.arange(len(y)), y].clip(min=np.finfo(float).eps)), weights)


def roc_auc(y: _Array, probabilities: _Array, weights: _Array, classes: int) -> float:
    present = np.flatnonzero(np.bincount(y, weights))
    if len(present) < 2:
        raise DataError("roc_auc needs at least two classes in y. Pass more rows, or choose another metric.")
    areas = []
    for positive in [1] if classes == 2 else present:
        ranks = np.unique(probabilities[:, positive], return_inverse=True)[1]
        positives = np.bincount(ranks, weights * (y == positive))
        negatives = np.bincount(ranks, weights * (y != positive))
        areas.append(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))
    return float(np.mean(areas))


def mean_squared_error(y: _Array, values: _Array, weights: _Array, classes: int) -> float:
    return _mean((y - values) ** 2, weights)


def root_mean_squared_error(y: _Array, values: _Array, weights: _Array, classes: int) -> float:
    return float(np.sqrt(weights @ (y - values) ** 2 / weights.sum()).mean())


def mean_absolute_error(y: _Array, values: _Array, weights: _Array, classes: int) -> float:
    return _mean(np.abs(y - values), weights)


def r2(y: _Array, values: _Array, weights: _Array, classes: int) -> float:
    if not np.ptp(y[weights > 0], axis=0).all():
        raise DataError("r2 needs a y that varies. Pass more rows, or choose another metric.")
    variation = weights @ (y - weights @ y / weights.sum()) ** 2
    return float(np.mean(1 - weights @ (y - values) ** 2 / variation))


class NamedMetric(NamedTuple):
    function: Callable[[_Array, _Array, _Array, int], float]
    takes: str
    higher_is_better: bool


NAMED = {
    "accuracy": NamedMetric(accuracy, "labels", True),
    "balanced_accuracy": NamedMetric(balanced_accuracy, "labels", True),
    "precision": NamedMetric(_by_class(lambda correct, true, predicted: _shares(correct, predicted)), "labels", True),
    "recall": NamedMetric(_by_class(lambda correct, true, predicted: _shares(correct, true)), "labels", True),
    "f1": NamedMetric(
        _by_class(lambda correct, true, predicted: _shares(2 * correct, true + predicted)), "labels", True
    ),
    "brier": NamedMetric(brier, "probabilities", False),
    "log_loss": NamedMetric(log_loss, "probabilities", False),
    "roc_auc": NamedMetric(roc_auc, "probabilities", True),
    "mean_squared_error": NamedMetric(mean_squared_error, "values", False),
    "root_mean_squared_error": NamedMetric(root_mean_squared_error, "values", False),
    "mean_absolute_error": NamedMetric(mean_absolute_error, "values", False),
    "r2": NamedMetric(r2, "values", True),
}
