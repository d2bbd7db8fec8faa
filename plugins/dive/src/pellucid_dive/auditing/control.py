"""Changes to compare a change with: as large and in the same place, but with nothing of the target class."""

import torch
from torch import Tensor

from pellucid_dive.images import regions
from pellucid_dive.images.classifier import within_range
from pellucid_dive.images.visibility import size_of

_NOISE = 0.05  # Gives a control something to change where two images are alike.
_SCALINGS = 6  # Enough rounds for a control to reach the size of its change.
_FAINT = 0.1  # Of a change's strongest cell. Where it has less, it is not said to lie.


def control(images: Tensor, changes: Tensor, random: torch.Generator) -> Tensor:
    """One for each change. It also covers the cells about thin strokes, or it would draw them again."""
    strengths = regions.in_cells(changes.abs())
    masks = (strengths > _FAINT * strengths.amax((2, 3), keepdim=True)).to(changes)
    masks = torch.maximum(masks, regions.widened(regions.thin_parts(masks)))
    return blends(images, masks, size_of(changes), random)


def blends(images: Tensor, masks: Tensor, sizes: Tensor, random: torch.Generator) -> Tensor:
    """Changes of these sizes, within these masks, that blend each image towards another one of them."""
    noise = _NOISE * torch.randn(len(images), images.shape[1], 4, 4, generator=random).to(images)
    unbounded = regions.in_pixels(masks, images) * (images.roll(1, 0) - images + regions.in_pixels(noise, images))
    bounded = unbounded
    for _ in range(_SCALINGS):  # Holding pixels within the range makes a change smaller, so it is scaled again.
        unbounded = unbounded * (sizes / size_of(bounded).clamp_min(1e-6))[:, None, None, None]
        bounded = within_range(images + unbounded, images) - images
    return bounded
