"""With which other feature the attributions of one feature of a table vary most."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pellucid.data.tables.column import Column

if TYPE_CHECKING:
    from pellucid.results.attribution.result import Attribution

_CANDIDATES = 30  # The most important features, among which the partner is sought.
_BINS = 10
_PARTNER_BINS = 4
_MIN_EXPLAINED = 0.05  # Of the spread among rows with the same value.
_CHANCE_DEVIATIONS = 4  # The best of many candidates must beat chance by so much.
_ROUNDING = 1e-12


def ranked(result: Attribution, output: int, top: int) -> np.ndarray:
    """The positions of the most important features."""
    return np.argsort(-np.abs(result.values[..., output]).mean(axis=0), kind="stable")[:top]


def column_of(result: Attribution, rows: np.ndarray, position: int) -> Column:
    """One feature's values in these rows. A group of columns has none."""
    values = np.full(len(rows), np.nan) if result.data is None else result.data[rows, position]
    is_group = result.names(0)[position] in (result.made_of or ()) and isinstance(values[0], str) and not values[0]
    return Column.of_values(np.full(len(rows), np.nan) if is_group else values)


def strongest_partner(result: Attribution, rows: np.ndarray, position: int, output: int) -> int | None:
    """The feature that interacts most with this one, if any does."""
    candidates = [int(other) for other in ranked(result, output, _CANDIDATES) if other != position]
    values = result.values[rows, position, output]
    if result.interactions is not None and candidates:
        strengths = np.abs(result.interactions[:, position, candidates, output]).mean(axis=0)
        return candidates[strengths.argmax()] if strengths.max() > _ROUNDING * np.abs(values).max() else None
    # Without an interaction, rows with the same value get the same attribution. The spread among them shows one.
    column = column_of(result, rows, position)
    bins = column.bins(_BINS)
    spread = values - _local_means(column, values)
    if not candidates or np.square(spread).sum() <= _ROUNDING * np.square(values).sum():
        return None
    explained = [_explained(spread, bins, column_of(result, rows, other).bins(_PARTNER_BINS)) for other in candidates]
    by_chance = _CHANCE_DEVIATIONS * np.sqrt(2 * _BINS * _PARTNER_BINS) / len(rows)
    return candidates[np.argmax(explained)] if max(explained) > max(_MIN_EXPLAINED, by_chance) else None


def _local_means(column: Column, values: np.ndarray) -> np.ndarray:
    """For each row, the mean of the rows whose value is the same or nearly so."""
    bins = column.bins(max(_BINS, len(values) // _BINS))
    return (np.bincount(bins, values) / np.bincount(bins).clip(min=1))[bins]


def _explained(spread: np.ndarray, bins: np.ndarray, other_bins: np.ndarray) -> float:
    """The share of the variance that the cells of two binnings explain, beyond what as many random cells would."""
    _, cells = np.unique(bins * (other_bins.max() + 1) + other_bins, return_inverse=True)
    counts = np.bincount(cells)
    left = spread - (np.bincount(cells, spread) / counts)[cells]
    freedom = len(spread) - len(counts)
    return 1 - np.square(left).sum() / freedom / spread.var(ddof=1) if freedom > 0 else 0
