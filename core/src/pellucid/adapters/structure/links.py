"""The functions that lead from a sum to what a model predicts, with their slopes between two points.

Each works along the last axis. `slopes(a, b)` has the shape (..., inputs, outputs), and is such that the change of the
inputs from `b` to `a`, times the slopes, is exactly the change of the outputs. Only a `Curve` departs from
that, between points that are near.
"""

from collections.abc import Callable
from typing import Protocol

import attrs
import numpy as np

_NEAR = 1e-9  # Of their size. Between points that are nearer, a difference quotient would be mostly rounding.
_MIN_SIZE = 1e-3  # Points around zero count as this large.
_MIN_SPAN = 0.2  # Of a curve's domain.


class LinkFunction(Protocol):
    def __call__(self, values: np.ndarray) -> np.ndarray: ...

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray: ...


def secants(function: Callable[[np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The slopes of a function that treats each input by itself. Where two points nearly agree, it is the tangent."""
    step = _NEAR * (np.abs(a) + _MIN_SIZE)
    tangents = (function(a + step) - function(a - step)) / (2 * step)
    is_near = np.abs(a - b) < step
    quotients = (function(a) - function(b)) / np.where(is_near, 1, a - b)
    return np.where(is_near, tangents, quotients)[..., None] * np.eye(a.shape[-1])


@attrs.frozen
class Elementwise:
    """Any function of a (rows, inputs) matrix that treats each column by itself."""

    function: Callable[[np.ndarray], np.ndarray]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        matrix = values.reshape(-1, values.shape[-1])
        return np.asarray(self.function(matrix), float).reshape(values.shape)

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return secants(self, a, b)


@attrs.frozen(eq=False)
class Curve(Elementwise):
    """A function with steep steps, such as a calibration. Each column's domain runs from `lows` to `highs`.

    Two rows with about the same input may differ in features whose credits cancel. A step between them would magnify
    those credits without bound, so no slope is taken over less than a share of the domain.
    """

    lows: np.ndarray | float = 0.0
    highs: np.ndarray | float = 1.0

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        span = _MIN_SPAN * np.maximum(self.highs - self.lows, _MIN_SIZE)
        starts = np.clip((a + b - span) / 2, self.lows, self.highs - span)
        is_near = np.abs(a - b) < span
        changes = np.where(is_near, self(starts + span) - self(starts), self(a) - self(b))
        return (changes / np.where(is_near, span, a - b))[..., None] * np.eye(a.shape[-1])


@attrs.frozen
class Exponential:
    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values)

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return secants(self, a, b)


@attrs.frozen
class Sigmoid:
    """Of `scale` times each input."""

    scale: float = 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-self.scale * values))

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return secants(self, a, b)


@attrs.frozen
class Softmax:
    """Of `scale` times the inputs."""

    scale: float = 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.exp(self.logs(values))

    def logs(self, values: np.ndarray) -> np.ndarray:
        """The logarithms of the probabilities."""
        logits = self.scale * values
        return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A probability changes by its logarithmic mean times the change of its logarithm."""
        return self.slopes_of_logs(a, b) * self._logarithmic_means(a, b)[..., None, :]

    def slopes_of_logs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The slopes of `logs`. They follow from the changes of the probabilities adding up to zero."""
        means = self._logarithmic_means(a, b)
        shares = means / means.sum(axis=-1, keepdims=True)
        return self.scale * (np.eye(a.shape[-1]) - shares[..., None])

    def _logarithmic_means(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        first = self.logs(a)
        second = self.logs(b)
        gap = np.abs(first - second)
        factor = np.where(gap > 0, -np.expm1(-gap) / np.where(gap > 0, gap, 1), 1)
        return np.exp(np.maximum(first, second)) * factor


@attrs.frozen
class Normalisation:
    """Divides by the sum, as one-against-all classifiers do. Inputs that are all zero get equal shares."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        totals = values.sum(axis=-1, keepdims=True)
        return np.where(totals > 0, values / np.where(totals > 0, totals, 1), 1 / values.shape[-1])

    def slopes(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """An input is its share times the total, so its change splits into one of the share and one of the total."""
        mean_total = (a + b).sum(axis=-1)[..., None, None] / 2
        mean_shares = (self(a) + self(b)) / 2
        return (np.eye(a.shape[-1]) - mean_shares[..., None, :]) / np.where(mean_total > 0, mean_total, np.inf)
