"""Inputs as points: where each may go, on which grid, and at what cost."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

from pellucid.data import ImageLayout, cast_if_exact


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
class Space:
    """The points open to some rows, as (rows, features) arrays; or to one row, without the first axis.

    `home` is the row itself, moved only as far as the user's ranges demand. A category may take the `allowed` levels.
    """

    origin: np.ndarray
    home: np.ndarray
    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray
    allowed: Mapping[int, np.ndarray]  # For a column of categories: (rows, levels).
    leap: np.ndarray | None = None  # A number that moves towards this must go at least that far.
    # These are the same for all rows.
    step: np.ndarray  # 0 where there is no grid.
    single: np.ndarray  # Where values are held as float32.
    costs: np.ndarray
    prices: Mapping[int, np.ndarray] = attrs.Factory(dict)  # (levels, levels); a change costs 1 without one.

    def __getitem__(self, rows: Any) -> Self:
        own = {name: getattr(self, name)[rows] for name in ("origin", "home", "low", "high", "scale")}
        own["leap"] = None if self.leap is None else self.leap[rows]
        return attrs.evolve(self, allowed={column: levels[rows] for column, levels in self.allowed.items()}, **own)

    @property
    def numeric(self) -> np.ndarray:
        numeric = np.ones(len(self.step), bool)
        numeric[list(self.allowed)] = False
        return numeric

    def sizes(self, points: np.ndarray) -> np.ndarray:
        """How far each value is from the row's own, with a sign. Filling a gap counts as 1."""
        sizes = (points - self.origin) / self.scale
        sizes[np.isnan(sizes)] = 1
        for column in self.allowed:
            sizes[..., column] = 1
            if column in self.prices and self.origin[column] < len(self.prices[column]):
                sizes[..., column] = self.prices[column][int(self.origin[column]), points[..., column].astype(int)]
        return sizes * differ(points, self.origin)

    def distances(self, points: np.ndarray) -> np.ndarray:
        return np.abs(self.sizes(points)) @ self.costs

    def snapped(self, points: np.ndarray) -> np.ndarray:
        """Points as the columns can hold them: inside the bounds, and on the grid, rounded away from home."""
        if self.leap is not None:
            points = np.where((points - self.home) * (self.leap - points) > 0, self.leap, points)
        moved = points
        if self.step.any():
            counts = points / np.where(self.step > 0, self.step, 1)
            counts = np.where(points < self.home, np.floor(counts + 1e-3), np.ceil(counts - 1e-3))
            moved = np.where(self.step > 0, on_grid(counts, self.step), points)
        if self.single.any():
            moved = np.where(self.single, moved.astype(np.float32), moved)
        return np.where(self.numeric & differ(points, self.home), moved.clip(self.low, self.high), points)

    def towards(self, point: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For each share, the numbers that far along the way from home to the point."""
        along = self.home + np.reshape(shares, (len(shares), -1)) * (point - self.home)
        return self.snapped(np.where(self.numeric & ~np.isnan(self.home), along, point))


def differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where two values are not the same. A gap is the same as a gap."""
    return (a != b) & ((a == a) | (b == b))


def on_grid(counts: np.ndarray, step: Any) -> np.ndarray:
    """So many steps. Dividing gives the float nearest to the decimal number, and multiplying may not."""
    step = np.where(step > 0, step, 1)
    return np.where(step < 1, counts / np.round(1 / np.minimum(step, 1)), counts * step) + 0.0
