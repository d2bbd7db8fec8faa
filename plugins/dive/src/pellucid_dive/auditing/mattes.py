"""Cuts out of real images what speaks for their class, so that it can be pasted on others."""

import torch
from torch import Tensor

from pellucid_dive.auditing.trials import Probe
from pellucid_dive.changes.forms import Overlay
from pellucid_dive.images import regions

_REACH = 0.25  # Of a concept's peak in an image. Its pixels are sought wherever it has so much.
_OWN = 0.5  # Its own region is where it has so much.
_GAPS_ACROSS = 4


def cut_outs(probe: Probe, donors: Tensor, maps: Tensor | None, hosts: int) -> list[Overlay]:
    """From fine to coarse. `maps` (donors, 1, rows, columns) say where a concept lies; without them all is searched."""
    if maps is None:
        heights = torch.ones_like(donors[:, :1])
    else:
        heights = regions.in_pixels(maps / maps.amax((2, 3), keepdim=True).clamp_min(1e-12), donors)
    gains = _gains(probe, donors, (heights >= _REACH).float(), hosts)
    masks = [_peaks(gains, 0.25), _peaks(gains, 0.1), _peaks(regions.smoothed(gains, 1.0), 0.3)]
    masks = [regions.in_pixels(mask, donors) for mask in masks]
    if maps is not None:
        masks.append((heights >= _OWN).float())
    return [Overlay.pasting(donors, mask) for mask in masks]


def _gains(probe: Probe, donors: Tensor, reach: Tensor, hosts: int) -> Tensor:
    """What each cell of each donor adds to the target's log-odds, on average over other images that it is blended into.

    Random gaps in the blend give all parts of a mark their turn, where the model needs only one.
    """
    total = torch.zeros_like(regions.in_cells(donors))
    for number in range(hosts):
        images = probe.drawn(len(donors))
        chances = torch.rand(len(donors), 1, _GAPS_ACROSS, _GAPS_ACROSS, generator=probe.random).to(donors)
        blend = (3 * regions.in_pixels(chances, donors) - 2 + 2 * (number + 0.5) / hosts).clamp(0, 1)
        changes = reach * (donors - images)
        total += regions.in_cells(probe.gradients(images + blend * changes) * changes)
    return total


def _peaks(gains: Tensor, share: float) -> Tensor:
    return (gains > share * gains.amax((2, 3), keepdim=True).clamp_min(0)).float()
