"""Inputs as points: where each may go, on which grid, and at what cost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from pellucid.data import ImageLayout, cast_if_exact

if TYPE_CHECKING:
    from pellucid_counterfactuals.relations.pairs import ForbiddenPairs


@attrs.frozen(eq=False)
class Pixels:
    """A batch of images, or of any other arrays, in the place of a coded table."""

    array: np.ndarray
    layout: ImageLayout | None

    @property
    def matrix(self) -> np.ndarray:
        return self.array.reshape(len(self.array), -1).astype(float)

    def take(self, rows: np.ndarray) -> Self:
        return attrs.evolve(self, array=self.array[rows])

    def decode(self, points: np.ndarray, origins: np.ndarray) -> np.ndarray:
        return cast_if_exact(points, self.array.dtype).reshape(-1, *self.array.shape[1:])


@attrs.frozen(eq=False, kw_only=True)
class SearchSpace:
    """The points open to some rows, as (rows, features) arrays; or to one row, without the first axis.

    `start` is the row itself, moved only as far as the user's ranges demand. A category may take the `allowed` levels.
    """

    origin: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray
    allowed: Mapping[int, np.ndarray]  # For a column of categories: (rows, levels).
    min_crossing: np.ndarray | None = None  # A number that moves towards this must go at least that far.
    # These are the same for all rows.
    step: np.ndarray  # 0 where there is no grid.
    is_float32: np.ndarray  # Where values are held as float32.
    costs: np.ndarray
    may_be_blank: np.ndarray  # Where a relation may leave a gap, as for the rate of a loan that was paid off.
    # For a column of categories: (levels, levels). A change costs 1 without them.
    category_distances: Mapping[int, np.ndarray] = attrs.Factory(dict)
    pairs: ForbiddenPairs | None = None

    def __getitem__(self, rows: Any) -> Self:
        by_row = {name: getattr(self, name)[rows] for name in ("origin", "start", "low", "high", "scale")}
        by_row["min_crossing"] = None if self.min_crossing is None else self.min_crossing[rows]
        return attrs.evolve(self, allowed={column: levels[rows] for column, levels in self.allowed.items()}, **by_row)

    @property
    def numeric(self) -> np.ndarray:
        numeric = np.ones(len(self.step), bool)
        numeric[list(self.allowed)] = False
        return numeric

    def change_sizes(self, points: np.ndarray) -> np.ndarray:
        """How far each value is from the row's own, with a sign. Filling a gap counts as 1."""
        sizes = (points - self.origin) / self.scale
        sizes[np.isnan(sizes)] = 1
        for column in self.allowed:
            sizes[..., column] = self.category_sizes(column, points[..., column])
        return sizes * differ(points, self.origin)

    def category_sizes(self, column: int, codes: np.ndarray) -> np.ndarray:
        """How far each of these categories is from the row's own."""
        distances = self.category_distances.get(column)
        if distances is None or not self.origin[column] < len(distances):
            return np.ones(np.shape(codes))
        return np.where(np.isnan(codes), 1, distances[int(self.origin[column]), np.nan_to_num(codes).astype(int)])

    def permits(self, column: int, values: np.ndarray) -> np.ndarray:
        """(rows, values): whether a column may have each of the (rows or 1, values)."""
        is_fine = ~differ(values, self.start[..., column, None])
        is_fine |= np.isnan(values) & self.may_be_blank[column]
        if column not in self.allowed:
            return is_fine | ((self.low[..., column, None] <= values) & (values <= self.high[..., column, None]))
        levels = np.pad(np.atleast_2d(self.allowed[column]), ((0, 0), (0, 1)))  # The last is for gaps and new values.
        return is_fine | np.take_along_axis(levels, np.nan_to_num(values, nan=-1).astype(int), axis=1)

    def mend(self, points: np.ndarray) -> np.ndarray:
        """The points with the further changes that their forbidden pairs call for, as far as those are permitted."""
        return points if self.pairs is None else self.pairs.mended(points, self)

    def withdraw(self, points: np.ndarray) -> np.ndarray:
        """The points without those changes that form a forbidden pair with an unchanged value."""
        return points if self.pairs is None else self.pairs.withdrawn(points, self.start)

    def distances(self, points: np.ndarray) -> np.ndarray:
        return np.abs(self.change_sizes(points)) @ self.costs

    def snap(self, points: np.ndarray) -> np.ndarray:
        """Points as the columns can hold them: inside the bounds, and on the grid, rounded away from the start."""
        if self.min_crossing is not None:
            points = np.where((points - self.start) * (self.min_crossing - points) > 0, self.min_crossing, points)
        moved = points
        if self.step.any():
            counts = points / np.where(self.step > 0, self.step, 1)
            counts = np.where(points < self.start, np.floor(counts + 1e-3), np.ceil(counts - 1e-3))
            moved = np.where(self.step > 0, on_grid(counts, self.step), points)
        if self.is_float32.any():
            moved = np.where(self.is_float32, moved.astype(np.float32), moved)
        return np.where(self.numeric & differ(points, self.start), moved.clip(self.low, self.high), points)

    def interpolate(self, point: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For each share, the numbers that far along the way from the start to the point."""
        along = self.start + np.reshape(shares, (len(shares), -1)) * (point - self.start)
        return self.snap(np.where(self.numeric & ~np.isnan(self.start), along, point))


def differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where two values are not the same. Two missing values are the same."""
    return (a != b) & ((a == a) | (b == b))


def on_grid(counts: np.ndarray, step: Any) -> np.ndarray:
    """So many steps. Dividing gives the float nearest to the decimal number, and multiplying may not."""
    step = np.where(step > 0, step, 1)
    return np.where(step < 1, counts / np.round(1 / np.minimum(step, 1)), counts * step) + 0.0


def places_among_equals(values: np.ndarray) -> np.ndarray:
    """For each entry, how many before it have the same value."""
    order = np.argsort(values, kind="stable")
    places = np.empty(len(values), int)
    places[order] = np.arange(len(values)) - values[order].searchsorted(values[order])
    return places


def pixel_space(pixels: Pixels, seen: tuple[float, float] | None) -> SearchSpace:
    """Values stay in the fitted range, or without one in each image's own."""
    origin, dtype = pixels.matrix, pixels.array.dtype
    low = origin.min(axis=1, keepdims=True)
    high = origin.max(axis=1, keepdims=True)
    span = high - low if seen is None else np.array([[seen[1] - seen[0]]])
    if seen is not None:
        low = np.minimum(low, seen[0])
        high = np.maximum(high, seen[1])
    low, high, scale = (np.broadcast_to(array, origin.shape) for array in (low, high, np.where(span > 0, span, 1)))
    size = origin.shape[1]
    return SearchSpace(
        origin=origin,
        start=origin,
        low=low,
        high=high,
        scale=scale,
        allowed={},
        step=np.full(size, 0.0 if dtype.kind == "f" else 1.0),
        is_float32=np.full(size, dtype == np.float32),
        costs=np.ones(size),
        may_be_blank=np.zeros(size, bool),
    )
