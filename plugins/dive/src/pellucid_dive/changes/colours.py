"""Changes of colour that take one set of images, the sources, towards another, the targets."""

import torch
from torch import Tensor

from pellucid_dive.changes.forms import Recolouring, ToneCurve
from pellucid_dive.changes.transport import transport

_MIN_VARIANCE = 1e-3  # Of a colour. It keeps a colour that the images lack from being magnified without bound.
_MIN_LIGHTNESS = 0.01  # For the same reason.
_LEVELS = 65  # Of a tone curve.


def recolourings(sources: Tensor, targets: Tensor) -> dict[str, Recolouring]:
    """By kind: those that match the targets' brightness, their hue, or the mean and covariance of their colours."""
    channels = sources.shape[1]
    source_mean, target_mean = (images.mean((0, 2, 3)) for images in (sources, targets))
    brighter = (target_mean - source_mean).mean().expand(channels)
    unmixed = torch.eye(channels).to(sources.device)
    mixing = transport(sources.movedim(1, -1), targets.movedim(1, -1), _MIN_VARIANCE)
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
