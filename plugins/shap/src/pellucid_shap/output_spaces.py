"""The scales that Tree SHAP can explain, and how a pair's raw credit is rescaled to them.

A probability or a loss is no sum over trees. Between a row and a background row it changes by some slope times the
raw change, and their credit is multiplied by that slope. The values then add up exactly, but are not Shapley values.
"""

from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter, DataError, OptionError
from pellucid.adapters import Trees
from pellucid.data import as_array

_RAW_NAMES = {"identity": "prediction", "share": "probability", "exp": "log of the prediction", "sigmoid": "log-odds"}
_MIN_SHARE = 1e-7  # A forest can be quite sure, and its log loss would be infinite.


@attrs.frozen(eq=False)
class OutputSpace:
    """`y` is class positions or values, (rows, ...), for a loss."""

    trees: Trees
    kind: str
    classifier: bool

    @classmethod
    def of(cls, trees: Trees, adapter: Adapter, kind: str) -> Self:
        classifier = "classes" in adapter.capabilities
        if kind == "probability" and trees.link not in ("sigmoid", "softmax", "share"):
            raise OptionError("This model has no probability to explain. Use space='raw'.")
        if kind == "loss" and (trees.link is None or (classifier and trees.link == "sigmoid" and len(trees.base) > 1)):
            raise OptionError("This model's objective has no loss that can be explained. Use space='raw'.")
        return cls(trees, "raw" if kind == "probability" and trees.link == "share" else kind, classifier)

    @property
    def name(self) -> str:
        if self.kind == "raw":
            plain = self.trees.slope == 1 or self.trees.link != "sigmoid"
            return _RAW_NAMES.get(self.trees.link or "", "margin") if plain else "margin"
        if self.kind == "probability":
            return "probability"
        return "log loss" if self.classifier else "squared error"

    def labels(self, adapter: Adapter, y: Any, rows: int) -> np.ndarray | None:
        if self.kind != "loss":
            return None
        if y is None:
            raise DataError("space='loss' needs the true answers: explain(X, y).")
        y = as_array(y)
        outputs = len(self.trees.base)
        if y.shape[:1] != (rows,) or y.size != rows * (1 if self.classifier else outputs):
            raise DataError(f"y must hold the true answer for each of the {rows} rows, but its shape is {y.shape}.")
        if self.classifier:
            return adapter.class_positions(y.ravel(), max(2, outputs), rows)
        if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
            raise DataError("y must be finite numbers. Leave out rows whose answer is missing.")
        return y.reshape(rows, outputs).astype(float)

    def apply(self, raw: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        """From (rows or 1, others, raw outputs) to (rows or 1, others, results)."""
        if y is None:
            return raw if self.kind == "raw" else self.trees.linked(raw)
        if not self.classifier:
            return np.square(self.trees.linked(raw) - y[:, None]).mean(axis=2, keepdims=True)
        return -np.take_along_axis(self._logs(raw), y[:, None, None], axis=2)

    def slopes(self, raw: np.ndarray, others: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        """(rows, others, raw outputs, results), between (rows, raw outputs) and (rows or 1, others, raw outputs)."""
        raw, count = raw[:, None], raw.shape[1]
        if self.trees.link == "softmax":
            # Each probability changes by a logarithmic mean times the change of its logarithm, and they add up to 1.
            first = self._logs(raw)
            second = self._logs(others)
            gap = np.abs(first - second)
            means = np.exp(np.maximum(first, second)) * np.where(gap > 0, -np.expm1(-gap) / gap.clip(min=1e-300), 1)
            of_logs = np.eye(count) - (means / means.sum(axis=2, keepdims=True))[..., None]
            return of_logs * means[:, :, None] if y is None else -np.take_along_axis(of_logs, y[:, None, None, None], 3)
        # Otherwise each raw output acts by itself, so its slope is a secant; or a tangent, where the two nearly agree.
        middle = (raw + others) / 2
        half = np.abs(raw - others) / 2
        half = np.maximum(half, 1e-9 * (np.abs(middle) + 1e-3))
        ends = [[self.apply(middle + sign * half * unit, y) for unit in np.eye(count)] for sign in (1, -1)]
        return np.moveaxis(np.subtract(ends[0], ends[1]), 0, 2) / (2 * half[..., None])

    def _logs(self, raw: np.ndarray) -> np.ndarray:
        """The log-probabilities of all classes."""
        if self.trees.link == "share":
            probabilities = np.concatenate([1 - raw, raw], 2) if raw.shape[2] == 1 else raw
            return np.log(probabilities.clip(min=_MIN_SHARE))
        logits = np.concatenate([np.zeros_like(raw), self.trees.slope * raw], 2) if raw.shape[2] == 1 else raw
        return logits - np.logaddexp.reduce(logits, axis=2, keepdims=True)
