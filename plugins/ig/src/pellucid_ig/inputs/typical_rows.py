"""The baseline that `fit` learns for tables and sequences: each cell's mean, or for a code its commonest value."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pellucid import DataError, NetworkAdapter
from pellucid.adapters import LayerModel, TextModel, has_steps_last, variables_of
from pellucid.data import Inputs, batches
from pellucid_ig.inputs import embeddings

Typical = dict[Any, dict[str, np.ndarray]]  # For each input by its name or position, its "mean" and its "code" row.


def of(adapter: NetworkAdapter, X: Any, categories: Sequence[int]) -> Typical:
    """Only a call of the model shows which columns it takes for codes, so both rows are kept.

    `categories` are the positions of the columns that the user has declared as such.
    """
    if TextModel.behind(adapter).as_texts(X) is not None:
        return {}
    inputs = adapter.inputs(X)
    typical = {}
    for key, array in _by_key(inputs).items():
        is_sequence = array.ndim == 3 and variables_of(adapter, array) is not None
        is_text = adapter.are_tokens(array) and array[0].size > 1 and LayerModel.behind(adapter).embedding() is not None
        if array.dtype.kind in "OUS" or (is_text and not batches.is_frame(X)) or (array.ndim > 2 and not is_sequence):
            continue
        known = np.ma.masked_invalid(array)
        mean = np.ma.filled(known.mean(axis=0, dtype=float), 0.0)
        code = np.array(mean)
        if not is_sequence:
            code = np.reshape([_commonest_code(column) for column in known.reshape(len(array), -1).T], mean.shape)
        if categories and len(inputs.arrays) == 1:
            mean[categories] = code[categories]
        typical[key] = {"mean": mean, "code": code}
    return typical


def _commonest_code(column: np.ma.MaskedArray[Any, Any]) -> float:
    """The mean, if the column's values are no whole numbers."""
    values, counts = np.unique(column.compressed().astype(float), return_counts=True)
    if not len(values):
        return 0.0
    return float(np.average(values, weights=counts) if (values % 1).any() else values[counts.argmax()])


def baselines(adapter: NetworkAdapter, inputs: Inputs, typical: Typical) -> list[np.ndarray | None]:
    """A row for each input; None for one of images or of a text's tokens."""
    arrays = _by_key(inputs)
    if not typical.keys() <= arrays.keys():
        raise DataError(f"fit got the inputs {[*typical]}, and explain {[*arrays]}. Give both the same form.")
    rows = []
    for (key, array), is_code in zip(arrays.items(), embeddings.code_cells(adapter, inputs), strict=True):
        rows.append(_row(adapter, array, typical[key], is_code) if key in typical else None)
    return rows


def _row(adapter: NetworkAdapter, array: np.ndarray, typical: Mapping[str, Any], is_code: np.ndarray) -> np.ndarray:
    mean = typical["mean"]
    if mean.shape == array.shape[1:]:
        row = np.where(is_code, typical["code"], mean)
        return row.round() if adapter.takes_integers or adapter.are_tokens(array) else row
    if mean.ndim == 2 and array.ndim == 3:  # Sequences of another length start at each variable's mean.
        row = mean.mean(axis=int(has_steps_last(adapter, array.shape)), keepdims=True)
        if all(size in (1, full) for size, full in zip(row.shape, array.shape[1:], strict=True)):
            return row
    raise DataError(f"fit got rows of shape {mean.shape}, and explain {array.shape[1:]}. Fit on rows like these.")


def _by_key(inputs: Inputs) -> dict[Any, np.ndarray]:
    return {inputs.names[position] or position: inputs.arrays[position] for position in range(inputs.explained)}
