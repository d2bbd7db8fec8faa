"""Reads what the user gives as a baseline."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from pellucid import DataError, OptionError
from pellucid.data import Inputs, as_array, batches, frames
from pellucid.toolkit import format_list


def read(inputs: Inputs, baseline: Any, baselines: Any, columns: "Columns | None") -> list[np.ndarray]:
    """For each input, a view of shape (rows, baselines, ...)."""
    if baseline is not None and baselines is not None:
        raise OptionError("Pass either baseline, or a set to average over as baselines, not both.")
    chosen = baseline if baselines is None else baselines
    arrays = inputs.arrays[: inputs.explained]
    names = inputs.names[: inputs.explained]
    if columns is not None:
        parts = [columns.in_model_order(chosen)]
    elif frames.is_named_row(chosen) or frames.is_frame(chosen):
        if missing := [name for name in names if name not in chosen]:
            raise DataError(f"The baseline lacks the input {format_list(missing)}. Give it in the same form as X.")
        parts = [chosen[name] for name in names]
        if batches.is_frame(chosen):
            parts = [as_array(part).reshape(-1, *array.shape[1:]) for part, array in zip(parts, arrays, strict=True)]
    elif len(arrays) > 1 and isinstance(chosen, tuple | list):
        parts = list(chosen)
    else:
        parts = [chosen] * len(arrays)
    if len(parts) != len(arrays):
        raise DataError(f"There are {len(arrays)} inputs, but the baseline has {len(parts)}. Give one for each.")
    starts = [_broadcast(part, array, baselines is not None) for part, array in zip(parts, arrays, strict=True)]
    if len({array.shape[1] for array in starts}) > 1:
        raise DataError("The set of baselines must be equally large for every input.")
    return starts


def shared(inputs: Inputs, rows: list[Any]) -> list[np.ndarray]:
    """Like `read`, from one row for each input, in the model's order."""
    return [_broadcast(row, array, False) for row, array in zip(rows, inputs.arrays, strict=False)]


def typical(starts: np.ndarray) -> np.ndarray:
    """The mean of each row's (rows, baselines, ...) baselines; just one row if all rows share theirs."""
    shared = starts.strides[0] == 0
    return (starts[:1] if shared else starts).mean(axis=1)


def refuse_labels(baseline: Any, x: np.ndarray, classifier: bool) -> None:
    """The `y` of `explain(X, y)` would pass for one row, if there are as many rows as columns or just one."""
    if x.dtype.kind != "f" or x.ndim != 2 or isinstance(baseline, Mapping) or np.shape(baseline) != (len(x),):
        return
    values = as_array(baseline)
    stretched = len(x) == 1 and x.shape[1] > 1
    index = baseline.keys() if frames.is_named_row(baseline) else ()
    named = not all(isinstance(name, Integral) for name in index)
    if stretched or (classifier and values.dtype.kind in "biu" and values.any() and not named):
        raise OptionError(
            "baseline has an entry for each row, so it seems to hold labels. Pass those as target=, and a baseline "
            "as a number or as a row of floats."
        )


def _broadcast(baseline: Any, x: np.ndarray, is_set: bool) -> np.ndarray:
    text = x.dtype.kind in "OUS"
    if baseline is None:
        baseline = "" if text else 0
    value = as_array(baseline)
    row = x.shape[1:]
    if not text and (value.dtype.kind not in "biuf" or not np.isfinite(value).all()):
        raise DataError("The baseline must hold finite numbers.")
    if is_set:
        if value.shape[1:] != row or value.ndim != x.ndim or not len(value):
            raise DataError(f"baselines has shape {value.shape}, but must be several rows, each of shape {row}.")
        return np.broadcast_to(value, (len(x), *value.shape))
    stretches = value.ndim == len(row) and all(size in (1, full) for size, full in zip(value.shape, row, strict=True))
    if value.shape not in ((), (1, *row), x.shape) and not stretches:
        raise DataError(
            f"The baseline has shape {value.shape}. It must be a number, one row {row}, or one for each row {x.shape}; "
            "to average over a set, pass it as baselines."
        )
    return np.broadcast_to(value, x.shape)[:, None]


class Columns:
    """A table's columns, which the model may take in another order than the user's."""

    def __init__(self, X: Any, model_names: Any) -> None:
        width = np.shape(X)[1]
        if frames.is_frame(X):
            self.in_data = list(frames.column_names(X))
        else:
            self.in_data = list(model_names or (f"x{i}" for i in range(width)))
        self.order = batches.column_order(X, model_names) or list(range(width))
        self.back = np.argsort(self.order)
        self.names = tuple(self.in_data[position] for position in sorted(self.order))
        self.in_model = [self.in_data[position] for position in self.order]

    def in_model_order(self, baseline: Any) -> Any:
        """A baseline with names is matched by them; one without is in the order of the data."""
        if frames.is_named_row(baseline):
            if missing := [name for name in self.in_model if name not in baseline]:
                raise DataError(f"The baseline lacks the column {format_list(missing)}. Give a value for each.")
            return np.array([baseline[name] for name in self.in_model])
        if frames.is_frame(baseline):
            return batches.as_numbers(batches.aligned(baseline, self.in_model, None))
        if baseline is None or np.ndim(baseline) == 0:
            return baseline
        values = as_array(baseline)
        if values.shape[-1] == len(self.in_data):
            return values[..., self.order]
        return values[..., np.argsort(self.back)] if values.shape[-1] == len(self.order) else values
