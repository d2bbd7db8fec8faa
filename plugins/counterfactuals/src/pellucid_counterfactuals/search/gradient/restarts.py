"""The optimiser sees only a box. To get round a rule, or to a different answer, it runs again in a smaller one."""

from collections.abc import Mapping

import attrs
import numpy as np

from pellucid_counterfactuals.search.problem import Problem
from pellucid_counterfactuals.search.spaces import SearchSpace, differ

_MAX_SUSPECTS = 8  # In an image or a wide table, only the largest changes are tried as the cause of a refusal.
_SHARES = np.linspace(0, 1, 101)  # Of the way to a bound. They are squared, so that small repairs are tried finely.


def _copied(space: SearchSpace) -> SearchSpace:
    allowed = {column: levels.copy() for column, levels in space.allowed.items()}
    return attrs.evolve(space, start=space.start.copy(), low=space.low.copy(), high=space.high.copy(), allowed=allowed)


def _largest_changes(space: SearchSpace, point: np.ndarray) -> np.ndarray:
    sizes = np.abs(space.change_sizes(point)) * differ(point, space.start)
    return np.argsort(-sizes, kind="stable")[: min(_MAX_SUSPECTS, int(np.count_nonzero(sizes)))]


def _freeze_largest(space: SearchSpace, point: np.ndarray) -> None:
    for column in _largest_changes(space, point)[:1]:
        space.low[column] = space.high[column] = space.start[column]
        if column in space.allowed:
            space.allowed[column][:] = False


def without_largest(problem: Problem, answers: Mapping[int, np.ndarray]) -> Problem:
    """The problem with the column frozen that each of these answers changes most."""
    space = _copied(problem.space)
    for row, point in answers.items():
        _freeze_largest(space[row], point)
    return attrs.evolve(problem, space=space)


def within_rule(problem: Problem, refused: Mapping[int, np.ndarray]) -> Problem:
    """The problem with one bound moved for each of these points, as little as lets the rule accept it."""
    space = _copied(problem.space)
    for row, point in refused.items():
        row_space = space[row]  # A view.
        repair = _repair(problem, row_space, row, point) if problem.rule or problem.folding.computed else None
        if repair is None:
            _freeze_largest(row_space, point)
        else:
            _require(row_space, point, *repair)
    return attrs.evolve(problem, space=space)


def _require(space: SearchSpace, point: np.ndarray, column: int, value: float) -> None:
    """Narrow the space, in place, so that a column has this category, or is no nearer to `point` than this number."""
    if column in space.allowed:
        levels = space.allowed[column]
        levels[np.arange(len(levels)) != value] = False
        space.start[column] = space.low[column] = space.high[column] = value
        return
    if value < point[column]:
        space.high[column] = value
    else:
        space.low[column] = value
    space.start[column] = np.clip(space.start[column], space.low[column], space.high[column])


def _repair(problem: Problem, space: SearchSpace, row: int, point: np.ndarray) -> tuple[int, float] | None:
    """The column and value of the smallest single change to the point that the rule accepts."""
    best, least = None, np.inf
    columns = range(len(point)) if len(point) <= len(_SHARES) else _largest_changes(space, point).tolist()
    for column in (column for column in columns if not np.isnan(point[column])):
        if column in space.allowed:
            values = np.flatnonzero(space.allowed[column]).astype(float)
        else:
            ends = np.array([space.low[column], space.high[column]])
            ends = np.where(np.isinf(ends), point[column] + np.sign(ends) * 3 * max(1, abs(point[column])), ends)
            values = np.append(space.start[column], point[column] + np.outer(_SHARES**2, ends - point[column]))
        tries = space.snap(np.where(np.arange(len(point)) == column, values[:, None], point))
        values = tries[problem.allows(tries, np.full(len(tries), row)), column]
        if not len(values):
            continue
        if column in space.allowed:
            sizes = np.ones(len(values))
        else:
            sizes = np.abs(values - point[column]) / space.scale[column]
        if sizes.min() < least:
            best = column, float(values[sizes.argmin()])
            least = sizes.min()
    return best
