"""Labels, and the gradient of each row's loss for the model's outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pellucid import DataError, NetworkAdapter, OptionError
from pellucid.adapters import ParameterModel, answers
from pellucid.data import as_array
from pellucid.toolkit import describe_error


def encoded(adapter: NetworkAdapter, y: Any, rows: int, width: int) -> np.ndarray:
    """Class positions (rows,), or values (rows, outputs)."""
    y = as_array(y)
    if y.shape[:1] != (rows,):
        raise DataError(f"y must hold one answer for each of the {rows} rows, but its shape is {y.shape}.")
    if adapter.returns != "values":
        if y.shape[1:] not in ((), (1,)):
            raise DataError(f"y must hold one class label a row, not shape {y.shape}. Undo any one-hot encoding.")
        return adapter.class_positions(y.reshape(rows), max(width, 2), rows, may_be_position=True)
    if y.dtype.kind not in "biuf" or y.size != rows * width or not np.isfinite(y).all():
        raise DataError(
            f"The model returns {width} values a row, so y must be as many finite numbers. For a classifier, pass "
            "returns='logits' or 'probabilities' to pellucid.adapt."
        )
    return y.reshape(rows, width).astype(float)


def cross_entropy(logits: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The probabilities, less 1 at the label. That entry is minus the sum of the rest, which keeps its digits."""
    slopes = answers.probabilities(logits, "logits")
    rows = np.arange(len(slopes))
    slopes[rows, positions] = 0
    slopes[rows, positions] = -slopes.sum(axis=1)
    return slopes[:, -logits.shape[1] :]


def slopes(adapter: NetworkAdapter, loss: Callable[..., Any] | None, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By default of the cross-entropy for a classifier, and of the mean squared error for a regressor."""
    if loss is None:
        return 2 * (outputs - y) / y.shape[1] if adapter.returns == "values" else cross_entropy(outputs, y)
    labels = y.reshape(-1, 1).astype(float) if outputs.shape[1] == 1 else y
    try:
        gradient = ParameterModel.behind(adapter).loss_gradient(loss, outputs, labels)
    except Exception as error:
        raise OptionError(f"The loss failed on the model's outputs and labels: {describe_error(error)}") from error
    if not np.isfinite(gradient).all():
        raise OptionError("The gradient of the loss is NaN or infinite. Look for a logarithm or division at zero.")
    return gradient
