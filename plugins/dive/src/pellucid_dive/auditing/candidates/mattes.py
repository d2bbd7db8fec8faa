"""Cuts out of real images what speaks for their class, so that it can be pasted on others."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.auditing.candidates import segmenter
from pellucid_dive.auditing.trials import Probe
from pellucid_dive.changes.forms import Overlay, added_by
from pellucid_dive.images import regions
from pellucid_dive.search.pruning import seen_channels

_REACH = 0.25  # Of a concept's peak in an image. Its pixels are sought wherever it has so much.
_OWN = 0.5  # Its own region is where it has so much,
_MAX_OWN = 0.4  # up to this share of the image.
_GAPS_ACROSS = 4
_ROUGH = 0.2  # Of the largest gain in an image.
_LIKELY = 0.4, 0.2  # As shares of the usual peak of the segmenter in a donor.
_OPAQUE = 0.2  # A mark is taken for opaque if less shows through it.


def cut_outs(probe: Probe, donors: Tensor, maps: Tensor | None, blends: int) -> list[Overlay]:
    """From fine to coarse. `maps` (donors, 1, rows, columns) say where a concept lies; without them all is searched."""
    if maps is None:
        heights = torch.ones_like(donors[:, :1])
    else:
        heights = regions.in_pixels(maps / maps.amax((2, 3), keepdim=True).clamp_min(1e-12), donors)
    gains = cell_gains(probe, donors, (heights >= _REACH).float(), blends)
    masks = [_peaks(gains, 0.25), _peaks(gains, 0.1), _peaks(regions.smoothed(gains, 1.0), 0.3)]
    masks = [regions.in_pixels(mask, donors) for mask in masks]
    if maps is not None:
        largest = heights.flatten(1).quantile(1 - _MAX_OWN, dim=1)[:, None, None, None]
        masks.append((heights > largest.clamp_min(_OWN)).float())
    return [Overlay.pasting(donors, mask) for mask in masks]


def learnt_cut_outs(probe: Probe, donors: Tensor, gains: Tensor) -> Iterator[Overlay]:
    """From many donors, whose rough mattes teach a segmenter what they have in common. From fine to coarse."""
    chances = segmenter.chances(donors, _peaks(gains, _ROUGH), probe.images, probe.random)
    for share in _LIKELY:
        masks = (chances > share * chances.amax((1, 2, 3)).median()).float()
        areas = masks.sum((1, 2, 3))
        is_whole = areas > areas.median() / 2
        if is_whole.any():
            yield _blending(donors[is_whole], regions.in_pixels(masks[is_whole], donors))


def trimmed(probe: Probe, overlay: Overlay, hosts: int) -> Overlay:
    """Without the channels that the model ignores and those separate parts in a fixed place that do little."""
    images = probe.images[:hosts]
    changes = added_by(overlay, images)
    gradients = probe.gradients(images + changes / 2)
    gains = regions.in_cells(gradients * changes).mean(0, keepdim=True)
    fixed = (
        (regions.in_cells(overlay.offset.abs() + (overlay.gain - 1).abs()) > 0).float().mean(0, keepdim=True).round()
    )
    idle = fixed - regions.main_parts(fixed, gains)
    channels = seen_channels(gradients.abs().mean(0, keepdim=True))
    if not idle.any() and channels.all():
        return overlay
    return overlay.within((regions.in_pixels(idle, images) == 0) * channels.to(images))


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


def cell_gains(probe: Probe, donors: Tensor, reach: Tensor, blends: int) -> Tensor:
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
