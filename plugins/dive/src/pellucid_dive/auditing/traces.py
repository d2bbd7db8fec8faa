"""A few hundred numbers for each image, in which a trait leaves its trace."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from pellucid_dive.images import layers
from pellucid_dive.images.classifier import Classifier


def of(classifier: Classifier, images: Tensor, names: Sequence[str]) -> Tensor:
    """Those of the pixels, and the peak and the mean of each channel of the named layers."""
    plain = torch.cat([_of_pixels(part) for part in images.split(classifier.batcher(images).size)])
    if not names:
        return plain
    pooled = [
        torch.cat([part for one in maps for part in (one.amax((2, 3)), one.mean((2, 3)))], 1)
        for maps in layers.outputs(classifier, images, names)
    ]
    return torch.cat([plain, torch.cat(pooled)], 1)


def _of_pixels(images: Tensor) -> Tensor:
    """Where the light and the edges lie, and how far colours and edges reach."""
    light = images.mean(1, keepdim=True)
    colours = images - light if images.shape[1] > 1 else images[:, :0]
    down, across = light.diff(dim=2), light.diff(dim=3)
    edges = [down.abs(), across.abs()]
    fine = [down.diff(dim=2).abs(), across.diff(dim=3).abs(), down.diff(dim=3).abs()]
    grids = [functional.adaptive_avg_pool2d(light, 8), *(functional.adaptive_avg_pool2d(edge, 4) for edge in edges)]
    parts = [grid.flatten(1) for grid in grids]
    for plane in (light, colours):
        parts += [plane.amin((2, 3)), plane.amax((2, 3)), plane.mean((2, 3)), plane.std((2, 3))]
    for plane in (*edges, *fine, colours.abs()):
        parts += [plane.amax((2, 3)), (plane.mean((2, 3)) + 1e-3).log()]
    return torch.cat(parts, 1)
