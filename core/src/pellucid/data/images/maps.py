"""Maps over an image: a layer's output as one, and their size and smoothness."""

import math
from typing import Any

import numpy as np

from pellucid.data.images.layout import ImageLayout

_MAX_EXTRA_TOKENS = 5  # Before a transformer's patches: one for the class, and perhaps for distilling or as registers.


def as_maps(activations: Any, layout: ImageLayout) -> Any:
    """A layer's output, array or tensor, as (rows, channels, height, width); None unless it lies over the image."""
    if activations.ndim == 4:
        first, last = activations, activations.swapaxes(1, 3).swapaxes(2, 3)
        forms = (last, first) if layout.axis == "last" else (first, last)
        closest = min(forms, key=lambda form: round(_distortion(form.shape[2:], layout), 1))
        return closest if math.prod(closest.shape[2:]) > 1 and _distortion(closest.shape[2:], layout) < 1 else None
    if activations.ndim != 3:
        return None
    rows, tokens, channels = activations.shape
    for extra in range(min(tokens - 1, _MAX_EXTRA_TOKENS + 1)):
        height = round(math.sqrt((tokens - extra) * layout.height / layout.width))
        width = round(height * layout.width / layout.height)
        if height * width == tokens - extra:
            return activations[:, extra:].swapaxes(1, 2).reshape(rows, channels, height, width)
    return None


def _distortion(size: tuple[int, ...], layout: ImageLayout) -> float:
    """How far the proportions of a map of this size are from the image's."""
    return abs(math.log(size[0] * layout.width / (size[1] * layout.height)))


def enlarged(maps: np.ndarray, layout: ImageLayout) -> np.ndarray:
    """(rows, height, width) maps in the image's size, by bilinear interpolation between the centres of their cells."""
    return _interpolation(maps.shape[1], layout.height) @ maps @ _interpolation(maps.shape[2], layout.width).T


def _interpolation(cells: int, pixels: int) -> np.ndarray:
    places = ((np.arange(pixels) + 0.5) * cells / pixels - 0.5).clip(0, cells - 1)
    return (1 - np.abs(places[:, None] - np.arange(cells))).clip(min=0)


def blurred(maps: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur over the last two axes."""
    return _gaussian(maps.shape[-2], sigma) @ maps @ _gaussian(maps.shape[-1], sigma).T


def _gaussian(size: int, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * np.square((np.arange(size)[:, None] - np.arange(size)) / sigma))
    return weights / weights.sum(axis=1, keepdims=True)
