"""The best counterfactual of a small tree ensemble on whole numbers, by trying every one."""

import itertools

import numpy as np


def optimum(model, train, row):
    """The fewest columns, and then the least distance, over every value that the data's precision allows to matter."""
    trees = [member.tree_ for member in np.ravel(getattr(model, "estimators_", [model]))]
    choices = []
    for column, value in enumerate(row):
        cuts = np.concatenate([tree.threshold[tree.feature == column] for tree in trees])
        values = np.unique(np.r_[np.floor(cuts), np.floor(cuts) + 1])
        choices.append(values[values != value])
    for count in range(1, len(row) + 1):
        least = np.inf
        for columns in itertools.combinations(range(len(row)), count):
            grid = np.stack(np.meshgrid(*(choices[c] for c in columns)), axis=-1).reshape(-1, count)
            if len(points := np.tile(row, (len(grid), 1))):
                points[:, columns] = grid
                flipped = points[model.predict(points) != model.predict(row[None])]
                least = (np.abs(flipped - row) / train.std(axis=0)).sum(axis=1).min(initial=least)
        if least < np.inf:
            return count, least
    return None
