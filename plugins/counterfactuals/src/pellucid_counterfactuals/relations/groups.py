"""Columns that only change together. A search sees each such group as one category."""

import collections
from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from pellucid_counterfactuals.relations.chance import least_evidence, row_keys
from pellucid_counterfactuals.search.spaces import SearchSpace, differ

MAX_COMBINATIONS = 2000
_FEW_LEVELS = 12
_MIN_LEVEL_ROWS = 10
_CHANGED_WEIGHT = 3  # In the search for the nearest combination, a value that was asked for outweighs those left over.


@attrs.frozen(eq=False)
class Group:
    """A row's code is the position of its values among `combinations`, or the one after the last."""

    columns: np.ndarray
    combinations: np.ndarray  # (codes, columns): those of the fitted rows, the commonest first.

    @classmethod
    def of(cls, matrix: np.ndarray, columns: Sequence[int]) -> Self:
        values = matrix[:, sorted(columns)]
        _, firsts, counts = np.unique(row_keys(values), return_index=True, return_counts=True)
        return cls(np.array(sorted(columns)), values[firsts[np.argsort(-counts, kind="stable")]])

    @property
    def carrier(self) -> int:
        """The column that holds the code during a search."""
        return int(self.columns[0])

    def codes(self, points: np.ndarray) -> np.ndarray:
        known = row_keys(self.combinations)
        keys = row_keys(points[:, self.columns])
        order = np.argsort(known)
        codes = order[known[order].searchsorted(keys).clip(max=len(known) - 1)]
        return np.where(known[codes] == keys, codes, len(known))

    def permitted(self, space: SearchSpace) -> np.ndarray:
        """(rows, codes): the combinations that keep to the constraints on every column."""
        is_blank = np.isnan(self.combinations).all(axis=1)  # To withhold a value is no advice.
        permitted = np.tile(~is_blank, (len(space.start), 1))
        for column, values in zip(self.columns, self.combinations.T, strict=True):
            permitted &= space.permits(column, values[None])
        return permitted

    def nearest(self, points: np.ndarray, origin: np.ndarray, permitted: np.ndarray) -> np.ndarray:
        """For each point, the code of the permitted combination that is most like its values."""
        mismatch = np.where(permitted, 0.0, np.inf)
        for column, values in zip(self.columns, self.combinations.T, strict=True):
            span = np.ptp(np.nan_to_num(values)) or 1
            gaps = np.nan_to_num(np.abs(points[:, [column]] - values) / span, nan=1)
            mismatch += gaps * np.where(differ(points[:, [column]], origin[:, [column]]), _CHANGED_WEIGHT, 1)
        return mismatch.argmin(axis=1)

    def distances(self, scale: np.ndarray, is_amount: np.ndarray) -> np.ndarray:
        """(codes, codes): the largest move of an amount, in its deviations; or 1 where only categories change."""
        distances = np.zeros((len(self.combinations),) * 2)
        for column, values in zip(self.columns, self.combinations.T, strict=True):
            if is_amount[column]:
                distances = np.fmax(distances, np.abs(values[:, None] - values) / scale[column])
        return np.where(distances > 0, distances, 1 - np.eye(len(distances)))


def has_set_levels(values: np.ndarray, step: float) -> bool:
    """Whether a number takes only a few common values with room between them, as a term of 12, 24 or 36 months does."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_few = 1 < len(levels) <= _FEW_LEVELS and counts.min() >= _MIN_LEVEL_ROWS
    return is_few and np.diff(levels).max() > 1.5 * step


def find_twins(matrix: np.ndarray, variables: Sequence[Sequence[int]]) -> list[list[Sequence[int]]]:
    """The sets of variables that determine each other. A variable is one column, or those of a one-hot group."""
    needed = least_evidence(len(variables) ** 2)
    by_partition = collections.defaultdict(list)
    for columns in variables:
        keys = row_keys(matrix[:, columns]) if len(columns) > 1 else matrix[:, columns[0]]
        _, firsts, codes, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        # Each further row with a value would have to fall on that value's partner by luck.
        evidence = (counts - 1) @ np.log(len(matrix) / counts)
        if len(counts) <= MAX_COMBINATIONS and evidence >= needed:
            by_partition[firsts[codes].tobytes()].append(columns)
    return [twins for twins in by_partition.values() if len(twins) > 1]
