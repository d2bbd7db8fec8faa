"""The values of each number at which the model's answer may change."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pellucid import Adapter, ModelError
from pellucid.data import Reference, Table, batches
from pellucid_counterfactuals.spaces import on_grid

_STEP_ROUNDING = 1e-3  # A value within this share of a step from a threshold counts as lying on it.
_FLOAT32_ROUNDING = 3e-7  # The same, as a share of the value, for trees that compare in float32.
_QUANTILES = np.linspace(0, 100, 41)
_EVEN_STEPS = 21  # Between a column's ends, for where the data is thin.
_TRACED_ROWS = 2000  # Sent through a pipeline, to see what it does to each column.
_LINEARITY = 1e-4  # How far a pipeline may be from a straight line, as a share of the column's range.
_ENDLESS = 1e30  # A larger threshold only separates missing values from the rest.


class Breakpoints(NamedTuple):
    """For a column of numbers: the values to which it may usefully rise, and those to which it may fall."""

    up: np.ndarray
    down: np.ndarray
    exact: bool  # Whether the model is known to change nowhere else.


def breakpoints(
    adapter: Adapter, reference: Reference, table: Table, inputs: Collection[int]
) -> dict[int, Breakpoints]:
    """Just past each split of a tree model; otherwise quantiles and even steps.

    The `inputs` of computed columns get both, since they also act through the splits of those.
    """
    thresholds = _thresholds(adapter, reference, table)
    by_position = {}
    for position, (feature, values) in enumerate(zip(reference.features, reference.matrix.T, strict=True)):
        if feature.kind == "category" or not len(present := values[~np.isnan(values)]):
            continue
        up = down = np.empty(0)
        if position in thresholds:
            counts = thresholds[position] / feature.step
            # Rounding hides on which side a value lies that is right on a threshold, so both are tried.
            rounding = _STEP_ROUNDING + _FLOAT32_ROUNDING * np.abs(counts)
            up = np.union1d(np.ceil(counts - rounding), np.floor(counts + rounding) + 1)
            down = np.union1d(np.floor(counts + rounding), np.ceil(counts - rounding) - 1)
        if position not in thresholds or position in inputs:
            values_to_try = np.r_[
                np.percentile(present, _QUANTILES),
                np.percentile(np.unique(present), _QUANTILES),
                np.linspace(present.min(), present.max(), _EVEN_STEPS),
            ]
            up, down = (np.union1d(counts, np.round(values_to_try / feature.step)) for counts in (up, down))
        by_position[position] = Breakpoints(
            on_grid(up, feature.step), on_grid(down, feature.step), position in thresholds
        )
    return by_position


def _thresholds(adapter: Adapter, reference: Reference, table: Table) -> dict[int, np.ndarray]:
    """A tree model's split points in the user's own units, for each column where they can be traced back."""
    try:
        trees = adapter.trees()
    except ModelError:
        return {}
    if trees.combined:  # A number then also acts inside the statistics of combined columns.
        return {}
    splits = trees.splits
    rows = np.unique(np.r_[: min(table.rows, _TRACED_ROWS), np.nan_to_num(reference.matrix).argmax(axis=0)])
    batch = batches.select(table.mix(rows, 1), table.model_positions.tolist())
    encoded = trees.encode(batch, splits.used).astype(float)
    in_reference = np.argsort(reference.places(table))[table.model_positions]
    features = in_reference[trees.sources]
    threshold_columns, category_columns = np.split(splits.column, [len(splits.threshold)])
    thresholds = {
        position: [np.empty(0)] for position, feature in enumerate(reference.features) if feature.kind == "number"
    }
    for column in trees.offset.positions if trees.offset else ():  # It acts everywhere, not only at splits.
        thresholds.pop(int(in_reference[column]), None)
    for column, tree_values in zip(splits.used, encoded, strict=True):
        position = int(features[column])
        if position not in thresholds:
            continue
        user_values = reference.matrix[rows, position]
        present = ~np.isnan(user_values) & ~np.isnan(tree_values)
        if not present.any() or not np.ptp(tree_values[present]):  # Such as a flag for missing values.
            continue
        line = _straight_line(tree_values[present], user_values[present])
        if line is None or column in category_columns:
            del thresholds[position]
            continue
        slope, intercept = line
        cuts = splits.threshold[threshold_columns == column]
        thresholds[position].append(slope * cuts[np.abs(cuts) < _ENDLESS] + intercept)
    return {position: np.concatenate(parts) for position, parts in thresholds.items()}


def _straight_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float] | None:
    """The slope and intercept that lead from `x` to `y`, if there are any."""
    slope, intercept = (1.0, 0.0) if np.allclose(x, y, rtol=1e-6, atol=0) else np.polyfit(x, y, 1)
    if np.abs(slope * x + intercept - y).max() > _LINEARITY * np.ptp(y):
        return None
    return slope, intercept
