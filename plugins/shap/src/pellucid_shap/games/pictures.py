"""An image whose segments are the players."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from pellucid import OptionError
from pellucid.data import ImageLayout, Picture, cast_if_exact, maps, segments

_COALITIONS_A_SEGMENT = 8
_MAX_SEGMENTS = 100
_MIN_PIXELS = 4  # Of a segment, on average.
_COMPACTNESS = 80  # With less, small pieces join their neighbours, and segments get very unequal.
_BLUR = 1 / 12  # Of the longer side.


def cut(layout: ImageLayout, segmenter: Any, hide: Any, image: np.ndarray, budget: int) -> Picture:
    """Into as many segments as the budget allows."""
    count = min(_MAX_SEGMENTS, budget // _COALITIONS_A_SEGMENT, layout.height * layout.width // _MIN_PIXELS)
    settings = {"compactness": _COMPACTNESS} if segmenter == "slic" else {}
    labels = segments.segmented(image, layout, segmenter, settings, max(2, count))
    return Picture(image, layout, _backdrop(image, layout, hide), np.unique(labels, return_inverse=True)[1])


def fields(pictures: Sequence[Picture]) -> dict[str, Any]:
    """What an `Attribution` holds of them."""
    images = np.array([picture.image for picture in pictures])
    numbers = np.array([picture.numbers for picture in pictures], np.int32)
    return {"data": images, "layout": pictures[0].layout, "segments": numbers}


def _backdrop(image: np.ndarray, layout: ImageLayout, hide: Any) -> np.ndarray:
    if isinstance(hide, np.ndarray) and hide.shape == image.shape:
        return segments.like(hide[None], image)
    if isinstance(hide, Real) and cast_if_exact(np.array(hide), image.dtype).dtype == image.dtype:
        return np.full_like(image[None], hide)
    if isinstance(hide, str) and hide == "mean":
        return segments.mean_colours(image, layout)
    if isinstance(hide, str) and hide == "blur":
        blurred = maps.blurred(layout.to_first(image[None]), _BLUR * max(layout.height, layout.width))
        return segments.like(layout.from_first(blurred), image)
    raise OptionError(
        f"For these images, hide is 'blur', 'mean', a number that {image.dtype} can hold, or an image of shape "
        f"{image.shape}, which those of fit must have too."
    )
