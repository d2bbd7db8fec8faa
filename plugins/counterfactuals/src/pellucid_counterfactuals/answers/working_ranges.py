"""Makes a lasting answer fit to pass on: round numbers, and for each the range in which it works."""

from collections.abc import Mapping

import attrs
import numpy as np

from pellucid.toolkit import evenly_spaced_rows
from pellucid_counterfactuals.search.breakpoints import Breakpoints
from pellucid_counterfactuals.search.problem import SearchSteps
from pellucid_counterfactuals.search.spaces import SearchSpace, differ, on_grid

_ROUND_STEP = 0.05  # Of a column's deviation: the coarsest power of ten to round to.
_MAX_SCANNED = 64  # Values of one number.
_EVEN_STEPS = 16
_JOINT_POINTS = 32  # For each number, where several move within their ranges at once.
_JOINT_ROUNDS = 4
_SHRINKING = 0.7  # Of the way to the nearest point that failed.


def round_steps(space: SearchSpace, is_number: np.ndarray) -> np.ndarray:
    """For each column, a step that people would round it to."""
    coarse = 10.0 ** np.floor(np.log10(_ROUND_STEP * space.scale))
    return np.where(is_number, np.maximum(coarse, space.step), space.step)


def round_numbers(space: SearchSpace, point: np.ndarray, steps: np.ndarray) -> SearchSteps[np.ndarray]:
    """The point with its numbers moved on to the roundest values at which it is still an answer."""
    tries = np.array([attrs.evolve(space, step=np.maximum(steps / finer, space.step)).snap(point) for finer in (1, 10)])
    if not differ(tries[0], point).any():
        return point
    margins = yield tries
    return tries[(margins >= 0).argmax()] if (margins >= 0).any() else point


def far_ends(
    space: SearchSpace, point: np.ndarray, steps: np.ndarray, breakpoints: Mapping[int, Breakpoints]
) -> SearchSteps[np.ndarray]:
    """The point with each changed number moved on for as long as it works, with any values of the others so far."""
    columns = np.flatnonzero(space.numeric & differ(point, space.origin) & ~np.isnan(point))
    ends = point.copy()
    if not len(columns):
        return ends
    scans = [_values_beyond(space, point, column, breakpoints[column]) for column in columns.tolist()]
    tries = np.tile(point, (sum(map(len, scans)), 1))
    tries[np.arange(len(tries)), columns.repeat([len(values) for values in scans])] = np.concatenate(scans)
    margins = yield tries
    by_column = np.split(margins, np.cumsum([len(values) for values in scans])[:-1])
    for column, values, column_margins in zip(columns, scans, by_column, strict=True):
        working = int(np.append(column_margins < 0, True).argmax())
        ends[column] = values[working - 1] if working else point[column]
    if differ(ends, point).sum() > 1:
        ends = yield from _jointly(space, point, ends)
    return _rounded_inward(space, point, ends, steps)


def _values_beyond(space: SearchSpace, point: np.ndarray, column: int, breakpoints: Breakpoints) -> np.ndarray:
    """From the point's own value to the column's bound, away from the row's value."""
    value = point[column]
    falls = value < space.origin[column]
    bound = space.low[column] if falls else space.high[column]
    values = breakpoints.down if falls else breakpoints.up
    values = values[(values - value) * (bound - values) > 0]
    values = values[evenly_spaced_rows(len(values), _MAX_SCANNED)]
    tries = np.tile(point, (_EVEN_STEPS, 1))
    tries[:, column] = value + (bound - value) * np.linspace(0, 1, _EVEN_STEPS) ** 2
    values = values.astype(np.float32) if space.is_float32[column] else values
    values = np.union1d(values, space.snap(tries)[:, column])
    return values[::-1] if falls else values


def _jointly(space: SearchSpace, point: np.ndarray, ends: np.ndarray) -> SearchSteps[np.ndarray]:
    """Shorten the ranges until they also work all at once."""
    rng = np.random.default_rng(0)
    moved = differ(ends, point)
    for _ in range(_JOINT_ROUNDS):
        shares = np.zeros((_JOINT_POINTS * moved.sum(), len(point)))
        shares[:, moved] = rng.uniform(-0.1, 1.2, (len(shares), moved.sum())).clip(0, 1)  # Some lie on the edges.
        margins = yield space.snap(np.where(moved, point + shares * (ends - point), point))
        if (margins >= 0).all():
            return ends
        share = _SHRINKING * shares[margins < 0].max(axis=1).min()
        ends = np.where(moved, point + share * (ends - point), point)
    return point


def _rounded_inward(space: SearchSpace, point: np.ndarray, ends: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The ends as round numbers within their ranges. One that is the column's bound stays."""
    counts = ends / np.where(steps > 0, steps, 1)
    inward = on_grid(np.where(ends > point, np.floor(counts), np.ceil(counts)), steps)
    inward = np.where((inward - point) * (ends - point) > 0, inward, point)
    return np.where((ends == space.low) | (ends == space.high) | np.isnan(ends), ends, inward)
