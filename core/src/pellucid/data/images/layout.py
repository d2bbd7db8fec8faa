"""Batches of images in the model's own layout."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid.errors import DataError

_CHANNEL_COUNTS = (1, 3, 4)  # Grey, RGB and RGBA.
# The means and deviations that photos are commonly standardised with: none, to -1 to 1, ImageNet's and CLIP's.
_STANDARDS = (
    (0, 1),
    (0.5, 0.5),
    ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
)
_BYTE_ROUNDING = 0.01
_MIN_SPAN_RATIO = 0.7  # The channels of standardised images have about one span.


@attrs.frozen
class ImageLayout:
    """An image's size, and where its channels are: "first", "last", or "none" for (height, width) alone."""

    channels: int
    height: int
    width: int
    axis: str

    @classmethod
    def of(cls, shape: Sequence[int], channels: str | None = None) -> Self:
        """The layout of a batch of this shape. `channels` settles what the shape leaves open."""
        shape = tuple(map(int, shape))
        if len(shape) == 3:
            if shape[2] in _CHANNEL_COUNTS:
                raise DataError(f"Shape {shape} looks like one image. Pass a batch: image[None].")
            return cls(1, shape[1], shape[2], "none")
        if len(shape) != 4:
            raise DataError(
                f"Images must have shape (images, height, width), with or without an axis of channels, not {shape}."
            )
        first = shape[1] in _CHANNEL_COUNTS
        last = shape[3] in _CHANNEL_COUNTS
        if channels is None and first == last:
            raise DataError(f"The channel axis of shape {shape} is unclear. Pass channels='first' or 'last'.")
        if channels == "first" or (channels is None and first):
            return cls(shape[1], shape[2], shape[3], "first")
        return cls(shape[3], shape[1], shape[2], "last")

    @classmethod
    def if_images(cls, batch: Any, channels: str | None) -> Self | None:
        """The layout of an array that can be drawn as images, or None."""
        try:
            return cls.of(batch.shape, channels) if batch.dtype.kind in "biuf" else None
        except DataError:
            return None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image."""
        size = self.height, self.width
        return {"first": (self.channels, *size), "last": (*size, self.channels), "none": size}[self.axis]

    def to_first(self, images: Any) -> Any:
        """A view of an array or tensor as (images, channels, height, width)."""
        if self.axis == "none":
            return images[:, None]
        return images if self.axis == "first" else images.swapaxes(1, 3).swapaxes(2, 3)

    def from_first(self, images: Any) -> Any:
        """Undo `to_first`."""
        if self.axis == "none":
            return images[:, 0]
        return images if self.axis == "first" else images.swapaxes(2, 3).swapaxes(1, 3)


def value_range_of(images: np.ndarray, layout: ImageLayout) -> tuple[np.ndarray, np.ndarray]:
    """Black and white for each channel. A photo keeps its true colours if a usual standard gives its bytes back."""
    channels = np.moveaxis(layout.to_first(images), 1, -1)
    for mean, deviation in _STANDARDS if layout.channels == 3 else ():
        levels = 255 * (channels * np.array(deviation) + mean)
        if (np.abs(levels - levels.round().clip(0, 255)) < _BYTE_ROUNDING).all():
            black = np.broadcast_to(-np.divide(mean, deviation), 3)
            return black, black + np.divide(1, deviation)
    return shared_range(channels.min(axis=(0, 1, 2)), channels.max(axis=(0, 1, 2)))


def shared_range(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Black and white for each channel, from its lowest and highest value.

    Only images that were standardised have a range of their own in each channel, and then of about one length.
    """
    spans = high.astype(float) - low
    raw_pixels = low.min() >= 0 or (low.min() >= -1 and high.max() <= 1)
    if raw_pixels or spans.min() < _MIN_SPAN_RATIO * spans.max():
        return np.full_like(low, low.min()), np.full_like(high, high.max())
    return low, high
