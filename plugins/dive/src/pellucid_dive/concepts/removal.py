"""Removes a concept from images by painting its places over. The control paints as much beside them."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional


def places_of(weights: np.ndarray) -> np.ndarray:
    """Where one image's (rows, columns) weights have half of their peak or more, on a grid that is twice as fine.

    Each such cell gets a margin of half a cell, since a strided convolution centres it on its corner. The places are at
    most the stronger half of the image, so that the control has room.
    """
    fine = weights.repeat(2, axis=0).repeat(2, axis=1)
    is_strong = ndimage.maximum_filter(fine, 3) >= weights.max() / 2
    ranks = np.argsort(-ndimage.uniform_filter(fine, 3), axis=None, kind="stable").argsort()
    places: np.ndarray = is_strong & (ranks.reshape(fine.shape) < fine.size // 2)
    return places


def moved(places: np.ndarray, random: torch.Generator) -> np.ndarray:
    """Each image's places, shifted together to where they overlap least. What leaves one edge comes in at the other."""
    overlaps = np.fft.ifft2(np.abs(np.fft.fft2(places)) ** 2).real.round()  # For every shift at once.
    tie_breaks = torch.rand(places.shape, generator=random).numpy()
    shifts = [np.unravel_index(costs.argmin(), costs.shape) for costs in overlaps + tie_breaks]
    return np.stack([np.roll(cells, shift, (0, 1)) for cells, shift in zip(places, shifts, strict=True)])


def painted(images: Tensor, places: np.ndarray, colour: Tensor) -> Tensor:
    """The images with their places in one colour."""
    covered = functional.interpolate(torch.from_numpy(places)[:, None].float(), images.shape[2:], mode="nearest-exact")
    return torch.where(covered.to(images.device) > 0, colour, images)
