"""Chooses the points at which a feature is tried."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, DataError, OptionError
from pellucid.data import Column, Table
from pellucid.toolkit import format_list, suggestion

# Each point costs a prediction for every row.
MAX_POINTS = 2000
MAX_PAIR_POINTS = 40_000
MAX_PAIR_SIDE = 199  # With a point for missing values on each side, a square of these fits.
_FEW_LEVELS = 10  # Up to this many values each get a point, however rare.
_MIN_SHARED_POINTS = 8  # A smaller grid has none to spare for equal steps.
_CAPPING_ROUNDS = 20  # Capping the weights lowers their sum, and so the cap. This many rounds settle it.


@attrs.frozen(eq=False)
class Grid:
    """A column's points. Where the column has missing values, they are one more point after the last."""

    position: int
    name: Any
    kind: str
    points: np.ndarray
    donors: np.ndarray  # For each point, the missing one too, a row of the table that holds it.
    deciles: np.ndarray
    labels: Mapping[Any, Any]

    @property
    def size(self) -> int:
        return len(self.donors)

    @property
    def has_missing(self) -> bool:
        return self.size > len(self.points)

    def displayed_points(self) -> np.ndarray:
        """The points as the result gives them."""
        if self.kind == "category":
            names = [self.labels.get(point, point) for point in self.points.tolist()]
            if self.has_missing:
                names.append(None)
            # Dates and intervals, as from pandas.cut, are named by their text, which every file can hold.
            names = [name if isinstance(name, str | int | float | None) else str(name) for name in names]
            one_type = {type(name) for name in names} in ({bool}, {int}, {float})
            return np.array(names, dtype=None if one_type else object)
        if not self.has_missing:
            return self.points
        return np.append(self.points, np.array("NaT", self.points.dtype) if self.kind == "date" else np.nan)


def quantile_points(column: Column, size: int, percentiles: tuple[float, float] = (0, 1)) -> np.ndarray:
    """Up to `size` of the column's own values, with about equally many rows between them."""
    levels, counts = _finite(column)
    if len(levels) <= size:
        return levels
    low, high = _span(counts, percentiles)
    levels = levels[low : high + 1]
    counts = counts[low : high + 1]
    if len(levels) <= size:
        return levels
    # A value that many rows share is worth one point, not the many that its quantiles would take.
    weights = counts.astype(float)
    for _ in range(_CAPPING_ROUNDS):
        weights = np.minimum(counts, max(1.0, weights.sum() / size))
    reached = np.cumsum(weights)
    chosen = np.searchsorted(reached, np.linspace(reached[0], reached[-1], size)).clip(max=len(levels) - 1)
    return np.asarray(levels[np.unique(chosen)])


def mixed_points(column: Column, size: int, percentiles: tuple[float, float]) -> np.ndarray:
    """Half at quantiles and half at equal steps, so that the few rows of a long tail get some points."""
    levels, _ = _finite(column)
    if len(levels) <= size or size < _MIN_SHARED_POINTS:
        return quantile_points(column, size, percentiles)
    by_rows = quantile_points(column, size - size // 2, percentiles)
    by_steps = even_points(column, size // 2 + 2, percentiles)[1:-1]
    return np.union1d(by_rows, levels[np.searchsorted(levels, by_steps).clip(max=len(levels) - 1)])


def even_points(column: Column, size: int, percentiles: tuple[float, float]) -> np.ndarray:
    """`size` equally spaced points, or the column's own values if it has no more than that."""
    levels, counts = _finite(column)
    if len(levels) <= size:
        return levels
    low, high = levels[list(_span(counts, percentiles))]
    if column.kind == "date":
        return np.unique(low + (high - low) * np.linspace(0, 1, size))
    return np.linspace(float(low), float(high), size)


def edges(column: Column, bins: int, min_rows: int) -> np.ndarray:
    """The edges of up to `bins` bins that each hold `min_rows` rows. A column of few values keeps them all."""
    levels, counts = _finite(column)
    if len(levels) <= min(_FEW_LEVELS, bins + 1):
        return levels
    candidates = quantile_points(column, bins + 1)
    reached = np.cumsum(counts)[np.searchsorted(levels, candidates)]
    kept = [0]
    before = 0
    for edge in range(1, len(candidates) - 1):
        if min(reached[edge] - before, reached[-1] - reached[edge]) >= min_rows:
            kept.append(edge)
            before = reached[edge]
    return candidates[[*kept, -1]]


def _finite(column: Column) -> tuple[np.ndarray, np.ndarray]:
    finite = np.isfinite(column.levels)
    return column.levels[finite], column.counts[: len(finite)][finite]


def _span(counts: np.ndarray, percentiles: tuple[float, float]) -> tuple[int, int]:
    """The levels at these percentiles; all levels where ties make the two the same."""
    low, high = np.searchsorted(np.cumsum(counts), np.multiply(percentiles, counts.sum()))
    return (int(low), int(high)) if low < high else (0, len(counts) - 1)


class GridMaker:
    """Makes each column's grids, and the table that holds their points."""

    def __init__(self, table: Table, grid: Mapping[Any, Sequence[Any]] | None) -> None:
        if not isinstance(grid, Mapping | None):
            raise OptionError(f"grid must map features to their points, such as {{'age': [20, 40]}}, not {grid!r}.")
        self._table = table
        self._given = {table.position(feature): points for feature, points in (grid or {}).items()}
        self._added: dict[int, np.ndarray] = {}

    def of(self, column: Column, choose: Callable[[Column], np.ndarray]) -> Grid:
        """The user's grid for this column, or else all its categories, or else the points that `choose` picks."""
        users_points = self._given.get(column.position)
        if column.kind == "category":
            points = _categories(column, users_points)
            places = {level: place for place, level in enumerate(column.levels.tolist())}
            level_of_point = np.array([places.get(point, -1) for point in points.tolist()], int)
            deciles = np.empty(0)
        else:
            points = _representable(
                column, choose(column) if users_points is None else _given_points(column, users_points)
            )
            level_of_point = np.searchsorted(column.levels, points)
            level_of_point[level_of_point == np.searchsorted(column.levels, points, side="right")] = -1
            levels, counts = _finite(column)
            tenths = np.arange(1, 10 if len(levels) else 0) / 10
            deciles = levels[np.searchsorted(np.cumsum(counts), tenths * counts.sum())]
        if len(points) > MAX_POINTS:
            advice = "Leave it out with features=[...], or choose some with grid={...}."
            raise DataError(
                f"{column.name!r} has {len(points):,} points to try, past the limit of {MAX_POINTS:,}. "
                + (advice if users_points is None else "Give its grid fewer.")
            )
        donors = column.examples[level_of_point]
        donors[level_of_point < 0] = self._add(column.position, points[level_of_point < 0])
        if column.has_missing and users_points is None:
            donors = np.append(donors, column.examples[-1])
        if not len(donors):
            raise DataError(f"{column.name!r} has no finite value to try. Leave it out with features=[...].")
        return Grid(column.position, column.name, column.kind, points, donors, deciles, column.labels)

    def table(self) -> Table:
        """The table in which every grid's donors can be found."""
        return self._table.extended(self._added)

    def _add(self, position: int, points: np.ndarray) -> np.ndarray:
        before = self._added.get(position, points[:0])
        if len(points):
            self._added[position] = np.concatenate([before, points])
        return self._table.rows + len(before) + np.arange(len(points))


def check_known(grid: Any, table: Table, adapter: Adapter) -> None:
    """Refuse a category in the user's grid that is neither in the rows nor known to the model: a likely typo."""
    if not grid or not isinstance(grid, Mapping) or not adapter.categorical:
        return
    known = {
        int(table.model_positions[place]): vocabulary.levels for place, vocabulary in adapter.vocabularies().items()
    }
    for feature, points in grid.items():
        position = table.position(feature)
        levels = known.get(position)
        if levels is None:
            continue
        column = table.column(position)
        allowed = [*levels, *column.levels.tolist(), *column.labels.values()]
        for point in [points] if isinstance(points, str) else points:
            if point not in allowed:
                raise OptionError(f"{column.name!r} has no category {point!r}. {suggestion(point, levels)}")


def check_pair(grids: Sequence[Grid]) -> None:
    """Refuse a surface that is too large to compute."""
    if (size := int(np.prod([grid.size for grid in grids]))) > MAX_PAIR_POINTS:
        raise DataError(
            f"The pair {format_list(grid.name for grid in grids)} has {size:,} points to try, past the limit of "
            f"{MAX_PAIR_POINTS:,}. Choose fewer with grid={{...}}."
        )


def _categories(column: Column, users_points: Sequence[Any] | None) -> np.ndarray:
    if users_points is None:
        return np.array([False, True]) if tuple(column.allowed) == (False, True) else column.levels
    known = {level: level for level in [*column.allowed, *column.levels.tolist()]}
    known |= {name: code for code, name in column.labels.items() if code in known}
    wanted = list(dict.fromkeys([users_points] if isinstance(users_points, str) else users_points))
    # The model may know a category that these rows lack, unless their dtype lists all that there are.
    new_type: Any = ()
    if not column.allowed:
        new_type = str if any(isinstance(level, str) for level in known) else int | np.integer
    for point in wanted:
        if point not in known and (column.labels or not isinstance(point, new_type)):
            raise OptionError(f"{column.name!r} has no category {point!r}. {suggestion(point, known)}")
    if not wanted:
        raise OptionError(f"The grid of {column.name!r} is empty. Give it at least one category.")
    points = np.fromiter((known.get(point, point) for point in wanted), object)
    return points if column.levels.dtype == object else np.array(points.tolist(), column.levels.dtype.type)


def _given_points(column: Column, users_points: Sequence[Any]) -> np.ndarray:
    try:
        points = np.array(users_points, f"{column.levels.dtype.kind}8" if column.kind == "date" else float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 1 or not points.size or not np.isfinite(points).all():
        raise OptionError(f"The grid of {column.name!r} must be a list of finite {column.kind}s, not {users_points!r}.")
    return points


def _representable(column: Column, points: np.ndarray) -> np.ndarray:
    """The points, sorted, as the model will see them. Only an integer column ever changes its type for them."""
    with np.errstate(invalid="ignore"):
        cast = points.astype(column.levels.dtype)
    return np.unique(cast if cast.dtype.kind not in "iu" or (cast == points).all() else points)


def locate(column: Column, grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each level of the column, the missing one last: the points on either side, and how far it is along.

    Levels off the grid have -1 for both points.
    """
    count = len(column.levels)
    left = np.full(count + 1, -1)
    right = np.full(count + 1, -1)
    along = np.zeros(count + 1)
    if grid.kind == "category":
        places = {point: place for place, point in enumerate(grid.points.tolist())}
        left[:count] = right[:count] = [places.get(level, -1) for level in column.levels.tolist()]
    elif len(grid.points):
        inside = np.flatnonzero((column.levels >= grid.points[0]) & (column.levels <= grid.points[-1]))
        right[inside] = np.searchsorted(grid.points, column.levels[inside]).clip(min=min(1, len(grid.points) - 1))
        left[inside] = (right[inside] - 1).clip(min=0)
        if len(grid.points) > 1:
            levels = column.levels[inside]
            low = grid.points[left[inside]]
            high = grid.points[right[inside]]
            if grid.kind == "number" and levels.dtype.itemsize < 8:  # Differences of small types overflow.
                levels, low, high = (values.astype(float) for values in (levels, low, high))
            along[inside] = (levels - low) / (high - low)
    if grid.has_missing:
        left[count] = right[count] = grid.size - 1
    return left, right, along


def nearest(column: Column, grid: Grid) -> np.ndarray:
    """(rows,): each row's nearest point, or -1 off the grid."""
    left, right, along = locate(column, grid)
    return np.where(along > 0.5, right, left)[column.codes]
