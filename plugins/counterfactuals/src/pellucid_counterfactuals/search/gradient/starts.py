"""Categories have no slope. So the model is asked for a few good settings of them, and the numbers move from each."""

import numpy as np

from pellucid_counterfactuals.search.problem import SearchSteps
from pellucid_counterfactuals.search.spaces import SearchSpace

_SINGLES = 3  # Starts with one category changed.
_MAX_LEVELS = 200  # Of one column. Each costs a prediction.


def by_gain(space: SearchSpace) -> SearchSteps[np.ndarray]:
    """The start; the single changes that gain most for their cost, or are just enough; and the best together."""
    moves = [
        (column, level)
        for column, levels in space.allowed.items()
        for level in np.flatnonzero(levels)[:_MAX_LEVELS]
        if level != space.start[column]
    ]
    if not moves:
        return space.start[None]
    columns, levels = np.array(moves).T
    points = np.tile(space.start, (len(moves) + 1, 1))
    points[np.arange(1, len(points)), columns] = levels
    points = space.mend(points)
    margins = yield points
    gains = margins[1:] - margins[0]
    distances = space.distances(points)
    worth = np.minimum(gains, -margins[0] + 1e-9 * gains) / (distances[1:] - distances[0]).clip(0.01)

    def best_of_each_column(merit: np.ndarray) -> list[int]:
        order = [move for move in np.argsort(-merit, kind="stable") if gains[move] > 0]
        _, firsts = np.unique(columns[order], return_index=True)
        return [order[first] for first in np.sort(firsts)]

    singles = [[move] for move in best_of_each_column(worth)[:_SINGLES]]
    if len(enough := np.flatnonzero(margins[1:] >= 0)):
        singles.append([enough[distances[1:][enough].argmin()]])
    strongest = best_of_each_column(gains)
    starts = [space.start]
    for chosen in (*singles, strongest[:2], strongest[:3], strongest):
        start = space.start.copy()
        start[columns[chosen]] = levels[chosen]
        starts.append(start)
    return unique(list(space.mend(np.array(starts))))


def by_example(space: SearchSpace, example: np.ndarray) -> np.ndarray:
    """The start, and then with more and more of an example's categories, the nearest first."""
    columns = [
        column
        for column, levels in space.allowed.items()
        if example[column] < len(levels) and levels[int(example[column])]
    ]
    whole = space.start.copy()
    whole[columns] = example[columns]
    order = sorted(columns, key=space.change_sizes(whole).__getitem__)
    starts = [space.start]
    order = [column for column in order if whole[column] != space.start[column]]
    for chosen in (order[:1], order[: len(order) // 2], order):
        starts.append(space.start.copy())
        starts[-1][chosen] = whole[chosen]
    return unique(list(space.mend(np.array(starts))))


def unique(points: list[np.ndarray]) -> np.ndarray:
    return np.array(list({point.tobytes(): point for point in points}.values()))
