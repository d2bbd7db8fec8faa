"""The values that are worth trying for each column."""

from typing import NamedTuple, Self

import numpy as np

from pellucid import Adapter, ModelError
from pellucid.data import Reference, Table, batches
from pellucid_counterfactuals.spaces import SearchSpace, differ, on_grid

_STEP_ROUNDING = 1e-3  # A value within this share of a step from a threshold counts as lying on it.
_FLOAT32_ROUNDING = 3e-7  # The same, as a share of the value, for trees that compare in float32.
_QUANTILES = np.linspace(0, 100, 41)
_EVEN_STEPS = 21  # Between a column's ends, for where the data is thin.
_COARSE = 9  # Values on each side of a row's own, while the search looks for the columns to change.
_MAX_LEVELS = 200  # The commonest categories of a column.
_MAX_MOVES = 3000  # Coarse ones for a row. A wide table gets fewer values for each column.
_TRACED_ROWS = 2000  # Sent through a pipeline, to see what it does to each column.
_LINEARITY = 1e-4  # How far a pipeline may be from a straight line, as a share of the column's range.
_ENDLESS = 1e30  # A larger threshold only separates missing values from the rest.


class Breakpoints(NamedTuple):
    """For a column of numbers: the values to which it may usefully rise, and those to which it may fall."""

    up: np.ndarray
    down: np.ndarray
    exact: bool  # Whether the model is known to change nowhere else.


def breakpoints(adapter: Adapter, reference: Reference, table: Table) -> dict[int, Breakpoints]:
    """Just past each split of a tree model; otherwise quantiles and even steps."""
    thresholds = _thresholds(adapter, reference, table)
    by_position = {}
    for position, (feature, values) in enumerate(zip(reference.features, reference.matrix.T, strict=True)):
        if feature.kind == "category" or not len(present := values[~np.isnan(values)]):
            continue
        if position in thresholds:
            counts = thresholds[position] / feature.step
            # Rounding hides on which side a value lies that is right on a threshold, so both are tried.
            rounding = _STEP_ROUNDING + _FLOAT32_ROUNDING * np.abs(counts)
            up = np.union1d(np.ceil(counts - rounding), np.floor(counts + rounding) + 1)
            down = np.union1d(np.floor(counts + rounding), np.ceil(counts - rounding) - 1)
        else:
            values_to_try = np.r_[
                np.percentile(present, _QUANTILES),
                np.percentile(np.unique(present), _QUANTILES),
                np.linspace(present.min(), present.max(), _EVEN_STEPS),
            ]
            up = down = np.unique(np.round(values_to_try / feature.step))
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


class Moves(NamedTuple):
    """One row's changes of a single column, by column and then by size."""

    columns: np.ndarray
    values: np.ndarray
    sizes: np.ndarray  # What each adds to the distance.
    coarse: np.ndarray

    @classmethod
    def of(
        cls, space: SearchSpace, breakpoints: dict[int, Breakpoints], counts: dict[int, np.ndarray], nearby: np.ndarray
    ) -> Self:
        """`nearby` are real rows that have the target."""
        lines = [np.empty((4, 0))]
        per_side = int(np.clip(_MAX_MOVES // (2 * len(space.start)), 2, _COARSE))
        for column, (start, origin) in enumerate(zip(space.start, space.origin, strict=True)):
            if column in space.allowed:
                common = np.argsort(-counts.get(column, np.empty(0)), kind="stable")
                values = common[space.allowed[column][common] & (common != start)][:_MAX_LEVELS].astype(float)
                sizes = np.ones(len(values))
                coarse = np.ones(len(values), bool)
            elif column in breakpoints and space.low[column] < space.high[column]:
                values, coarse = _numbers(start, breakpoints[column], space, column, nearby[:, column], per_side)
                sizes = np.ones(len(values)) if np.isnan(origin) else np.abs(values - origin) / space.scale[column]
            else:
                continue
            if differ(start, origin):  # The user's range has already moved it.
                counts_one = column in space.allowed or np.isnan(origin)
                sizes = sizes - (1 if counts_one else abs(start - origin) / space.scale[column])
            fields = np.array([np.full(len(values), column), values, sizes * space.costs[column], coarse])
            lines.append(fields[:, np.argsort(sizes, kind="stable")])
        columns, values, sizes, coarse = np.hstack(lines)
        return cls(columns.astype(int), values, sizes, coarse > 0)


def _numbers(
    start: float, breakpoints: Breakpoints, space: SearchSpace, column: int, nearby: np.ndarray, per_side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values within reach, and a few of them from the nearest to the farthest."""
    low = space.low[column]
    high = space.high[column]
    step = space.step[column]
    more = np.empty(0) if breakpoints.exact else np.r_[low, high, on_grid(np.round(nearby / step), step)]
    sides = []
    for values, sign in ((breakpoints.up, 1), (breakpoints.down, -1)):
        values = np.union1d(values, more) if len(more) else values
        values = values.astype(np.float32).astype(float) if space.is_float32[column] else values
        sides.append(values[(values >= low) & (values <= high) & ~(sign * values <= sign * start)][::sign])
    if np.isnan(start):
        sides = [np.union1d(*sides)]
    picks = []
    for values in sides:
        coarse = np.zeros(len(values), bool)
        coarse[np.linspace(0, len(values) - 1, min(len(values), per_side)).round().astype(int)] = True
        picks.append(coarse)
    return np.concatenate(sides), np.concatenate(picks)
