"""Columns that are computed from others.

Each kind gives the (points, columns) values that follow from the points. Infinity says that none does.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pellucid import OptionError
from pellucid.data import Column, Feature, batches
from pellucid.toolkit import describe_error
from pellucid_counterfactuals.search.spaces import on_grid

# From points to the same rows in the user's form.
Decode = Callable[[np.ndarray], Any]
MIN_AGREEMENT = 0.99  # The share of the rows for which a formula must hold. Real tables have a few typing errors.
_FLOAT_ROUNDING = 2e-6  # As a share of a value, with room for arithmetic in float32.


@attrs.frozen
class Term:
    """A column, or its logarithm, after `shift` was added to it."""

    column: int
    shift: int = 0
    logarithm: bool = False

    def values(self, points: np.ndarray) -> np.ndarray:
        shifted = points[:, self.column] + self.shift
        return np.log(shifted) if self.logarithm else shifted

    def text(self, names: Sequence[Any]) -> str:
        text = f"{names[self.column]} + {self.shift}" if self.shift else str(names[self.column])
        if self.logarithm:
            return f"log({text})"
        return f"({text})" if self.shift else text


@attrs.frozen(eq=False)
class Formula:
    """The weighted sum of the terms plus the constant; or the product of their powers times the constant."""

    column: int
    terms: tuple[Term, ...]
    weights: np.ndarray
    constant: float
    is_product: bool
    divisor: "Formula | None" = None
    step: float = 0  # What the result is rounded to, if at all.
    fallback: float = np.inf  # What the fitted rows have where the arithmetic fails, as after a division by zero.

    @property
    def columns(self) -> list[int]:
        return [self.column]

    @property
    def inputs(self) -> list[int]:
        return [term.column for term in self.terms] + (self.divisor.inputs if self.divisor else [])

    def unrounded(self, points: np.ndarray) -> np.ndarray:
        result = np.full(len(points), self.constant)
        with np.errstate(all="ignore"):
            for term, weight in zip(self.terms, self.weights, strict=True):
                values = term.values(points)
                if not self.is_product:
                    result = result + weight * values
                else:
                    result = result * values**weight if weight > 0 else result / values**-weight
            return result if self.divisor is None else result / self.divisor.unrounded(points)

    def values(self, points: np.ndarray, decode: Decode) -> np.ndarray:
        result = self.unrounded(points)
        has_failed = ~np.isfinite(result) & ~np.isnan(points[:, self.inputs]).any(axis=1)
        return np.where(has_failed, self.fallback, rounded(result, self.step))[:, None]

    def text(self, names: Sequence[Any]) -> str:
        if self.divisor is not None:
            sides = (side._sum(names) for side in (self, self.divisor))
            top, bottom = (f"({side})" if re.search(" [-+*] ", side) else side for side in sides)
            return f"{names[self.column]} = {top} / {bottom}"
        return f"{names[self.column]} = {self._product(names) if self.is_product else self._sum(names)}"

    def _sum(self, names: Sequence[Any]) -> str:
        parts = []
        for term, weight in zip(self.terms, self.weights, strict=True):
            factor = "" if abs(weight) == 1 else f"{abs(weight):.6g} * "
            parts.append(f"{'+' if weight > 0 else '-'} {factor}{term.text(names)}")
        if self.constant:
            parts.append(f"{'+' if self.constant > 0 else '-'} {abs(self.constant):.6g}")
        return " ".join(parts).removeprefix("+ ")

    def _product(self, names: Sequence[Any]) -> str:
        parts = [f"{self.constant:.6g}"]
        for term, weight in sorted(zip(self.terms, self.weights, strict=True), key=lambda pair: pair[1] < 0):
            power = "" if abs(weight) == 1 else f" ** {abs(weight):g}"
            parts.append(f"{'*' if weight > 0 else '/'} {term.text(names)}{power}")
        return " ".join(parts).removeprefix("1 * ")


@attrs.frozen(eq=False)
class Bands:
    """A category or a flag that says in which range a number lies."""

    columns: list[int]
    source: int
    ends: np.ndarray  # (bands, 2): the least and the greatest fitted number of each, in order.
    combinations: np.ndarray  # (bands, columns)

    @property
    def inputs(self) -> list[int]:
        return [self.source]

    def values(self, points: np.ndarray, decode: Decode) -> np.ndarray:
        """None follows between two bands, where the fitted rows do not show which one it is."""
        numbers = points[:, self.source].clip(self.ends[0, 0], self.ends[-1, 1])
        bands = self.ends[:, 0].searchsorted(numbers, side="right") - 1
        otherwise = np.where(np.isnan(numbers), np.nan, np.inf)[:, None]
        return np.where((numbers <= self.ends[bands, 1])[:, None], self.combinations[bands], otherwise)

    def text(self, names: Sequence[Any]) -> str:
        return f"{names[self.columns[0]]} says in which of {len(self.ends)} ranges {names[self.source]} lies"


@attrs.frozen(eq=False)
class Declared:
    """A column that the user's own function computes."""

    column: int
    feature: Feature
    function: Callable[[Any], Any]
    inputs: list[int]  # All other columns, since the function may read any.
    step: float = 0

    @property
    def columns(self) -> list[int]:
        return [self.column]

    def values(self, points: np.ndarray, decode: Decode) -> np.ndarray:
        about = f"The derived function of {self.feature.name!r}"
        try:
            values = batches.as_array(self.function(decode(points)))
        except Exception as error:
            raise OptionError(f"{about} failed on a batch of rows. {describe_error(error)}") from error
        if values.shape != (len(points),):
            raise OptionError(f"{about} must return one value for each of {len(points)} rows, not {values.shape}.")
        if self.feature.kind == "number" and values.dtype.kind in "biuf":
            return rounded(values.astype(float), self.step)[:, None]
        codes = self.feature.encode(Column.of_values(values))
        is_unknown = (codes == len(self.feature.levels)) & (self.feature.kind == "category")
        return np.where(is_unknown, np.inf, codes)[:, None]

    def text(self, names: Sequence[Any]) -> str:
        return f"{names[self.column]} is computed by your function"


Derivation = Formula | Bands | Declared


def rounded(values: np.ndarray, step: float) -> np.ndarray:
    return on_grid(np.round(values / step), step) if step else values


def agreement(computed: np.ndarray, actual: np.ndarray, tolerance: float = 0) -> np.ndarray:
    """For each row that has a value, whether the computed one is within the tolerance of it."""
    present = ~np.isnan(actual)
    sizes = np.abs(actual[present]) + actual[present].std()
    return np.abs(computed - actual)[present] <= tolerance + _FLOAT_ROUNDING * sizes


def rounding_of(computed: np.ndarray, actual: np.ndarray, feature: Feature) -> float | None:
    """The step to which the computed values were rounded; 0 if they were not; None if the column is something else."""
    is_on_grid = feature.kind == "number" and agreement(rounded(actual, feature.step), actual).all()
    if agreement(computed, actual).mean() >= MIN_AGREEMENT:
        return feature.step if is_on_grid and feature.whole else 0
    if feature.kind == "number" and agreement(computed, actual, feature.step / 2).mean() >= MIN_AGREEMENT:
        return feature.step if is_on_grid else 0
    return None
