"""Categories have no slope. So the model is asked for a few good settings of them, and the numbers move from each."""

import numpy as np

from pellucid_counterfactuals.problem import Step
from pellucid_counterfactuals.spaces import Space

_SINGLES = 3
_MAX_LEVELS = 200


def by_gain(space: Space) -> Step[np.ndarray]:
    """Home; the single changes that gain most for their cost; and the best of two, three and all columns together."""
    moves = [
        (column, level)
        for column, levels in space.allowed.items()
        for level in np.flatnonzero(levels)[:_MAX_LEVELS]
        if level != space.home[column]
    ]
    if not moves:
        return space.home[None]
    (columns, levels), points = np.array(moves).T, np.tile(space.home, (len(moves) + 1, 1))
    points[np.arange(1, len(points)), columns] = levels
    margins = yield points
    gains, distances = margins[1:] - margins[0], space.distances(points)
    worth = np.minimum(gains, -margins[0] + 1e-9 * gains) / (distances[1:] - distances[0]).clip(0.01)
    starts = [space.home]
    for merit, together in ((worth, False), (gains, True)):
        order = [i for i in np.argsort(-merit, kind="stable") if gains[i] > 0]
        firsts = [order[i] for i in np.sort(np.unique(columns[order], return_index=True)[1])]
        for chosen in (firsts[:2], firsts[:3], firsts) if together else ([i] for i in firsts[:_SINGLES]):
            starts.append(space.home.copy())
            starts[-1][columns[chosen]] = levels[chosen]
    return unique(starts)


def by_example(space: Space, example: np.ndarray) -> np.ndarray:
    """Home, and then with more and more of an example's categories, the nearest first."""
    columns = [
        column
        for column, levels in space.allowed.items()
        if example[column] < len(levels) and levels[int(example[column])]
    ]
    whole = space.home.copy()
    whole[columns] = example[columns]
    order, starts = sorted(columns, key=space.sizes(whole).__getitem__), [space.home]
    order = [column for column in order if whole[column] != space.home[column]]
    for chosen in (order[:1], order[: len(order) // 2], order):
        starts.append(space.home.copy())
        starts[-1][chosen] = whole[chosen]
    return unique(starts)


def unique(points: list[np.ndarray]) -> np.ndarray:
    return np.array(list({point.tobytes(): point for point in points}.values()))
