"""Distances between the categories of a column, learnt from the data."""

import numpy as np

from pellucid.data import Reference

_MAX_LEVELS = 300  # A column with more keeps a distance of 1 between all of them.
_MIN_DISTANCE = 0.05  # No change of category is free.
_DIMENSIONS = 3  # Few, since k-d trees slow down with more.


def _conditional_shares(codes: np.ndarray, count: int, context: np.ndarray) -> np.ndarray:
    """(categories, contexts): the distribution of the context among the rows of each category."""
    context = np.unique(context, return_inverse=True)[1]
    known = ~np.isnan(codes)
    width = context.max() + 1
    table = np.bincount(codes[known].astype(int) * width + context[known], minlength=count * width).reshape(count, -1)
    smooth = table + np.bincount(context) / len(context)  # One row's worth of smoothing keeps logarithms finite.
    return smooth / smooth.sum(axis=1, keepdims=True)


def abdm(codes: np.ndarray, count: int, others: list[np.ndarray]) -> np.ndarray:
    """Le and Ho (2005): the summed symmetric divergences of the other columns, given each category."""
    distances = np.zeros((count, count))
    for context in others:
        shares = _conditional_shares(codes, count, context)
        cross = shares @ np.log(shares).T
        distances += cross.diagonal()[:, None] - cross
    return distances + distances.T


def mvdm(codes: np.ndarray, count: int, predictions: np.ndarray) -> np.ndarray:
    """Cost and Salzberg (1993): how differently the model's predictions fall, given each category."""
    shares = _conditional_shares(codes, count, predictions)
    return np.array([np.abs(shares - category_shares).sum(axis=1) for category_shares in shares])


def quartiles(values: np.ndarray) -> np.ndarray:
    present = values[~np.isnan(values)]
    cuts = np.percentile(present if len(present) else [0], [25, 50, 75])
    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values))


def category_distances(reference: Reference, predictions: np.ndarray, share: float) -> dict[int, np.ndarray]:
    """For each column of categories, a blend with this share of ABDM. The mean distance of a change is 1."""
    columns = reference.matrix.T
    contexts = {
        position: column if feature.levels else quartiles(column)
        for position, (feature, column) in enumerate(zip(reference.features, columns, strict=True))
        if len(feature.levels) <= _MAX_LEVELS
    }
    distances = {}
    for position in contexts:
        count = len(reference.features[position].levels)
        if count > 1:
            others = [context for other, context in contexts.items() if other != position]
            by_columns = _with_mean_one(abdm(columns[position], count, others))
            by_predictions = _with_mean_one(mvdm(columns[position], count, predictions))
            blend = np.maximum(share * by_columns + (1 - share) * by_predictions, _MIN_DISTANCE)
            np.fill_diagonal(blend, 0)
            distances[position] = blend
    return distances


def _with_mean_one(distances: np.ndarray) -> np.ndarray:
    off_diagonal = ~np.eye(len(distances), dtype=bool)
    mean = distances[off_diagonal].mean()
    return distances / mean if mean > 1e-12 else off_diagonal.astype(float)


def embedded(distances: np.ndarray) -> np.ndarray:
    """(categories, a few) coordinates with about these distances, by classical scaling."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    return (vectors * np.sqrt(values.clip(0)))[:, -_DIMENSIONS:]
