"""The probe of partial dependence, and what it keeps of the model's answers."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from pellucid_global.curves import grids


@attrs.frozen(eq=False)
class Moments:
    """The count, mean and summed squared deviation of some rows' answers, and those answers that are kept whole."""

    count: int
    mean: np.ndarray
    squares: np.ndarray
    kept: tuple[np.ndarray, ...]

    def __add__(self, other: "Moments") -> "Moments":
        # The update of Chan et al., which stays accurate when the mean dwarfs the spread.
        count = self.count + other.count
        gap = other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * (self.count * other.count / count)
        return Moments(count, self.mean + gap * (other.count / count), squares, self.kept + other.kept)

    def stderr(self) -> np.ndarray:
        if self.count < 2:
            return np.full_like(self.mean, np.nan)
        return np.asarray(np.sqrt(self.squares / (self.count * (self.count - 1))))


@attrs.frozen(eq=False)
class Overwrite:
    """A probe that sets one or two columns to every point of their grids."""

    points: Mapping[int, np.ndarray]
    copies: int
    keep: np.ndarray  # For each row, whether its own curve is kept.

    @classmethod
    def of(cls, axes: Sequence[grids.Grid], keep: np.ndarray) -> "Overwrite":
        mesh = np.meshgrid(*(axis.donors for axis in axes), indexing="ij")
        points = {axis.position: part.reshape(1, -1) for axis, part in zip(axes, mesh, strict=True)}
        return cls(points, mesh[0].size, keep)

    def donors(self, at: slice) -> Mapping[int, np.ndarray]:
        return self.points

    def summarise(self, at: slice, answers: np.ndarray) -> Moments:
        mean = answers.mean(axis=0)
        deviations = answers - mean
        kept = (answers[self.keep[at]],) if self.keep[at].any() else ()
        return Moments(len(answers), mean, np.einsum("r...,r...->...", deviations, deviations), kept)
