"""The fitted rows that have a target: how near a point lies to them, and as answers of last resort."""

import functools
from typing import Self

import attrs
import numpy as np
from scipy.spatial.distance import cdist

from pellucid.data import Reference
from pellucid_counterfactuals.fitting.column_statistics import ColumnStatistics
from pellucid_counterfactuals.relations.folding import Folding
from pellucid_counterfactuals.search.goals import Goal, Predictions
from pellucid_counterfactuals.search.spaces import SearchSpace

_MAX_ROWS = 2000  # Every answer is compared with each of them.
_MAX_MEASURED = 300  # Enough for a percentage.
_COPIED_ROWS = 40
_NEIGHBOURS = 3  # Several, so that one stray row does not make a point plausible.


@attrs.frozen(eq=False)
class TargetRows:
    """A sample of the fitted rows that have a target."""

    rows: np.ndarray
    statistics: ColumnStatistics
    numeric: np.ndarray

    @functools.cached_property
    def usual(self) -> np.ndarray:
        """For some of the rows, the distance to their own neighbours, in order."""
        others = np.sort(self.distances(self.rows[:_MAX_MEASURED]), axis=1)[:, 1:]
        return np.sort(others[:, :_NEIGHBOURS].mean(axis=1))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """(points, rows): deviations for numbers, and 1 for each category that differs. Gaps count as typical."""
        typical = np.where(self.numeric, np.nan_to_num(self.statistics.typical), -1)
        a, b = (np.where(np.isnan(array), typical, array) / self.statistics.scale for array in (points, self.rows))
        total = cdist(a[:, self.numeric], b[:, self.numeric], "cityblock")
        if categories := int((~self.numeric).sum()):
            total += categories * cdist(a[:, ~self.numeric], b[:, ~self.numeric], "hamming")
        return total

    def nearest(self, point: np.ndarray, count: int) -> np.ndarray:
        return self.rows[np.argsort(self.distances(point[None])[0], kind="stable")[:count]]

    def copied_into(self, space: SearchSpace) -> np.ndarray:
        """Points of one row's space, each with as much as the constraints allow of one of the nearest rows."""
        real = self.nearest(space.start, _COPIED_ROWS)
        points = np.where(np.isnan(real), space.start, real)
        for column in space.allowed:
            is_permitted = space.permits(column, points[None, :, column])[0]
            points[~is_permitted, column] = space.start[column]
        return space.mend(space.snap(points))

    def plausibility(self, points: np.ndarray) -> np.ndarray:
        """For each point, the percentage of the rows that lie at least as far from their neighbours as it does."""
        if len(self.rows) < 2 or not len(points):
            return np.full(len(points), np.nan)
        count = min(_NEIGHBOURS, len(self.rows) - 1)
        distances = np.partition(self.distances(points), count - 1, axis=1)[:, :count].mean(axis=1)
        return 100 * (1 - self.usual.searchsorted(distances - 1e-9) / len(self.usual))


@attrs.frozen(eq=False)
class RealRows:
    """All fitted rows, folded."""

    points: np.ndarray
    statistics: ColumnStatistics
    predictions: Predictions
    seed: int

    @classmethod
    def of(cls, reference: Reference, folding: Folding, predictions: Predictions, seed: int) -> Self:
        points = folding.fold(reference.matrix)
        return cls(points, ColumnStatistics.of(points, folding.features(reference.features)), predictions, seed)

    def with_target(self, goal: Goal, row: int, numeric: np.ndarray) -> TargetRows:
        met = goal.met(self.predictions, np.full(len(self.points), row))
        rows = self.points[met]
        rows = rows[np.random.default_rng(self.seed).permutation(len(rows))[:_MAX_ROWS]]
        return TargetRows(rows, self.statistics, numeric)
