"""Cuts an image into segments, and hides some of them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pellucid import options
from pellucid.data import batches
from pellucid.data.images.layout import ImageLayout
from pellucid.errors import DataError, OptionError
from pellucid.toolkit.messages import describe_error, require

is_segmenter = options.one_of("slic", "quickshift", "felzenszwalb") | options.function


def read_images(X: Any, channels: str | None) -> tuple[np.ndarray, ImageLayout]:
    """A batch of images as an array of finite numbers, and its layout."""
    batches.length(X)
    images = batches.as_array(X)
    layout = ImageLayout.of(images.shape, channels)
    if images.dtype.kind not in "biuf" or not np.isfinite(images).all():
        raise DataError("Images must hold finite numbers, and these hold something else.")
    return images, layout


def segmented(
    image: np.ndarray, layout: ImageLayout, segmenter: Any, settings: Mapping[str, Any], count: int
) -> np.ndarray:
    """(height, width) labels, by a function of the user's or one of scikit-image's. SLIC makes about `count`."""
    if callable(segmenter):
        labels = batches.as_array(segmenter(image.copy(), **settings))
        if labels.shape != (layout.height, layout.width):
            raise OptionError(
                f"The segmenter must return labels of shape {layout.height, layout.width}, not {labels.shape}."
            )
        return labels
    pixels = np.moveaxis(layout.to_first(image[None])[0, :3], 0, -1).astype(float)
    pixels = np.broadcast_to((pixels - pixels.min()) / (np.ptp(pixels) or 1), (*pixels.shape[:2], 3)).copy()
    side = math.sqrt(layout.height * layout.width)
    defaults: dict[str, Any] = {
        "slic": {"n_segments": count, "compactness": 30, "sigma": max(1, side / 250), "min_size_factor": 0.25},
        "quickshift": {"kernel_size": min(6, max(1, side / 40)), "max_dist": max(3, side / 6), "ratio": 0.2},
        "felzenszwalb": {"scale": side, "min_size": max(2, int(side**2 / 60))},
    }
    function = getattr(require("skimage.segmentation", "Cutting an image into segments"), segmenter)
    try:
        return function(pixels, **{**defaults[segmenter], **settings})
    except (TypeError, ValueError) as error:
        raise OptionError(f"{segmenter} refused its segmenter_options. {describe_error(error)}") from error


def mean_colours(image: np.ndarray, layout: ImageLayout, numbers: np.ndarray | None = None) -> np.ndarray:
    """A batch of one image, in which each of the numbered segments has its mean colour. By default all is one."""
    numbers = np.zeros((layout.height, layout.width), int) if numbers is None else numbers
    flat = numbers.ravel()
    channels = layout.to_first(image[None])[0]
    means = np.array([np.bincount(flat, channel.ravel()) for channel in channels]) / np.bincount(flat)
    return like(layout.from_first(means[None, :, numbers]), image)


def showing(
    image: np.ndarray, layout: ImageLayout, numbers: np.ndarray, shown: np.ndarray, hidden: np.ndarray
) -> np.ndarray:
    """Copies of the image that have its own pixels in the (copies, segments) `shown`, and elsewhere those of `hidden`.

    `numbers` holds each pixel's segment. `hidden` is a batch of one image, or of one for each copy.
    """
    number_of_value = np.broadcast_to(layout.from_first(numbers[None, None])[0], image.shape)
    return np.where(shown.take(number_of_value, axis=1), image, hidden)


def like(values: np.ndarray, image: np.ndarray) -> np.ndarray:
    """In the dtype of the image."""
    needs_rounding = image.dtype.kind != "f" and values.dtype.kind == "f"
    return (values.round() if needs_rounding else values).astype(image.dtype, copy=False)
