"""Removes a concept from images by painting its places over. The control paints as much beside them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def places_of(maps: np.ndarray) -> np.ndarray:
    """Of (images, rows, columns) weights, the cells that have half of their image's peak or more.

    They are at most the stronger half of all cells, so that the control has room.
    """
    weights = maps.reshape(len(maps), -1)
    ranks = np.argsort(-weights, kind="stable").argsort()
    is_strong = weights >= weights.max(axis=1, keepdims=True) / 2
    places: np.ndarray = is_strong & (ranks < weights.shape[1] // 2)
    return places.reshape(maps.shape)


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
