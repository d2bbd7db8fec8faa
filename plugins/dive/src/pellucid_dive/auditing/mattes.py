"""Cuts out of real images what speaks for their class, so that it can be pasted on others."""

import functools

import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.auditing import segmenter
from pellucid_dive.auditing.trials import Probe
from pellucid_dive.changes.forms import Overlay
from pellucid_dive.images import regions

_REACH = 0.25  # Of a concept's peak in an image. Its pixels are sought wherever it has so much.
_OWN = 0.5  # Its own region is where it has so much.
_GAPS_ACROSS = 4
_ROUGH = 0.2  # Of the largest gain in an image.
_OPAQUE = 0.2  # A mark is taken for opaque if less shows through it.


def cut_outs(probe: Probe, donors: Tensor, maps: Tensor | None, blends: int) -> list[Overlay]:
    """From fine to coarse. `maps` (donors, 1, rows, columns) say where a concept lies; without them all is searched."""
    if maps is None:
        heights = torch.ones_like(donors[:, :1])
    else:
        heights = regions.in_pixels(maps / maps.amax((2, 3), keepdim=True).clamp_min(1e-12), donors)
    gains = _gains(probe, donors, (heights >= _REACH).float(), blends)
    masks = [_peaks(gains, 0.25), _peaks(gains, 0.1), _peaks(regions.smoothed(gains, 1.0), 0.3)]
    masks = [regions.in_pixels(mask, donors) for mask in masks]
    if maps is not None:
        masks.append((heights >= _OWN).float())
    return [Overlay.pasting(donors, mask) for mask in masks]


def learnt_cut_out(probe: Probe, donors: Tensor, blends: int) -> Overlay | None:
    """From many donors, whose rough mattes teach a segmenter what they have in common. None if it finds nothing."""
    rough = _peaks(_gains(probe, donors, torch.ones_like(donors[:, :1]), blends), _ROUGH)
    masks = segmenter.consensus(donors, rough, probe.images, probe.random)
    has_any = masks.flatten(1).any(1)
    return _blending(donors[has_any], regions.in_pixels(masks[has_any], donors)) if has_any.any() else None


def _blending(donors: Tensor, masks: Tensor) -> Overlay:
    """Lets as much of an image show through as shows through in the donors, as under a watermark."""
    nearby = functools.partial(functional.avg_pool2d, kernel_size=3, stride=1, padding=1)
    around = nearby(1 - masks)
    grounds = nearby((1 - masks) * donors) / around.clamp_min(1e-6)
    weights = (masks * (around > 0)).expand_as(donors)

    def centred(values: Tensor) -> Tensor:
        return values - (weights * values).sum((0, 2, 3), keepdim=True) / weights.sum((0, 2, 3), keepdim=True)

    shown = (weights * centred(donors) * centred(grounds)).sum() / (weights * centred(grounds).square()).sum()
    clearness = masks * (around > 0) * torch.where(shown > _OPAQUE, shown.clamp(max=1), 0)
    return Overlay(1 - masks + clearness, masks * donors - clearness * grounds)


def _gains(probe: Probe, donors: Tensor, reach: Tensor, blends: int) -> Tensor:
    """What each cell of each donor adds to the target's log-odds, on average over other images that it is blended into.

    Random gaps in the blend give all parts of a mark their turn, where the model needs only one.
    """
    total = torch.zeros_like(regions.in_cells(donors))
    for number in range(blends):
        images = probe.drawn(len(donors))
        chances = torch.rand(len(donors), 1, _GAPS_ACROSS, _GAPS_ACROSS, generator=probe.random).to(donors)
        blend = (3 * regions.in_pixels(chances, donors) - 2 + 2 * (number + 0.5) / blends).clamp(0, 1)
        changes = reach * (donors - images)
        total += regions.in_cells(probe.gradients(images + blend * changes) * changes)
    return total


def _peaks(gains: Tensor, share: float) -> Tensor:
    return (gains > share * gains.amax((2, 3), keepdim=True).clamp_min(0)).float()
