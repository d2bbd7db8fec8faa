"""The last step of every method: make a point a real row, undo what it does not need, and shorten the rest.

Each function takes one row's space, and keeps only what the real model accepts.
"""

import numpy as np

from pellucid_counterfactuals.problem import Step
from pellucid_counterfactuals.spaces import Space, differ

_STRETCHES = np.array([1, 1.002, 1.02, 1.1, 1.3, 2])
_MAX_SINGLY = 300  # With more changes than this, the small ones go in bulk.
_MAX_TIGHTENED = 12
_PROBES = 12


def finished(space: Space, candidate: np.ndarray, slack: float) -> Step[list[np.ndarray]]:
    """The candidate made valid, if it can be, and perhaps a second point that changes less. `slack`: see `undone`."""
    tries = space.towards(candidate, _STRETCHES)
    if not (valid := (yield tries) >= 0).any():
        return []
    point = yield from undone(space, tries[valid.argmax()])
    point = yield from undone(space, (yield from tightened(space, point)))
    sparser = yield from undone(space, point, slack)
    if not differ(sparser, point).any():
        return [point]
    return [point, (yield from undone(space, (yield from tightened(space, sparser))))]


def undone(space: Space, point: np.ndarray, slack: float | None = None) -> Step[np.ndarray]:
    """Undo changes while the point stays valid, until no single one can go.

    With `slack`, the others may grow in the place of one, if the distance grows by no more than that share.
    """
    while len(changed := np.flatnonzero(differ(point, space.home))):
        if len(changed) > _MAX_SINGLY:
            order = changed[np.argsort(np.abs(space.sizes(point))[changed], kind="stable")]
            fewer = yield from _without_first(space, point, order)
            if differ(fewer, point).sum() <= len(changed) // 50:
                return fewer
            point = fewer
            continue
        tries = np.tile(point, (len(changed), 1))
        tries[np.arange(len(changed)), changed] = space.home[changed]
        if slack is not None and 1 < len(changed) <= _MAX_TIGHTENED:
            tries = np.vstack([tries, _stretched(space, tries, (1 + slack) * space.distances(point))])
        margins = yield tries
        spare = np.flatnonzero(margins[: len(changed)] >= 0)
        if len(spare) > 1:
            # Those whose loss costs the least margin for their size go first.
            loss = (margins.max() - margins[spare] + 1e-9) / (np.abs(space.sizes(point)) * space.costs + 1e-12)[
                changed[spare]
            ]
            point = yield from _without_first(space, point, changed[spare[np.argsort(loss, kind="stable")]], 1)
        elif margins.max() >= 0:
            point = tries[spare[0] if len(spare) else margins.argmax()]
        else:
            break
    return point


def _without_first(space: Space, point: np.ndarray, order: np.ndarray, safe: int = 0) -> Step[np.ndarray]:
    """The point without as many of the changes in `order` as can go. The first `safe` are known to be spare."""
    counts = np.unique(np.linspace(safe, len(order), _PROBES + 1).round().astype(int))
    tries = np.tile(point, (len(counts), 1))
    for own, count in zip(tries, counts, strict=True):
        own[order[:count]] = space.home[order[:count]]
    return tries[np.flatnonzero(np.append(True, (yield tries[1:]) >= 0))[-1]]


def _stretched(space: Space, points: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Each point with its numbers moved on until it is at this distance."""
    stretched = points.copy()
    for own in stretched:
        fixed, whole = space.distances(np.vstack([space.towards(own, np.zeros(1)), own]))
        if whole > fixed:
            longer = space.towards(own, np.array([(distance - fixed) / (whole - fixed)]))[0]
            own[:] = longer if space.distances(longer) <= 1.001 * distance else own
    return stretched


def tightened(space: Space, point: np.ndarray) -> Step[np.ndarray]:
    """Bring the numbers as near to home as they can be: all together, and then each alone."""
    moved = space.numeric & (np.abs(point - space.home) > 0)
    columns = np.flatnonzero(moved)
    masks = [moved] if len(columns) else []
    if 1 < len(columns) <= _MAX_TIGHTENED:
        masks += [np.arange(len(point)) == column for column in columns]
    for number, mask in enumerate(masks):
        far, low, high = point, 0.0, 1.0
        length = np.abs(far - space.home)[mask]
        for _ in range(2 if number else 4):
            shares = np.linspace(low, high, _PROBES + 1)
            tries = space.towards(far, np.where(mask, shares[1:-1, None], 1))
            tries = np.where(mask, tries, far)
            first = int(np.append((yield tries) >= 0, True).argmax())
            point, low, high = tries[first] if first < len(tries) else point, shares[first], shares[first + 1]
            if ((high - low) * length <= space.step[mask]).all():
                break
    return point


def distinct(space: Space, points: np.ndarray, losses: np.ndarray, count: int) -> np.ndarray:
    """The `count` points of least loss, of which no two change the same columns."""
    chosen: dict[bytes, np.ndarray] = {}
    for point in points[np.argsort(losses, kind="stable")]:
        chosen.setdefault(differ(point, space.origin).tobytes(), point)
    return np.array(list(chosen.values())[:count])
