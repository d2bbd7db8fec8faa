"""How the values of one column are written as floats."""

import datetime
import math
from numbers import Integral
from typing import Any, Self

import attrs
import numpy as np

from pellucid.data.tables.column import Column
from pellucid.data.tables.containers.base import cast_if_exact
from pellucid.data.tables.frames import MAX_EXACT_INTEGER
from pellucid.errors import DataError

_DATE_STEPS = 86_400e6, 3_600e6, 60e6, 1e6, 1.0  # A day, an hour, a minute and a second, in microseconds.
_MIN_ROWS_FOR_PRECISION = 20  # Fewer floats may be round by chance.
_MIN_DISTINCT_SHARE = 0.99  # The share of a column's values that must stay distinct as floats.
_FINEST_STEP = 1e-4  # Of a column's deviation: the step of numbers that were never rounded.
_MIN_ROUND_SHARE = 0.8  # Of a column's values. A few imputed means must not hide that the rest were rounded.


@attrs.frozen(eq=False)
class Feature:
    """A number is itself, a date counts microseconds, a category is its place among `levels`, and a gap is NaN.

    A category that is not among the levels has the place after the last. `step` is the precision of the column.
    Floats hold integers only up to 2^53, so a column of larger ones is counted from its `origin`.
    """

    name: Any
    kind: str
    dtype: str
    step: float
    whole: bool  # Whether no value lies between two steps: integers and dates.
    levels: tuple[Any, ...]
    labels: dict[Any, Any]
    ordered: bool
    zoned: bool = False
    origin: int = 0

    @classmethod
    def of(cls, column: Column) -> Self:
        levels, dtype = column.levels, column.levels.dtype.str
        if column.kind == "category":
            known = tuple(map(level_key, levels))
            ordered = column.ordered or levels.dtype.kind in "biuf"
            return cls(column.name, column.kind, dtype, 1.0, True, known, dict(column.labels), ordered)
        if _are_huge(levels):
            return cls._of_huge_integers(column)
        values = as_floats(levels)
        if not np.isfinite(values).all():
            raise DataError(f"The column {column.name!r} holds infinity. Replace it by a number, or leave it missing.")
        if column.kind == "date":
            step = next(step for step in _DATE_STEPS if not (values % step).any())
            whole = True
        else:
            enough_rows = len(column.codes) >= _MIN_ROWS_FOR_PRECISION
            whole = levels.dtype.kind != "f" or (enough_rows and not (values % 1).any())
            step = 1.0 if whole else _step(levels, enough_rows)
        return cls(column.name, column.kind, dtype, step, whole, (), {}, True, column.zoned)

    @classmethod
    def _of_huge_integers(cls, column: Column) -> Self:
        least = int(column.levels[0])
        most = int(column.levels[-1])
        origin = least if most - least <= MAX_EXACT_INTEGER else 0
        distinct = len(np.unique(_from_origin(column.levels, origin)))
        if distinct < _MIN_DISTINCT_SHARE * len(column.levels):
            raise DataError(
                f"The integers in {column.name!r} run from {least} to {most}, and some lie too close together for the "
                f"precision of a float. If they are codes, pass categorical=[{column.name!r}]."
            )
        return cls(column.name, column.kind, column.levels.dtype.str, 1.0, True, (), {}, True, origin=origin)

    def encode(self, column: Column) -> np.ndarray:
        """(rows,) floats."""
        if self.kind == "category":
            places = {level: place for place, level in enumerate(self.levels)}
            values = np.array([places.get(level_key(level), len(places)) for level in column.levels], float)
        elif len(column.levels) and column.kind != self.kind:
            raise DataError(
                f"The column {column.name!r} held a {self.kind} in fit, and holds a {column.kind} here. "
                "Give it the same type in both."
            )
        elif self.origin or _are_huge(column.levels):
            values = _from_origin(column.levels, self.origin)
        else:
            values = as_floats(column.levels)
        if np.isinf(values).any():
            raise DataError(f"The column {column.name!r} holds infinity. Replace it by a number, or leave it missing.")
        return np.append(values, np.nan)[column.codes]

    def number(self, value: Any) -> float:
        """A number or date that the user gave, as a float."""
        if self.kind != "date":
            return float(int(value) - self.origin) if isinstance(value, Integral) else float(value) - self.origin
        return microseconds(value, np.dtype(self.dtype).kind)

    def value(self, number: float) -> Any:
        """Undo `encode` for one value, as people read it: with the user's name for a category, and None for a gap."""
        if math.isnan(number):
            return None
        if self.kind == "category":
            return self.labels.get(self.levels[int(number)], self.levels[int(number)])
        if self.zoned:
            return self.dates(np.array(number)).item().replace(tzinfo=datetime.UTC)
        if self.kind == "date":
            days = self.step == _DATE_STEPS[0] and not number % self.step
            unit = "D" if days else "us"
            return self.dates(np.array(number)).astype(f"{np.dtype(self.dtype).kind}8[{unit}]").item()
        if self.whole and number % 1 == 0:
            return self.origin + int(number)
        if np.dtype(self.dtype) == np.float32:
            return float(str(np.float32(number)))  # 0.1, and not 0.10000000149.
        return self.origin + float(number)

    def cells(self, numbers: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
        """Undo `encode` for numbers or dates, in a column of this dtype. Fractions make floats of integers."""
        if self.kind == "date":
            return self.dates(numbers).astype(dtype)
        if (
            dtype.kind in "iu"
            and not (numbers % 1).any()
            and (self.origin or np.abs(numbers).max() > MAX_EXACT_INTEGER)
        ):
            limits = np.iinfo(dtype)
            return np.array([min(max(self.origin + int(number), limits.min), limits.max) for number in numbers], dtype)
        return cast_if_exact(numbers + float(self.origin), dtype)

    def dates(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.round().astype(np.int64).astype(f"{np.dtype(self.dtype).kind}8[us]")


def _are_huge(levels: np.ndarray) -> bool:
    return levels.dtype.kind in "iu" and len(levels) > 0 and max(-int(levels[0]), int(levels[-1])) > MAX_EXACT_INTEGER


def _from_origin(levels: np.ndarray, origin: int) -> np.ndarray:
    """Each number less the origin. What no float holds is rounded up, so that `<=` a float stays exactly true."""
    exact = [level - origin for level in levels.tolist()]
    return np.array([float(count) if float(count) >= count else math.nextafter(count, math.inf) for count in exact])


def level_key(level: Any) -> Any:
    """A category in a form that a file gives back unchanged."""
    if isinstance(level, np.datetime64 | np.timedelta64):
        level = level.astype(f"{level.dtype.kind}8[us]")
    if isinstance(level, np.generic):
        level = float(str(level)) if isinstance(level, np.floating) else level.item()
    return level if isinstance(level, str | int | float) else str(level)


def as_floats(values: np.ndarray) -> np.ndarray:
    """Numbers as they are, and dates in microseconds."""
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]").astype(np.int64)
    return values.astype(float)


def microseconds(value: Any, kind: str) -> float:
    """One date (`kind` "M") or duration ("m") as `as_floats` counts it."""
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return float(as_floats(np.array([value], f"{kind}8[us]"))[0])


def _step(levels: np.ndarray, enough_rows: bool) -> float:
    """The power of ten to which nearly all of these values were rounded."""
    values = levels.astype(float)
    rounding = 4 * float(np.finfo(levels.dtype).eps)
    spread = (values.std() or abs(values[0]) or 1) if len(values) else 1
    max_decimals = max(1, math.ceil(-math.log10(_FINEST_STEP * spread)))
    if enough_rows:
        for decimals in range(max_decimals):
            is_round = np.isclose(values.round(decimals), values, rtol=rounding, atol=0)
            if is_round.mean() >= _MIN_ROUND_SHARE:
                return 10.0**-decimals
    return 10.0**-max_decimals
