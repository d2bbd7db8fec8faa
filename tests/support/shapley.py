"""Shapley values and interactions from their definitions."""

import itertools
import math

import numpy as np


def brute_force(value, players):
    """(players, outputs) values and (players, players, outputs) interactions. `value` takes all coalitions at once."""
    members = np.array(list(itertools.product([False, True], repeat=players)))
    table = np.asarray(value(members), float).reshape(*[2] * players, -1)
    sizes = members.sum(axis=1).reshape(*[2] * players, 1)

    def mean_difference(axes):
        differences, others = table, sizes
        for axis in axes:
            differences, others = np.diff(differences, axis=axis), others.take([0], axis)
        rest = players - len(axes)
        weights = np.array([1 / ((rest + 1) * math.comb(rest, size)) for size in range(rest + 1)])[others]
        return (weights * differences).reshape(-1, table.shape[-1]).sum(axis=0)

    values = np.array([mean_difference([i]) for i in range(players)])
    pairs = np.zeros((players, *values.shape))
    for i, j in itertools.combinations(range(players), 2):
        pairs[i, j] = pairs[j, i] = mean_difference([i, j]) / 2
    pairs[range(players), range(players)] = values - pairs.sum(axis=1)
    return values, pairs


def interventional(predict, row, background, weights=None):
    """`row` is a batch of one; both are arrays or pandas frames."""

    def value(members):
        flags, others = members.repeat(len(background), axis=0), np.tile(np.arange(len(background)), len(members))
        if isinstance(row, np.ndarray):
            batch = np.where(flags, row, background[others])
        else:
            batch = (
                background.iloc[others].reset_index(drop=True).mask(flags, row.iloc[0 * others].reset_index(drop=True))
            )
        return np.average(np.reshape(predict(batch), (len(members), len(background), -1)), axis=1, weights=weights)

    return brute_force(value, row.shape[1])
