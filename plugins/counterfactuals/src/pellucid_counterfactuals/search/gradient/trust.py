"""Whether a point lies among the fitted inputs of the class that the model gives it."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from pellucid.data import batches
from pellucid.toolkit import evenly_spaced_rows

_NEIGHBOUR = 2  # The second, so that one stray input does not decide (Jiang et al., 2018).
_INLIERS = 0.95  # The usual level of a test: a real input is taken for an outlier once in twenty times.
_MEASURED = 300  # Inputs of a class, which are enough for that quantile.
_MAX_TREE_DIMENSIONS = 15  # With more, a k-d tree visits nearly every input, and a matrix product is quicker.
_MAX_PAIRS = 2**22  # Of points and inputs that are compared at once.


class Neighbourhoods(NamedTuple):
    """The fitted inputs of each class, embedded."""

    classes: np.ndarray
    trees: list[KDTree]
    usual: np.ndarray  # (classes,): how far nearly all inputs of each are from their own neighbour, at most.

    @classmethod
    def of(cls, embedded: np.ndarray, classes: np.ndarray) -> Self:
        distinct = np.unique(classes)
        trees = [KDTree(embedded[classes == position]) for position in distinct]
        usual = []
        for tree in trees:
            members = tree.data[evenly_spaced_rows(tree.n, _MEASURED)]
            usual.append(np.quantile(_distances(tree, members, _NEIGHBOUR + 1), _INLIERS))  # Each is its own first.
        return cls(distinct, trees, np.array(usual))

    def accept(self, points: np.ndarray, classes: np.ndarray, trust: float | None) -> np.ndarray:
        """Whether each point has this trust score. With None, whether it has a score of 1 and is no outlier."""
        distances = np.column_stack([_distances(tree, points, _NEIGHBOUR) for tree in self.trees])
        is_own = classes[:, None] == self.classes
        to_own = np.where(is_own, distances, np.inf).min(axis=1)
        to_others = np.where(is_own, np.inf, distances).min(axis=1)
        if trust is not None:
            return to_others >= trust * to_own
        return (to_others >= to_own) & (to_own <= is_own @ self.usual)


def _distances(tree: KDTree, points: np.ndarray, neighbour: int) -> np.ndarray:
    neighbour = min(neighbour, tree.n)
    if tree.m <= _MAX_TREE_DIMENSIONS:
        return tree.query(points, [neighbour])[0][:, 0]
    squares = np.square(points, dtype=float).sum(axis=1)
    input_squares = np.square(tree.data).sum(axis=1)
    for part in batches.slices(len(points), max(1, _MAX_PAIRS // tree.n)):
        rest = input_squares - 2 * points[part] @ tree.data.T
        squares[part] += np.partition(rest, neighbour - 1, axis=1)[:, neighbour - 1]
    return np.sqrt(squares.clip(0))
