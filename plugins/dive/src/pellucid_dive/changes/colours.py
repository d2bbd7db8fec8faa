"""Changes of colour that take one set of images, the sources, towards another, the targets."""

import torch
from torch import Tensor

from pellucid_dive.changes.forms import Recolouring, ToneCurve

_MIN_VARIANCE = 1e-3  # Of a colour. It keeps a colour that the images lack from being magnified without bound.
_MIN_LIGHTNESS = 0.01  # For the same reason.
_TINY_VARIANCE = 1e-6  # For the targets, which may truly lack a colour, as grey images do.
_LEVELS = 65  # Of a tone curve.


def recolourings(sources: Tensor, targets: Tensor) -> dict[str, Recolouring]:
    """By kind: those that match the targets' brightness, their hue, or the mean and covariance of their colours."""
    channels = sources.shape[1]
    source_mean, target_mean = (images.mean((0, 2, 3)) for images in (sources, targets))
    brighter = (target_mean - source_mean).mean().expand(channels)
    unmixed = torch.eye(channels, device=sources.device)
    mixing = _transport(_covariance(sources, _MIN_VARIANCE), _covariance(targets, _TINY_VARIANCE)).to(sources)
    by_kind = {
        "brightness": Recolouring(unmixed, brighter),
        "palette": Recolouring(mixing, target_mean - mixing @ source_mean),
    }
    if channels > 1:
        tint = target_mean - source_mean - brighter
        # In proportion to each pixel's lightness, a tint leaves black as it is.
        dye = tint / ((sources.mean() + 1) / 2).clamp_min(_MIN_LIGHTNESS)
        by_kind["tint"] = Recolouring(unmixed, tint)
        by_kind["recolouring"] = Recolouring(unmixed + dye[:, None] / (2 * channels), dye / 2)
    return by_kind


def tone_curve(sources: Tensor, targets: Tensor) -> ToneCurve:
    """The one that gives the sources the targets' histogram."""
    source_values, target_values = (images[..., ::2, ::2].flatten().sort().values for images in (sources, targets))
    levels = torch.linspace(-1, 1, _LEVELS, device=sources.device)
    ranks = sum(torch.searchsorted(source_values, levels, right=right) for right in (False, True))
    return ToneCurve(target_values[ranks * (len(target_values) - 1) // (2 * len(source_values))])


def _covariance(images: Tensor, min_variance: float) -> Tensor:
    """On the host, as a matrix this small is decomposed faster there."""
    colours = images.transpose(0, 1).flatten(1)
    colours = colours - colours.mean(1, keepdim=True)
    covariance = (colours @ colours.T).cpu().double() / colours.shape[1]
    return covariance + min_variance * torch.eye(len(covariance))


def _transport(source: Tensor, target: Tensor) -> Tensor:
    """The linear map that takes one covariance to another while moving points least (Monge and Kantorovich)."""

    def power(matrix: Tensor, exponent: float) -> Tensor:
        values, vectors = torch.linalg.eigh(matrix)
        return vectors * values**exponent @ vectors.T

    root = power(source, 0.5)
    inverse_root = power(source, -0.5)
    return (inverse_root @ power(root @ target @ root, 0.5) @ inverse_root).float()
