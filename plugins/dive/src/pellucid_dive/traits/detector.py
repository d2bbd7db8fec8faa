"""Tells the images that have a trait from those that lack it, by their traces."""

from typing import Self

import attrs
import torch
from torch import Tensor

_SHRINKAGE = 0.1
_MAX_IMAGES = 1024


@attrs.frozen(eq=False)
class Spread:
    """The mean and covariance of the traces of some images."""

    mean: Tensor
    scale: Tensor
    axes: Tensor  # (axes, traces)
    damping: Tensor  # (axes,)

    @classmethod
    def of(cls, traces: Tensor, among: Tensor, shrinkage=_SHRINKAGE) -> Self:
        traces = traces[:_MAX_IMAGES]
        overall = among.std(0)
        scale = traces.std(0) + 0.1 * overall + 0.02 * overall.median() + 1e-6
        standard = (traces - traces.mean(0)) / scale
        _, values, axes = torch.linalg.svd(standard.cpu(), full_matrices=False)
        variances = values.square() / len(traces)
        damping = 1 - (shrinkage / (variances + shrinkage)).sqrt()
        return cls(traces.mean(0), scale * shrinkage**0.5, axes.to(traces), damping.to(traces))

    def whitened(self, differences: Tensor) -> Tensor:
        standard = differences / self.scale
        return standard - (standard @ self.axes.T * self.damping) @ self.axes
