"""The values that are worth trying for each column."""

from typing import NamedTuple, Self

import numpy as np

from pellucid import Adapter, ModelError
from pellucid.data import Reference, Table, batches
from pellucid_counterfactuals.spaces import Space, differ, on_grid

_QUANTILES = np.linspace(0, 100, 41)
_COARSE = 9  # Values on each side of a row's own, while the search looks for the columns to change.
_MAX_LEVELS = 200
_MAX_MOVES = 3000


class Marks(NamedTuple):
    """For a column of numbers: the values to which it may usefully rise, and those to which it may fall."""

    up: np.ndarray
    down: np.ndarray
    exact: bool  # Whether the model is known to change nowhere else.


def marks(adapter: Adapter, reference: Reference, table: Table) -> dict[int, Marks]:
    """Just past each split of a tree model; otherwise quantiles and even steps."""
    thresholds, found = _thresholds(adapter, reference, table), {}
    for position, (feature, values) in enumerate(zip(reference.features, reference.matrix.T, strict=True)):
        if feature.kind == "category" or not len(present := values[~np.isnan(values)]):
            continue
        if position in thresholds:
            counts = thresholds[position] / feature.step
            # Rounding hides on which side a value lies that is right on a threshold, so both are tried.
            rounding = 1e-3 + 3e-7 * np.abs(counts)
            up = np.union1d(np.ceil(counts - rounding), np.floor(counts + rounding) + 1)
            down = np.union1d(np.floor(counts + rounding), np.ceil(counts - rounding) - 1)
        else:
            spread = np.percentile(present, _QUANTILES), np.percentile(np.unique(present), _QUANTILES)
            up = down = np.unique(
                np.round(np.r_[*spread, np.linspace(present.min(), present.max(), 21)] / feature.step)
            )
        found[position] = Marks(on_grid(up, feature.step), on_grid(down, feature.step), position in thresholds)
    return found


def _thresholds(adapter: Adapter, reference: Reference, table: Table) -> dict[int, np.ndarray]:
    """A tree model's split points in the user's own units, for each column where they can be traced back."""
    try:
        trees = adapter.trees()
    except ModelError:
        return {}
    splits, rows = (
        trees.splits,
        np.unique(np.r_[: min(table.rows, 2000), np.nan_to_num(reference.matrix).argmax(axis=0)]),
    )
    encoded = trees.encode(batches.select(table.mix(rows, 1), table.model_positions.tolist()), splits.used)
    in_reference = np.argsort(reference.places(table))[table.model_positions]
    features = in_reference[trees.sources]
    found = {position: [np.empty(0)] for position, own in enumerate(reference.features) if own.kind == "number"}
    for column in trees.offset.positions if trees.offset else ():  # It acts everywhere, not only at splits.
        found.pop(int(in_reference[column]), None)
    for column, seen in zip(splits.used, encoded.astype(float), strict=True):
        if (position := int(features[column])) not in found:
            continue
        own = reference.matrix[rows, position]
        both = ~np.isnan(own) & ~np.isnan(seen)
        if not both.any() or not np.ptp(seen[both]):  # Such as a flag for missing values.
            continue
        cuts = splits.threshold[splits.column[: len(splits.threshold)] == column]
        slope, offset = (
            (1.0, 0.0) if np.allclose(seen[both], own[both], 1e-6, 0) else np.polyfit(seen[both], own[both], 1)
        )
        if (
            np.abs(slope * seen[both] + offset - own[both]).max() > 1e-4 * np.ptp(own[both])
            or (splits.column[len(splits.threshold) :] == column).any()
        ):
            del found[position]  # The pipeline bends it.
        else:
            found[position].append(slope * cuts[np.abs(cuts) < 1e30] + offset)
    return {position: np.concatenate(parts) for position, parts in found.items()}


class Moves(NamedTuple):
    """One row's changes of a single column, by column and then by size."""

    columns: np.ndarray
    values: np.ndarray
    sizes: np.ndarray  # What each adds to the distance.
    coarse: np.ndarray

    @classmethod
    def of(cls, space: Space, marks: dict[int, Marks], counts: dict[int, np.ndarray], real: np.ndarray) -> Self:
        """`real` are nearby rows that have the target."""
        lines, each = [np.empty((4, 0))], int(np.clip(_MAX_MOVES // (2 * len(space.home)), 2, _COARSE))
        for column, (own, origin) in enumerate(zip(space.home, space.origin, strict=True)):
            if column in space.allowed:
                common = np.argsort(-counts.get(column, np.empty(0)), kind="stable")
                values = common[space.allowed[column][common] & (common != own)][:_MAX_LEVELS].astype(float)
                sizes, coarse = np.ones(len(values)), np.ones(len(values), bool)
            elif column in marks and space.low[column] < space.high[column]:
                values, coarse = _numbers(own, marks[column], space, column, real[:, column], each)
                sizes = np.ones(len(values)) if np.isnan(origin) else np.abs(values - origin) / space.scale[column]
            else:
                continue
            if differ(own, origin):  # The user's range has already moved it.
                sizes = sizes - (
                    1 if column in space.allowed or np.isnan(origin) else abs(own - origin) / space.scale[column]
                )
            order = np.argsort(sizes, kind="stable")
            lines.append(
                np.array([np.full(len(values), column), values, sizes * space.costs[column], coarse])[:, order]
            )
        columns, values, sizes, coarse = np.hstack(lines)
        return cls(columns.astype(int), values, sizes, coarse > 0)


def _numbers(
    own: float, marks: Marks, space: Space, column: int, real: np.ndarray, each: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values within reach, and a few of them from the nearest to the farthest."""
    low, high, step = space.low[column], space.high[column], space.step[column]
    more = np.empty(0) if marks.exact else np.r_[low, high, on_grid(np.round(real / step), step)]
    sides = []
    for values, sign in ((marks.up, 1), (marks.down, -1)):
        values = np.union1d(values, more) if len(more) else values
        values = values.astype(np.float32).astype(float) if space.single[column] else values
        sides.append(values[(values >= low) & (values <= high) & ~(sign * values <= sign * own)][::sign])
    if np.isnan(own):
        sides = [np.union1d(*sides)]
    picks = []
    for values in sides:
        coarse = np.zeros(len(values), bool)
        coarse[np.linspace(0, len(values) - 1, min(len(values), each)).round().astype(int)] = True
        picks.append(coarse)
    return np.concatenate(sides), np.concatenate(picks)
