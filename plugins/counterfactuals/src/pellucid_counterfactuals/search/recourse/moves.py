"""The values that are worth trying for each column."""

from typing import NamedTuple, Self

import numpy as np

from pellucid_counterfactuals.search.breakpoints import Breakpoints
from pellucid_counterfactuals.search.spaces import SearchSpace, differ, on_grid

_COARSE = 9  # Values on each side of a row's own, while the search looks for the columns to change.
_MAX_LEVELS = 200  # The commonest categories of a column.
_MAX_MOVES = 3000  # Coarse ones for a row. A wide table gets fewer values for each column.


class Moves(NamedTuple):
    """One row's changes of a single column, by column and then by size."""

    columns: np.ndarray
    values: np.ndarray
    sizes: np.ndarray  # What each adds to the distance.
    coarse: np.ndarray

    @classmethod
    def of(
        cls, space: SearchSpace, breakpoints: dict[int, Breakpoints], counts: dict[int, np.ndarray], nearby: np.ndarray
    ) -> Self:
        """`nearby` are real rows that have the target."""
        lines = [np.empty((4, 0))]
        per_side = int(np.clip(_MAX_MOVES // (2 * len(space.start)), 2, _COARSE))
        for column, (start, origin) in enumerate(zip(space.start, space.origin, strict=True)):
            if column in space.allowed:
                common = np.argsort(-counts.get(column, np.empty(0)), kind="stable")
                values = common[space.allowed[column][common] & (common != start)][:_MAX_LEVELS].astype(float)
                sizes = space.category_sizes(column, values)
                coarse = np.ones(len(values), bool)
            elif column in breakpoints and space.low[column] < space.high[column]:
                values, coarse = _numbers(start, breakpoints[column], space, column, nearby[:, column], per_side)
                sizes = np.ones(len(values)) if np.isnan(origin) else np.abs(values - origin) / space.scale[column]
            else:
                continue
            if differ(start, origin):  # The user's range has already moved it.
                sizes = sizes - abs(space.change_sizes(space.start)[column])
            fields = np.array([np.full(len(values), column), values, sizes * space.costs[column], coarse])
            lines.append(fields[:, np.argsort(sizes, kind="stable")])
        columns, values, sizes, coarse = np.hstack(lines)
        return cls(columns.astype(int), values, sizes, coarse > 0)


def _numbers(
    start: float, breakpoints: Breakpoints, space: SearchSpace, column: int, nearby: np.ndarray, per_side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values within reach, and a few of them from the nearest to the farthest."""
    low = space.low[column]
    high = space.high[column]
    step = space.step[column]
    more = np.r_[low, high, on_grid(np.round(nearby / step), step)]
    if breakpoints.exact:  # A user's range may reach past the data, where no splits were traced.
        more = more[:2][[low < breakpoints.up[0] - step, high > breakpoints.down[-1] + step]]
    sides = []
    for values, sign in ((breakpoints.up, 1), (breakpoints.down, -1)):
        values = np.union1d(values, more) if len(more) else values
        values = values.astype(np.float32).astype(float) if space.is_float32[column] else values
        sides.append(values[(values >= low) & (values <= high) & ~(sign * values <= sign * start)][::sign])
    if np.isnan(start):
        sides = [np.union1d(*sides)]
    picks = []
    for values in sides:
        coarse = np.zeros(len(values), bool)
        coarse[np.linspace(0, len(values) - 1, min(len(values), per_side)).round().astype(int)] = True
        picks.append(coarse)
    return np.concatenate(sides), np.concatenate(picks)
