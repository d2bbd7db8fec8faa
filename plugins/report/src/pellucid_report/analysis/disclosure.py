"""What a page may show of the data. Every value, cut point and class name passes through here on its way to it."""

import collections
import functools
import itertools
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np
import pandas as pd

from pellucid import Attribution, Importance
from pellucid.data import Column
from pellucid.toolkit import format_value
from pellucid_report.analysis.quality import Answers

if TYPE_CHECKING:  # Their plugins may not be installed.
    from pellucid import Effect

SHARED_ROWS = 5  # A page without rows holds nothing that fewer rows share.
RARE_VALUES = "rare values"
_DATE_UNITS = {"M": ("Y", "M", "D", "h", "m", "s"), "m": ("W", "D", "h", "m", "s")}
_MAX_DIGITS = 15  # Of a float.


@attrs.frozen
class Disclosure:
    """Lets through what at least `min_rows` rows share. With 1, that is everything as it is."""

    min_rows: int = 1
    id_columns: frozenset[Any] = frozenset()  # No value of these is named, however many rows have it.
    aliases: Mapping[Any, str] = attrs.Factory(dict)  # For the classes that too few rows have.
    flag_aliases: Mapping[Any, str] = attrs.Factory(dict)  # For the columns that are named after such a category.

    @property
    def shows_rows(self) -> bool:
        return self.min_rows == 1

    def known_truth(self, truth: np.ndarray | None) -> np.ndarray | None:
        """None if so few rows have a true answer that their scores would give them away."""
        return truth if truth is not None and pd.notna(truth).sum() >= self.min_rows else None

    def with_aliases(self, answers: Answers) -> Self:
        """Finds the classes that too few rows have, both as their true answer and as their prediction."""
        if self.shows_rows or answers.classes is None:
            return self
        sides = answers.predictions, answers.labelled.true_answers
        predicted, true = (collections.Counter(labels.tolist()) for labels in sides)
        counts = predicted | true
        rare = [label for label in dict.fromkeys([*answers.classes, *counts]) if counts[label] < self.min_rows]
        return attrs.evolve(self, aliases={label: f"rare class {number}" for number, label in enumerate(rare, 1)})

    def is_rare_flag(self, column: Column) -> bool:
        """Whether too few rows have it set, or unset. The name of a dummy column holds its category."""
        levels = column.levels[:3].tolist()
        if not all(isinstance(level, numbers.Real) for level in levels):
            return False
        if len(levels) == 2:  # It may have been scaled.
            return bool(column.counts[:2].min() < self.min_rows)
        return levels in ([0], [1])

    def with_flag_aliases(self, names: Iterable[Any]) -> Self:
        return attrs.evolve(self, flag_aliases={name: f"rare flag {number}" for number, name in enumerate(names, 1)})

    def column_name(self, name: Any) -> Any:
        return self.flag_aliases.get(name, name)

    def named(self, column: Column) -> Column:
        return attrs.evolve(column, name=self.column_name(column.name)) if column.name in self.flag_aliases else column

    def is_rare_class(self, label: Any) -> bool:
        """`label` is as `renamed` gives it."""
        return label in self.aliases.values()

    def shown(self, counts: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        """Which parts get a figure. The whole less those gives the rest's, which must be enough rows."""
        is_shown = is_wanted.copy()
        if is_shown.any() and 0 < counts[~is_shown].sum() < self.min_rows:
            is_shown[np.where(is_shown, counts, np.inf).argmin()] = False
        return is_shown

    def renamed(self, found: Any) -> Any:
        """Answers or a result, with aliases for the rare classes and flags."""
        if self.flag_aliases and isinstance(found, Attribution | Importance) and found.feature_names:
            found = attrs.evolve(found, feature_names=tuple(map(self.column_name, found.feature_names)))
        if not self.aliases or found is None:
            return found
        changes: dict[str, Any] = {}
        for name in ("classes", "output_names", "predictions", "truth"):
            labels = getattr(found, name, None)
            if isinstance(labels, tuple):
                changes[name] = tuple(map(self.class_name, labels))
            elif labels is not None and isinstance(found, Answers):
                changes[name] = np.fromiter(map(self.class_name, labels.tolist()), object)
        return attrs.evolve(found, **changes)

    def class_name(self, label: Any) -> Any:
        return self.aliases.get(label, label)

    def is_shared(self, column: Column) -> np.ndarray:
        """For each of the column's levels, and last for its gaps: whether the page may name it."""
        return (column.counts >= self.min_rows) & (column.name not in self.id_columns)

    def points(self, column: Column) -> np.ndarray:
        """The numbers or dates that may stand for a place in the column, in order.

        They are the values that enough rows have, and round ones that enough rows round to and no row has. Enough rows
        lie on either side of each, so none is an extreme.
        """
        levels = column.levels
        counts = column.counts[: len(levels)]
        if self.shows_rows:
            return levels
        if column.name in self.id_columns or counts.sum() < self.min_rows:
            return levels[:0]
        rows_up_to = counts.cumsum()
        low, high = levels[rows_up_to.searchsorted([self.min_rows, rows_up_to[-1] - self.min_rows + 1])]
        is_rare = (counts < self.min_rows) & np.isfinite(levels)
        rounded = self._shared_roundings(levels[is_rare].repeat(counts[is_rare]))
        rounded = rounded[(low <= rounded) & (rounded <= high)].astype(levels.dtype)
        if column.kind == "number" and len(taken := np.intersect1d(rounded, levels[is_rare & (levels < high)])):
            beside = _just_above(taken, levels, high)
            rounded = np.append(rounded, beside) if len(beside) else rounded  # Large integers must not become floats.
        return np.union1d(levels[counts >= self.min_rows], np.setdiff1d(rounded, levels))

    def _shared_roundings(self, values: np.ndarray) -> np.ndarray:
        """From the coarsest rounding to the finest, the results that enough of the values have in common."""
        found = []
        for rounding in _roundings(values.dtype):
            rounded, counts = np.unique(rounding(values), return_counts=True)
            found.append(rounded[counts >= self.min_rows])
            if not len(found[-1]):
                break
        return np.concatenate(found)

    def nearest(self, column: Column, wanted: Any) -> np.ndarray:
        """The column's point that is nearest to each wanted value. Empty if it has no points."""
        wanted = np.asarray(wanted)
        if self.shows_rows:
            return wanted
        points = self.points(column)
        points = points[np.isfinite(points)]
        if not len(points):
            return points
        distances = np.abs(_on_a_line(wanted, points)[:, None] - _on_a_line(points, points))
        return points[distances.argmin(axis=1)]

    def rounded(self, values: np.ndarray, wanted: Any) -> np.ndarray:
        """`nearest`, for computed numbers such as probabilities and residuals. Without a point, each is NaN."""
        nearest = self.nearest(Column.of_values(values), wanted)
        return nearest if len(nearest) else np.full(len(wanted), np.nan)

    def coarse(self, predictions: np.ndarray, like: Answers) -> np.ndarray:
        """A regression's predictions, rounded by how far those in `like` spread. A leaf may hold one row's value."""
        if self.shows_rows or like.is_classifier:
            return predictions
        spread = np.ptp(like.predictions) or np.abs(like.predictions).max() or 1
        return predictions.round(2 - int(np.floor(np.log10(spread))))

    def thresholds(self, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Each wanted threshold, or a lower one, so that none or enough of the values lie from any one to the next."""
        if self.shows_rows:
            return wanted
        ordered = np.sort(values)
        kept = [0.0]  # The values are probabilities.
        below_last = 0
        for threshold in np.unique(wanted[wanted > 0]):
            below = int(ordered.searchsorted(threshold))
            if all(rows == 0 or rows >= self.min_rows for rows in (below - below_last, len(ordered) - below)):
                kept.append(threshold)
                below_last = below
        return np.array(kept)[np.searchsorted(kept, np.nan_to_num(wanted), side="right") - 1]

    def ranges(self, column: Column, count: int) -> tuple[np.ndarray, list[str]]:
        """For each row its place among about `count` ranges, and a name for each range. A category is its own range."""
        is_shared = self.is_shared(column)
        gap = len(column.levels)
        if column.kind == "category" or (gap <= count and is_shared[:gap].all()):
            names = [level_text(column, code) if is_shared[code] else RARE_VALUES for code in range(len(is_shared))]
            return column.codes, names
        bins = column.bins(count)[column.examples[:gap]]
        cuts = np.unique(self.nearest(column, column.levels[np.flatnonzero(np.diff(bins))]))
        # A cut beyond the last value, or two with no value between them, would make an empty range.
        ends, firsts = np.unique(column.levels.searchsorted(cuts, side="right"), return_index=True)
        cuts = cuts[firsts][ends < gap]
        starts = [0, *ends[ends < gap].tolist()]
        names = []
        for place, (start, end) in enumerate(itertools.pairwise([*starts, gap])):
            lowest = level_text(column, start) if is_shared[start] else None
            above = f"above {value_text(cuts[place - 1])}" if place else ""
            if lowest and end - start == 1:
                names.append(lowest)
            elif end == gap:
                names.append(f"{lowest} or more" if lowest else above or "any value")
            elif not place:
                names.append(f"up to {value_text(cuts[0])}")
            else:
                names.append(f"{lowest or f'{above} up'} to {value_text(cuts[place])}")
        places = np.searchsorted([*starts, gap], column.codes, side="right") - 1
        return places, [*names, "missing" if is_shared[-1] else RARE_VALUES]

    def effect(self, curve: "Effect", column: Column) -> "Effect | None":
        """The curve at the shared categories, or read off at the column's points. None if that leaves no curve."""
        if self.shows_rows:
            return curve
        if curve.kinds[0] == "category":
            levels = itertools.compress([*column.levels.tolist(), None], self.is_shared(column))
            names = {str(column.labels.get(level, level)) for level in levels}
            is_kept = np.array([str(point) in names for point in curve.points(0)])
            points, support = curve.grid[is_kept], curve.support[is_kept]
            values, stderr = curve.values[is_kept], curve.stderr[is_kept]
        else:
            is_finite = np.isfinite(curve.grid)
            grid = curve.grid[is_finite]
            if not len(grid):
                return None
            points = np.unique(self.nearest(column, grid))
            points = points[(grid[0] <= points) & (points <= grid[-1])]
            places = _on_a_line(points, grid), _on_a_line(grid, grid)
            support = np.interp(*places, curve.support[is_finite])
            values, stderr = (
                np.column_stack([np.interp(*places, of_output) for of_output in array[is_finite].T])
                for array in (curve.values, curve.stderr)
            )
        if len(points) < 2:
            return None
        return attrs.evolve(curve, grids=(points,), values=values, stderr=stderr, support=support)


def _roundings(dtype: np.dtype[Any]) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Ever finer: dates to their units, and numbers to steps of 1, 5 and 2 in each significant digit."""
    if dtype.kind in _DATE_UNITS:
        return [functools.partial(np.asarray, dtype=f"{dtype.kind}8[{unit}]") for unit in _DATE_UNITS[dtype.kind]]
    parts = (part * 10**digit for digit in range(_MAX_DIGITS) for part in (1, 2, 5))
    return [functools.partial(_rounded, parts=count) for count in parts]


def _rounded(values: np.ndarray, parts: int) -> np.ndarray:
    """To a whole number of the `parts` of each value's leading digit."""
    values = values.astype(float)
    exponents = np.floor(np.log10(np.abs(values), out=np.zeros(len(values)), where=values != 0))
    steps = np.round(values / 10**exponents * parts)
    # Only whole powers of ten are exact, so 0.3 is 3 / 10, and not 3 * 0.1.
    return steps * 10 ** exponents.clip(min=0) / (parts * 10 ** (-exponents).clip(min=0))


def _just_above(taken: np.ndarray, levels: np.ndarray, high: Any) -> np.ndarray:
    """Such as 40.5 among ages, where few rows have 40 itself. Only numbers that print in full will do."""
    half_step = np.diff(levels.astype(float)).min() / 2
    above = np.array([float(f"{value + half_step:.4g}") for value in taken.tolist()])
    above = above[(taken < above) & (above <= high)]
    return above.astype(levels.dtype) if levels.dtype.kind == "f" else above[above % 1 > 0]


def _on_a_line(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """As floats. Dates count in the unit of `like`."""
    return values.astype(like.dtype).astype(float) if like.dtype.kind in _DATE_UNITS else values.astype(float)


def value_text(value: Any) -> str:
    is_number = isinstance(value, np.generic) and value.dtype.kind not in _DATE_UNITS
    return format_value(value.item() if is_number else value)


def level_text(column: Column, code: int) -> str:
    if code == len(column.levels):
        return "missing"
    return value_text(column.labels.get(column.levels[code], column.levels[code]))


EVERYTHING = Disclosure()
