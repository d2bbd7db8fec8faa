"""One column of a table, as its distinct values and each row's place among them."""

import datetime
import decimal
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid.errors import DataError
from pellucid.toolkit.lazy import is_a


@attrs.frozen(eq=False)
class Cells:
    """A column as a container reads it: the values that are there, and the rows that have none."""

    present: np.ndarray
    missing: np.ndarray
    declared: Sequence[Any] | None = None  # The levels of a categorical dtype.
    ordered: bool = False
    missing_value: Any = None  # How a missing object is written. An encoder tells None from NaN.
    zoned: bool = False  # Whether the dates had a time zone. They are held in UTC.

    def objects(self) -> np.ndarray:
        """The values as Python objects that a file can hold. Equal ones are one object, which saves memory."""
        if self.present.dtype == object:
            return np.fromiter(map(_storable, self.present), object, len(self.present))
        levels, codes = np.unique(self.present, return_inverse=True)
        return np.fromiter(levels if levels.dtype.kind in "mM" else levels.tolist(), object)[codes]


@attrs.frozen(eq=False)
class Column:
    """`kind` is "number", "date" (durations too) or "category".

    `levels` are the distinct values in order, and `codes` each row's position among them; a missing value has the
    position after the last. `examples` holds a row for each position, so values can be copied in their own type.
    """

    name: Any
    position: int
    kind: str
    levels: np.ndarray
    codes: np.ndarray
    examples: np.ndarray
    allowed: Sequence[Any] = ()  # The categories that the dtype admits, seen or not.
    ordered: bool = False
    labels: Mapping[Any, Any] = attrs.Factory(dict)  # The user's names for coded categories.
    zoned: bool = False

    @classmethod
    def of(cls, name: Any, position: int, cells: Cells, labels: Mapping[Any, Any] | None) -> Self:
        """Read a column. It holds categories if its type says so, or if `labels` is not None."""
        values = _narrowed(cells.present) if cells.declared is None else cells.present
        kind = {"i": "number", "u": "number", "f": "number", "M": "date", "m": "date"}.get(values.dtype.kind)
        if kind is None or labels is not None or cells.declared is not None:
            kind = "category"
        if cells.declared is not None or values.dtype == object:
            levels, present_codes = _factorised(name, values, cells.declared)
        else:
            levels, present_codes = np.unique(values, return_inverse=True)
        codes = np.full(len(cells.missing), len(levels))
        codes[~cells.missing] = present_codes
        examples = np.empty(len(levels) + int(cells.missing.any()), np.intp)
        examples[codes] = np.arange(len(codes))
        allowed = (False, True) if values.dtype == bool else cells.declared or ()
        return cls(name, position, kind, levels, codes, examples, allowed, cells.ordered, labels or {}, cells.zoned)

    @classmethod
    def of_values(cls, values: np.ndarray) -> Self:
        """A column without a table, from plain values. None and NaN are missing."""
        missing = np.array(
            [value is None or is_a(value, "pandas.api.typing", "NAType") or value != value for value in values], bool
        )
        present = values[~missing]
        if present.dtype == object and len(present) and all(isinstance(value, np.datetime64) for value in present):
            present = np.array(present.tolist())
        return cls.of(None, 0, Cells(present, missing), None)

    @property
    def has_missing(self) -> bool:
        return len(self.examples) > len(self.levels)

    @property
    def counts(self) -> np.ndarray:
        """The number of rows at each level, and last those with a missing value, if any."""
        return np.bincount(self.codes)

    def bins(self, count: int) -> np.ndarray:
        """(rows,): about `count` equally full ranges of a number. Each category has its own bin, and so have gaps."""
        if self.kind == "category" or len(self.levels) <= count:
            return self.codes
        rows_below = self.counts.cumsum() - self.counts
        bins = rows_below * count // len(self.codes)
        bins[len(self.levels) :] = count
        return np.unique(bins, return_inverse=True)[1][self.codes]


def _storable(value: Any) -> Any:
    """A period or an interval as its text."""
    return str(value) if type(value).__name__ in ("Period", "Interval") else value


def missing_value_of(missing: Iterable[Any]) -> Any:
    """NaN if that is the first of these missing values, and otherwise None."""
    return np.nan if isinstance(next(iter(missing), None), float) else None


def _narrowed(values: np.ndarray) -> np.ndarray:
    """An array of Python objects in the NumPy type that all of them share, if there is one."""
    if values.dtype != object or not len(values):
        return values
    types = set(map(type, values))
    if types <= {bool, np.bool_}:
        return values.astype(bool)
    if bool not in types and all(issubclass(kind, numbers.Real | decimal.Decimal) for kind in types):
        if types == {int} and np.array([min(values), max(values)]).dtype.kind not in "iu":
            return values  # Too large for any of NumPy's integers, and floats would merge them.
        return np.array([float(value) if isinstance(value, decimal.Decimal) else value for value in values])
    if types == {datetime.date}:
        return values.astype("datetime64[D]")
    if all(issubclass(kind, datetime.datetime) for kind in types) and not any(value.tzinfo for value in values):
        return values.astype("datetime64[us]")
    return values


def _factorised(name: Any, values: np.ndarray, declared: Sequence[Any] | None) -> tuple[np.ndarray, np.ndarray]:
    items = values.tolist()
    try:
        seen = set(items)
    except TypeError as error:
        raise DataError(f"The column {name!r} holds lists or other containers. Give each cell one value.") from error
    if declared is None:
        order = sorted(seen, key=_numbers_then_texts)
    else:
        order = [level for level in declared if level in seen]
    places = {level: place for place, level in enumerate(order)}
    return np.fromiter(order, object, len(order)), np.fromiter(map(places.__getitem__, items), np.intp, len(items))


def _numbers_then_texts(value: Any) -> tuple[Any, ...]:
    """A sort key for levels of mixed types."""
    return (0, value) if isinstance(value, numbers.Real) else (1, str(value), type(value).__name__)
