"""Cuts the values of each number into cells, within which all of a model's trees decide alike.

The cuts are found by asking the trees' own encoder, and halving every interval whose ends it treats differently. So
they hold behind a pipeline, in the library's own precision, and around a number that stands for a missing value.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import attrs
import numpy as np

from pellucid import Adapter
from pellucid.adapters import Trees, parameters
from pellucid.data import EncodedRows, batches
from pellucid_counterfactuals.search.spaces import on_grid

_EVEN_STEPS = 1024  # A column with no more values than this is tried at every one.
_MISSING = -1  # In the place of a rank among thresholds.


class Cells(NamedTuple):
    """The first and the last value of each cell, in order. They lie on the column's grid if the cell has such."""

    firsts: np.ndarray
    lasts: np.ndarray


class _Tried(NamedTuple):
    """Some values of one column, in order, with their ranks in each column that the trees see of it."""

    values: np.ndarray
    ranks: np.ndarray  # (values, trees' columns): how many thresholds lie below.

    @property
    def is_cut(self) -> np.ndarray:
        """(values - 1,): whether each value and the next lie in different cells."""
        return np.count_nonzero(np.diff(self.ranks, axis=0), axis=1) > 0

    def joined(self, other: "_Tried") -> "_Tried":
        values, firsts = np.unique(np.append(self.values, other.values), return_index=True)
        return _Tried(values, np.vstack([self.ranks, other.ranks])[firsts])


@attrs.frozen(eq=False)
class _Encoder:
    """Ranks values among the trees' thresholds. Each split looks at one column, so all columns are tried at once."""

    trees: Trees
    source: EncodedRows
    made_of: Mapping[int, np.ndarray]  # For each number, the columns of the trees that come from it.
    thresholds: Mapping[int, np.ndarray]  # For each of those, in order.

    @classmethod
    def of(cls, trees: Trees, source: EncodedRows) -> Self:
        splits = trees.splits
        in_source = np.argsort(source.places)[source.table.model_positions]
        owners = in_source[trees.sources]
        on_thresholds, on_categories = np.split(splits.column, [len(splits.threshold)])
        untraceable = set(owners[on_categories].tolist())
        if trees.offset:  # It acts everywhere, not only at splits.
            untraceable.update(in_source[list(trees.offset.positions)].tolist())
        made_of = {
            column: splits.used[owners[splits.used] == column]
            for column, feature in enumerate(source.features)
            if feature.kind == "number" and column not in untraceable
        }
        thresholds = {used: np.unique(splits.threshold[on_thresholds == used]) for used in splits.used.tolist()}
        return cls(trees, source, made_of, thresholds)

    def on_grid(self, column: int, values: np.ndarray) -> np.ndarray:
        """The nearest values that have the column's precision."""
        step = self.source.features[column].step
        return self.stored(column, on_grid(np.round(values / step), step))

    def stored(self, column: int, values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32).astype(float) if self.source.dtypes[column] == np.float32 else values

    def tried(self, values: Mapping[int, np.ndarray]) -> dict[int, _Tried]:
        used = np.sort(np.concatenate([self.made_of[column] for column in values]))
        points = np.tile(self.source.matrix[0], (max(1, *map(len, values.values())), 1))
        for column, column_values in values.items():
            points[: len(column_values), column] = column_values
        ranks = np.empty((len(points), len(used)), np.int32)
        for part in batches.slices(len(points), self.trees.rows_at_once) if len(used) else ():
            ranks[part] = self._ranks(points[part], used)
        return {
            column: _Tried(column_values, ranks[: len(column_values), used.searchsorted(self.made_of[column])])
            for column, column_values in values.items()
        }

    def _ranks(self, points: np.ndarray, used: np.ndarray) -> np.ndarray:
        batch = self.source.decode(points, np.zeros(len(points), int))
        batch = batches.select(batch, self.source.table.model_positions.tolist())
        encoded = self.trees.encode(self.trees.simplified(batch), used).astype(float)
        ranks = [self.thresholds[column].searchsorted(line) for column, line in zip(used, encoded, strict=True)]
        return np.where(np.isnan(encoded), _MISSING, ranks).T


def find_cells(
    adapter: Adapter, trees: Trees, source: EncodedRows, fitted: np.ndarray, low: np.ndarray, high: np.ndarray
) -> dict[int, Cells]:
    """The cells from `low` to `high`, of each number in which none can have been missed.

    They cover the values on the column's grid, and those of the `fitted` rows.
    """
    encoder = _Encoder.of(trees, source)
    markers = np.array([0, *parameters.missing_markers(adapter)], float)  # Several libraries may treat 0 apart.
    known = {}
    gridded = {}
    exceptions = {}
    for column in (column for column in encoder.made_of if low[column] <= high[column]):
        ends = low[column], high[column]
        exceptions[column] = encoder.stored(column, markers - source.features[column].origin)
        known[column] = _within(np.r_[fitted[:, column], ends], *ends)
        step = source.features[column].step
        spread = np.r_[known[column], exceptions[column], np.linspace(*ends, _EVEN_STEPS), np.add(ends, [step, -step])]
        gridded[column] = _within(encoder.on_grid(column, spread), *ends)
    if not known:
        return {}
    on_grids = _halved(encoder, encoder.tried(gridded))
    off_grids = encoder.tried({column: np.setdiff1d(known[column], gridded[column]) for column in known})
    cells = {}
    for column, tried in on_grids.items():
        is_complete = high[column] - low[column] < (_EVEN_STEPS - 1) * source.features[column].step
        if is_complete or _is_monotone(tried, exceptions[column]):
            cells[column] = _cells(tried.joined(off_grids[column]), tried.values)
    return cells


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.unique(values[(low <= values) & (values <= high)])


def _halved(encoder: _Encoder, tried: dict[int, _Tried]) -> dict[int, _Tried]:
    """With more values, until no value of the grid lies within a cut."""
    while True:
        middles = {}
        for column, so_far in tried.items():
            is_cut = so_far.is_cut
            below, above = so_far.values[:-1][is_cut], so_far.values[1:][is_cut]
            middle = encoder.on_grid(column, below + (above - below) / 2)
            if (is_between := (below < middle) & (middle < above)).any():
                middles[column] = middle[is_between]
        if not middles:
            return tried
        tried = tried | {column: tried[column].joined(more) for column, more in encoder.tried(middles).items()}


def _is_monotone(tried: _Tried, exceptions: np.ndarray) -> bool:
    """Whether the ranks only rise or only fall. If not, two values of one rank may have another between them."""
    for ranks in tried.ranks[~np.isin(tried.values, exceptions)].T:
        steps = np.diff(ranks[ranks != _MISSING])
        if (steps < 0).any() and (steps > 0).any():
            return False
    return True


def _cells(tried: _Tried, grid: np.ndarray) -> Cells:
    cell = np.append(0, tried.is_cut.cumsum())
    is_on_grid = np.isin(tried.values, grid)
    is_kept = is_on_grid | ~np.isin(cell, cell[is_on_grid])
    values, cell = tried.values[is_kept], cell[is_kept]
    is_cut = np.diff(cell) > 0
    return Cells(values[np.append(True, is_cut)], values[np.append(is_cut, True)])
