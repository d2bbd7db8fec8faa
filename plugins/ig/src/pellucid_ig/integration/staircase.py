"""Finds steep stretches that all of a path's points have missed.

One such stretch leaves a residual, but two that cancel leave none. So the features are split into two sides, and the
path is walked as a staircase: in each stair one side moves, and then the other. As the stairs get finer, what the
output does while a side moves tends to that side's attribution. Being made of outputs, it skips no stretch.
"""

import attrs
import numpy as np

from pellucid import ModelError
from pellucid.adapters import Site
from pellucid.data import batches
from pellucid_ig.integration.paths import Paths

_SLACK = 10  # A staircase is far coarser than the quadrature, so it may be off by this many tolerances.
_GROWTH = 4  # Of the number of stairs, while a path is in doubt.


@attrs.frozen(eq=False)
class Staircase:
    site: Site
    paths: Paths
    cotangent: np.ndarray
    changes: np.ndarray  # Of the output, along each whole path.
    batcher: batches.Batcher

    def confirms(
        self, rows: np.ndarray, attributions: np.ndarray, steps: int, tolerance: float, floor: np.ndarray
    ) -> np.ndarray:
        """For each of the paths `rows`, whether staircases of up to `steps` stairs agree with its attributions."""
        size = attributions.shape[1]
        splits = (size - 1).bit_length()  # Split k goes by bit k of a feature's position, so one parts any two.
        sides = (np.arange(size) >> np.arange(splits)[:, None]) % 2 == 1
        expected = attributions[rows] @ sides.T.astype(attributions.dtype)
        allowed = _SLACK * (tolerance * np.abs(attributions[rows]).sum(axis=1, dtype=float) + floor[rows])
        doubted = np.ones(expected.shape, bool)
        stairs = 1
        while doubted.any() and stairs < _GROWTH * steps:
            path, split = doubted.nonzero()
            try:
                credits = self._credits(rows[path], sides, split, stairs)
            except ModelError:  # The model is not defined beside the path, which says nothing against the path.
                return np.ones(len(rows), bool)
            doubted[path, split] = np.abs(credits - expected[path, split]) > allowed[path]
            stairs *= _GROWTH
        return np.logical_not(doubted.any(axis=1))

    def _credits(self, rows: np.ndarray, sides: np.ndarray, splits: np.ndarray, stairs: int) -> np.ndarray:
        """For each path and its split, the side's part of the output's change: the mean of moving first and last."""
        times = np.sin(np.linspace(0, np.pi / 2, stairs + 1)) ** 2  # Finer near the ends, like the quadrature.
        # For each stair, the corner at which the side is ahead, and the one at which it is behind.
        side_times = np.r_[times[1:], times[:-1]]
        rest_times = np.r_[times[:-1], times[1:]]
        signs = np.repeat([1, -1], stairs)

        def outputs(part: slice) -> np.ndarray:
            case, corner = np.divmod(np.arange(part.start, part.stop), len(signs))
            along = np.where(sides[splits[case]], side_times[corner, None], rest_times[corner, None])
            answers = self.site.outputs(rows[case], self.paths.beside(rows[case], along))
            return (answers * self.cotangent[rows[case]]).sum(axis=1)

        corners = np.concatenate(list(self.batcher.each(len(rows) * len(signs), outputs)))
        return (corners.reshape(len(rows), -1) @ signs + self.changes[rows]) / 2
