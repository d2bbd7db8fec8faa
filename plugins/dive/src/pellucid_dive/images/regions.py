"""Masks over a grid of cells, which say where a change is made. All are (images, 1, rows, columns)."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from pellucid.data import as_array

_CELLS_ACROSS = 32
_LITTLE_GAIN = 0.1  # As a share of what the best part of a mask gains.
_LITTLE_ATTENTION = 0.25  # As a share of the mean over the image.


def in_cells(values: Tensor) -> Tensor:
    """The mean of (images, channels, height, width) over the channels and over each cell."""
    return pooled(values.mean(1, keepdim=True))


def pooled(values: Tensor) -> Tensor:
    """Each channel's mean over each cell."""
    grid = min(values.shape[2], _CELLS_ACROSS), min(values.shape[3], _CELLS_ACROSS)
    return functional.adaptive_avg_pool2d(values, grid)


def in_pixels(cells: Tensor, images: Tensor) -> Tensor:
    """A mask at the size of the images."""
    if cells.shape[2:] == images.shape[2:]:
        return cells
    return functional.interpolate(cells, images.shape[2:], mode="bilinear")


def smoothed(cells: Tensor, deviation: float) -> Tensor:
    """A Gaussian blur, in cells, so that masks keep whole places and not scattered pixels."""

    def weights(count: int) -> Tensor:
        places = torch.arange(count, device=cells.device)
        return (-(((places[:, None] - places) / deviation) ** 2) / 2).softmax(1)

    return weights(cells.shape[2]) @ cells @ weights(cells.shape[3]).T


def widened(mask: Tensor) -> Tensor:
    """By a sixteenth of the grid on every side."""
    reach = max(1, min(mask.shape[2:]) // 16)
    return functional.max_pool2d(mask, 2 * reach + 1, stride=1, padding=reach)


def thin_parts(mask: Tensor) -> Tensor:
    """Those of its cells that lie in no full square of three by three."""
    centres = -functional.max_pool2d(-mask, 3, stride=1, padding=1)
    return mask - functional.max_pool2d(centres, 3, stride=1, padding=1)


def attended(gradients: Tensor) -> Tensor:
    """The cells to which the model pays any real attention."""
    attention = in_cells(gradients.abs())
    is_near = smoothed(attention, 1.0) > _LITTLE_ATTENTION * attention.mean((2, 3), keepdim=True)
    return (is_near & (attention > 0)).to(gradients)


def main_parts(mask: Tensor, gains: Tensor) -> Tensor:
    """One mask without those of its separate parts that gain little beside the best one.

    Parts that nearly touch, such as the letters of a word, count as one.
    """
    labels, count = ndimage.label(ndimage.binary_dilation(as_array(mask[0, 0])), structure=np.ones((3, 3)))
    if count < 2:
        return mask
    totals = ndimage.sum_labels(as_array((mask * gains)[0, 0]), labels, range(1, count + 1))
    kept = 1 + np.flatnonzero(totals >= min(totals.max(), _LITTLE_GAIN * totals.max()))
    return mask * torch.from_numpy(np.isin(labels, kept)).to(mask)


def smallest_boxes(images: Tensor, suffices: Callable[[Tensor], Tensor], halvings: int) -> Tensor:
    """Masks like the images. Each side of each moves in, by bisection, for as long as its mask suffices."""
    down, across = positions(images)
    masks = torch.ones_like(images)
    for depth in (down, 1 - down, across, 1 - across):
        reached = torch.zeros_like(images[:, :1, :1, :1])
        for halving in range(1, halvings + 1):
            further = reached + 0.5**halving
            reached = torch.where(suffices(masks * (depth > further))[:, None, None, None], further, reached)
        masks = masks * (depth > reached)
    return masks


def positions(grid: Tensor) -> Tensor:
    """(2, rows, columns): how far down and across each cell lies, from 0 to 1."""
    lines = [(torch.arange(count, device=grid.device) + 0.5) / count for count in grid.shape[-2:]]
    return torch.stack(torch.meshgrid(lines, indexing="ij"))
