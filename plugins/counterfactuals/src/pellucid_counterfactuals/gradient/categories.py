"""Distances between the categories of a column, learnt from the data."""

import numpy as np

from pellucid.data import Reference

_MAX_LEVELS = 300  # A column with more keeps a distance of 1 between all of them.
_LEAST = 0.05
_DIMENSIONS = 3


def _given(codes: np.ndarray, count: int, context: np.ndarray) -> np.ndarray:
    """(categories, contexts): the distribution of the context among the rows of each category."""
    context = np.unique(context, return_inverse=True)[1]
    known, width = ~np.isnan(codes), context.max() + 1
    table = np.bincount(codes[known].astype(int) * width + context[known], minlength=count * width).reshape(count, -1)
    smooth = table + np.bincount(context) / len(context)  # One row's worth of smoothing keeps logarithms finite.
    return smooth / smooth.sum(axis=1, keepdims=True)


def abdm(codes: np.ndarray, count: int, others: list[np.ndarray]) -> np.ndarray:
    """Le and Ho (2005): the summed symmetric divergences of the other columns, given each category."""
    distances = np.zeros((count, count))
    for context in others:
        shares = _given(codes, count, context)
        cross = shares @ np.log(shares).T
        distances += cross.diagonal()[:, None] - cross
    return distances + distances.T


def mvdm(codes: np.ndarray, count: int, predictions: np.ndarray) -> np.ndarray:
    """Cost and Salzberg (1993): how differently the model's predictions fall, given each category."""
    shares = _given(codes, count, predictions)
    return np.array([np.abs(shares - own).sum(axis=1) for own in shares])


def quartiles(values: np.ndarray) -> np.ndarray:
    present = values[~np.isnan(values)]
    return np.where(
        np.isnan(values), -1, np.searchsorted(np.percentile(present if len(present) else [0], [25, 50, 75]), values)
    )


def prices(reference: Reference, predictions: np.ndarray, share: float) -> dict[int, np.ndarray]:
    """For each column of categories, a blend with this share of ABDM. The mean distance of a change is 1."""
    features, columns, found = reference.features, reference.matrix.T, {}
    contexts = {
        position: own if feature.levels else quartiles(own)
        for position, (feature, own) in enumerate(zip(features, columns, strict=True))
        if len(feature.levels) <= _MAX_LEVELS
    }
    for position in contexts:
        if (count := len(features[position].levels)) > 1:
            others, apart = [own for other, own in contexts.items() if other != position], ~np.eye(count, dtype=bool)
            parts = abdm(columns[position], count, others), mvdm(columns[position], count, predictions)
            first, second = (own / own[apart].mean() if own[apart].mean() > 1e-12 else 1.0 * apart for own in parts)
            found[position] = np.maximum(share * first + (1 - share) * second, _LEAST) * apart
    return found


def embedded(distances: np.ndarray) -> np.ndarray:
    """(categories, a few) coordinates with about these distances, by classical scaling."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    return (vectors * np.sqrt(values.clip(0)))[:, -_DIMENSIONS:]
