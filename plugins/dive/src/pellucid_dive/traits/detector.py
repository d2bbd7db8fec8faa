"""Tells the images that have a trait from those that lack it, by their traces.

It is Fisher's linear discriminant between some images and the same images with the trait added.
"""

import math
from typing import Self

import attrs
import torch
from torch import Tensor

_SHRINKAGE = 0.1  # Added to each variance, of traces that are scaled to have about 1.
_MAX_IMAGES = 512
_SHARES = 20  # The number of shares of carriers that are tried.
_OUTLIERS = 0.05  # So many images of a class may be odd for any reason, and count no more than the next.
_CERTAIN = 30.0  # A higher score says no more: it comes of a trace in which the other images hardly vary.
_MIN_CARRIERS = 4
_TURNS = 5
_MIN_WAY = 0.15  # Of a boundary, from images without a trait to those with it.
_TINY = 1e-6


@attrs.frozen(eq=False)
class Spread:
    """The mean and covariance of the traces of some images."""

    mean: Tensor
    scale: Tensor
    axes: Tensor  # (axes, traces)
    damping: Tensor  # (axes,)

    @classmethod
    def of(cls, traces: Tensor, overall: Tensor) -> Self:
        """`overall` are the deviations over all images. They give a scale to traces that these hardly vary in."""
        traces = traces[:_MAX_IMAGES]
        scale = traces.std(0) + 0.1 * overall + 0.02 * overall.median() + _TINY
        variances, axes = _principal_axes((traces - traces.mean(0)) / scale)
        damping = 1 - (_SHRINKAGE / (variances + _SHRINKAGE)).sqrt()
        return cls(traces.mean(0), scale * _SHRINKAGE**0.5, axes, damping)

    def whitened(self, differences: Tensor) -> Tensor:
        return self._damped(differences / self.scale)

    def discriminant(self, differences: Tensor) -> Tensor:
        """The weights of the traces that best show these differences, against this spread and half of their own."""
        whitened = self.whitened(differences)
        mean = whitened.mean(0)
        variances, axes = _principal_axes(whitened - mean)
        return self._damped(mean - (axes @ mean * variances / (2 + variances)) @ axes) / self.scale

    def _damped(self, standard: Tensor) -> Tensor:
        return standard - (standard @ self.axes.T * self.damping) @ self.axes


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """The variances, and (axes, traces). There are far fewer images than traces, so their Gram matrix is decomposed."""
    on_host = torch.linalg.eigh((centred @ centred.T).cpu().double())
    squares, vectors = (part.to(centred.dtype).to(centred.device) for part in on_host)
    squares = squares.clamp_min(0)
    return squares / len(centred), torch.nn.functional.normalize(vectors.T @ centred, dim=1)


@attrs.frozen(eq=False)
class Detector:
    """Gives each image the log of how much likelier its traces are with the trait than without it."""

    weights: Tensor
    bias: float
    reach: float  # Images with the trait score about so much, and those without it as much below zero.

    @classmethod
    def of(cls, spread: Spread, plain: Tensor, changed: Tensor) -> Self:
        """From the traces of images that had no part in the spread, and those of the first few once changed.

        Half of the pairs give the weights, and the other half their scale.
        """
        differences = changed - plain[: len(changed)]
        weights = spread.discriminant(differences[::2])
        levels, gains = plain @ weights, differences[1::2] @ weights
        gain = gains.mean().clamp_min(0)
        variance = levels.var() + gains.var(correction=0) / 2
        slope = gain / (variance + _TINY * gain.square()).clamp_min(_TINY**2)
        return cls(slope * weights, float(-slope * (levels.mean() + gain / 2)), float(slope * gain / 2))

    def __call__(self, traces: Tensor) -> Tensor:
        return traces @ self.weights + self.bias

    def centred(self, plain: Tensor, members: Tensor) -> Self:
        """With its zero between real images without the trait and real ones with it, where it errs on both alike.

        The real trait may be weaker or more varied than the change. The members that have it are found in turns.
        """
        without, candidates = self(plain), self(members)
        boundary = candidates.topk(min(len(candidates), _MIN_CARRIERS)).values[-1].clamp_max(0)
        for _ in range(_TURNS):
            carriers = candidates[candidates >= boundary]
            share = without.std() / (without.std() + carriers.std(correction=0)).clamp_min(_TINY)
            share = share.clamp(_MIN_WAY, 0.5)
            boundary = without.mean().lerp(carriers.mean(), share).clamp_max(candidates.max())
        return attrs.evolve(self, bias=self.bias - float(boundary))


def prevalence(scores: Tensor) -> float:
    """The mean log-likelihood that images with these scores gain, if the likeliest share of them are carriers."""
    ceiling = scores.topk(1 + int(_OUTLIERS * len(scores))).values[-1].clamp_max(_CERTAIN)
    shares = torch.linspace(0, 1, _SHARES + 1, device=scores.device)[:, None]
    return float(torch.logaddexp((1 - shares).log(), shares.log() + scores.clamp_max(ceiling)).mean(1).max())


def separation(first: Tensor, second: Tensor, overall: Tensor) -> float:
    """How many standard deviations two sets of traces lie apart. Each half is measured along the other's best line."""
    distances = []
    for half in (0, 1):
        fitted = first[half::2], second[half::2]
        spread = Spread.of(torch.cat([traces - traces.mean(0) for traces in fitted]), overall)
        weights = spread.discriminant((fitted[0].mean(0) - fitted[1].mean(0))[None])
        ones, others = (traces[1 - half :: 2] @ weights for traces in (first, second))
        deviation = torch.hypot(_deviation(ones), _deviation(others)) / 2**0.5
        distances.append((ones.median() - others.median()) / deviation.clamp_min(_TINY))
    return float(torch.stack(distances).mean().clamp_min(0))


def _deviation(values: Tensor) -> Tensor:
    """For normal values this is the standard deviation, but a few odd ones sway it less."""
    return (values - values.median()).abs().mean() * (math.pi / 2) ** 0.5
