"""Reads how one fold of scikit-learn's CalibratedClassifierCV turns its classifier's output into probabilities."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn
from scipy import special
from sklearn.utils.fixes import parse_version

from pellucid.adapters.structure.links import Curve, Normalisation, Sigmoid, Softmax
from pellucid.adapters.structure.parts import Link, Part, Sum

# From 1.10 on, a calibration prefers probabilities to scores, and its sigmoid takes their log-odds.
_PREFERS_LOG_ODDS = parse_version(sklearn.__version__).release >= (1, 10)
_CELLS = 4096


def takes_scores(fold: Any) -> bool:
    """Whether the fold calibrates its classifier's `decision_function`, and not its probabilities."""
    prefers_probabilities = _PREFERS_LOG_ODDS and hasattr(fold.estimator, "predict_proba")
    return hasattr(fold.estimator, "decision_function") and not prefers_probabilities


def read(fold: Any, inner: Part) -> Part:
    """The fold's probabilities, from the part that it calibrates."""
    if fold.method == "temperature":
        return _tempered(inner, float(fold.calibrators[0].beta_), takes_scores(fold))
    if fold.method == "isotonic":
        by_class = _isotonic(inner, fold.calibrators)
    else:
        slopes, shifts = np.array([(-sigmoid.a_, -sigmoid.b_) for sigmoid in fold.calibrators], float).T
        sigmoid = _sigmoid_of_log_odds if _PREFERS_LOG_ODDS and not takes_scores(fold) else _sigmoid
        by_class = sigmoid(inner, slopes, shifts)
    return by_class if inner.outputs == 1 else _normalised(by_class)


def _normalised(by_class: Part) -> Part:
    return Link(by_class, Normalisation(), "probability", shows_inner=False)


def _isotonic(inner: Part, calibrators: Sequence[Any]) -> Part:
    curves = [_Interpolation(isotonic.X_thresholds_, isotonic.y_thresholds_) for isotonic in calibrators]
    lows, highs = np.array([curve.inputs[[0, -1]] for curve in curves]).T
    return Link(inner, Curve(functools.partial(_interpolated, curves), lows, highs), "probability", shows_inner=False)


class _Interpolation:
    """As `np.interp`, whose search for the knots takes most of its time. Few cells of an even grid hold a knot."""

    def __init__(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        self.inputs = inputs.astype(float)
        self.outputs = outputs
        self.cells_a_unit = _CELLS / (np.ptp(self.inputs) or 1)
        self.at_edges = np.interp(self.inputs[0] + np.arange(_CELLS + 2) / self.cells_a_unit, inputs, outputs)
        self.rises = np.diff(self.at_edges)
        self.rises[self._places(self.inputs[1:-1]).astype(int)] = np.nan

    def _places(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.inputs[0]) * self.cells_a_unit).clip(0, _CELLS)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        places = self._places(values)
        cells = places.astype(int)
        outputs = self.at_edges[cells] + self.rises[cells] * (places - cells)
        near_knots = np.flatnonzero(np.isnan(outputs))
        outputs[near_knots] = np.interp(values[near_knots], self.inputs, self.outputs)
        return outputs


def _interpolated(curves: Sequence[_Interpolation], scores: np.ndarray) -> np.ndarray:
    return np.column_stack([curve(column) for column, curve in zip(scores.T, curves, strict=True)])


def _sigmoid(scores: Part, slopes: np.ndarray, shifts: Any) -> Part:
    return Link(Sum.stacked([scores], np.diag(slopes), shifts, "log-odds"), Sigmoid(), "probability")


def _sigmoid_of_log_odds(probabilities: Part, slopes: np.ndarray, shifts: Any) -> Part:
    if isinstance(probabilities, Link) and isinstance(probabilities.function, Sigmoid):
        return _sigmoid(probabilities.inner, probabilities.function.scale * slopes, shifts)
    curve = Curve(functools.partial(_with_moved_log_odds, slopes, shifts))
    return Link(probabilities, curve, "probability", shows_inner=False)


def _tempered(inner: Part, beta: float, is_scores: bool) -> Part:
    """With two classes, scikit-learn takes a score s for the logits -s and s."""
    if inner.outputs == 1:
        return (
            _sigmoid(inner, np.array([2 * beta]), 0) if is_scores else _sigmoid_of_log_odds(inner, np.array([beta]), 0)
        )
    if is_scores:
        return _softmax(inner, beta)
    if isinstance(inner, Link) and isinstance(inner.function, Softmax):
        return _softmax(inner.inner, inner.function.scale * beta)
    return _normalised(Link(inner, Curve(functools.partial(_powers, beta)), "probability", shows_inner=False))


def _softmax(scores: Part, factor: float) -> Part:
    return Link(Sum.stacked([scores], factor * np.eye(scores.outputs), 0, "margin"), Softmax(), "probability")


def _with_moved_log_odds(slopes: np.ndarray, shifts: Any, probabilities: np.ndarray) -> np.ndarray:
    log_odds = np.log(_above_zero(probabilities) / _above_zero(1 - probabilities))
    return special.expit(slopes * log_odds + shifts)


def _powers(exponent: float, probabilities: np.ndarray) -> np.ndarray:
    return _above_zero(probabilities) ** exponent


def _above_zero(probabilities: np.ndarray) -> np.ndarray:
    """In the way that scikit-learn keeps their logarithms finite."""
    return probabilities.clip(min=np.finfo(float).eps) if _PREFERS_LOG_ODDS else probabilities.clip(min=0) + 1e-12
