"""The optimiser sees only a box. To get round a rule, or to a different answer, it runs again in a smaller one."""

from collections.abc import Mapping

import attrs
import numpy as np

from pellucid_counterfactuals.problem import Problem
from pellucid_counterfactuals.spaces import Space, differ

_SUSPECTS = 8
_SHARES = np.linspace(0, 1, 101)


def _copied(space: Space) -> Space:
    allowed = {column: own.copy() for column, own in space.allowed.items()}
    return attrs.evolve(space, home=space.home.copy(), low=space.low.copy(), high=space.high.copy(), allowed=allowed)


def _largest_changes(space: Space, point: np.ndarray) -> np.ndarray:
    sizes = np.abs(space.sizes(point)) * differ(point, space.home)
    return np.argsort(-sizes, kind="stable")[: min(_SUSPECTS, int(np.count_nonzero(sizes)))]


def _freeze(space: Space, column: int) -> None:
    space.low[column] = space.high[column] = space.home[column]
    if column in space.allowed:
        space.allowed[column][:] = False


def without_largest(problem: Problem, answers: Mapping[int, np.ndarray]) -> Problem:
    """The problem with the column frozen that each of these answers changes most."""
    space = _copied(problem.space)
    for row, point in answers.items():
        for column in _largest_changes(space[row], point)[:1]:
            _freeze(space[row], column)
    return attrs.evolve(problem, space=space)


def within_rule(problem: Problem, refused: Mapping[int, np.ndarray]) -> Problem:
    """The problem with one bound moved for each of these points, as little as lets the rule accept it."""
    space = _copied(problem.space)
    for row, point in refused.items():
        own = space[row]  # A view.
        if repair := problem.rule and _repair(problem, own, row, point):
            column, value = repair
            if column in own.allowed:
                own.allowed[column][np.arange(len(own.allowed[column])) != value] = False
                own.home[column] = own.low[column] = own.high[column] = value
            else:
                (own.high if value < point[column] else own.low)[column] = value
                own.home[column] = np.clip(own.home[column], own.low[column], own.high[column])
        else:
            for column in _largest_changes(own, point)[:1]:
                _freeze(own, column)
    return attrs.evolve(problem, space=space)


def _repair(problem: Problem, space: Space, row: int, point: np.ndarray) -> tuple[int, float] | None:
    """The column and value of the smallest single change to the point that the rule accepts."""
    best, least = None, np.inf
    columns = range(len(point)) if len(point) <= len(_SHARES) else _largest_changes(space, point).tolist()
    for column in (column for column in columns if not np.isnan(point[column])):
        if column in space.allowed:
            values = np.flatnonzero(space.allowed[column]).astype(float)
        else:
            ends = np.array([space.low[column], space.high[column]])
            ends = np.where(np.isinf(ends), point[column] + np.sign(ends) * 3 * max(1, abs(point[column])), ends)
            values = np.append(space.home[column], point[column] + np.outer(_SHARES**2, ends - point[column]))
        tries = space.snapped(np.where(np.arange(len(point)) == column, values[:, None], point))
        if len(values := tries[problem.allows(tries, np.full(len(tries), row)), column]):
            sizes = (
                np.ones(len(values))
                if column in space.allowed
                else np.abs(values - point[column]) / space.scale[column]
            )
            if sizes.min() < least:
                best, least = (column, float(values[sizes.argmin()])), sizes.min()
    return best
