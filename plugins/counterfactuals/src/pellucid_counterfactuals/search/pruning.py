"""The last step of every method: make a point a real row, undo what it does not need, and shorten the rest.

Each function takes one row's space, and keeps only what the real model accepts.
"""

import numpy as np

from pellucid_counterfactuals.search.problem import SearchSteps
from pellucid_counterfactuals.search.spaces import SearchSpace, differ

# How far along the way to a candidate to try, since rounding to the columns' grids may have spoilt it.
_STRETCHES = np.array([1, 1.002, 1.02, 1.1, 1.3, 2])
_MAX_SINGLY = 300  # With more changes than this, the small ones go in bulk.
_BULK_DIVISOR = 50  # Bulk removal ends once a round removes no more than one in this many changes.
_MAX_TIGHTENED = 12  # With more changed numbers than this, they are only shortened together.
_PROBES = 12  # Points along a line in one call of the model.
_ROUNDS_TOGETHER = 4
_ROUNDS_ALONE = 2
_DISTANCE_TOLERANCE = 1.001  # Rounding to a grid may overshoot a distance by this factor.


def finish(space: SearchSpace, candidate: np.ndarray, slack: float) -> SearchSteps[list[np.ndarray]]:
    """The candidate made valid, if it can be, and perhaps a second point that changes less.

    `slack` is that of `prune_changes`.
    """
    tries = space.mend(space.interpolate(candidate, _STRETCHES))
    margins = yield tries
    valid = margins >= 0
    if not valid.any():
        return []
    point = yield from prune_changes(space, tries[valid.argmax()])
    point = yield from _shorten_and_prune(space, point)
    sparser = yield from prune_changes(space, point, slack)
    if not differ(sparser, point).any():
        return [point]
    sparser = yield from _shorten_and_prune(space, sparser)
    return [point, sparser]


def _shorten_and_prune(space: SearchSpace, point: np.ndarray) -> SearchSteps[np.ndarray]:
    point = yield from shorten_changes(space, point)
    return (yield from prune_changes(space, point))


def prune_changes(space: SearchSpace, point: np.ndarray, slack: float | None = None) -> SearchSteps[np.ndarray]:
    """Undo changes while the point stays valid, until no single one can go.

    With `slack`, the others may grow in the place of one, if the distance grows by no more than that share.
    """
    while len(changed := np.flatnonzero(differ(point, space.start))):
        if len(changed) > _MAX_SINGLY:
            sizes = np.abs(space.change_sizes(point))[changed]
            smallest_first = changed[np.argsort(sizes, kind="stable")]
            fewer = yield from _without_first(space, point, smallest_first)
            if differ(fewer, point).sum() <= len(changed) // _BULK_DIVISOR:
                return fewer
            point = fewer
            continue
        tries = np.tile(point, (len(changed), 1))
        tries[np.arange(len(changed)), changed] = space.start[changed]
        tries = space.withdraw(tries)
        if slack is not None and 1 < len(changed) <= _MAX_TIGHTENED:
            tries = np.vstack([tries, _stretched(space, tries, (1 + slack) * space.distances(point))])
        margins = yield tries
        spare = np.flatnonzero(margins[: len(changed)] >= 0)
        if len(spare) > 1:
            # Those whose loss costs the least margin for their size go first.
            lost_margins = margins.max() - margins[spare] + 1e-9
            costs = np.abs(space.change_sizes(point)) * space.costs + 1e-12
            order = np.argsort(lost_margins / costs[changed[spare]], kind="stable")
            point = yield from _without_first(space, point, changed[spare[order]], safe=1)
        elif margins.max() >= 0:
            point = tries[spare[0] if len(spare) else margins.argmax()]
        else:
            break
    return point


def _without_first(space: SearchSpace, point: np.ndarray, order: np.ndarray, safe: int = 0) -> SearchSteps[np.ndarray]:
    """The point without as many of the changes in `order` as can go. The first `safe` are known to be spare."""
    counts = np.unique(np.linspace(safe, len(order), _PROBES + 1).round().astype(int))
    tries = np.tile(point, (len(counts), 1))
    for trial, count in zip(tries, counts, strict=True):
        trial[order[:count]] = space.start[order[:count]]
    tries = space.withdraw(tries) if safe else np.vstack([point, space.withdraw(tries[1:])])
    margins = yield tries[1:]
    valid = np.append(True, margins >= 0)
    return tries[np.flatnonzero(valid)[-1]]


def _stretched(space: SearchSpace, points: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Each point with its numbers moved on until it is at this distance."""
    stretched = points.copy()
    for point in stretched:
        without_numbers = space.interpolate(point, np.zeros(1))
        fixed, whole = space.distances(np.vstack([without_numbers, point]))
        if whole > fixed:
            longer = space.interpolate(point, np.array([(distance - fixed) / (whole - fixed)]))[0]
            if space.distances(longer) <= _DISTANCE_TOLERANCE * distance:
                point[:] = longer
    return stretched


def shorten_changes(space: SearchSpace, point: np.ndarray) -> SearchSteps[np.ndarray]:
    """Bring the numbers as near to the start as they can be: all together, and then each alone."""
    moved = space.numeric & (np.abs(point - space.start) > 0)
    columns = np.flatnonzero(moved)
    if len(columns):
        point = yield from _line_search(space, point, moved, _ROUNDS_TOGETHER)
    if 1 < len(columns) <= _MAX_TIGHTENED:
        for column in columns:
            point = yield from _line_search(space, point, np.arange(len(point)) == column, _ROUNDS_ALONE)
    return point


def _line_search(space: SearchSpace, point: np.ndarray, mask: np.ndarray, rounds: int) -> SearchSteps[np.ndarray]:
    """The first valid point on the way from the start to `point`, where only the columns of `mask` move."""
    best = point
    low, high = 0.0, 1.0
    lengths = np.abs(point - space.start)[mask]
    for _ in range(rounds):
        shares = np.linspace(low, high, _PROBES + 1)
        tries = space.interpolate(point, np.where(mask, shares[1:-1, None], 1))
        tries = np.where(mask, tries, point)
        margins = yield tries
        first_valid = int(np.append(margins >= 0, True).argmax())
        if first_valid < len(tries):
            best = tries[first_valid]
        low, high = shares[first_valid : first_valid + 2]
        if ((high - low) * lengths <= space.step[mask]).all():
            break
    return best


def distinct(space: SearchSpace, points: np.ndarray, losses: np.ndarray, count: int) -> np.ndarray:
    """The `count` points of least loss, of which no two change the same columns."""
    chosen: dict[bytes, np.ndarray] = {}
    for point in points[np.argsort(losses, kind="stable")]:
        chosen.setdefault(differ(point, space.origin).tobytes(), point)
    return np.array(list(chosen.values())[:count])
