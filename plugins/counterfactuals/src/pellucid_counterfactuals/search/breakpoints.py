"""The values of each number at which the model's answer may change."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pellucid import Adapter, ModelError
from pellucid.adapters import TreeModel
from pellucid.data import Reference, Table
from pellucid_counterfactuals.fitting.column_statistics import ColumnStatistics
from pellucid_counterfactuals.search.cells import Cells, find_cells
from pellucid_counterfactuals.search.spaces import on_grid

_QUANTILES = np.linspace(0, 100, 41)
_EVEN_STEPS = 21  # Between a column's ends, for where the data is thin.


class Breakpoints(NamedTuple):
    """For a column of numbers: the values to which it may usefully rise, and those to which it may fall."""

    up: np.ndarray
    down: np.ndarray
    exact: bool  # Whether the model is known to change nowhere else within the range of the data.


def breakpoints(
    adapter: Adapter, reference: Reference, table: Table, statistics: ColumnStatistics, inputs: Collection[int]
) -> dict[int, Breakpoints]:
    """Just past each split of a tree model; otherwise quantiles and even steps.

    The `inputs` of computed columns get both, since they also act through the splits of those.
    """
    cells = _tree_cells(adapter, reference, table, statistics)
    by_position = {}
    for position, (feature, values) in enumerate(zip(reference.features, reference.matrix.T, strict=True)):
        if feature.kind == "category" or not len(present := values[~np.isnan(values)]):
            continue
        up, down = cells.get(position, np.empty((2, 0)))
        if position not in cells or position in inputs:
            spread = np.r_[
                np.percentile(present, _QUANTILES),
                np.percentile(np.unique(present), _QUANTILES),
                np.linspace(present.min(), present.max(), _EVEN_STEPS),
            ]
            spread = on_grid(np.round(spread / feature.step), feature.step)
            up, down = np.union1d(up, spread), np.union1d(down, spread)
        by_position[position] = Breakpoints(up, down, position in cells)
    return by_position


def _tree_cells(adapter: Adapter, reference: Reference, table: Table, statistics: ColumnStatistics) -> dict[int, Cells]:
    try:
        trees = TreeModel.behind(adapter).trees()
    except ModelError:
        return {}
    if trees.combined:  # A number then also acts inside the statistics of combined columns.
        return {}
    first_row = reference.coded(table.part(slice(1)))
    return find_cells(adapter, trees, first_row, reference.matrix, statistics.low, statistics.high)
